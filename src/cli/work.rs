//! `jobwire work`: the flags of the worker that runs a program for each job.

use super::flags::duration;
use super::logging::Logging;
use crate::tools::remote::Remote;
use crate::tools::work::{self, Config};
use std::ffi::OsString;
use std::time::Duration;

#[derive(clap::Args)]
#[command(after_help = "\
The command gets the payload on stdin, and JOBWIRE_JOB_ID, _RECEIPT, _QUEUE, _TYPE, _PRIORITY,
_ATTEMPTS, _STAGE, _STRAND, _FLOW, _STEP, _META and _CHECKPOINT as variables, with JOBWIRE_URL.
Exit status 0 completes the job. Any other fails it, with the last line of stderr as its error.
To the file that JOBWIRE_REPORT names, it can write {\"result\": ...}, {\"progress\": ...} or
{\"bury\": true}, which makes a failure final.

Examples:
  jobwire work --queue emails --concurrency 8 -- python3 send.py
  jobwire work --queue hooks -- curl -fsS --json @- http://localhost:8000/hook")]
pub struct Options {
    /// A queue to work on. Repeat it for more [default: all]
    #[arg(long = "queue", value_name = "NAME")]
    queues: Vec<String>,

    /// How many jobs run at once
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    concurrency: u16,

    /// How long a process that is being stopped has between SIGTERM and SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    kill_after: Duration,

    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    server: Remote,

    #[command(flatten)]
    pub logging: Logging,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let Options { queues, concurrency, kill_after, command, server, .. } = options;
    work::run(&server.endpoint("work")?, &Config { queues, concurrency, kill_after, command })
}
