//! The command line.

mod bench;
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
    /// Set a user's password in a stopped server's data directory
    User(user::Options),
    /// Measure a running server, in a queue of its own
    Bench(bench::Options),
}

pub fn run() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Serve(options) => serve::run(*options),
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
