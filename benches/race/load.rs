//! One round's load: producers and workers, each with a thread and a blocking socket.
//!
//! Producers enqueue for the round's duration, and the clock runs on until the workers have
//! acknowledged the last job. The rate is therefore one of whole jobs, and a server gains nothing
//! by accepting them faster than it delivers them.

use crate::protocols::{Producer, Protocol, Sockets, Worker};
use crate::shapes::Shape;
use crate::{Result, jobs};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// Producers wait while more jobs than this are unacknowledged.
const MAX_BACKLOG: u64 = 20_000;
/// Between the last connection and the start of the clock, for the server to fall quiet.
const SETTLING_TIME: Duration = Duration::from_millis(300);
/// A job that is not finished this long after the round's duration counts as lost.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub struct Measurement {
    pub jobs: u64,
    elapsed: Duration,
    /// From enqueue to delivery, in rising order. Empty unless the shape measures latency.
    latencies_micros: Vec<u64>,
}

impl Measurement {
    pub fn jobs_per_second(&self) -> f64 {
        self.jobs as f64 / self.elapsed.as_secs_f64()
    }

    pub fn latency_micros(&self, percentile: usize) -> f64 {
        let rank = self.latencies_micros.len() * percentile / 100;
        self.latencies_micros.get(rank).map_or(f64::NAN, |&micros| micros as f64)
    }
}

/// What one worker received. Each keeps its own, so that workers do not contend.
#[derive(Default)]
struct Deliveries {
    numbers: Vec<u64>,
    latencies_micros: Vec<u64>,
}

/// What the threads of a round share.
struct Load {
    shape: Shape,
    duration: Duration,
    started: Instant,
    enqueued: AtomicU64,
    acked: AtomicU64,
    is_over: AtomicBool,
}

pub fn run(
    protocol: Protocol,
    port: u16,
    shape: Shape,
    sync: bool,
    duration: Duration,
) -> Result<Measurement> {
    let mut sockets = Sockets::new(port);
    let workers = (0..shape.workers).map(|_| protocol.worker(sockets.open()?, shape, sync));
    let workers = workers.collect::<Result<Vec<_>>>()?;
    let producers = (0..shape.producers).map(|_| protocol.producer(sockets.open()?, shape, sync));
    let producers = producers.collect::<Result<Vec<_>>>()?;
    sockets.clear_timeouts()?;
    thread::sleep(SETTLING_TIME);

    let load = &Load {
        shape,
        duration,
        started: Instant::now(),
        enqueued: AtomicU64::new(0),
        acked: AtomicU64::new(0),
        is_over: AtomicBool::new(false),
    };
    let mut deliveries: Vec<_> = workers.iter().map(|_| Deliveries::default()).collect();
    // Each thread reports how it ended. The receiver outlives them, so no report can fail.
    let (exit, exits) = mpsc::channel();
    let exit = &exit;
    let elapsed = thread::scope(|scope| {
        for (worker, deliveries) in workers.into_iter().zip(&mut deliveries) {
            scope.spawn(move || exit.send(load.work(worker, deliveries)));
        }
        for producer in producers {
            scope.spawn(move || exit.send(load.produce(producer)));
        }
        let elapsed = load.await_end(&exits);
        // Threads that are blocked on a socket end with an error, which nobody reads.
        load.is_over.store(true, Relaxed);
        sockets.shut_down();
        elapsed
    })?;

    let (mut numbers, mut latencies_micros) = (Vec::new(), Vec::new());
    for of_worker in deliveries {
        numbers.extend(of_worker.numbers);
        latencies_micros.extend(of_worker.latencies_micros);
    }
    let enqueued = load.enqueued.load(Relaxed);
    jobs::check_exactly_once(numbers, enqueued)?;
    latencies_micros.sort_unstable();
    Ok(Measurement { jobs: enqueued, elapsed, latencies_micros })
}

impl Load {
    fn produce(&self, mut producer: Box<dyn Producer>) -> Result<()> {
        let count = self.shape.jobs_per_request as u64;
        while self.started.elapsed() < self.duration && !self.is_over.load(Relaxed) {
            if self.backlog() > MAX_BACKLOG {
                thread::sleep(POLL_INTERVAL);
                continue;
            }
            let (first, now) = (self.enqueued.fetch_add(count, Relaxed), self.now_micros());
            let payloads = (first..first + count).map(|number| jobs::payload(number, now));
            producer.enqueue(&payloads.collect::<Vec<_>>())?;
            if let Some(pause) = self.shape.pause {
                thread::sleep(pause);
            }
        }
        Ok(())
    }

    fn work(&self, mut worker: Box<dyn Worker>, deliveries: &mut Deliveries) -> Result<()> {
        while !self.is_over.load(Relaxed) {
            let before = deliveries.numbers.len();
            worker.take_and_ack(&mut |job| {
                deliveries.numbers.push(jobs::number(job)?);
                if self.shape.measures_latency() {
                    let latency = self.now_micros().saturating_sub(jobs::sent_micros(job)?);
                    deliveries.latencies_micros.push(latency);
                }
                Ok(())
            })?;
            self.acked.fetch_add((deliveries.numbers.len() - before) as u64, Relaxed);
        }
        Ok(())
    }

    /// Waits for the producers to finish and then for the backlog to drain, and returns the time
    /// since the start. The first error of any thread ends the wait.
    fn await_end(&self, exits: &Receiver<Result<()>>) -> Result<Duration> {
        let deadline = self.started + self.duration + DRAIN_TIMEOUT;
        // Until the round is over a worker can only end in an error, so each `Ok` is a producer's.
        for _ in 0..self.shape.producers {
            let exit = exits.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            exit.map_err(|_| "the server never answered an enqueue")??;
        }
        while self.backlog() > 0 {
            if let Ok(exit) = exits.recv_timeout(POLL_INTERVAL) {
                exit?;
            }
            if Instant::now() > deadline {
                let lost = self.backlog();
                return Err(format!("jobs never delivered and acknowledged: {lost}").into());
            }
        }
        Ok(self.started.elapsed())
    }

    fn backlog(&self) -> u64 {
        self.enqueued.load(Relaxed).saturating_sub(self.acked.load(Relaxed))
    }

    fn now_micros(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }
}
