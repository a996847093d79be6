//! Ready jobs that no worker may take just now, because a statement is about to change them.

use super::queue::Queue;
use super::{Index, Place};
use crate::engine::Scope;
use crate::job::{ClientId, IdSet, JobId, QueueName};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Withheld {
    by_client: BTreeMap<ClientId, IdSet>,
    /// A withheld job leaves its queue only when it comes to the front.
    pub parked: BTreeMap<Place, QueueName>,
    parked_queues: BTreeSet<QueueName>,
}

impl Withheld {
    fn contains(&self, id: JobId) -> bool {
        self.by_client.values().any(|ids| ids.contains(id))
    }

    pub fn park_heads(&mut self, queue: &mut Queue, heads: &mut BTreeMap<Place, QueueName>) {
        while let Some(head) = queue.head().filter(|head| self.contains(head.id)) {
            queue.remove_ready(head, heads);
            self.parked_queues.insert(queue.name.clone());
            self.parked.insert(head, queue.name.clone());
        }
    }
}

impl Index {
    pub fn is_withheld(&self, id: JobId) -> bool {
        self.withheld.contains(id)
    }

    /// Whether a take might have had a job, but for withholding.
    pub fn withholds_from(&self, scope: &Scope) -> bool {
        match scope {
            Scope { ids: Some(ids), .. } => ids.iter().any(|&id| self.is_withheld(id)),
            Scope { queues: Some(queues), .. } => !queues.is_disjoint(&self.withheld.parked_queues),
            Scope { .. } => !self.withheld.parked_queues.is_empty(),
        }
    }

    /// Replaces what `client` withholds.
    pub fn withhold(&mut self, client: ClientId, ids: IdSet) {
        let freed = self.withheld.by_client.remove(&client);
        if !ids.is_empty() {
            self.withheld.by_client.insert(client, ids);
            self.queues.retain(|_, queue| {
                self.withheld.park_heads(queue, &mut self.heads);
                queue.head().is_some()
            });
        }
        if let Some(freed) = freed {
            self.withheld.parked_queues.clear();
            for (place, queue) in std::mem::take(&mut self.withheld.parked) {
                self.add_ready(&queue, place);
            }
            self.readied_jobs.extend(freed.bits().iter().map(JobId));
        }
    }
}
