//! The deliveries under way. A clone shares all but the latest few thousand.

use crate::queue::job::{Delivery, JobId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The most entries that a clone has to copy.
const MAX_RECENT: usize = 3500;

/// The delivery of each job in flight. Most end soon, and never reach the persistent map, which is
/// dearer to change.
#[derive(Clone, Default)]
pub struct Deliveries {
    recent: FxHashMap<JobId, Arc<Delivery>>,
    older: imbl::OrdMap<JobId, Arc<Delivery>>,
}

impl Deliveries {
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
        if let Some(delivery) = self.recent.remove(&id) {
            return Some(delivery);
        }
        // Looking first spares a miss from copying what a clone shares.
        if self.older.contains_key(&id) { self.older.remove(&id) } else { None }
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (JobId, &Delivery)> {
        self.older.iter().chain(&self.recent).map(|(&id, delivery)| (id, &**delivery))
    }
}
