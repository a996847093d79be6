//! `jobwire bench`: the flags of the benchmark.

use super::flags::duration;
use crate::tools::bench::{self, Shape};
use crate::tools::remote::Remote;
use std::time::Duration;

#[derive(clap::Args)]
#[command(after_help = "\
The server keeps the finished jobs for its --keep-completed.

Example:
  jobwire bench --shapes bulk,idle --sync on --duration 10s")]
pub struct Options {
    /// The loads to run
    #[arg(long, env = "JOBWIRE_SHAPES", value_delimiter = ',', default_value = "bulk,single,idle")]
    shapes: Vec<Shape>,

    /// The values of synchronous_commit to run each with
    #[arg(long, env = "JOBWIRE_SYNC", value_delimiter = ',', default_value = "off,on", value_parser = ["off", "on"])]
    sync: Vec<String>,

    /// How long each run enqueues for
    #[arg(long, env = "JOBWIRE_DURATION", default_value = "5s", value_parser = duration)]
    duration: Duration,

    #[command(flatten)]
    server: Remote,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    bench::run(&options.server.endpoint("bench")?, &options.shapes, &options.sync, options.duration)
}
