//! How long another client waits while a million jobs change at once.

use crate::support::Server;
use crate::{MILLION, fill, forgetful_server};
use std::time::{Duration, Instant};

/// Enqueues, takes and acknowledges one job after another for as long as `event` lasts.
async fn report_wait(what: &str, server: &Server, event: impl Future<Output = ()>) {
    let (client, mut longest) = (server.connect().await, Duration::ZERO);
    let (started, is_over) = (Instant::now(), std::cell::Cell::new(false));
    let probe = async {
        let statements = [
            "INSERT INTO jobs (type) VALUES ('probe')",
            "SELECT ack(receipt) FROM jobs WHERE queue = 'default' FOR TAKE",
        ];
        for sql in statements.iter().cycle().take_while(|_| !is_over.get()) {
            let asked = Instant::now();
            client.run(sql).await;
            longest = longest.max(asked.elapsed());
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::join!(probe, async {
        event.await;
        is_over.set(true);
    });
    println!("longest wait while {what}: {longest:.0?} (watched for {:.1?})", started.elapsed());
}

async fn until(server: &Server, column: &str, count: usize) {
    let sql = format!("SELECT coalesce(sum({column}), 0) FROM queue_stats WHERE queue = 'other'");
    let client = server.connect().await;
    while client.run(&sql).await != count.to_string() {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

pub async fn due() {
    let server = forgetful_server();
    let client = server.connect().await;
    let instant = client.run("SELECT now() + interval '20 s'").await;
    fill(&client, MILLION, &format!("'{instant}'")).await;
    assert_eq!(client.run("SELECT scheduled FROM queue_stats").await, MILLION.to_string());
    report_wait("1M jobs fall due", &server, until(&server, "ready", MILLION)).await;
}

pub async fn expiring() {
    let server = Server::start_with(&["--keep-completed", "20s"]);
    let client = server.connect().await;
    fill(&client, MILLION, "now()").await;
    client.run("UPDATE jobs SET status = 'cancelled'").await;
    server.settled_memory_bytes();
    assert_eq!(client.run("SELECT cancelled FROM queue_stats").await, MILLION.to_string());
    report_wait("1M jobs expire", &server, until(&server, "cancelled", 0)).await;
}

pub async fn edits() {
    let server = forgetful_server();
    let client = server.connect().await;
    fill(&client, MILLION, "now()").await;
    for edit in
        ["UPDATE jobs SET run_at = now()", "UPDATE jobs SET priority = 1", "DELETE FROM jobs"]
    {
        server.settled_memory_bytes();
        let sql = format!("{edit} WHERE queue = 'other'");
        let event = async { assert_eq!(client.execute(&sql, &[]).await.unwrap(), MILLION as u64) };
        report_wait(&format!("`{edit}` changes 1M jobs"), &server, event).await;
    }
}
