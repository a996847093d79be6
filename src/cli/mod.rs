//! The command line.
//!
//! Each subcommand has a file with its `Options` and its `run`, which hands the work to the server,
//! a tool, or the queue's offline functions. The doc comments on clap's types are the text of
//! `--help`. An error from any subcommand is printed here, and the exit status is then 1.

mod backup;
mod beanstalkd;
mod bench;
mod check;
mod cluster;
mod counter;
mod flags;
mod logging;
mod relay;
mod restore;
mod serve;
mod top;
mod user;
mod web;
mod work;

use crate::queue::offline::Fault;
use crate::tools::terminal::printable;
use crate::tools::work::guard;
use clap::{CommandFactory, Parser, Subcommand};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// A job queue server that speaks the PostgreSQL wire protocol.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  jobwire serve
  psql -h 127.0.0.1 -p 7432 -c \"INSERT INTO jobs (type, payload) VALUES ('greet', '[1]')\"
  jobwire work -- cat
  jobwire web"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Options>),
    /// Watch the queues, the workers and recent failures
    Top(top::Options),
    /// Serve the dashboard
    Web(web::Options),
    /// Run a program for each job
    Work(work::Options),
    #[command(name = guard::SUBCOMMAND, hide = true)]
    WorkGuard,
    /// Move jobs from a table in your PostgreSQL
    Relay(relay::Options),
    /// Show or change a cluster's members
    Cluster(cluster::Options),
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
    /// Print a shell's completions
    #[command(after_help = "Example:\n  jobwire completions bash > /etc/bash_completion.d/jobwire")]
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let logging = match &command {
        Command::Serve(options) => Some(&options.logging),
        Command::Web(options) => Some(&options.logging),
        Command::Work(options) => Some(&options.logging),
        Command::Relay(options) => Some(&options.logging),
        Command::User(_) | Command::Cluster(_) => Some(&logging::Logging::PLAIN),
        _ => None,
    };
    if let Some(logging) = logging {
        logging.start();
    }
    let is_json = logging.is_some_and(logging::Logging::is_json);
    let Err(error) = run(command) else { return ExitCode::SUCCESS };
    // As when `head` has read enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
        && error.chain().count() == 1
    {
        return ExitCode::FAILURE;
    }
    let mut message = format!("{error:#}");
    if let Some(Fault::Damaged(_)) = error.downcast_ref() {
        message +=
            "\nRestore a backup, or save what is readable with `jobwire check --salvage FILE`.";
    }
    if is_json {
        tracing::error!("{message}");
    } else {
        eprintln!("jobwire: {}", message.lines().map(printable).collect::<Vec<_>>().join("\n"));
    }
    ExitCode::FAILURE
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Cluster(options) => cluster::run(options),
        Command::Top(options) => top::run(&options),
        Command::Web(options) => web::run(options),
        Command::Work(options) => work::run(options),
        Command::Relay(options) => relay::run(options),
        Command::WorkGuard => guard::run(),
        Command::Completions { shell } => {
            // It would panic on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "jobwire", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::Serve(options) => serve::run(*options),
        Command::Backup(options) => backup::run(&options),
        Command::Restore(options) => restore::run(&options),
        Command::Check(options) => check::run(&options),
        Command::User(options) => user::run(&options),
        Command::Bench(options) => bench::run(&options),
    }
}
