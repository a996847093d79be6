//! Whether a busy queue notices what else the server holds.

use crate::load::{BULK, Load, Queues};
use crate::support::{Client, Server};
use crate::{MILLION, fill, forgetful_server, report_speed};
use std::time::{Duration, Instant};

async fn ten_million(what: &str, run_at: &str) -> Server {
    let server = forgetful_server();
    let client = server.connect().await;
    client.run("SET synchronous_commit = off").await;
    fill(&client, 2 * MILLION, run_at).await;
    let before = server.settled_memory_bytes();
    fill(&client, 8 * MILLION, run_at).await;
    let after = server.settled_memory_bytes();
    println!(
        "memory per {what} job, from 2M to 10M: {} bytes ({} MiB in all)",
        (after - before) / (8 * MILLION),
        after >> 20
    );
    report_speed(&format!("beside 10M {what} jobs"), &server, BULK);
    server
}

pub async fn waiting() {
    let mut server = ten_million("waiting", "now()").await;
    server.stop("KILL");
    let started = Instant::now();
    server.start_again();
    let client = server.connect().await;
    client.enqueue(1).await;
    println!("first enqueue after kill -9, with 10M jobs: {:.1?}", started.elapsed());
    assert_eq!(client.run("SELECT type FROM jobs WHERE queue = 'default' FOR TAKE").await, "t");
    println!("first take after kill -9, with 10M jobs: {:.1?}", started.elapsed());

    // The producers go on as well, so each job is still enqueued, delivered and acknowledged.
    report_speed(
        "through a backlog of 10M",
        &server,
        Load { queues: Queues::One("other"), ..BULK },
    );
}

pub async fn scheduled() {
    ten_million("scheduled", "now() + interval '1 day' * (1 + random())").await;
}

pub async fn taken() {
    let server = forgetful_server();
    let client = server.connect().await;
    fill(&client, MILLION, "now()").await;
    for _ in 0..100 {
        client.run("SELECT id FROM jobs LIMIT 10000 FOR TAKE LEASE '1h'").await;
    }
    assert_eq!(count(&client, "in_flight").await, MILLION);
    report_speed("beside 1M jobs in flight", &server, BULK);

    client.run("UPDATE jobs SET status = 'dead' WHERE queue = 'other'").await;
    assert_eq!(count(&client, "dead").await, MILLION);
    report_speed("beside 1M dead jobs", &server, BULK);
}

async fn count(client: &Client, status: &str) -> usize {
    let sql = format!("SELECT {status} FROM queue_stats WHERE queue = 'other'");
    client.run(&sql).await.parse().unwrap()
}

pub async fn queues() {
    for (what, queues) in [("request", Queues::PerRequest(10_000)), ("job", Queues::PerJob(10_000))]
    {
        let what = format!("with 10,000 queues, one at random for each {what}");
        report_speed(&what, &forgetful_server(), Load { queues, ..BULK });
    }
}

pub async fn listeners() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (server, mut idle) = (forgetful_server(), Vec::new());
    for number in 0..5000 {
        let client = server.connect().await;
        client.run(&format!("LISTEN \"jobs:idle-{number}\"; LISTEN heartbeat")).await;
        idle.push(client);
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    report_speed("beside 5,000 idle listeners", &server, BULK);
}
