//! How long another client waits while a million jobs change at once.

use crate::load::large;
use crate::load::probe::{report_wait, until};
use crate::support::Server;
use crate::{MILLION, fill, forgetful_server};
use std::time::Instant;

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
    large::edits(&forgetful_server()).await;
}

pub async fn takes() {
    large::takes(&forgetful_server()).await;
}

pub async fn rules() {
    let mut server = forgetful_server();
    large::rules(&server).await;
    let started = Instant::now();
    server.crash_and_restart();
    assert_ne!(server.connect().await.run("SELECT id FROM jobs FOR TAKE").await, "");
    println!("first take after a restart with them: {:.1?}", started.elapsed());
}
