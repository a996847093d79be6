//! Finished jobs cost no memory each: a queue has only their count and the age of the oldest.

use super::Index;
use crate::job::{Job, Outcome, QueueName, Timestamp};
use crate::store::{Kept, Tally};
use std::time::Duration;

impl Index {
    /// How long jobs that finish in this way are kept. `None` is until they are deleted.
    pub fn keep(&self, outcome: Outcome) -> Option<Duration> {
        (outcome != Outcome::Dead).then_some(self.keep_completed)
    }

    pub fn tally(&self, queue: &QueueName) -> Tally {
        self.memory.tallies.get(queue).copied().unwrap_or_default()
    }

    /// A queue and outcome with jobs to delete, and a time that none of them finished before.
    pub fn first_expired(&self, now: Timestamp) -> Option<(QueueName, Outcome, Timestamp)> {
        let (_, queue, outcome) = self.expiries.first().filter(|(due, ..)| *due <= now)?;
        Some((queue.clone(), *outcome, self.tally(queue)[*outcome].oldest?))
    }

    pub fn sweep(&mut self, queue: &QueueName, outcome: Outcome, oldest: Timestamp) {
        self.change_kept(queue, outcome, |kept| kept.oldest = Some(oldest));
    }

    pub fn drain_changed_tallies(&mut self) -> Vec<(QueueName, Tally)> {
        let changed = std::mem::take(&mut self.changed_tallies).into_iter();
        changed.map(|queue| (queue.clone(), self.tally(&queue))).collect()
    }

    pub(super) fn add_kept(&mut self, job: &Job) {
        if let Some((outcome, at)) = job.finished() {
            self.change_kept(&job.spec.queue, outcome, |kept| {
                kept.count += 1;
                kept.oldest = Some(kept.oldest.map_or(at, |oldest| oldest.min(at)));
            });
        }
    }

    pub(super) fn remove_kept(&mut self, job: &Job) {
        if let Some((outcome, _)) = job.finished() {
            self.change_kept(&job.spec.queue, outcome, |kept| {
                kept.count -= 1;
                kept.oldest = kept.oldest.filter(|_| kept.count > 0);
            });
        }
    }

    pub(super) fn change_kept(
        &mut self,
        queue: &QueueName,
        outcome: Outcome,
        change: impl FnOnce(&mut Kept),
    ) {
        let mut tally = self.tally(queue);
        let before = tally[outcome].oldest;
        change(&mut tally[outcome]);
        let after = tally[outcome].oldest;
        if tally.is_empty() {
            self.memory.tallies.remove(queue);
        } else {
            self.memory.tallies.insert(queue.clone(), tally);
        }
        self.changed_tallies.insert(queue.clone());
        if let Some(keep) = self.keep(outcome).filter(|_| before != after) {
            // A little late, so that one sweep deletes many jobs.
            let wait = keep.saturating_add((keep / 8).min(Duration::from_secs(1)));
            let entry = |oldest: Timestamp| (oldest.after(wait), queue.clone(), outcome);
            before.map(|oldest| self.expiries.remove(&entry(oldest)));
            self.expiries.extend(after.map(entry));
        }
    }
}
