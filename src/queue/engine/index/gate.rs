//! What enforces the pause and the limits of a queue or of a job type.

use crate::queue::job::{Blocker, Timestamp};
use crate::queue::policy::Limits;
use std::sync::Arc;

/// Settings `S`, with what it takes to enforce them.
pub struct Gate<S> {
    pub settings: Arc<S>,
    pub in_flight: u32,
    /// The end of a pause that has not ended yet.
    pub resumes_at: Option<Timestamp>,
    /// Why the gate is closed, if it is.
    pub blocker: Option<Blocker>,
}

impl<S> Gate<S> {
    /// Opens or closes it. `reasons` are what to give for a pause, and for a full gate.
    pub fn check(
        &mut self,
        is_paused: bool,
        limits: Limits,
        is_rate_spent: bool,
        [paused, full]: [Blocker; 2],
    ) -> Option<Blocker> {
        self.blocker = if is_paused || self.resumes_at.is_some() {
            Some(paused)
        } else if limits.is_full(self.in_flight) {
            Some(full)
        } else {
            is_rate_spent.then_some(Blocker::RateLimit)
        };
        self.blocker
    }
}
