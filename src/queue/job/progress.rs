//! The part of a job that changes as it runs. It is small, and stored on its own.

use super::{Blob, Delivery, Epoch, Outcome, Stamp, Timestamp};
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
}

/// The stored part of a job's status. Whether a waiting job is due follows from its `run_at`.
#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Waiting {
        /// Whether the wait is a backoff.
        retrying: bool,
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
        }
    }

    pub fn deliver(&mut self, delivery: Arc<Delivery>) {
        if !matches!(self.phase, Phase::InFlight(_)) || Some(self.run_at) <= self.taken_at {
            // It is later only if the clock has been set back, and would hold the job up if it
            // came back.
            self.run_at = self.run_at.min(delivery.taken_at);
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
    }
}
