//! The outbox relay, beside enqueueing directly: `cargo bench --bench relay [CASE...]`.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a benchmark fails"
)]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/server/support/mod.rs"]
mod support;

use std::process::Child;
use std::time::{Duration, Instant};
use support::{Client, Postgres, Server, jobwire};

const OUTBOX: &str = "jobwire_outbox";
const SAMPLES: usize = 1_000;
const BACKLOG: usize = 200_000;
/// The relay's batch.
const PER_DIRECT_INSERT: usize = 5_000;
/// 256 bytes.
const PAYLOAD: &str = "to_jsonb(left(repeat(md5(random()::text), 8), 254))";

/// Killed when it is dropped.
struct Relay(Child);

impl Relay {
    fn start(postgres: &Postgres, server: &Server) -> Self {
        let from = format!("postgres://test@127.0.0.1:{}/postgres", postgres.port);
        let mut command = jobwire();
        command.args(["relay", "--init", "--log-level", "warn"]);
        Self(command.arg("--from").arg(from).arg("--url").arg(server.url()).spawn().unwrap())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Both servers sync their commits. The client is the application's, and the outbox exists.
async fn start() -> (Postgres, Server, Client, Relay) {
    let (postgres, server) = (Postgres::start_with(&["fsync=on"]), Server::start());
    let (app, relay) = (postgres.connect().await, Relay::start(&postgres, &server));
    app.eventually(&format!("SELECT to_regclass('{OUTBOX}') IS NOT NULL"), "t").await;
    (postgres, server, app, relay)
}

fn insert(table: &str, rows: usize) -> String {
    format!(
        "INSERT INTO {table} (type, payload) SELECT 't', {PAYLOAD} FROM generate_series(1, {rows})"
    )
}

/// From the sending of `COMMIT`, so its sync counts. The two take turns, so that noise falls on both.
async fn latency() {
    let (_postgres, server, app, _relay) = start().await;
    let (direct, mut worker) = (server.connect().await, server.connect().await);
    worker.run("LISTEN jobs").await;
    let mut cases =
        [("relayed", &app, OUTBOX, Vec::new()), ("direct", &direct, "jobs", Vec::new())];
    for _ in 0..SAMPLES {
        for (_, producer, table, times) in &mut cases {
            producer.run(&format!("BEGIN; {}", insert(table, 1))).await;
            tokio::time::sleep(Duration::from_millis(10)).await;
            let started = Instant::now();
            let delivery = async { (worker.pushed().await, started.elapsed()) };
            let (_, (job, time)) = tokio::join!(producer.run("COMMIT"), delivery);
            times.push(time);
            worker.run(&format!("SELECT ack('{}')", job["receipt"].as_str().unwrap())).await;
        }
    }
    for (name, _, _, mut times) in cases {
        times.sort_unstable();
        let (median, p99) = (times[SAMPLES / 2], times[SAMPLES * 99 / 100]);
        println!("{name}, from commit to delivery: median {median:.2?}, p99 {p99:.2?}");
    }
}

/// The relay's time includes its start.
async fn backlog(per_transaction: usize) {
    let (postgres, server, app, relay) = start().await;
    drop(relay);
    // As autovacuum leaves an outbox that is kept up with.
    app.run(&format!("VACUUM ANALYZE {OUTBOX}")).await;
    app.run("SET synchronous_commit = off").await;
    let (transactions, add) = (BACKLOG / per_transaction, insert(OUTBOX, per_transaction));
    let fill =
        format!("DO $$ BEGIN FOR n IN 1..{transactions} LOOP {add}; COMMIT; END LOOP; END $$");
    app.batch_execute(&fill).await.unwrap();
    app.run("CHECKPOINT").await;

    let client = server.connect().await;
    let (started, relay) = (Instant::now(), Relay::start(&postgres, &server));
    client.eventually("SELECT ready FROM queue_stats", &BACKLOG.to_string()).await;
    let relayed = BACKLOG as f64 / started.elapsed().as_secs_f64();
    drop((relay, server));

    let peer = Server::start();
    let (client, add) = (peer.connect().await, insert("jobs", PER_DIRECT_INSERT));
    let started = Instant::now();
    for _ in 0..BACKLOG / PER_DIRECT_INSERT {
        client.run(&add).await;
    }
    let direct = BACKLOG as f64 / started.elapsed().as_secs_f64();
    println!(
        "transactions of {per_transaction}: {relayed:.0} rows/s relayed, {direct:.0} direct, ratio {:.2}",
        relayed / direct
    );
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |case: &str| named.is_empty() || named.iter().any(|name| name == case);
    if is_wanted("latency") {
        latency().await;
    }
    if is_wanted("backlog") {
        backlog(1).await;
        backlog(1_000).await;
    }
}
