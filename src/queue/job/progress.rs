//! The part of a job that changes as it runs. It is small, and stored on its own.

use super::{Awaited, Blob, Delivery, Epoch, Loans, Outcome, Stamp, Timestamp, Verdict};
use std::sync::Arc;
use std::time::Duration;

/// What has happened to a job since it was enqueued.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// Counts the writes since the insert. At 0, the store holds no progress record.
    pub revision: u64,
    pub phase: Phase,
    pub run_at: Timestamp,
    /// Whether `run_at` ends a backoff or a delay, and so moves with a step of the clock.
    pub is_delayed: bool,
    /// Its failures. At the spec's `max_attempts`, the job is dead.
    pub attempts: u32,
    /// Its deliveries that ended with no word from the worker.
    pub losses: u32,
    /// Whether any of those pointed to this job, and not to others that its worker had.
    pub was_singled_out: bool,
    /// How many times it has yielded.
    pub stage: u32,
    /// How many rows the job has in `job_errors`.
    pub errors: u32,
    pub checkpoint: Option<Blob>,
    pub result: Option<Blob>,
    pub last_error: Option<Blob>,
    pub taken_at: Option<Timestamp>,
    /// The delivery that was lost or timed out, and the start during which that happened.
    /// Its worker's late ack counts until the job is delivered, edited or asked for again, or the
    /// server restarts.
    pub lapsed: Option<(Stamp, Epoch)>,
    /// How many deliveries have begun.
    pub deliveries: u32,
    /// Set while it is cancelled because of the steps that it waited for.
    pub verdict: Option<Verdict>,
    pub retention: Retention,
    pub loans: Option<Arc<Loans>>,
}

/// When the time for which a finished job is kept starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    FromFinish,
    /// Its flow ended then.
    From(Timestamp),
    /// Its flow is still running.
    AfterFlow,
    /// It is dead, and holds up its strand.
    Halting,
}

/// The stored part of a job's status. Whether a waiting job is due follows from its `run_at`.
#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Waiting {
        /// Whether the wait is a backoff.
        retrying: bool,
    },
    /// It waits for other jobs of its flow.
    Pending {
        /// Whether it is going to run, and lacks only signals.
        is_for_signals: bool,
        /// What it waits for in place of its `after`, as it has already run.
        yielded_for: Option<Awaited>,
    },
    InFlight(Arc<Delivery>),
    Finished {
        outcome: Outcome,
        at: Timestamp,
    },
}

impl Phase {
    pub const WAITING: Self = Self::Waiting { retrying: false };
}

impl Progress {
    /// That of a job just enqueued.
    pub fn new(run_at: Timestamp) -> Self {
        Self {
            revision: 0,
            phase: Phase::WAITING,
            run_at,
            is_delayed: false,
            attempts: 0,
            losses: 0,
            was_singled_out: false,
            stage: 0,
            errors: 0,
            checkpoint: None,
            result: None,
            last_error: None,
            taken_at: None,
            lapsed: None,
            deliveries: 0,
            verdict: None,
            retention: Retention::FromFinish,
            loans: None,
        }
    }

    pub fn deliver(&mut self, delivery: Arc<Delivery>) {
        if !matches!(self.phase, Phase::InFlight(_)) || Some(self.run_at) <= self.taken_at {
            // It is later only if the clock has been set back, and would hold the job up if it
            // came back.
            self.run_at = self.run_at.min(delivery.taken_at);
        }
        if !matches!(&self.phase, Phase::InFlight(current) if current.stamp == delivery.stamp) {
            self.deliveries = self.deliveries.saturating_add(1).min(i32::MAX.cast_unsigned());
        }
        self.taken_at = Some(delivery.taken_at);
        self.phase = Phase::InFlight(delivery);
        self.lapsed = None;
    }

    /// Makes the job wait for a span of time.
    pub fn delay(&mut self, now: Timestamp, span: Duration, retrying: bool) {
        (self.run_at, self.is_delayed) = (now.after(span), !span.is_zero());
        self.phase = Phase::Waiting { retrying };
    }

    /// Whether it has been lost so often that it may be what kills its workers.
    pub fn is_suspect(&self) -> bool {
        self.losses >= 2
    }

    /// Whether a late ack would still count, during the start `epoch`.
    pub fn awaits_late_ack(&self, epoch: Epoch) -> bool {
        self.lapsed.is_some_and(|(_, during)| during == epoch)
    }

    /// Notes that the job is no longer what its last worker was given, so no late ack completes it.
    pub fn outdate(&mut self, is_new_work: bool) {
        self.lapsed = None;
        if let Phase::InFlight(delivery) = &mut self.phase {
            let delivery = Arc::make_mut(delivery);
            delivery.is_outdated = true;
            delivery.has_new_work |= is_new_work;
        }
    }

    /// Ends the job at a user's or a worker's word.
    pub fn finish(&mut self, outcome: Outcome, at: Timestamp) {
        self.phase = Phase::Finished { outcome, at };
        self.lapsed = None;
        self.retention = Retention::FromFinish;
    }

    /// Ends the job at the queue's own word.
    pub fn cancel(&mut self, reason: &str, at: Timestamp) {
        self.finish(Outcome::Cancelled, at);
        self.last_error = Some(Blob::Inline(reason.into()));
    }

    /// Makes a finished job unfinished, in this phase.
    pub fn reopen(&mut self, phase: Phase) {
        (self.phase, self.verdict, self.retention) = (phase, None, Retention::FromFinish);
    }
}
