//! What users send when they have tuned nothing.

use crate::load::{BULK, Load, compare, median};
use crate::support::{Postgres, Server};
use crate::{fill, forgetful_server};
use std::io::Write;
use std::process::{Command, Stdio};

pub async fn defaults() {
    for sync in ["off", "on"] {
        let load = Load { sync, ..BULK };
        let [base, rate] = compare([(&forgetful_server(), load), (&Server::start(), load)]);
        let share = 100.0 * rate / base;
        println!("keeping completed jobs, sync {sync}: {share:.0}% ({rate:.0} against {base:.0})");
    }
}

const TABLE: &str = "
    CREATE TABLE jobs (
        id bigserial PRIMARY KEY, queue text NOT NULL, type text NOT NULL, payload jsonb NOT NULL,
        priority int NOT NULL DEFAULT 0, run_at timestamptz NOT NULL DEFAULT now(), taken_at timestamptz
    );
    CREATE INDEX ON jobs (queue, priority, run_at, id) WHERE taken_at IS NULL";

/// No two statements have the same text.
const INSERT: &str = "\\set n random(1, 1000000000)
    INSERT INTO jobs (queue, type, payload) VALUES ('mail', 'send', '{\"account\": :n, \"to\": \"ada@example.com\"}');";

const TAKE: &str =
    "SELECT id, payload, receipt FROM jobs WHERE queue = 'other' LIMIT 1 FOR TAKE \\gset
    SELECT ack(':receipt');";

const SKIP_LOCKED: &str = "UPDATE jobs SET taken_at = now() WHERE id = (
        SELECT id FROM jobs WHERE queue = 'other' AND taken_at IS NULL AND run_at <= now()
        ORDER BY priority, run_at, id LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING id, payload \\gset
    DELETE FROM jobs WHERE id = :id;";

pub async fn pgbench() {
    let settings = ["fsync=on", "shared_buffers=1GB", "max_wal_size=8GB", "autovacuum_naptime=1"];
    for sync in ["off", "on"] {
        let (jobwire, postgres) = (forgetful_server(), Postgres::start_with(&settings));
        let table = postgres.connect().await;
        table.run(TABLE).await;
        fill(&table, 300_000, "now()").await;
        table.run("VACUUM ANALYZE jobs").await;
        fill(&jobwire.connect().await, 300_000, "now()").await;
        for (what, ours, theirs) in [("polling", TAKE, SKIP_LOCKED), ("literals", INSERT, INSERT)] {
            let round = |_| (run(jobwire.port, sync, ours), run(postgres.port, sync, theirs));
            let (ours, theirs) = (0..3).map(round).unzip();
            let (ours, theirs) = (median(ours), median(theirs));
            let ratio = ours / theirs;
            println!(
                "pgbench, {what}, sync {sync}: {ratio:.1} times PostgreSQL ({ours:.0}/s against {theirs:.0})"
            );
        }
    }
}

/// Gives how many times a second 16 clients ran the script, by the simple protocol.
fn run(port: u16, sync: &str, script: &str) -> f64 {
    let mut pgbench = Command::new("pgbench")
        .args("-n -c 16 -T 2 -f - -h 127.0.0.1 -U test -p".split(' '))
        .args([&port.to_string(), "postgres"])
        .env("PGOPTIONS", format!("-c synchronous_commit={sync}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("this case needs pgbench on the PATH");
    pgbench.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = pgbench.wait_with_output().unwrap();
    assert!(output.status.success(), "pgbench failed");
    let printed = String::from_utf8(output.stdout).unwrap();
    printed.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}
