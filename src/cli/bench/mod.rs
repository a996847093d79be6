//! `jobwire bench`: whole life cycles of jobs against a running server, as a driver would run them.

mod clients;
mod ledger;
mod round;

use super::flags::duration;
use super::remote::{self, Remote};
use anyhow::Result;
use clap::ValueEnum;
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Shape {
    /// 4 producers send 100 jobs at a time, and 4 workers hold up to 200
    Bulk,
    /// 16 producers send 1 job at a time, and 32 workers hold 1
    Single,
    /// 1 producer sends a job every 3 ms to 32 workers, and the delay is measured
    Idle,
}

#[derive(Clone, Copy)]
struct Load {
    name: &'static str,
    producers: usize,
    workers: usize,
    jobs_per_insert: usize,
    prefetch: usize,
    pause: Option<Duration>,
}

impl Shape {
    fn load(self) -> Load {
        let single = Load {
            name: "single",
            producers: 16,
            workers: 32,
            jobs_per_insert: 1,
            prefetch: 1,
            pause: None,
        };
        match self {
            Self::Bulk => Load {
                name: "bulk",
                producers: 4,
                workers: 4,
                jobs_per_insert: 100,
                prefetch: 200,
                pause: None,
            },
            Self::Single => single,
            Self::Idle => {
                Load { name: "idle", producers: 1, pause: Some(Duration::from_millis(3)), ..single }
            }
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (server, event_loop) = (options.server.endpoint("bench")?, remote::event_loop()?);
    for shape in &options.shapes {
        for sync in &options.sync {
            let title = format!("{:7}sync={sync:4}", shape.load().name);
            let result = event_loop.block_on(round::run(
                &server,
                shape.load(),
                sync,
                options.duration,
                &title,
            ))?;
            println!("{title}{result}");
        }
    }
    Ok(())
}
