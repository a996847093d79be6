//! Strands that run one job at a time, by id.

use crate::support::{Client, Server};

const TAKE_ALL: &str = "SELECT id FROM jobs LIMIT 10 FOR TAKE";

async fn with_three_in_order(server: &Server, halts: bool) -> Client {
    let client = server.connect().await;
    client
        .run(&format!(
            "INSERT INTO strand_rules (pattern, ordered, halt_on_dead) VALUES ('s', true, {halts})"
        ))
        .await;
    client.run("INSERT INTO jobs (queue, type, strand, priority) VALUES ('a', 't', 's', 9), ('b', 't', 's', 5), ('a', 't', 's', 1)").await;
    client
}

#[tokio::test]
async fn a_retry_holds_up_its_strand_and_no_other_job_and_a_dead_job_is_passed_over() {
    let server = Server::start();
    let client = with_three_in_order(&server, false).await;
    client.enqueue(1).await;
    assert_eq!(client.run(TAKE_ALL).await, "4\n1");
    client.run("SELECT fail(receipt) FROM jobs WHERE id = 1").await;
    assert_eq!(client.run(TAKE_ALL).await, "");
    assert_eq!(
        client.run("SELECT blocked_by FROM jobs WHERE id IN (2, 3)").await,
        "strand_order\nstrand_order"
    );
    client.run("UPDATE jobs SET status = 'dead' WHERE id = 1").await;
    assert_eq!(client.run(TAKE_ALL).await, "2");
}

#[tokio::test]
async fn a_dead_job_halts_its_strand_through_retention_and_a_crash_until_it_is_dealt_with() {
    for (remedy, next) in [
        ("UPDATE jobs SET status = 'ready' WHERE id = 1", "1"),
        ("UPDATE jobs SET status = 'cancelled' WHERE id = 1", "2"),
        ("DELETE FROM jobs WHERE id = 1", "2"),
        ("UPDATE strand_rules SET halt_on_dead = false", "2"),
    ] {
        let mut server = Server::start();
        let client = with_three_in_order(&server, true).await;
        client.run("UPDATE queues SET keep_dead = '0'").await;
        client.run("SELECT bury(receipt) FROM jobs FOR TAKE").await;
        server.crash_and_restart();
        let client = server.connect().await;
        assert_eq!(client.run(TAKE_ALL).await, "");
        client.run(remedy).await;
        assert_eq!(client.run(TAKE_ALL).await, next, "{remedy}");
        client.eventually("SELECT count(*) FROM jobs WHERE status = 'dead'", "0").await;
    }
}
