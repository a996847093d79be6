//! A compact set of job ids that is free to clone.

use super::JobId;
use roaring::RoaringTreemap;
use std::sync::Arc;

/// Copied on the first write after a clone: about 1.25 MB for 10 million neighbouring ids.
#[derive(Clone, Debug, Default)]
pub struct IdSet(Arc<RoaringTreemap>);

impl FromIterator<JobId> for IdSet {
    fn from_iter<I: IntoIterator<Item = JobId>>(ids: I) -> Self {
        Self(Arc::new(ids.into_iter().map(|id| id.0).collect()))
    }
}

impl IdSet {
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
