use crate::support::{Server, soon};
use std::time::Duration;
use tokio_postgres::NoTls;

#[tokio::test]
async fn a_take_gives_the_most_urgent_jobs_that_match() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, queue, priority) VALUES ('t','a',5), ('t','b',1), ('t','c',0), ('t','a',2), ('t','b',9), ('t','c',7)").await;
    assert_eq!(
        client.run("SELECT id FROM jobs WHERE queue IN ('a', 'b') LIMIT 2 FOR TAKE").await,
        "2\n4"
    );
    assert_eq!(
        client.run("SELECT id, status FROM jobs WHERE id = 5 FOR TAKE").await,
        "5|in_flight"
    );
    assert_eq!(client.run("SELECT id FROM jobs WHERE id = 5 FOR TAKE").await, "");
    assert_eq!(client.run("SELECT id FROM jobs WHERE id = 1 AND queue = 'b' FOR TAKE").await, "");
    assert_eq!(client.run("SELECT j.id FROM jobs j WHERE j.queue = ANY('{a,c}') ORDER BY priority, run_at FOR TAKE").await, "3");
    assert_eq!(client.run("SELECT id FROM jobs FOR TAKE HOLD LIMIT 9").await, "1\n6");
}

#[tokio::test]
async fn a_disconnect_gives_back_held_jobs_and_not_leased_ones() {
    let server = Server::start();
    let (client, worker) = (server.connect().await, server.connect().await);
    client.enqueue(2).await;
    worker.run("SELECT id FROM jobs FOR TAKE HOLD").await;
    worker.run("SELECT id FROM jobs FOR TAKE").await;
    drop(worker);
    assert_eq!(
        client.run("SELECT id, losses, attempts FROM jobs LIMIT 2 FOR TAKE WAIT '1min'").await,
        "1|1|0"
    );
}

#[tokio::test]
async fn a_lease_that_runs_out_is_a_loss_and_a_timeout_is_a_failure() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, timeout, backoff_base) VALUES ('t', NULL, '1h'), ('t', '10ms', '1h')").await;
    client.run("SELECT id FROM jobs LIMIT 2 FOR TAKE LEASE 0.05").await;
    client
        .eventually(
            "SELECT status, losses, attempts, last_error FROM jobs",
            "ready|1|0|NULL\nretrying|0|1|timed out",
        )
        .await;
}

#[tokio::test]
async fn a_wait_ends_with_a_job_or_with_no_rows() {
    let server = Server::start();
    let (client, mut worker) = (server.connect().await, server.raw().await);
    assert_eq!(client.run("SELECT id FROM jobs FOR TAKE WAIT '20ms'").await, "");
    worker
        .parse("SELECT type FROM jobs FOR TAKE WAIT '1h'")
        .bind(&[])
        .flush()
        .execute(0)
        .sync()
        .replies_through("2")
        .await;
    client.enqueue(1).await;
    assert_eq!(worker.replies().await, "D:t C:SELECT 1 Z:I");
}

#[tokio::test]
async fn a_wait_takes_nothing_for_a_client_that_has_gone() {
    let server = Server::start();
    let (client, mut worker) = (server.connect().await, server.raw().await);
    client.run("INSERT INTO jobs (queue, type) VALUES ('sign', 't')").await;
    worker.query("SELECT id FROM jobs FOR TAKE HOLD").replies().await;
    worker
        .parse("SELECT id FROM jobs FOR TAKE WAIT '1h'")
        .bind(&[])
        .flush()
        .execute(0)
        .sync()
        .replies_through("2")
        .await;
    drop(worker);
    // The held job comes back only once the server has ended the wait.
    client.eventually("SELECT status FROM jobs", "ready").await;
    client.enqueue(1).await;
    assert_eq!(client.run("SELECT status, taken_at FROM jobs WHERE id = 2").await, "ready|NULL");
}

#[tokio::test]
async fn a_wait_honours_cancel_requests_and_statement_timeout() {
    let server = Server::start();
    let client = server.connect().await;
    // A cancel that arrives before the statement does nothing, so it is sent until one works.
    let cancelling = async {
        loop {
            client.cancel_token().cancel_query(NoTls).await.unwrap();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let refusal = tokio::select! {
        refusal = client.refusal("SELECT id FROM jobs FOR TAKE WAIT '1h'") => refusal,
        () = cancelling => unreachable!(),
    };
    assert_eq!(
        (refusal.code().code(), refusal.message()),
        ("57014", "canceling statement due to user request")
    );

    let client = server.connect().await;
    client.run("SET statement_timeout = 20").await;
    let refusal = client.refusal("SELECT id FROM jobs FOR TAKE WAIT '1h'").await;
    assert_eq!(
        (refusal.code().code(), refusal.message()),
        ("57014", "canceling statement due to statement timeout")
    );
    client.run("RESET statement_timeout").await;
    client.enqueue(1).await;
    assert_eq!(client.run("SELECT status FROM jobs").await, "ready");
}

#[tokio::test]
async fn rows_that_were_never_sent_go_back_with_nothing_counted() {
    let server = Server::start();
    let (client, mut worker) = (server.connect().await, server.raw().await);
    client.enqueue(3).await;
    let replies = worker
        .parse("SELECT id FROM jobs LIMIT 3 FOR TAKE")
        .bind(&[])
        .execute(1)
        .sync()
        .replies()
        .await;
    assert_eq!(replies, "1 2 D:1 s Z:I");
    assert_eq!(
        client.run("SELECT status, losses FROM jobs").await,
        "in_flight|0\nready|0\nready|0"
    );
}

#[tokio::test]
async fn racing_workers_never_share_a_job() {
    let server = Server::start();
    server.connect().await.enqueue(1000).await;
    let work = async |_| {
        let (client, mut ids) = (server.connect().await, Vec::<i64>::new());
        while let rows @ [_, ..] =
            &client.query("SELECT id FROM jobs LIMIT 7 FOR TAKE", &[]).await.unwrap()[..]
        {
            ids.extend(rows.iter().map(|row| row.get::<_, i64>(0)));
        }
        ids
    };
    let mut ids = soon(futures::future::join_all((0..8).map(work))).await.concat();
    ids.sort_unstable();
    assert_eq!(ids, (1..=1000).collect::<Vec<_>>());
}
