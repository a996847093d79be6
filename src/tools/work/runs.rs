//! The jobs that the worker has: waiting, running, or ended and not yet reported.
//!
//! A run whose connection has ended is an *orphan*. If its job is pushed to this worker again, the
//! run takes over the new receipt, so the job is not started twice. An orphan is stopped only when
//! another job needs its place.

use super::process::{self, Ending, Job};
use anyhow::{Context, Result};
use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;

/// At most `concurrency` processes, and the jobs on either side of them.
pub struct Runs {
    command: Arc<[OsString]>,
    concurrency: usize,
    kill_after: Duration,
    /// A pushed job waits only while a process that is being stopped still has its place.
    waiting: VecDeque<Job>,
    tasks: JoinSet<std::io::Result<Ending>>,
    running: HashMap<task::Id, Run>,
    /// By receipt.
    pub ended: VecDeque<(String, Ending)>,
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
    pub fn new(command: Arc<[OsString]>, concurrency: usize, kill_after: Duration) -> Self {
        Self {
            command,
            concurrency,
            kill_after,
            waiting: VecDeque::new(),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            ended: VecDeque::new(),
            is_draining: false,
        }
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    pub fn has_drained(&self) -> bool {
        self.is_draining && self.running.is_empty()
    }

    pub fn add(&mut self, job: Job) {
        let is_same = |run: &&mut Run| run.is_orphan && run.job_id == job.id;
        match self.running.values_mut().find(is_same) {
            Some(run) => {
                run.receipt = job.receipt;
                run.is_orphan = false;
            }
            None => self.waiting.push_back(job),
        }
        // Nothing else could stop an orphan that hangs, and its job has gone to another worker.
        if self.running.len() >= self.concurrency
            && !self.waiting.is_empty()
            && let Some(run) = self.running.values_mut().find(|run| run.is_orphan)
        {
            run.is_orphan = false;
            run.stop.cancel();
        }
        self.start_waiting();
    }

    fn start_waiting(&mut self) {
        if self.is_draining {
            self.ended.extend(self.waiting.drain(..).map(|job| (job.receipt, Ending::Stopped)));
        }
        while self.running.len() < self.concurrency
            && let Some(job) = self.waiting.pop_front()
        {
            let command = self.command.clone();
            let kill_after = self.kill_after;
            let stop = CancellationToken::new();
            let receipt = job.receipt.clone();
            let run = Run { job_id: job.id, receipt, stop: stop.clone(), is_orphan: false };
            let task = async move { process::run(&command, job, stop, kill_after).await };
            self.running.insert(self.tasks.spawn(task).id(), run);
        }
    }

    /// Returns when a process has ended. Safe to cancel.
    pub async fn reap(&mut self) -> Result<()> {
        let Some(joined) = self.tasks.join_next_with_id().await else {
            return std::future::pending().await;
        };
        let (task, ran) = joined?;
        let Run { job_id, receipt, .. } = self.running.remove(&task).context("an unknown run")?;
        match &ran {
            Ok(Ending::Succeeded) => tracing::debug!("job {job_id} succeeded"),
            // The rest is the command's own words, which may quote the payload.
            Ok(Ending::Failed(error)) => {
                tracing::warn!("job {job_id} failed: {}", error.lines().next().unwrap_or_default())
            }
            Ok(Ending::Stopped) => tracing::info!("job {job_id} was stopped"),
            Err(_) => self.is_draining = true,
        }
        self.ended.push_back((receipt, ran.as_ref().map_or(Ending::Stopped, Ending::clone)));
        self.start_waiting();
        ran.map(drop).with_context(|| format!("cannot run {}", self.command[0].display()))
    }

    pub fn revoke(&mut self, receipt: &str) {
        self.waiting.retain(|job| job.receipt != receipt);
        for run in self.running.values() {
            if run.receipt == receipt {
                run.stop.cancel();
            }
        }
    }

    /// The processes go on, as their jobs may well come back to this worker.
    pub fn orphan(&mut self) {
        self.waiting.clear();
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
