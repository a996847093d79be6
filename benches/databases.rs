//! What databases cost: `cargo bench --bench databases`.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a benchmark fails"
)]

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod load;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/server/support/mod.rs"]
mod support;

use load::probe::report_wait;
use load::{BULK, Load, compare, fill, median};
use std::time::{Duration, Instant};
use support::Server;

/// Each idle database has a backlog, a job that is not due, a cron and a listener.
async fn idle() {
    let (alone, beside) = (Server::start(), Server::start());
    let (admin, mut listeners) = (beside.connect().await, Vec::new());
    for number in 0..100 {
        admin.run(&format!("CREATE DATABASE idle{number}")).await;
        let client = beside.connect_to(&format!("idle{number}")).await;
        client.enqueue(100).await;
        client.run("INSERT INTO jobs (type, run_at) VALUES ('t', now() + interval '1 day')").await;
        client.run("INSERT INTO crons (name, schedule, type) VALUES ('c', '0 0 1 1 *', 't')").await;
        client.run("LISTEN \"jobs:none\"").await;
        listeners.push(client);
    }
    for (shape, load) in [("bulk", BULK), ("single", Load { jobs_per_request: 1, ..BULK })] {
        let [alone, beside] = compare([(&alone, load), (&beside, load)]);
        let ratio = beside / alone;
        println!("{shape}: {alone:.0} jobs/s alone, {beside:.0} beside 100 idle, ratio {ratio:.2}");
    }
}

async fn empty() {
    let server = Server::start();
    let (admin, mut times) = (server.connect().await, [Vec::new(), Vec::new()]);
    for _ in 0..200 {
        for (sql, times) in ["CREATE DATABASE d", "DROP DATABASE d"].into_iter().zip(&mut times) {
            let started = Instant::now();
            admin.run(sql).await;
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    let [create, drop] = times.map(median);
    println!("an empty database: {create:.2} ms to create, {drop:.2} ms to drop");
}

async fn large() {
    let server = Server::start();
    let admin = server.connect().await;
    admin.run("CREATE DATABASE large").await;
    fill(&server.connect_to("large").await, 1_000_000, "now()").await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let size = || {
        let du = std::process::Command::new("du")
            .arg("-sm")
            .arg(server.data_dir().join("state"))
            .output();
        String::from_utf8(du.unwrap().stdout).unwrap().split('\t').next().unwrap().to_owned()
    };
    let before = size();
    report_wait("a database of 1M jobs is dropped", &server, async {
        admin.run("DROP DATABASE large").await;
        tokio::time::sleep(Duration::from_secs(10)).await;
    })
    .await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    println!("the state had {before} MiB, and has {} MiB 15 s later", size());
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    idle().await;
    empty().await;
    large().await;
}
