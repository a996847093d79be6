//! The part of a job that changes as it runs. It is small, and stored on its own.

use super::{Blob, Delivery, Epoch, Outcome, Stamp, Timestamp};
use std::sync::Arc;

/// What has happened to a job since it was enqueued.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// Counts the writes since the insert. At 0, the store holds no progress record.
    pub revision: u64,
    pub phase: Phase,
    pub run_at: Timestamp,
    /// Its failures. At the spec's `max_attempts`, the job is dead.
    pub attempts: u32,
    /// Its deliveries that ended with no word from the worker.
    pub losses: u32,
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
            attempts: 0,
            losses: 0,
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
        self.taken_at = Some(delivery.taken_at);
        self.phase = Phase::InFlight(delivery);
        self.lapsed = None;
    }

    /// Whether a late ack would still count, during the start `epoch`.
    pub fn awaits_late_ack(&self, epoch: Epoch) -> bool {
        self.lapsed.is_some_and(|(_, during)| during == epoch)
    }

    /// Notes that the job is no longer what its last worker was given, so no late ack completes it.
    pub fn outdate(&mut self) {
        self.lapsed = None;
        if let Phase::InFlight(delivery) = &mut self.phase {
            Arc::make_mut(delivery).is_outdated = true;
        }
    }

    /// Ends the job at a user's or a worker's word.
    pub fn finish(&mut self, outcome: Outcome, at: Timestamp) {
        self.phase = Phase::Finished { outcome, at };
        self.lapsed = None;
    }
}
