//! `jobwire bench`: whole life cycles of jobs against a running server, as a driver would run them.
//!
//! A *round* runs one load in a queue of its own. Its producers and workers share one thread and
//! one ledger, and it gives a figure only if every job arrived exactly once.

mod clients;
mod ledger;
mod round;

use super::remote::{self, Endpoint};
use anyhow::Result;
use clap::ValueEnum;
use std::time::Duration;

/// A load, by its name on the command line.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Shape {
    /// 4 producers send 100 jobs at a time, and 4 workers hold up to 200
    Bulk,
    /// 16 producers send 1 job at a time, and 32 workers hold 1
    Single,
    /// 1 producer sends a job every 3 ms to 32 workers, and the delay is measured
    Idle,
}

/// The numbers behind a [`Shape`].
#[derive(Clone, Copy)]
struct Load {
    name: &'static str,
    producers: usize,
    workers: usize,
    jobs_per_insert: usize,
    prefetch: usize,
    /// The wait after each insert. A load with one measures delay, and not throughput.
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

/// Runs each shape with each value of `synchronous_commit`.
pub fn run(
    server: &Endpoint,
    shapes: &[Shape],
    syncs: &[String],
    duration: Duration,
) -> Result<()> {
    let event_loop = remote::event_loop()?;
    for shape in shapes {
        for sync in syncs {
            let title = format!("{:7}sync={sync:4}", shape.load().name);
            let result =
                event_loop.block_on(round::run(server, shape.load(), sync, duration, &title))?;
            println!("{title}{result}");
        }
    }
    Ok(())
}
