//! Cancelling the jobs whose `expires_at` has passed.
//!
//! No delivery may start after it, and a million jobs can expire at once. So if more have expired
//! than one step may cancel, all jobs that can expire are *held* from workers until the rest are done.
//! Other jobs are handed out as ever.

use super::{Change, Engine};
use crate::queue::job::Timestamp;
use crate::queue::store::{Records, Result};

/// About two milliseconds of work.
const EXPIRIES_AT_ONCE: usize = 500;

impl<R: Records> Engine<R> {
    pub(super) fn next_expiry(&self) -> Option<Timestamp> {
        if self.index.queues.holds_expiring() {
            return self.has_room_for_background().then_some(Timestamp(0));
        }
        self.index.expiring.first().map(|(at, _)| *at)
    }

    /// To be called before any job is delivered.
    pub(super) fn keep_expired_from_workers(&mut self, now: Timestamp) -> Result<()> {
        let has_any = self.index.expiring.first().is_some_and(|(at, _)| *at <= now);
        if has_any && !self.index.queues.holds_expiring() && self.decides() {
            self.cancel_expired(now)?;
        }
        Ok(())
    }

    pub(super) fn cancel_expired(&mut self, now: Timestamp) -> Result<()> {
        let first_expired =
            |engine: &Self| engine.index.expiring.first().filter(|(at, _)| *at <= now).copied();
        for _ in 0..EXPIRIES_AT_ONCE {
            let Some((_, id)) = first_expired(self) else { break };
            let job = self.indexed_job(id)?;
            // The transition sees that it has expired.
            self.transition(now, &job, Change::Advance(id, job.progress.clone()))?;
            self.unsealed_background += 1;
        }
        let holds = first_expired(self).is_some();
        self.index.has_unblocked |= !holds;
        self.index.queues.hold_expiring(holds);
        self.index.review();
        Ok(())
    }
}
