//! What flow control costs, against the same server without it: `cargo bench --bench flow_control`.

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

use load::{BULK, Labels, Load, compare, median};
use std::time::Instant;
use support::{Client, Server};

const BACKLOG: usize = 1_000_000;
const BATCH: usize = 100;
const TAKES: usize = 500;

async fn start(setup: &str) -> (Server, Client) {
    let server = Server::start_with(&["--keep-completed", "0"]);
    let client = server.connect().await;
    client.run(&format!("SET synchronous_commit = off; {setup}")).await;
    (server, client)
}

/// The servers take turns, so that noise falls on all alike.
async fn takes() {
    let cases = [
        ("No strands", "NULL"),
        ("A million jobs behind a full strand", "CASE WHEN n <= 1000000 THEN 'full' END"),
        ("A million strands", "'account:' || n"),
    ];
    let mut servers = Vec::new();
    for (_, strand) in cases {
        let (server, client) =
            start("INSERT INTO strand_rules VALUES ('account:.*', 5), ('full', 1)").await;
        for first in (0..BACKLOG + BATCH * TAKES).step_by(100_000) {
            let numbers = format!("generate_series({first} + 1, {first} + 100000) n");
            client
                .run(&format!(
                    "INSERT INTO jobs (type, strand) SELECT 't', {strand} FROM {numbers}"
                ))
                .await;
        }
        client.run("SELECT id FROM jobs FOR TAKE").await;
        servers.push((server, client, Vec::new()));
    }
    for _ in 0..TAKES {
        for (_, client, times) in &mut servers {
            let started = Instant::now();
            let receipts =
                client.run(&format!("SELECT receipt FROM jobs LIMIT {BATCH} FOR TAKE HOLD")).await;
            times.push(started.elapsed().as_secs_f64() * 1e6);
            assert_eq!(receipts.lines().count(), BATCH);
            client.run(&format!("NOTIFY ack, '{}'", receipts.replace('\n', ","))).await;
        }
    }
    println!(
        "| Backlog | Take of {BATCH}, µs | Change of a rule, ms | Memory, MiB |\n|---|--:|--:|--:|"
    );
    for ((name, _), (server, client, times)) in cases.into_iter().zip(servers) {
        let (memory_mib, started) = (server.memory_bytes("VmRSS") >> 20, Instant::now());
        client.run("UPDATE strand_rules SET max_in_flight = max_in_flight + 1").await;
        let change_ms = started.elapsed().as_secs_f64() * 1e3;
        println!("| {name} | {:.0} | {change_ms:.1} | {memory_mib} |", median(times));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| Sync | Plain, jobs/s | With a strand rule and a unique key | Ratio |\n|---|--:|--:|--:|"
    );
    for sync in ["off", "on"] {
        let (plain, _) = start("").await;
        let (limited, _) = start("INSERT INTO strand_rules VALUES ('account:.*', 5)").await;
        let load = Load { sync, ..BULK };
        let [plain, limited] =
            compare([(&plain, load), (&limited, Load { labels: Labels::StrandAndKey, ..load })]);
        println!("| {sync} | {plain:.0} | {limited:.0} | {:.2} |", limited / plain);
    }
    println!();
    takes().await;
}
