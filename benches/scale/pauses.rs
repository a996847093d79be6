//! How long another client waits while a million jobs change at once.

use crate::load::probe::{report_wait, until};
use crate::support::Server;
use crate::{MILLION, fill, forgetful_server};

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
