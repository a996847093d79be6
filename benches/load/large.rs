//! Statements on very many jobs, each beside a client that notes its longest wait.

use super::probe::{report_wait, until};
use crate::support::Server;
use bytes::Bytes;
use futures::SinkExt;
use std::pin::pin;
use std::time::Instant;

const MILLION: usize = 1_000_000;

/// Also prints how far the server's peak memory has risen since it started.
async fn report_statement(what: &str, server: &Server, statement: impl Future<Output = ()>) {
    server.settled_memory_bytes();
    report_wait(what, server, statement).await;
    println!("  peak memory so far: {} MiB", server.memory_bytes("VmHWM") >> 20);
}

pub async fn edits(server: &Server) {
    let client = server.connect().await;
    let copy = async {
        let mut sink = pin!(client.copy_in("COPY jobs (queue, type) FROM STDIN").await.unwrap());
        for _ in 0..1000 {
            sink.send(Bytes::from("other\tt\n".repeat(MILLION / 1000))).await.unwrap();
        }
        assert_eq!(sink.finish().await.unwrap(), MILLION as u64);
    };
    report_statement("COPY adds 1M jobs", server, copy).await;
    for sql in [
        "UPDATE jobs SET run_at = now() WHERE queue = 'other'",
        "UPDATE jobs SET priority = 1 WHERE queue = 'other'",
        "DELETE FROM jobs WHERE queue = 'other'",
        "INSERT INTO jobs (queue, type) SELECT 'other', 't' FROM generate_series(1, 1000000)",
    ] {
        let event = async { assert_eq!(client.execute(sql, &[]).await.unwrap(), MILLION as u64) };
        report_statement(&format!("`{sql}` runs"), server, event).await;
    }
    let truncate = async { drop(client.run("TRUNCATE jobs").await) };
    report_statement("TRUNCATE deletes 1M jobs", server, truncate).await;
}

pub async fn takes(server: &Server) {
    let holder = server.connect().await;
    let jobs = "INSERT INTO jobs (queue, type, payload) \
        SELECT 'other', 't', jsonb_build_object('n', n) FROM generate_series(1, 500000) n";
    holder.run(jobs).await;
    holder.run(jobs).await;
    for every in [10, 1000, 500_000] {
        let condition = format!("(payload->>'n')::int % {every} = 0");
        let started = Instant::now();
        let id = holder.run(&format!("SELECT id FROM jobs WHERE {condition} FOR TAKE HOLD")).await;
        assert_eq!(id, every.to_string());
        println!(
            "a take of the first match, among 1M jobs, at place {every}: {:.1?}",
            started.elapsed()
        );
    }
    let take = "SELECT id FROM jobs WHERE queue = 'other' LIMIT 150000 FOR TAKE HOLD";
    let first = async { assert_eq!(holder.execute(take, &[]).await.unwrap(), 150_000) };
    report_wait("one take gets 150,000 jobs", server, first).await;
    while holder.execute(take, &[]).await.unwrap() > 0 {}
    let disconnect = async {
        drop(holder);
        until(server, "ready", MILLION).await;
    };
    report_wait("the holder of 1M jobs disconnects", server, disconnect).await;
}

pub async fn rules(server: &Server) {
    let client = server.connect().await;
    let rules = "INSERT INTO strand_rules (pattern, max_in_flight) \
        SELECT 'tenant' || n || ':.*', 5 FROM generate_series(1, 998) n";
    let jobs = "INSERT INTO jobs (queue, type, strand) \
        SELECT 'other', 't', 'account:' || n FROM generate_series(1, 200000) n";
    for (what, sql) in [
        ("998 strand rules are added", rules),
        ("200,000 strands are enqueued under them", jobs),
        (
            "a rule for them all is added",
            "INSERT INTO strand_rules (pattern, max_in_flight) VALUES ('account:.*', 5)",
        ),
        (
            "that rule becomes ordered",
            "UPDATE strand_rules SET ordered = true, max_in_flight = NULL WHERE pattern = 'account:.*'",
        ),
    ] {
        report_wait(what, server, async { drop(client.run(sql).await) }).await;
    }
}
