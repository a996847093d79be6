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

    pub fn kept(&self, queue: &QueueName, outcome: Outcome) -> u64 {
        self.queues.get(queue).map_or(0, |queue| queue.tally[outcome].count)
    }

    /// A queue and outcome with jobs to delete, and a time that none of them finished before.
    pub fn first_expired(&self, now: Timestamp) -> Option<(QueueName, Outcome, Timestamp)> {
        let (_, queue, outcome) = self.expiries.first().filter(|(due, ..)| *due <= now)?;
        Some((queue.clone(), *outcome, self.queues.get(queue)?.tally[*outcome].oldest?))
    }

    pub fn sweep(&mut self, queue: &QueueName, outcome: Outcome, oldest: Timestamp) {
        self.change_kept(queue, outcome, |kept| kept.oldest = Some(oldest));
    }

    pub fn drain_changed_tallies(&mut self) -> Vec<(QueueName, Tally)> {
        let with_tally = |name: QueueName| {
            let tally = self.queues.get(&name).map(|queue| queue.tally).unwrap_or_default();
            (name, tally)
        };
        std::mem::take(&mut self.changed_tallies).into_iter().map(with_tally).collect()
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
        let keep = self.keep(outcome);
        let kept = &mut self.queue_mut(queue).tally[outcome];
        let before = kept.oldest;
        change(kept);
        let after = kept.oldest;
        if let Some(keep) = keep.filter(|_| before != after) {
            // A little late, so that one sweep deletes many jobs.
            let wait = keep.saturating_add((keep / 8).min(Duration::from_secs(1)));
            let entry = |oldest: Timestamp| (oldest.after(wait), queue.clone(), outcome);
            before.map(|oldest| self.expiries.remove(&entry(oldest)));
            self.expiries.extend(after.map(entry));
        }
        if !self.changed_tallies.contains(queue) {
            self.changed_tallies.insert(queue.clone());
        }
    }
}
