//! What flows, job types, ordered strands and expiry cost: `cargo bench --bench flows [CASE...]`.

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

use load::probe::{report_wait, until};
use load::{BULK, Labels, Load, compare, median};
use std::time::Instant;
use support::{Client, Server};

const MILLION: usize = 1_000_000;
const BATCH: usize = 100;
const TAKES: usize = 300;

/// Its caches are small, so that what it holds beyond them shows.
async fn start(setup: &str) -> (Server, Client) {
    let server = Server::start_with(&["--memory", "256MiB"]);
    let client = server.connect().await;
    client.run(&format!("SET synchronous_commit = off; {setup}")).await;
    (server, client)
}

/// Adds `count` jobs to the queue `other`. `values` may use their number, `n`, which starts at 0.
async fn fill(client: &Client, count: usize, columns: &str, values: &str) {
    for first in (0..count).step_by(10_000) {
        let numbers = format!("generate_series({first}, {}) AS n", count.min(first + 10_000) - 1);
        client
            .run(&format!(
                "INSERT INTO jobs (queue, {columns}) SELECT 'other', {values} FROM {numbers}"
            ))
            .await;
    }
}

fn diamonds() {
    for (sync, keep) in [("off", "24h"), ("on", "24h"), ("off", "0")] {
        let [plain, flows] = [(); 2].map(|()| Server::start_with(&["--keep-completed", keep]));
        let load = Load { sync, ..BULK };
        let [plain, flows] =
            compare([(&plain, load), (&flows, Load { labels: Labels::Diamond, ..load })]);
        println!(
            "sync {sync}, kept {keep}: {plain:.0} plain jobs/s, {flows:.0} in diamonds, ratio {:.2}",
            flows / plain
        );
    }
}

/// The servers take turns, so that noise falls on all alike.
async fn time_takes(cases: Vec<(&str, (Server, Client))>) {
    let mut times = vec![(Vec::new(), Vec::new()); cases.len()];
    for _ in 0..TAKES {
        for ((_, (_, client)), (takes, acks)) in cases.iter().zip(&mut times) {
            let started = Instant::now();
            let receipts =
                client.run(&format!("SELECT receipt FROM jobs LIMIT {BATCH} FOR TAKE")).await;
            takes.push(started.elapsed().as_secs_f64() * 1e6);
            assert_eq!(receipts.lines().count(), BATCH);
            let started = Instant::now();
            client.run(&format!("NOTIFY ack, '{}'", receipts.replace('\n', ","))).await;
            acks.push(started.elapsed().as_secs_f64() * 1e6);
        }
    }
    for ((name, _), (takes, acks)) in cases.iter().zip(times) {
        println!(
            "{name}: {:.0} µs to take {BATCH}, {:.0} µs to ack them",
            median(takes),
            median(acks)
        );
    }
}

async fn finishing() {
    let mut cases = Vec::new();
    for (name, step) in [("steps of 10", "(n / 10)::text"), ("one step of 1M", "'s'")] {
        let (server, client) = start("").await;
        fill(&client, MILLION, "flow, type", &format!("'f', {step}")).await;
        cases.push((name, (server, client)));
    }
    time_takes(cases).await;
}

async fn blocked() {
    let mut cases = Vec::new();
    for (name, setup, count) in [
        ("nothing blocked", "", 0),
        ("1M behind a paused type", "INSERT INTO job_types VALUES ('slow', true)", MILLION),
        (
            "1M behind an ordered head",
            "INSERT INTO strand_rules (pattern, ordered) VALUES ('s', true)",
            MILLION,
        ),
    ] {
        let (server, client) = start(setup).await;
        fill(&client, count, "type, strand", "'slow', 's'").await;
        client.run("SELECT id FROM jobs FOR TAKE").await;
        fill(&client, BATCH * TAKES, "type", "'quick'").await;
        cases.push((name, (server, client)));
    }
    time_takes(cases).await;
}

async fn pauses() {
    let chain = "'f', n::text, ARRAY[CASE n WHEN 0 THEN 'first' ELSE (n - 1)::text END]";
    for (what, count, values, verb, column) in [
        ("one job releases 1M", MILLION, "'f', 't', '{first}'", "ack", "ready"),
        ("one job cancels 1M", MILLION, "'f', 't', '{first}'", "bury", "cancelled"),
        ("a chain of 100,000 steps is cancelled", 100_000, chain, "bury", "cancelled"),
    ] {
        let (server, client) =
            start("INSERT INTO jobs (queue, flow, type) VALUES ('first', 'f', 'first')").await;
        fill(&client, count, "flow, type, after", values).await;
        server.settled_memory_bytes();
        report_wait(what, &server, async {
            client
                .run(&format!("SELECT {verb}(receipt) FROM jobs WHERE queue = 'first' FOR TAKE"))
                .await;
            until(&server, column, count).await;
        })
        .await;
        if verb == "bury" {
            report_wait("that is revived", &server, async {
                client.run("UPDATE jobs SET status = 'ready' WHERE id = 1").await;
                until(&server, "pending", count).await;
            })
            .await;
        }
    }
    let (server, client) = start("").await;
    let instant = client.run("SELECT now() + interval '15 s'").await;
    fill(&client, MILLION, "type, expires_at", &format!("'t', '{instant}'")).await;
    assert_eq!(client.run("SELECT ready FROM queue_stats").await, MILLION.to_string());
    report_wait("1M jobs expire", &server, until(&server, "cancelled", MILLION)).await;
}

/// What the second half of the jobs adds, as the caches are full by then.
async fn memory() {
    let diamond = |half: usize| {
        format!(
            "'{half}:' || n / 5, chr(97 + n % 5), (ARRAY['{{}}', '{{a}}', '{{a}}', '{{a}}', '{{b,c,d}}'])[n % 5 + 1]::text[]"
        )
    };
    let large = || "'f', 't', '{first}'".to_owned();
    for (what, units, jobs_per_unit, halves) in [
        ("pending job of a large step", MILLION, 1, [large(), large()]),
        ("diamond of 5 jobs, with 1M of them", MILLION / 2, 5, [diamond(0), diamond(1)]),
    ] {
        let (server, client) = start("INSERT INTO jobs (flow, type) VALUES ('f', 'first')").await;
        let mut sizes = Vec::new();
        for values in halves {
            fill(&client, units * jobs_per_unit, "flow, type, after", &values).await;
            sizes.push(server.settled_memory_bytes() as f64);
        }
        println!(
            "{:.0} bytes for each {what}; {:.0} MiB in all",
            (sizes[1] - sizes[0]) / units as f64,
            sizes[1] / 1_048_576.0
        );
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |case: &str| named.is_empty() || named.iter().any(|name| name == case);
    if is_wanted("diamonds") {
        diamonds();
    }
    if is_wanted("finishing") {
        finishing().await;
    }
    if is_wanted("blocked") {
        blocked().await;
    }
    if is_wanted("pauses") {
        pauses().await;
    }
    if is_wanted("memory") {
        memory().await;
    }
}
