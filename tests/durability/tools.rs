//! The binary's other commands, and what the harnesses do with directories.

use crate::support::{Client, jobwire, lines};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

/// What it printed, as an error if it failed.
pub fn run(arguments: &[&dyn AsRef<OsStr>]) -> Result<String, String> {
    let output = jobwire().args(arguments.iter().map(AsRef::as_ref)).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {printed}", output.status);
    if output.status.success() { Ok(printed) } else { Err(printed) }
}

/// Builds `NAME.c` into `folder`, as a library to preload.
pub fn library(name: &str, folder: &Path) -> PathBuf {
    let source = format!("{}/tests/durability/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let library = folder.join(format!("{name}.so"));
    let mut compiler = std::process::Command::new("cc");
    assert!(
        compiler
            .args(["-shared", "-fPIC", &source, "-o"])
            .arg(&library)
            .status()
            .unwrap()
            .success()
    );
    library
}

/// Every row of every stored table. What format 1 had comes first, so its samples are the start of it.
pub async fn contents(client: &Client) -> Result<String, tokio_postgres::Error> {
    let sql = "
        SELECT id, queue, type, payload, priority, status, run_at, attempts, max_attempts, backoff_base,
            backoff_exponent, backoff_jitter, timeout, losses, unique_key, unique_while, strand, stage, checkpoint,
            result, receipt, worker, last_error, created_at, taken_at, finished_at, blocked_by, md5(payload::text) FROM jobs;
        SELECT * FROM job_errors; SELECT * FROM job_history;
        SELECT queue, scheduled, ready, in_flight, retrying, completed, dead, cancelled, oldest_ready_at FROM queue_stats;
        SELECT * FROM queues; SELECT pattern, max_in_flight, rate_limit, rate_period, position FROM strand_rules;
        SELECT name, schedule, time_zone, queue, type, payload, priority, strand, unique_key, timeout, max_attempts,
            paused, next_run_at, last_run_at FROM crons;
        SELECT rolname, pg_has_role(rolname, 'worker', 'member'), rolsuper FROM pg_roles WHERE rolname <> 'operator';

        SELECT id, meta, expires_at, deliveries, flow, step, after, run_if FROM jobs;
        SELECT pending FROM queue_stats; SELECT ordered, halt_on_dead FROM strand_rules;
        SELECT meta, expires_after FROM crons; SELECT * FROM job_types; SELECT * FROM flows; SELECT * FROM flow_steps";
    Ok(lines(&client.simple_query(sql).await?))
}

/// Every file under `root`, in order, without `root` itself. One may go while it looks.
pub fn files(root: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .flat_map(|entry| {
            let name = PathBuf::from(entry.file_name());
            if entry.path().is_dir() {
                files(&entry.path()).iter().map(|inner| name.join(inner)).collect()
            } else {
                vec![name]
            }
        })
        .collect();
    found.sort();
    found
}

pub fn copy_tree(from: &Path, to: &Path) {
    let copied =
        std::process::Command::new("cp").args(["-r", "--sparse=always"]).arg(from).arg(to).status();
    assert!(copied.unwrap().success());
}
