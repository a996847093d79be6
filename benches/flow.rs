//! What flow control costs, against the same server without it: `cargo bench --bench flow`.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a benchmark fails"
)]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/server/support/mod.rs"]
mod support;

use futures::future::join_all;
use itertools::Itertools;
use std::cell::Cell;
use std::time::{Duration, Instant};
use support::{Client, Server};
use tokio_postgres::types::{ToSql, Type};

const BACKLOG: usize = 1_000_000;
const BATCH: usize = 100;
const TAKES: usize = 500;
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_secs(3);
/// Producers pause while this many jobs are unfinished.
const MAX_UNFINISHED: usize = 20_000;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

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

#[derive(Default)]
struct Counts {
    enqueued: Cell<usize>,
    acked: Cell<usize>,
}

async fn produce(client: &Client, counts: &Counts, has_flow: bool) {
    let (columns, width) = if has_flow { (", strand, unique_key", 3) } else { ("", 1) };
    let rows = (0..BATCH).map(|row| {
        format!("('t', {})", (1..=width).map(|n| format!("${}", row * width + n)).join(", "))
    });
    let sql = format!("INSERT INTO jobs (type, payload{columns}) VALUES {}", rows.format(", "));
    let insert = client.prepare_typed(&sql, &vec![Type::TEXT; BATCH * width]).await.unwrap();
    let payload = format!("\"{}\"", "x".repeat(254));
    loop {
        while counts.enqueued.get() - counts.acked.get() > MAX_UNFINISHED {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        counts.enqueued.update(|count| count + BATCH);
        // Random keys are the dearest to look up.
        let job = |_| {
            [
                payload.clone(),
                format!("account:{}", fastrand::u32(..1000)),
                format!("{:x}", fastrand::u128(..)),
            ]
        };
        let values = (0..BATCH).flat_map(|row| job(row).into_iter().take(width)).collect_vec();
        client.execute_raw(&insert, values.iter().map(|value| value as &dyn ToSql)).await.unwrap();
    }
}

async fn work(client: &mut Client, counts: &Counts) {
    client.run("SET jobwire.prefetch = 200; LISTEN jobs").await;
    let (ack, mut pushed) = (client.prepare("SELECT ack_all($1)").await.unwrap(), Vec::new());
    loop {
        client.notifications.recv_many(&mut pushed, BATCH).await;
        let receipts =
            pushed.iter().map(|job| job.payload().split('"').nth(5).unwrap()).collect_vec();
        let acked: i64 = client.query_one(&ack, &[&receipts]).await.unwrap().get(0);
        assert_eq!(acked as usize, pushed.drain(..).count());
        counts.acked.update(|count| count + acked as usize);
    }
}

async fn jobs_per_second(has_flow: bool, sync: &str) -> f64 {
    let (server, _client) =
        start(if has_flow { "INSERT INTO strand_rules VALUES ('account:.*', 5)" } else { "" })
            .await;
    let (mut clients, counts) = (Vec::new(), Counts::default());
    for _ in 0..8 {
        let client = server.connect().await;
        client.run(&format!("SET synchronous_commit = {sync}")).await;
        clients.push(client);
    }
    let (producers, workers) = clients.split_at_mut(4);
    let load = futures::future::join(
        join_all(producers.iter().map(|client| produce(client, &counts, has_flow))),
        join_all(workers.iter_mut().map(|client| work(client, &counts))),
    );
    let _ = tokio::time::timeout(ROUND, load).await;
    counts.acked.get() as f64 / ROUND.as_secs_f64()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| Sync | Plain, jobs/s | With a strand rule and a unique key | Ratio |\n|---|--:|--:|--:|"
    );
    for sync in ["off", "on"] {
        let (mut plain, mut limited) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            plain.push(jobs_per_second(false, sync).await);
            limited.push(jobs_per_second(true, sync).await);
        }
        let (plain, limited) = (median(plain), median(limited));
        println!("| {sync} | {plain:.0} | {limited:.0} | {:.2} |", limited / plain);
    }
    println!();
    takes().await;
}
