//! The medians of the rounds, as Markdown tables.

use crate::cpu::{self, MAIN_THREAD};
use crate::load::Measurement;
use crate::options::on_or_off;
use crate::servers::Server;
use crate::shapes::Shape;
use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

pub struct Round {
    pub load: Measurement,
    /// Empty unless the server is a build of jobwire.
    pub cpu: cpu::Times,
}

impl Round {
    pub fn summary(&self, shape: Shape) -> String {
        let figures = Figure::of(shape).iter();
        let figures = figures.map(|figure| format!("{} {}", whole(figure.read(self)), figure.unit));
        figures.collect::<Vec<_>>().join(", ")
    }

    fn micros_per_job(&self, time: Duration) -> f64 {
        time.as_secs_f64() * 1e6 / self.load.jobs as f64
    }
}

/// Every server's rounds at one shape and one sync setting.
pub struct Cell {
    shape: Shape,
    sync: bool,
    rounds: Vec<(Server, Round)>,
}

impl Cell {
    pub fn new(shape: Shape, sync: bool) -> Self {
        Self { shape, sync, rounds: Vec::new() }
    }

    pub fn add(&mut self, server: Server, round: Round) {
        self.rounds.push((server, round));
    }

    /// Of an even number of rounds, the mean of the middle two.
    fn median(&self, server: Server, value: impl Fn(&Round) -> f64) -> f64 {
        let rounds = self.rounds.iter().filter(|(owner, _)| *owner == server);
        let mut values: Vec<_> = rounds.map(|(_, round)| value(round)).collect();
        values.sort_by(f64::total_cmp);
        values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}, sync {}", self.shape.name, on_or_off(self.sync))
    }
}

/// What a row of the first table shows: a percentile of latency, or else the rate.
struct Figure {
    unit: &'static str,
    percentile: Option<usize>,
}

impl Figure {
    fn of(shape: Shape) -> &'static [Self] {
        if shape.measures_latency() {
            &[
                Self { unit: "median µs", percentile: Some(50) },
                Self { unit: "99th percentile µs", percentile: Some(99) },
            ]
        } else {
            &[Self { unit: "jobs/s", percentile: None }]
        }
    }

    fn read(&self, round: &Round) -> f64 {
        match self.percentile {
            Some(percentile) => round.load.latency_micros(percentile),
            None => round.load.jobs_per_second(),
        }
    }

    fn ratio(&self, ours: f64, peers: impl Iterator<Item = f64>) -> String {
        if self.percentile.is_some() {
            format!("{:.2} times as long", ours / peers.fold(f64::INFINITY, f64::min))
        } else {
            format!("{:.2} times as fast", ours / peers.fold(0.0, f64::max))
        }
    }
}

pub fn print(servers: &[Server], cells: &[Cell]) {
    print_figures(servers, cells);
    print_cpu(servers, cells);
}

/// The servers that jobwire is compared with: the other products, or if none races, its own
/// other builds and protocols.
fn peers(servers: &[Server]) -> Vec<Server> {
    let has_other_product = servers.iter().any(|server| !server.is_jobwire());
    let is_peer = |server: &Server| {
        if has_other_product { !server.is_jobwire() } else { *server != Server::Jobwire }
    };
    servers.iter().copied().filter(is_peer).collect()
}

fn print_figures(servers: &[Server], cells: &[Cell]) {
    let peers = peers(servers);
    let has_ratio = servers.contains(&Server::Jobwire) && !peers.is_empty();
    let mut columns: Vec<_> = servers.iter().map(|server| server.name()).collect();
    if has_ratio {
        columns.push("jobwire against the best peer");
    }
    print_header("cell", &columns);
    for cell in cells {
        for figure in Figure::of(cell.shape) {
            let median = |&server: &Server| cell.median(server, |round| figure.read(round));
            let mut row: Vec<_> = servers.iter().map(median).map(whole).collect();
            if has_ratio {
                row.push(figure.ratio(median(&Server::Jobwire), peers.iter().map(median)));
            }
            println!("| {cell} ({}) | {} |", figure.unit, row.join(" | "));
        }
    }
}

/// Each column is a median of its own, so the threads need not add up to the total.
fn print_cpu(servers: &[Server], cells: &[Cell]) {
    let cells: Vec<_> = cells.iter().filter(|cell| !cell.shape.measures_latency()).collect();
    let rounds = cells.iter().flat_map(|cell| &cell.rounds);
    let names: BTreeSet<_> = rounds.flat_map(|(_, round)| round.cpu.keys()).collect();
    let mut threads: Vec<_> = names.into_iter().map(String::as_str).collect();
    if threads.is_empty() {
        return;
    }
    threads.sort_by_key(|&name| name != MAIN_THREAD);
    println!();
    print_header("µs of CPU per job, by thread", &[&threads[..], &["total"]].concat());
    for cell in cells {
        for &server in servers.iter().filter(|server| server.is_jobwire()) {
            print!("| {cell}, {server} |");
            for &thread in &threads {
                let time = |round: &Round| round.cpu.get(thread).copied().unwrap_or_default();
                print!(" {:.2} |", cell.median(server, |round| round.micros_per_job(time(round))));
            }
            let total = cell.median(server, |round| round.micros_per_job(round.cpu.values().sum()));
            println!(" {total:.2} |");
        }
    }
}

fn print_header(title: &str, columns: &[&str]) {
    println!("| {title} | {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
}

/// 1234567.8 is written as 1,234,568.
fn whole(value: f64) -> String {
    let mut text = format!("{value:.0}");
    let mut position = text.len();
    while position > 3 {
        position -= 3;
        text.insert(position, ',');
    }
    text
}
