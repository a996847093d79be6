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

/// Every row of every stored table.
pub async fn contents(client: &Client) -> Result<String, tokio_postgres::Error> {
    let sql = "SELECT *, md5(payload::text) FROM jobs; SELECT * FROM job_errors; SELECT * FROM job_history;
        SELECT * FROM queue_stats; SELECT * FROM queues; SELECT * FROM strand_rules; SELECT * FROM crons;
        SELECT rolname, pg_has_role(rolname, 'worker', 'member'), rolsuper FROM pg_roles";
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
