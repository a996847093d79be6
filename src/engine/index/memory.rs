//! The part of the index that queries read. A clone shares everything, and costs nothing.

use super::Positions;
use crate::job::{IdSet, JobId, QueueName};
use crate::store::Tally;
use imbl::OrdMap;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Memory {
    pub positions: Positions,
    pub by_queue: Unfinished<QueueName>,
    pub by_type: Unfinished<Arc<str>>,
    /// For each queue that has kept jobs.
    pub tallies: OrdMap<QueueName, Tally>,
}

/// The ids of the unfinished jobs, under a name that they have in common.
#[derive(Clone)]
pub struct Unfinished<K>(pub OrdMap<K, IdSet>);

impl<K> Default for Unfinished<K> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Clone + Ord> Unfinished<K> {
    pub(super) fn add(&mut self, name: &K, id: JobId) {
        match self.0.get_mut(name) {
            Some(ids) => ids.insert(id),
            None => drop(self.0.insert(name.clone(), IdSet::from_iter([id]))),
        }
    }

    pub(super) fn remove(&mut self, name: &K, id: JobId) {
        if self.0.get_mut(name).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
            self.0.remove(name);
        }
    }

    /// The map's own copy of a name, so that a million entries can share one.
    pub(super) fn shared(&self, name: &K) -> K {
        self.0.get_key_value(name).map_or(name, |(shared, _)| shared).clone()
    }
}
