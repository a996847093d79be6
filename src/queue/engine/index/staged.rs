//! The jobs of large commits that have yet to be applied. See `engine::staging`.
//!
//! No worker may have one. A million of them can stand in front of a queue, so each leaves it as it
//! is staged, or as it becomes ready. It is then *set aside*: little but its id is kept.

use super::labels::Labels;
use super::{Index, Place};
use crate::queue::job::{IdSet, Job, JobId, QueueName, Timestamp, URGENT_BELOW};
use roaring::RoaringTreemap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The staged jobs, by the number of their commit.
#[derive(Default)]
pub struct Staged {
    commits: BTreeMap<u64, Jobs>,
    /// They are ready, and in no queue.
    aside: RoaringTreemap,
    /// For each queue that has any of those.
    pub(super) queues: BTreeMap<QueueName, Aside>,
    /// For those that have a strand, which a new rule may make ordered.
    pub(super) strands: BTreeMap<JobId, Arc<str>>,
}

/// What a queue's statistics need of its jobs that are set aside.
#[derive(Default)]
pub struct Aside {
    count: u64,
    pub urgent: u64,
    /// The earliest `run_at` that any of them has had. It leaves out the jobs that are ahead.
    pub oldest: Option<Timestamp>,
}

#[derive(Default)]
struct Jobs {
    ids: RoaringTreemap,
    /// Those that are no longer as the commit expects them.
    changed: RoaringTreemap,
}

impl Staged {
    pub fn add(&mut self, commit: u64, ids: &IdSet) {
        self.commits.entry(commit).or_default().ids |= ids.bits();
    }

    pub fn remove(&mut self, commit: u64, ids: &IdSet) {
        if let Some(jobs) = self.commits.get_mut(&commit) {
            jobs.ids -= ids.bits();
            jobs.changed -= ids.bits();
        }
    }

    /// For a commit that has no job left.
    pub fn forget(&mut self, commit: u64) {
        self.commits.remove(&commit);
    }

    pub fn has(&self, commit: u64, id: JobId) -> bool {
        self.commits.get(&commit).is_some_and(|jobs| jobs.ids.contains(id.0))
    }

    /// Whether any commit has it.
    pub fn contains(&self, id: JobId) -> bool {
        self.commits.values().any(|jobs| jobs.ids.contains(id.0))
    }

    pub fn note_changed_in(&mut self, commit: u64, id: JobId) {
        self.commits.entry(commit).or_default().changed.insert(id.0);
    }

    pub(super) fn note_changed(&mut self, id: JobId) {
        for jobs in self.commits.values_mut().filter(|jobs| jobs.ids.contains(id.0)) {
            jobs.changed.insert(id.0);
        }
    }

    /// The commit's jobs that have changed, or that one of these other commits is about to change.
    pub fn changed(&self, commit: u64, rivals: impl Iterator<Item = u64>) -> Vec<JobId> {
        let Some(own) = self.commits.get(&commit) else { return Vec::new() };
        let mut changed = own.changed.clone();
        for rival in rivals.filter_map(|rival| self.commits.get(&rival)) {
            changed |= &own.ids & &rival.ids;
        }
        changed.iter().map(JobId).collect()
    }

    /// Those that are set aside, and that no commit has any more.
    pub fn freed_among(&self, ids: &IdSet) -> Vec<JobId> {
        let aside = ids.bits() & &self.aside;
        aside.iter().map(JobId).filter(|&id| !self.contains(id)).collect()
    }

    pub(super) fn keep_aside(&mut self, labels: Labels, place: Place) {
        self.aside.insert(place.id.0);
        self.strands.extend(labels.strand.map(|strand| (place.id, strand.clone())));
        let aside = self.queues.entry(labels.queue.clone()).or_default();
        aside.count += 1;
        aside.urgent += u64::from(place.priority < URGENT_BELOW);
        let run_at = Some(place.run_at).filter(|_| !labels.class.is_ahead);
        aside.oldest = aside.oldest.into_iter().chain(run_at).min();
    }

    /// Returns whether it was set aside.
    pub(super) fn take_out(&mut self, queue: &QueueName, place: Place) -> bool {
        let Some(aside) = self.queues.get_mut(queue) else { return false };
        if !self.aside.remove(place.id.0) {
            return false;
        }
        self.strands.remove(&place.id);
        aside.count -= 1;
        aside.urgent -= u64::from(place.priority < URGENT_BELOW);
        if aside.count == 0 {
            self.queues.remove(queue);
        }
        true
    }
}

impl Index {
    /// For a ready job that has been staged.
    pub fn set_aside(&mut self, job: &Job) {
        self.leave_ready(job, false);
        self.staged.keep_aside(Labels::of(job), Place::of(job));
        self.park_withheld();
    }

    /// How many ready jobs are urgent, in this queue or in each that has any.
    pub fn count_urgent(&self, queue: Option<QueueName>) -> BTreeMap<QueueName, u64> {
        let mut counts = self.queues.urgent(queue.clone());
        for (name, aside) in &self.staged.queues {
            if aside.urgent > 0 && queue.as_ref().is_none_or(|queue| queue == name) {
                *counts.entry(name.clone()).or_default() += aside.urgent;
            }
        }
        counts
    }

    pub fn put_back(&mut self, job: &Job) {
        self.staged.take_out(&job.spec.queue, Place::of(job));
        self.add_ready(Labels::of(job), Place::of(job));
        self.park_withheld();
    }
}
