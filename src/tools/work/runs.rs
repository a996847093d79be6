//! The jobs that the worker has: waiting, running, or ended and not yet reported.
//!
//! A run whose connection has ended is an *orphan*. Its receipt is good only for a late ack. It
//! never takes over a later delivery of its job: that may be other work, and whatever the process
//! has settled by its own receipt has had no effect. So it is stopped when its job comes back, or
//! when another job needs its place.
//!
//! The server counts deliveries, and knows nothing of a process that outlives one. So a job can
//! arrive with no place to run. Its timeout is running, so it soon goes back, and the worker is
//! *crowded*, and wants no jobs, until a process ends.

use super::process::{self, Ending, Job, Setup};
use anyhow::{Context, Result};
use futures::future::OptionFuture;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// Enough for a process that obeys SIGTERM. A job that goes back loses its place in the queue.
const WAIT_FOR_A_PLACE: Duration = Duration::from_millis(200);

/// At most `concurrency` processes, and the jobs on either side of them.
pub struct Runs {
    pub setup: Arc<Setup>,
    concurrency: usize,
    /// Each with the time at which it goes back.
    waiting: VecDeque<(Job, Instant)>,
    tasks: JoinSet<std::io::Result<Ending>>,
    running: HashMap<task::Id, Run>,
    /// By receipt.
    pub ended: VecDeque<(String, Ending)>,
    is_crowded: bool,
    is_draining: bool,
}

struct Run {
    job_id: i64,
    receipt: String,
    stop: CancellationToken,
    /// It was delivered to a connection that has ended.
    is_orphan: bool,
}

impl Runs {
    pub fn new(setup: Setup, concurrency: usize) -> Self {
        Self {
            setup: Arc::new(setup),
            concurrency,
            waiting: VecDeque::new(),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            ended: VecDeque::new(),
            is_crowded: false,
            is_draining: false,
        }
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    pub fn wants_jobs(&self) -> bool {
        !self.is_draining && !self.is_crowded
    }

    pub fn has_drained(&self) -> bool {
        self.is_draining && self.running.is_empty()
    }

    pub fn add(&mut self, job: Job) {
        let is_full = self.running.len() >= self.concurrency;
        // Nothing else could stop an orphan that hangs. The job's own goes first.
        let orphans = self.running.values_mut().filter(|run| run.is_orphan);
        if let Some(run) = orphans.max_by_key(|run| run.job_id == job.id)
            && (is_full || run.job_id == job.id)
        {
            run.is_orphan = false;
            run.stop.cancel();
        }
        self.waiting.push_back((job, Instant::now() + WAIT_FOR_A_PLACE));
        self.start_waiting();
    }

    fn start_waiting(&mut self) {
        if self.is_draining {
            self.release_waiting();
        }
        while self.running.len() < self.concurrency
            && let Some(place) = self.waiting.iter().position(|(job, _)| !self.is_stopping(job))
            && let Some((job, _)) = self.waiting.remove(place)
        {
            let setup = self.setup.clone();
            let stop = CancellationToken::new();
            let receipt = job.receipt.clone();
            let run = Run { job_id: job.id, receipt, stop: stop.clone(), is_orphan: false };
            let task = async move { process::run(&setup, job, stop).await };
            self.running.insert(self.tasks.spawn(task).id(), run);
        }
    }

    /// Whether an earlier process of the job has yet to end.
    fn is_stopping(&self, job: &Job) -> bool {
        self.running.values().any(|run| run.job_id == job.id && run.stop.is_cancelled())
    }

    fn release_waiting(&mut self) {
        self.ended.extend(self.waiting.drain(..).map(|(job, _)| (job.receipt, Ending::Stopped)));
    }

    /// Returns when a process has ended, or a job has waited too long for one to. Safe to cancel.
    pub async fn reap(&mut self) -> Result<()> {
        let deadline = self.waiting.front().map(|&(_, deadline)| deadline);
        let (task, ran) = tokio::select! {
            biased;
            Some(joined) = self.tasks.join_next_with_id() => joined?,
            Some(()) = OptionFuture::from(deadline.map(sleep_until)) => {
                self.is_crowded = true;
                self.release_waiting();
                return Ok(());
            }
            else => std::future::pending().await,
        };
        self.is_crowded = false;
        let Run { job_id, receipt, .. } = self.running.remove(&task).context("an unknown run")?;
        match &ran {
            Ok(Ending::Succeeded { .. }) => tracing::debug!("job {job_id} succeeded"),
            Ok(Ending::Failed { .. }) => {}
            Ok(Ending::Stopped) => tracing::info!("job {job_id} was stopped"),
            Err(_) => self.is_draining = true,
        }
        self.ended.push_back((receipt, ran.as_ref().map_or(Ending::Stopped, Ending::clone)));
        self.start_waiting();
        ran.map(drop).with_context(|| format!("cannot run {}", self.setup.argv[0].display()))
    }

    pub fn revoke(&mut self, receipt: &str) {
        self.waiting.retain(|(job, _)| job.receipt != receipt);
        for run in self.running.values() {
            if run.receipt == receipt {
                run.stop.cancel();
            }
        }
    }

    /// The processes go on, as a late ack may yet spare their jobs a second run.
    pub fn orphan(&mut self) {
        self.waiting.clear();
        // An orphan makes way for the next job, so one must be able to come.
        self.is_crowded = false;
        for run in self.running.values_mut() {
            run.is_orphan = !run.stop.is_cancelled();
        }
    }

    /// Starts no more jobs.
    pub fn drain(&mut self) {
        self.is_draining = true;
        self.start_waiting();
    }

    /// The first lets the running jobs finish, and a later one stops them.
    pub fn note_signal(&mut self) {
        if self.is_draining {
            for run in self.running.values() {
                run.stop.cancel();
            }
        } else if !self.running.is_empty() {
            tracing::info!("waiting for the running jobs; another signal stops them");
        }
        self.drain();
    }
}
