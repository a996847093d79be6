//! Cancelling the jobs whose `expires_at` has passed.
//!
//! No delivery may start after it, and a million jobs can expire at once. A queue that has expired
//! jobs left is *overdue*, and its jobs that can expire are *held* from workers until those are
//! cancelled. Overdue queues take turns, so one with few is soon through. All other jobs are handed
//! out as ever.

use super::{Change, Engine};
use crate::queue::job::{QueueName, Timestamp};
use crate::queue::store::{Result, Store};

/// Together they are about two milliseconds of work.
const TURNS_AT_ONCE: usize = 5;
const EXPIRIES_PER_TURN: usize = 100;

impl<R: Store> Engine<R> {
    pub(super) fn has_expired_jobs(&self, now: Timestamp) -> bool {
        (!self.db.overdue.is_empty() && self.has_room_for_background())
            || self.db.index.expiring.first().is_some_and(|(at, _)| *at <= now)
    }

    /// To be called before any job is delivered.
    pub(super) fn keep_expired_from_workers(&mut self, now: Timestamp) -> Result<()> {
        if self.db.index.expiring.first().is_some_and(|(at, _)| *at <= now) && self.decides() {
            self.cancel_expired(now)?;
        }
        Ok(())
    }

    pub(super) fn cancel_expired(&mut self, now: Timestamp) -> Result<()> {
        while let Some((_, queue)) = self.db.index.expiring.first().filter(|(at, _)| *at <= now) {
            let queue = queue.clone();
            self.set_overdue(&queue, true);
            self.db.overdue.push_front(queue);
        }
        let mut budget = TURNS_AT_ONCE * EXPIRIES_PER_TURN;
        while budget > 0
            && let Some(queue) = self.db.overdue.pop_front()
        {
            for _ in 0..EXPIRIES_PER_TURN {
                let Some(id) = self.db.index.expiring.first_expired_in(&queue, now) else { break };
                if self.catch_up(now, id)? {
                    budget = 0;
                    break;
                }
                let job = self.indexed_job(id)?;
                // The transition sees that it has expired.
                self.transition(now, &job, Change::Advance(id, job.progress.clone()))?;
                self.unsealed_background += 1;
                budget = budget.saturating_sub(1);
            }
            match self.db.index.expiring.first_expired_in(&queue, now) {
                Some(_) => self.db.overdue.push_back(queue),
                None => self.set_overdue(&queue, false),
            }
        }
        self.db.index.review();
        Ok(())
    }

    fn set_overdue(&mut self, queue: &QueueName, is_overdue: bool) {
        self.db.index.expiring.set_overdue(queue, is_overdue);
        self.db.index.queues.hold_expiring(queue, is_overdue);
        self.db.index.has_unblocked |= !is_overdue;
    }
}
