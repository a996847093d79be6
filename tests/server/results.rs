//! `FOR RESULT`.

use crate::support::Server;

const WAIT: &str = "SELECT status, result FROM jobs WHERE id = 1 FOR RESULT WAIT 100";

#[tokio::test]
async fn every_waiter_gets_the_row_although_the_job_is_not_kept() {
    let server = Server::start_with(&["--keep-completed", "0"]);
    let client = server.connect().await;
    let receipt = client.leased_job().await;
    let waiters = [server.connect().await, server.connect().await];
    let outcomes = [waiters[0].start(WAIT, &client).await, waiters[1].start(WAIT, &client).await];
    let result = "1".repeat(5000);
    client.run(&format!("SELECT release('{receipt}')")).await;
    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    client.run(&format!("SELECT ack('{receipt}', '{result}')")).await;
    for outcome in outcomes {
        assert_eq!(outcome.await, format!("completed|{result}"));
    }
    assert_eq!(client.run(WAIT).await, "");
}

#[tokio::test]
async fn a_wait_ends_with_the_job_or_with_its_time() {
    for (end, expected) in [
        ("SELECT bury(receipt) FROM jobs", "dead|NULL"),
        ("UPDATE jobs SET status = 'cancelled'", "cancelled|NULL"),
        ("DELETE FROM jobs", ""),
        ("SELECT pg_cancel_backend(2)", "57014"),
    ] {
        let server = Server::start();
        let (client, waiter) = (server.connect().await, server.connect().await);
        client.leased_job().await;
        assert_eq!(waiter.run("SELECT id FROM jobs WHERE id = 1 FOR RESULT WAIT '10ms'").await, "");
        let outcome = waiter.start(WAIT, &client).await;
        client.run(end).await;
        assert_eq!(outcome.await, expected);
        assert_eq!(
            waiter.run("SELECT status, result FROM jobs WHERE id = 1 FOR RESULT").await,
            expected.replace("57014", "")
        );
    }
}

#[tokio::test]
async fn waiting_for_a_job_that_is_not_committed_is_refused() {
    let server = Server::start();
    let sql = format!("BEGIN; INSERT INTO jobs (type) VALUES ('t') RETURNING id; {WAIT}");
    assert_eq!(server.connect().await.sqlstate(&sql).await, "55000");
}
