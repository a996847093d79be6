use crate::support::{Client, Server};
use serde_json::json;
use std::time::{Duration, Instant};

/// A listener that is past the pause that follows LISTEN.
async fn listener(server: &Server, setup: &str) -> Client {
    let client = server.connect().await;
    client.run(setup).await;
    client.run("SELECT 1").await;
    client
}

#[tokio::test]
async fn a_job_arrives_as_json_on_the_channel_that_was_listened_to() {
    let server = Server::start();
    let queue = format!("É\\{}", "q".repeat(100));
    let mut worker = listener(
        &server,
        &format!("SET jobwire.prefetch = 2; LISTEN jobs; LISTEN \"jobs:{queue}\""),
    )
    .await;
    let payload = json!({"text": "x".repeat(100_000)});
    let insert = "INSERT INTO jobs (queue, type, payload, strand) VALUES ($1, 'a\"b', $2, 's'), ('other', 't', '1', NULL)";
    worker.execute(insert, &[&queue, &payload]).await.unwrap();

    let first = worker.notification().await;
    assert_eq!(first.channel(), format!("jobs:{queue}"));
    let receipt = worker.run("SELECT receipt FROM jobs WHERE id = 1").await;
    let expected = json!({"id": 1, "receipt": receipt, "queue": queue, "type": "a\"b", "priority": 0, "attempts": 0,
        "stage": 0, "meta": null, "flow": null, "step": null, "checkpoint": null, "strand": "s", "payload": payload});
    assert_eq!(serde_json::from_str::<serde_json::Value>(first.payload()).unwrap(), expected);
    assert_eq!(worker.notification().await.channel(), "jobs");
}

#[tokio::test]
async fn prefetch_bounds_what_is_pushed_and_any_connection_frees_a_place() {
    let server = Server::start();
    let client = server.connect().await;
    let mut worker =
        Client::connect(&format!("{}?options=-c%20jobwire.prefetch%3D2", server.url())).await;
    worker.run("LISTEN jobs").await;
    client.enqueue(6).await;
    assert_eq!(worker.pushed_ids().await, [1, 2]);
    client.run("SELECT ack(receipt) FROM jobs WHERE id = 2").await;
    assert_eq!(worker.pushed_ids().await, [3]);
    worker.run("SET jobwire.prefetch = 0").await;
    client.run("SELECT ack(receipt) FROM jobs WHERE id IN (1, 3)").await;
    assert_eq!(worker.pushed_ids().await, [0; 0]);
    worker.run("RESET jobwire.prefetch").await;
    assert_eq!(worker.pushed_ids().await, [4, 5]);
    worker.run("UNLISTEN jobs").await;
    assert_eq!(worker.run("SELECT ack(receipt) FROM jobs WHERE id = 4").await, "t");
    assert_eq!(worker.pushed_ids().await, [0; 0]);
}

#[tokio::test]
async fn the_first_push_waits_for_the_driver_to_attach_its_handler() {
    let server = Server::start();
    server.connect().await.enqueue(1).await;
    let (mut worker, asked) = (server.raw().await, Instant::now());
    assert_eq!(worker.query("LISTEN jobs").replies().await, "C:LISTEN Z:I");
    assert_eq!(worker.reply().await, "A");
    assert!(asked.elapsed() >= Duration::from_millis(100));
}

#[tokio::test]
async fn nothing_is_pushed_during_a_transaction() {
    let server = Server::start();
    let (client, mut worker) = (server.connect().await, listener(&server, "LISTEN jobs").await);
    worker.run("BEGIN").await;
    client.enqueue(1).await;
    assert_eq!(client.run("SELECT status FROM jobs").await, "ready");
    worker.run("COMMIT").await;
    assert_eq!(worker.pushed_ids().await, [1]);
}

#[tokio::test]
async fn a_listen_that_is_rolled_back_never_starts() {
    let server = Server::start();
    let mut worker = listener(&server, "BEGIN; LISTEN jobs; ROLLBACK").await;
    worker.enqueue(1).await;
    assert_eq!(worker.pushed_ids().await, [0; 0]);
}

#[tokio::test]
async fn a_listener_that_leaves_passes_its_jobs_on_unless_they_are_leased() {
    let server = Server::start();
    let leasing = listener(&server, "SET jobwire.lease = '1h'; LISTEN jobs").await;
    let holding = listener(&server, "LISTEN jobs").await;
    let mut heir = listener(&server, "SET jobwire.prefetch = 5; LISTEN jobs").await;
    heir.enqueue(2).await;
    leasing.run("SELECT 1").await;
    holding.run("SELECT 1").await;
    drop((leasing, holding));
    assert_eq!(heir.pushed().await["id"], 2);
    assert_eq!(heir.run("SELECT status, losses FROM jobs").await, "in_flight|0\nin_flight|1");
}

#[tokio::test]
async fn release_all_counts_nothing_and_discard_all_counts_a_loss() {
    let server = Server::start();
    let (client, mut worker) = (server.connect().await, server.raw().await);
    client.enqueue(2).await;
    worker.query("SET jobwire.prefetch = 2; LISTEN jobs").replies().await;
    assert_eq!(worker.query("SELECT 1").replies().await, "T D:1 C:SELECT 1 A A Z:I");
    let goodbye =
        worker.query("SELECT release_all()").message(b'X', b"").replies_through("closed").await;
    assert_eq!(goodbye, "T D:2 C:SELECT 1 Z:I closed");
    assert_eq!(client.run("SELECT status, losses FROM jobs").await, "ready|0\nready|0");

    listener(&server, "LISTEN jobs").await.run("DISCARD ALL").await;
    assert_eq!(client.run("SELECT status, losses FROM jobs").await, "ready|1\nready|0");
}

#[tokio::test]
async fn a_worker_is_told_that_its_job_was_cancelled() {
    let server = Server::start();
    let mut worker = listener(&server, "LISTEN revoked").await;
    let receipt = worker.leased_job().await;
    server.connect().await.run("UPDATE jobs SET status = 'cancelled' WHERE id = 1").await;
    assert_eq!(worker.pushed().await, json!({"id": 1, "receipt": receipt, "reason": "cancelled"}));
}

#[tokio::test]
async fn heartbeats_go_on_while_a_take_waits() {
    let server = Server::start();
    let mut worker = listener(&server, "LISTEN heartbeat").await;
    let beat = worker.notification().await;
    assert_eq!((beat.channel(), beat.payload()), ("heartbeat", ""));
    let mut waiting = server.raw().await;
    waiting.query("LISTEN heartbeat").replies().await;
    assert_eq!(waiting.query("SELECT id FROM jobs FOR TAKE WAIT '1h'").reply().await, "A");
}

#[tokio::test]
async fn a_listener_that_stops_reading_leaves_most_jobs_for_others() {
    let server = Server::start();
    let (client, mut stalled) = (server.connect().await, server.raw().await);
    stalled.query("SET jobwire.prefetch = 1000; LISTEN jobs").replies().await;
    stalled.query("SELECT 1").replies().await;
    let insert =
        format!("INSERT INTO jobs (type, payload) VALUES ('t', '{}')", "1".repeat(1 << 20));
    for _ in 0..60 {
        client.run(&insert).await;
    }
    assert!(client.run("SELECT id FROM jobs WHERE status = 'ready'").await.lines().count() > 20);
    for _ in 0..60 {
        assert_eq!(stalled.reply().await, "A");
    }
}
