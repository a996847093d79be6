//! Loans: deliveries whose end costs the job nothing.
//!
//! A worker *borrows* a job for a time, or until its connection ends. No such end counts an
//! attempt or a loss, so the worker's own program has to give up on a job, by the counts kept here.
//!
//! Borrowers expect jobs of equal priority to go in order of id, whatever has delayed them. So a job
//! that has these counts *keeps its place*: it sorts by when it was enqueued, and not by `run_at`.

use super::{Job, Progress, Spec, Timestamp};
use std::sync::Arc;

/// A ready job with a priority below this is counted as urgent.
pub const URGENT_BELOW: i64 = 1024;

/// What borrowers have done with a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loans {
    /// The delay that it was last given.
    pub delay_seconds: u32,
    pub timeouts: u32,
    pub releases: u32,
    pub buries: u32,
    /// How often it has been made ready by an edit that asked to be counted.
    pub kicks: u32,
}

impl Progress {
    /// From this call on, the job keeps its place.
    pub fn loans_mut(&mut self) -> &mut Loans {
        Arc::make_mut(self.loans.get_or_insert_default())
    }
}

impl Spec {
    /// The priority that the job sorts by, which can be beyond what `priority` holds.
    pub fn full_priority(&self) -> i64 {
        let excess = if self.priority == i32::MAX { self.excess_priority } else { 0 };
        i64::from(self.priority) + i64::from(excess)
    }

    /// The priority as borrowers see it. A negative one is 0.
    pub fn unsigned_priority(&self) -> u32 {
        self.full_priority().clamp(0, u32::MAX.into()) as u32
    }

    pub fn set_unsigned_priority(&mut self, priority: u32) {
        self.priority = i32::try_from(priority).unwrap_or(i32::MAX);
        self.excess_priority = priority - self.priority.cast_unsigned();
    }
}

impl Job {
    /// Whether it sorts by a time before its `run_at`. A strand has an order of its own.
    pub fn is_ahead(&self) -> bool {
        self.progress.loans.is_some()
            && self.spec.strand.is_none()
            && self.spec.created_at < self.progress.run_at
    }

    /// The time that it sorts by, among ready jobs of its priority.
    pub fn queued_at(&self) -> Timestamp {
        if self.is_ahead() { self.spec.created_at } else { self.progress.run_at }
    }
}
