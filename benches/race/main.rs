//! jobwire beside other queue servers, under one load: `cargo bench --bench race [-- ARGS]`.
//!
//! A *cell* is one shape of load with sync on or off. A *round* starts a server on an empty
//! folder, loads it over loopback through its own protocol, and stops it. Within a cell the
//! servers take turns, so that a noisy minute falls on all of them, and each is given the median
//! of its rounds. The load competes with the server for the machine's cores, so compare only
//! figures from the same run.
//!
//! The tables go to standard output as Markdown, and progress to standard error. `--help` lists
//! the arguments.

mod cpu;
mod folder;
mod jobs;
mod load;
mod options;
mod process;
mod programs;
mod protocols;
mod report;
mod servers;
mod shapes;

use options::{Options, USAGE};
use process::Process;
use report::{Cell, Round};
use servers::Server;
use shapes::Shape;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T> = std::result::Result<T, Error>;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.iter().any(|argument| argument == "--help" || argument == "-h") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    match Options::parse(&arguments).and_then(|options| race(&options)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn race(options: &Options) -> Result<()> {
    let programs = programs::find_all(&options.servers)?;
    let mut cells = Vec::new();
    for &shape in &options.shapes {
        for &sync in &options.syncs {
            let mut cell = Cell::new(shape, sync);
            for number in 1..=options.rounds {
                for (&server, program) in options.servers.iter().zip(&programs) {
                    let label = format!("{cell}, round {number} of {}, {server}", options.rounds);
                    let round = run_round(server, program, shape, sync, options.duration)
                        .map_err(|error| format!("{label}: {error}"))?;
                    eprintln!("{label}: {}", round.summary(shape));
                    cell.add(server, round);
                }
            }
            cells.push(cell);
        }
    }
    report::print(&options.servers, &cells);
    Ok(())
}

fn run_round(
    server: Server,
    program: &Path,
    shape: Shape,
    sync: bool,
    duration: Duration,
) -> Result<Round> {
    let process = Process::start(server, program, sync)?;
    let load = load::run(server.protocol(), process.port(), shape, sync, duration)
        .map_err(|error| process.with_log(error))?;
    let cpu = if server.is_jobwire() { cpu::by_thread(process.id()) } else { cpu::Times::new() };
    process.stop()?;
    Ok(Round { load, cpu })
}
