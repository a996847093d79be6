//! The deliveries under way. A clone shares all but the latest few thousand.

use crate::queue::job::{Delivery, JobId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MAX_RECENT: usize = 3500;

/// Most deliveries end soon, and never reach the map that is dearer to change.
#[derive(Clone, Default)]
pub struct Flights {
    recent: FxHashMap<JobId, Arc<Delivery>>,
    older: imbl::OrdMap<JobId, Arc<Delivery>>,
}

impl Flights {
    pub fn get(&self, id: JobId) -> Option<&Arc<Delivery>> {
        self.recent.get(&id).or_else(|| self.older.get(&id))
    }

    /// The job must have none.
    pub fn insert(&mut self, id: JobId, delivery: Arc<Delivery>) {
        if self.recent.len() == MAX_RECENT {
            self.older.extend(self.recent.drain());
        }
        self.recent.insert(id, delivery);
    }

    pub fn remove(&mut self, id: JobId) -> Option<Arc<Delivery>> {
        // Looking first spares a miss from copying what a clone shares.
        self.recent
            .remove(&id)
            .or_else(|| self.older.contains_key(&id).then(|| self.older.remove(&id))?)
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (JobId, &Delivery)> {
        self.older.iter().chain(&self.recent).map(|(&id, delivery)| (id, &**delivery))
    }
}
