//! Ready jobs that no worker may take just now, because a client is about to edit them, or has locked them.
//!
//! Without this, workers could take a job of a busy queue before each try of an edit, and the edit
//! would never commit. Withholding is lazy: a job stays in its queue until it becomes the head, and
//! only then is it *parked* here. So no queue's head is ever a withheld job.

use super::labels::OwnedLabels;
use super::{Index, Place};
use crate::queue::engine::Scope;
use crate::queue::job::{ClientId, IdSet, JobId, QueueName};
use std::collections::{BTreeMap, BTreeSet};

/// Why jobs are withheld. A take waits out an edit, which is brief, and passes over a lock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Edit,
    Lock,
}

/// The jobs that each client withholds, and those of them that have been parked.
#[derive(Default)]
pub struct Withheld {
    by_client: BTreeMap<(ClientId, Cause), IdSet>,
    /// A withheld job leaves its queue only when it comes to the front.
    pub parked: BTreeMap<Place, OwnedLabels>,
    /// Those that have a job parked for an edit.
    parked_queues: BTreeSet<QueueName>,
}

impl Index {
    pub fn is_withheld(&self, id: JobId) -> bool {
        self.withheld.by_client.values().any(|ids| ids.contains(id)) || self.staged.contains(id)
    }

    fn is_being_edited(&self, id: JobId) -> bool {
        let mut sets = self.withheld.by_client.iter();
        sets.any(|((_, cause), ids)| *cause == Cause::Edit && ids.contains(id))
            || self.staged.contains(id)
    }

    /// To be called after anything that can give a queue a new head.
    pub(super) fn park_withheld(&mut self) {
        while let Some(queue) = self.queues.unchecked.as_mut().and_then(Vec::pop) {
            while let Some((head, labels)) =
                self.queues.find_head(&queue, |head| self.is_withheld(head.id))
            {
                self.remove_ready(labels.borrowed(), head, false);
                if self.is_being_edited(head.id) {
                    self.withheld.parked_queues.insert(queue.clone());
                }
                self.withheld.parked.insert(head, labels);
            }
        }
    }

    /// Whether a take might have had a job, but for an edit.
    pub fn withholds_from(&self, scope: &Scope) -> bool {
        let (parked, aside) = (&self.withheld.parked_queues, &self.staged.queues);
        match scope {
            Scope { ids: Some(ids), .. } => ids.iter().any(|&id| self.is_being_edited(id)),
            Scope { queues: Some(queues), .. } => {
                !queues.is_disjoint(parked) || aside.keys().any(|queue| queues.contains(queue))
            }
            Scope { .. } => !parked.is_empty() || !aside.is_empty(),
        }
    }

    /// Replaces what `client` withholds.
    pub fn withhold(&mut self, client: ClientId, cause: Cause, ids: IdSet) {
        let freed = self.withheld.by_client.remove(&(client, cause));
        if !ids.is_empty() {
            self.withheld.by_client.insert((client, cause), ids);
            self.queues.unchecked = Some(self.queues.with_heads());
        } else if self.withheld.by_client.is_empty() {
            self.queues.unchecked = None;
        }
        if let Some(freed) = freed {
            // All go back, and those that are still withheld are parked again below.
            self.withheld.parked_queues.clear();
            for (place, labels) in std::mem::take(&mut self.withheld.parked) {
                self.add_ready(labels.borrowed(), place);
            }
            self.readied_jobs.extend(freed.bits().iter().map(JobId));
        }
        self.park_withheld();
    }
}
