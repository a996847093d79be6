//! The bulk shape: four producers, and four workers that have jobs pushed to them.

pub mod large;
mod line;
pub mod probe;

use crate::support::{Client, Server};
use itertools::Itertools;
use line::Line;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const WORKERS: usize = 4;
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_secs(2);
/// Producers pause while this many requests' jobs are unfinished.
const MAX_UNFINISHED_REQUESTS: usize = 200;

#[derive(Clone, Copy)]
pub struct Load {
    pub producers: usize,
    pub sync: &'static str,
    pub payload_bytes: usize,
    pub jobs_per_request: usize,
    pub queues: Queues,
    pub labels: Labels,
}

/// What each job has beside its payload and its queue.
#[derive(Clone, Copy)]
pub enum Labels {
    None,
    /// One of 1,000 strands and a random unique key, the dearest kind to look up.
    StrandAndKey,
    /// A place in a flow with a random name: one job, then three side by side, then one.
    Diamond,
}

impl Labels {
    fn columns(self) -> &'static [&'static str] {
        match self {
            Self::None => &[],
            Self::StrandAndKey => &["strand", "unique_key"],
            Self::Diamond => &["flow", "step", "after"],
        }
    }

    /// Those of `count` jobs, one after another.
    fn values(self, count: usize) -> Vec<String> {
        const DIAMOND: [(&str, &str); 5] =
            [("a", "{}"), ("b", "{a}"), ("c", "{a}"), ("d", "{a}"), ("e", "{b,c,d}")];
        let random = || format!("{:x}", fastrand::u128(..));
        match self {
            Self::None => Vec::new(),
            Self::StrandAndKey => (0..count)
                .flat_map(|_| [format!("account:{}", fastrand::u32(..1000)), random()])
                .collect(),
            Self::Diamond => std::iter::repeat_with(random)
                .take(count / DIAMOND.len())
                .flat_map(|flow| {
                    DIAMOND.map(|(step, after)| [flow.clone(), step.into(), after.into()])
                })
                .flatten()
                .collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Queues {
    One(&'static str),
    PerRequest(usize),
    PerJob(usize),
}

pub const BULK: Load = Load {
    producers: 4,
    sync: "off",
    payload_bytes: 256,
    jobs_per_request: 100,
    queues: Queues::One("bench"),
    labels: Labels::None,
};

#[derive(Default)]
struct Counts {
    enqueued: AtomicUsize,
    acked: AtomicUsize,
    is_over: AtomicBool,
}

/// Stops when it is dropped.
pub struct Running {
    counts: Arc<Counts>,
    threads: Vec<(TcpStream, JoinHandle<io::Result<()>>)>,
}

impl Load {
    pub fn start(self, server: &Server) -> Running {
        let mut running = Running { counts: Arc::default(), threads: Vec::new() };
        for number in 0..self.producers + WORKERS {
            let role = if number < WORKERS { Self::work } else { Self::produce };
            let (prefetch, sync) = (2 * self.jobs_per_request, self.sync);
            let setup =
                format!("SET synchronous_commit = {sync}; SET jobwire.prefetch = {prefetch}");
            let (line, counts) = (Line::open(server.port, &setup).unwrap(), running.counts.clone());
            let socket = line.socket.try_clone().unwrap();
            running.threads.push((socket, thread::spawn(move || role(self, line, &counts))));
        }
        running
    }

    fn produce(self, mut line: Line, counts: &Counts) -> io::Result<()> {
        let columns: String =
            self.labels.columns().iter().map(|name| format!(", {name}")).collect();
        let width = 2 + self.labels.columns().len();
        let numbers = (1..=self.jobs_per_request * width).map(|number| format!("${number}"));
        let rows =
            numbers.chunks(width).into_iter().map(|mut row| row.join(", ")).join("), ('t', ");
        line.prepare(&format!(
            "INSERT INTO jobs (type, payload, queue{columns}) VALUES ('t', {rows})"
        ))?;
        let names = match self.queues {
            Queues::One(name) => vec![name.to_owned()],
            Queues::PerRequest(count) | Queues::PerJob(count) => {
                (0..count).map(|number| format!("queue-{number}")).collect()
            }
        };
        // Random, so that compression does not flatter the store.
        let payloads = (0..(4 << 20) / self.payload_bytes).map(|_| {
            let text = std::iter::repeat_with(fastrand::alphanumeric).take(self.payload_bytes - 2);
            format!("\"{}\"", text.collect::<String>())
        });
        let payloads = payloads.collect_vec();
        let (mut payloads, name) =
            (payloads.iter().cycle(), || &names[fastrand::usize(..names.len())]);
        while !counts.is_over.load(Relaxed) {
            let unfinished =
                counts.enqueued.load(Relaxed).saturating_sub(counts.acked.load(Relaxed));
            if unfinished > MAX_UNFINISHED_REQUESTS * self.jobs_per_request {
                thread::sleep(Duration::from_millis(1));
                continue;
            }
            counts.enqueued.fetch_add(self.jobs_per_request, Relaxed);
            let labels = self.labels.values(self.jobs_per_request);
            let (mut labels, shared, mut values) = (labels.iter(), name(), Vec::new());
            for payload in payloads.by_ref().take(self.jobs_per_request) {
                let queue = if matches!(self.queues, Queues::PerJob(_)) { name() } else { shared };
                values.extend([payload, queue].into_iter().chain(labels.by_ref().take(width - 2)));
            }
            line.execute(values.into_iter().map(String::as_str))?;
        }
        Ok(())
    }

    fn work(self, mut line: Line, counts: &Counts) -> io::Result<()> {
        line.prepare(&match self.queues {
            Queues::One(name) => format!("LISTEN \"jobs:{name}\""),
            _ => "LISTEN jobs".into(),
        })?;
        line.execute(std::iter::empty())?;
        line.prepare("SELECT pg_notify('ack', $1)")?;
        loop {
            line.await_jobs()?;
            let receipts = std::mem::take(&mut line.receipts);
            line.execute([&*receipts.join(",")].into_iter())?;
            counts.acked.fetch_add(receipts.len(), Relaxed);
        }
    }
}

impl Running {
    pub fn acked(&self) -> usize {
        self.counts.acked.load(Relaxed)
    }

    pub fn jobs_per_second(&self, span: Duration) -> f64 {
        let (before, started) = (self.acked(), Instant::now());
        thread::sleep(span);
        assert!(self.threads.iter().all(|(_, thread)| !thread.is_finished()), "a client failed");
        (self.acked() - before) as f64 / started.elapsed().as_secs_f64()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.counts.is_over.store(true, Relaxed);
        for (socket, thread) in self.threads.drain(..) {
            // Which is the error that ends its thread.
            let _ = socket.shutdown(Shutdown::Both);
            drop(thread.join().unwrap());
        }
    }
}

/// Adds jobs with payloads of 256 bytes to the queue `other`.
pub async fn fill(client: &Client, count: usize, run_at: &str) {
    const PER_STATEMENT: usize = 10_000;
    let payload = "to_jsonb(left(repeat(md5(random()::text), 8), 254))";
    let sql = format!(
        "INSERT INTO jobs (queue, type, payload, run_at)
         SELECT 'other', 't', {payload}, {run_at} FROM generate_series(1, {PER_STATEMENT})"
    );
    for _ in 0..count / PER_STATEMENT {
        client.run(&sql).await;
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median jobs per second of each. They take turns, so that noise falls on all alike, and
/// each server is frozen between its turns, so that it pays for its own compactions.
pub fn compare<const N: usize>(cases: [(&Server, Load); N]) -> [f64; N] {
    let mut cases = cases.map(|(server, load)| {
        let running = load.start(server);
        running.jobs_per_second(ROUND / 2);
        server.signal("STOP");
        (server, running, Vec::new())
    });
    for _ in 0..ROUNDS {
        for (server, running, rates) in &mut cases {
            server.signal("CONT");
            rates.push(running.jobs_per_second(ROUND));
            server.signal("STOP");
        }
    }
    cases.map(|(server, _running, rates)| {
        server.signal("CONT");
        median(rates)
    })
}
