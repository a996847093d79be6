//! The part of the index that queries read. A clone shares nearly everything.

use super::Positions;
use super::unfinished::Unfinished;
use crate::queue::job::{Blocker, IdSet, Job, JobId, JobRow, QueueName, Status};
use crate::queue::policy::Policies;
use crate::queue::store::Tally;
use imbl::OrdMap;
use std::hash::Hash;
use std::sync::Arc;

/// What a query needs beside the stored records, to find jobs and to tell their status.
#[derive(Clone, Default)]
pub struct IndexState {
    pub positions: Positions,
    /// These two lag, except in a clone that the engine has handed out.
    pub by_queue: Unfinished<QueueName>,
    pub by_type: Unfinished<Arc<str>>,
    /// For each queue that has kept jobs.
    pub tallies: OrdMap<QueueName, Tally>,
    pub policies: Policies,
    pub(super) blocked_queues: Blocked<QueueName>,
    pub(super) blocked_types: Blocked<Arc<str>>,
    /// For each ordered strand that holds a ready job back: the one whose turn it is, if any.
    pub(super) strand_turns: imbl::HashMap<Arc<str>, Option<JobId>>,
    /// Only those that have a ready job.
    pub(super) blocked_strands: Blocked<Arc<str>>,
}

impl IndexState {
    /// Completes a stored record.
    pub fn row(&self, job: Job) -> JobRow {
        let mut row = JobRow::new(job, Status::Ready);
        self.complete(&mut row);
        row
    }

    /// The same, in place.
    pub fn complete(&self, row: &mut JobRow) {
        row.status = self.positions.locate(&mut row.job);
        row.blocked_by =
            if row.status == Status::Ready { self.blocker(&row.job) } else { row.job.awaits() };
    }

    /// What holds a ready job back.
    pub fn blocker(&self, job: &Job) -> Option<Blocker> {
        self.blockers(job).next()
    }

    /// The reasons of its queue, its type and its strand.
    pub fn blockers(&self, Job { id, spec, .. }: &Job) -> impl Iterator<Item = Blocker> {
        let of_strand = || {
            let strand = spec.strand.as_ref()?;
            let is_behind = self.strand_turns.get(strand).is_some_and(|turn| *turn != Some(*id));
            is_behind.then_some(Blocker::StrandOrder).or_else(|| self.blocked_strands.get(strand))
        };
        let of_queue = self.blocked_queues.get(&spec.queue);
        [of_queue, self.blocked_types.get(&spec.kind), of_strand()].into_iter().flatten()
    }

    /// It walks every delivery, so it serves only to start the count of a new gate.
    pub(super) fn in_flight(&self, ids: Option<&IdSet>) -> u32 {
        let Some(ids) = ids else { return 0 };
        self.positions.deliveries.iter().filter(|&(id, _)| ids.contains(id)).count() as u32
    }
}

/// The queues or strands that are blocked, each with its reason.
#[derive(Clone)]
pub(super) struct Blocked<K>(imbl::HashMap<K, Blocker>);

impl<K> Default for Blocked<K> {
    fn default() -> Self {
        Self(imbl::HashMap::new())
    }
}

impl<K: Clone + Eq + Hash> Blocked<K> {
    pub fn get(&self, name: &K) -> Option<Blocker> {
        if self.0.is_empty() { None } else { self.0.get(name).copied() }
    }

    pub fn names(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn set(&mut self, name: &K, blocker: Option<Blocker>) {
        match blocker {
            Some(blocker) => self.0.insert(name.clone(), blocker),
            None => self.0.remove(name),
        };
    }
}
