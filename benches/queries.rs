//! Times the same queries over the same jobs on jobwire and on PostgreSQL.
//!
//! Run it with `cargo bench --bench queries`. `BENCH_JOBS` sets the number of jobs.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a benchmark fails"
)]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/server/support/mod.rs"]
mod support;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use itertools::Itertools;
use std::pin::pin;
use std::time::{Duration, Instant};
use support::{Client, Postgres, Server};

const CHUNK_JOBS: usize = 100_000;
const PAYLOAD_BYTES: usize = 256;
/// How many jobs have the rare queue, type or status. It is under the lookups' LIMIT, so their
/// answers are fixed without an ORDER BY.
const RARE_JOBS: usize = 50;
/// A query is repeated for this long, and at least `MIN_RUNS` times.
const TIME_PER_QUERY: Duration = Duration::from_millis(500);
const MIN_RUNS: usize = 3;

const UNFINISHED: &str = "status IN ('scheduled', 'ready', 'in_flight', 'retrying')";

/// A line of COPY's text format. The rare jobs are spread evenly, so a scan cannot stop early.
fn job(number: usize, jobs: usize) -> String {
    let place = number % (jobs / RARE_JOBS);
    let queue = if place == 1 { "rare".into() } else { format!("queue{}", number % 9) };
    let kind = if place == 2 { "rare".into() } else { format!("type{}", number % 19) };
    let run_at = if number % 20 == 7 { "2090-01-01 00:00:00+00" } else { "\\N" };
    let start = format!(r#"{{"n": {}, "user": {number}, "filler": ""#, number % 100);
    // Random, so that neither server can compress it away.
    let filler: String =
        (start.len() + 2..PAYLOAD_BYTES).map(|_| fastrand::alphanumeric()).collect();
    format!("{queue}\t{kind}\t{run_at}\t{start}{filler}\"}}\n")
}

async fn load_jobwire(client: &Client, jobs: usize) {
    for first in (0..jobs).step_by(CHUNK_JOBS) {
        let copy = "COPY jobs (queue, type, run_at, payload) FROM STDIN";
        let mut sink = pin!(client.copy_in::<_, Bytes>(copy).await.unwrap());
        for number in first..jobs.min(first + CHUNK_JOBS) {
            sink.feed(Bytes::from(job(number, jobs))).await.unwrap();
        }
        sink.as_mut().finish().await.unwrap();
    }
    for _ in 0..10 {
        let queues = "queue IN ('queue0', 'queue1', 'queue2')";
        client
            .run(&format!("SELECT id FROM jobs WHERE {queues} LIMIT {} FOR TAKE", jobs / 200))
            .await;
        client.run("SELECT ack(receipt) FROM jobs WHERE status = 'in_flight'").await;
    }
    let stop = "UPDATE jobs SET status = 'dead' WHERE status = 'ready' AND id % 50 = 10";
    client.run(stop).await;
    let rare = format!("status = 'ready' AND id % {} = 5", jobs / RARE_JOBS);
    client.run(&format!("UPDATE jobs SET status = 'cancelled' WHERE {rare}")).await;
}

async fn load_postgres(client: &Client, source: &Client) {
    client.run(include_str!("../sql/schema.sql")).await;
    let mut rows = pin!(source.copy_out("COPY jobs TO STDOUT").await.unwrap());
    let mut sink = pin!(client.copy_in::<_, Bytes>("COPY jobs FROM STDIN").await.unwrap());
    while let Some(row) = rows.next().await {
        sink.feed(row.unwrap()).await.unwrap();
    }
    sink.as_mut().finish().await.unwrap();
    client.run("CREATE INDEX ON jobs (queue, status)").await;
    client.run("CREATE INDEX ON jobs (status)").await;
    client.run(&format!("CREATE INDEX ON jobs (type) WHERE {UNFINISHED}")).await;
    client.run("VACUUM ANALYZE jobs").await;
    client.run("CHECKPOINT").await;
}

struct Measured {
    /// The sorted rows.
    answer: String,
    /// The first run fills the caches, and the median is of those after it.
    first_ms: f64,
    median_ms: f64,
}

async fn measure(client: &Client, sql: &str) -> Measured {
    let started = Instant::now();
    let answer = client.run(sql).await.lines().sorted().join("\n");
    let first_ms = started.elapsed().as_secs_f64() * 1000.0;
    let (began, mut times) = (Instant::now(), Vec::<Duration>::new());
    while times.len() < MIN_RUNS || began.elapsed() < TIME_PER_QUERY {
        let started = Instant::now();
        client.simple_query(sql).await.unwrap();
        times.push(started.elapsed());
    }
    times.sort_unstable();
    Measured { answer, first_ms, median_ms: times[times.len() / 2].as_secs_f64() * 1000.0 }
}

/// Each query's name, its text for jobwire, and its text for PostgreSQL.
fn queries(jobs: usize) -> Vec<(&'static str, String, String)> {
    let same = |name: &'static str, sql: &str| (name, sql.to_owned(), sql.to_owned());
    let lookup = |condition: &str| format!("SELECT id, type, payload FROM jobs WHERE {condition}");
    let counts = ["scheduled", "ready", "in_flight", "retrying", "completed", "dead", "cancelled"]
        .map(|status| format!("count(*) FILTER (WHERE status = '{status}')"))
        .join(", ");
    let oldest = "min(run_at) FILTER (WHERE status = 'ready')";
    let pending = "count(*) FILTER (WHERE status = 'pending')";
    vec![
        (
            "`queue_stats`",
            "SELECT * FROM queue_stats".to_owned(),
            format!("SELECT queue, {counts}, {oldest}, {pending} FROM jobs GROUP BY queue"),
        ),
        same("Count by queue and status", "SELECT queue, status, count(*) FROM jobs GROUP BY 1, 2"),
        same("One job by id", &lookup(&format!("id = {}", jobs / 2))),
        same("A rare status, with LIMIT", &lookup("status = 'cancelled' LIMIT 100")),
        same("A rare queue, with LIMIT", &lookup("queue = 'rare' LIMIT 100")),
        same("Unfinished jobs of a rare type", &lookup(&format!("type = 'rare' AND {UNFINISHED}"))),
        same(
            "A report over every payload",
            "SELECT type, count(*), sum((payload->>'n')::int) FROM jobs GROUP BY type",
        ),
        same("A search by `@>`", r#"SELECT id FROM jobs WHERE payload @> '{"user": 711}'"#),
        same("Count by type", "SELECT type, count(*) FROM jobs GROUP BY type"),
        same(
            "The last 10 by a payload key",
            "SELECT id FROM jobs ORDER BY (payload->>'user')::int DESC LIMIT 10",
        ),
        same(
            "A sort of every job",
            "SELECT sum(id) FROM (SELECT id FROM jobs ORDER BY type, id DESC OFFSET 900) s",
        ),
        same(
            "A group for each job",
            "SELECT max(c) FROM (SELECT count(*) c FROM jobs GROUP BY payload->>'user') g",
        ),
        same(
            "Distinct counts",
            "SELECT queue, count(DISTINCT type), count(DISTINCT id / 3) FROM jobs GROUP BY 1",
        ),
        same(
            "A percentile by queue",
            "SELECT queue, percentile_disc(0.99) WITHIN GROUP (ORDER BY id % 9973) FROM jobs GROUP BY 1",
        ),
        same(
            "A join of every job with the next",
            "SELECT count(*) FROM jobs a JOIN jobs b ON b.id = a.id + 1 AND a.type < b.type",
        ),
        same(
            "A rank within each queue",
            "SELECT sum(r) FROM (SELECT rank() OVER (PARTITION BY queue ORDER BY type) r FROM jobs) w",
        ),
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let jobs: usize = std::env::var("BENCH_JOBS")
        .map_or(1_000_000, |count| count.parse().expect("BENCH_JOBS must be a number"));
    assert!(jobs >= 1000, "BENCH_JOBS must be 1000 or more");
    let mut jobwire = Server::start();
    let postgres = Postgres::start_with(&["shared_buffers=1GB", "max_wal_size=4GB"]);
    let (ours, theirs) = (jobwire.connect().await, postgres.connect().await);
    let began = Instant::now();
    load_jobwire(&ours, jobs).await;
    eprintln!("jobwire is loaded after {:.1?}", began.elapsed());
    load_postgres(&theirs, &ours).await;
    eprintln!("PostgreSQL is loaded after {:.1?}", began.elapsed());
    assert_eq!(theirs.run("SELECT count(*) FROM jobs").await, jobs.to_string());

    println!("{jobs} jobs, PostgreSQL {}\n", theirs.run("SHOW server_version").await);
    println!(
        "| Query | jobwire, ms | PostgreSQL, ms | Ratio | jobwire's first after a restart, ms |"
    );
    println!("|---|--:|--:|--:|--:|");
    for (name, our_sql, their_sql) in queries(jobs) {
        // Or one query would fill jobwire's caches for the next.
        jobwire.crash_and_restart();
        let ours = jobwire.connect().await;
        assert_eq!(ours.run("SELECT count(*) FROM jobs").await, jobs.to_string());
        let Measured { answer, first_ms, median_ms } = measure(&ours, &our_sql).await;
        let expected = measure(&theirs, &their_sql).await;
        assert!(!expected.answer.is_empty(), "{name} gives no rows");
        assert_eq!(answer, expected.answer, "{name}");
        let (their_ms, ratio) = (expected.median_ms, median_ms / expected.median_ms);
        println!("| {name} | {median_ms:.2} | {their_ms:.2} | {ratio:.2} | {first_ms:.2} |");
    }
}
