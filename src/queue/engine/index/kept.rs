//! Finished jobs cost no memory each: a queue has only their count and the age of the oldest.
//!
//! Those are its *tally*. Each outcome that has kept jobs and a retention has one entry in
//! `sweeps`, which is found again by computing it. So it must be removed before the retention
//! changes.

use super::Index;
use crate::queue::job::{Interval, Job, Outcome, QueueName, Timestamp};
use crate::queue::store::{Kept, Tally};
use std::time::Duration;

impl Index {
    /// How long jobs that finish in this way are kept. `None` is until they are deleted.
    pub fn keep(&self, queue: &QueueName, outcome: Outcome) -> Option<Duration> {
        let settings = self.queues.gates.get(queue).map(|gate| &gate.settings);
        match outcome {
            Outcome::Dead => settings?.keep_dead.map(Interval::duration),
            _ => Some(
                settings
                    .and_then(|own| own.keep_completed)
                    .map_or(self.keep_completed, Interval::duration),
            ),
        }
    }

    pub fn tally(&self, queue: &QueueName) -> Tally {
        self.state.tallies.get(queue).copied().unwrap_or_default()
    }

    /// A queue and outcome with jobs to delete, and a time that none of them finished before.
    pub fn first_sweep(&self, now: Timestamp) -> Option<(QueueName, Outcome, Timestamp)> {
        let (_, queue, outcome) = self.sweeps.first().filter(|(due, ..)| *due <= now)?;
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
        if let Some((outcome, at)) = job.kept_from() {
            self.change_kept(&job.spec.queue, outcome, |kept| kept.add(at));
        }
    }

    pub(super) fn remove_kept(&mut self, job: &Job) {
        if let Some((outcome, _)) = job.kept_from() {
            self.change_kept(&job.spec.queue, outcome, |kept| {
                kept.count -= 1;
                kept.oldest = kept.oldest.filter(|_| kept.count > 0);
            });
        }
    }

    /// The only way to change a tally, which keeps its next sweep true.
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
            self.state.tallies.remove(queue);
        } else if let Some(known) = self.state.tallies.get_mut(queue) {
            *known = tally;
        } else {
            self.state.tallies.insert(queue.clone(), tally);
        }
        if !self.changed_tallies.contains(queue) {
            self.changed_tallies.insert(queue.clone());
        }
        if before != after {
            self.schedule_sweep(queue, outcome, before, false);
            self.schedule_sweep(queue, outcome, after, true);
        }
    }

    /// Drops a queue's sweeps before its retention changes, and adds them again after.
    pub(super) fn schedule_sweeps(&mut self, queue: &QueueName, is_added: bool) {
        for outcome in Outcome::ALL {
            self.schedule_sweep(queue, outcome, self.tally(queue)[outcome].oldest, is_added);
        }
    }

    fn schedule_sweep(
        &mut self,
        queue: &QueueName,
        outcome: Outcome,
        oldest: Option<Timestamp>,
        is_added: bool,
    ) {
        let (Some(oldest), Some(keep)) = (oldest, self.keep(queue, outcome)) else { return };
        // A little late, so that one sweep deletes many jobs.
        let wait = keep.saturating_add((keep / 8).min(Duration::from_secs(1)));
        let entry = (oldest.after(wait), queue.clone(), outcome);
        if is_added {
            self.sweeps.insert(entry);
        } else {
            self.sweeps.remove(&entry);
        }
    }
}
