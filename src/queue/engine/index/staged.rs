//! The jobs of large commits that have yet to be applied. See `engine::staging`.
//!
//! No worker may have one. A million of them can stand in front of a queue, so each leaves it as it
//! is staged, or as it becomes ready. It is then *set aside*: only its id is kept.

use super::labels::Labels;
use super::{Index, Place};
use crate::queue::job::{IdSet, Job, JobId, QueueName};
use roaring::RoaringTreemap;
use std::collections::{BTreeMap, BTreeSet};

/// The staged jobs, by the number of their commit.
#[derive(Default)]
pub struct Staged {
    commits: BTreeMap<u64, Jobs>,
    /// They are ready, and in no queue.
    aside: RoaringTreemap,
    /// The queues from which any has been set aside.
    queues: BTreeSet<QueueName>,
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
        if self.aside.is_empty() {
            self.queues.clear();
        }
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

    pub(super) fn queues(&self) -> &BTreeSet<QueueName> {
        &self.queues
    }

    pub(super) fn keep_aside(&mut self, queue: &QueueName, id: JobId) {
        self.aside.insert(id.0);
        if !self.queues.contains(queue) {
            self.queues.insert(queue.clone());
        }
    }

    /// Returns whether it was set aside.
    pub(super) fn take_out(&mut self, id: JobId) -> bool {
        !self.queues.is_empty() && self.aside.remove(id.0)
    }
}

impl Index {
    /// For a ready job that has been staged.
    pub fn set_aside(&mut self, job: &Job) {
        self.leave_ready(job, false);
        self.staged.keep_aside(&job.spec.queue, job.id);
        self.park_withheld();
    }

    pub fn put_back(&mut self, job: &Job) {
        self.staged.take_out(job.id);
        self.add_ready(Labels::of(job), Place::of(job));
        self.park_withheld();
    }
}
