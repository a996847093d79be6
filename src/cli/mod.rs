//! The command line.

mod backup;
mod bench;
mod check;
mod progress;
mod remote;
mod restore;
mod serve;
mod user;

use crate::value::text::parse_interval;
use clap::{Parser, Subcommand};
use std::time::Duration;

/// A job queue server that speaks the PostgreSQL wire protocol.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Options>),
    /// Save a consistent copy of a running server
    Backup(backup::Options),
    /// Load a backup into a new data directory
    Restore(restore::Options),
    /// Verify a stopped server's data directory, and salvage what is readable
    Check(check::Options),
    /// Set a user's password in a stopped server's data directory
    User(user::Options),
    /// Measure a running server, in a queue of its own
    Bench(bench::Options),
}

pub fn run() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Serve(options) => serve::run(*options),
        Command::Backup(options) => backup::run(&options),
        Command::Restore(options) => restore::run(&options),
        Command::Check(options) => check::run(&options),
        Command::User(options) => user::run(&options),
        Command::Bench(options) => bench::run(&options),
    }
}

/// A flag's duration is written as it would be in SQL.
fn duration(text: &str) -> Result<Duration, String> {
    let span = parse_interval(text).ok().filter(|span| span.total_micros() >= 0);
    span.map(|span| span.duration())
        .ok_or_else(|| "give a duration such as 30s, 90min, 24h or 7d".into())
}
