//! A compact set of job ids that is free to clone.

use super::JobId;
use roaring::RoaringTreemap;
use std::sync::Arc;

/// Copied on the first write after a clone: about 1.25 MB for 10 million neighbouring ids.
#[derive(Clone, Debug, Default)]
pub struct IdSet(pub Arc<RoaringTreemap>);

impl FromIterator<JobId> for IdSet {
    fn from_iter<I: IntoIterator<Item = JobId>>(ids: I) -> Self {
        Self(Arc::new(ids.into_iter().map(|id| id.0).collect()))
    }
}

impl IdSet {
    pub fn from_sorted(ids: impl Iterator<Item = JobId>) -> Self {
        let Ok(ids) = RoaringTreemap::from_sorted_iter(ids.map(|id| id.0)) else {
            unreachable!("ids are out of order")
        };
        Self(Arc::new(ids))
    }

    /// Adds those that are absent, and removes those that are there.
    pub fn flip(&mut self, ids: &Self) {
        *Arc::make_mut(&mut self.0) ^= ids.bits();
    }

    pub fn insert(&mut self, id: JobId) {
        Arc::make_mut(&mut self.0).insert(id.0);
    }

    /// Returns whether the id was there.
    pub fn remove(&mut self, id: JobId) -> bool {
        self.contains(id) && Arc::make_mut(&mut self.0).remove(id.0)
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.0.contains(id.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bits(&self) -> &RoaringTreemap {
        &self.0
    }
}
