//! The unfinished jobs used most recently. A queue that keeps up never reads its disk.

use crate::job::{Job, JobId};
use lru::LruCache;
use rustc_hash::FxBuildHasher;

pub struct Cache {
    jobs: LruCache<JobId, Job, FxBuildHasher>,
    bytes: usize,
    limit_bytes: usize,
}

impl Cache {
    pub fn new(limit_bytes: usize) -> Self {
        Self { jobs: LruCache::unbounded_with_hasher(FxBuildHasher), bytes: 0, limit_bytes }
    }

    pub fn get(&mut self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    pub fn put(&mut self, job: Job) {
        self.bytes += job.weight_bytes();
        if let Some(replaced) = self.jobs.put(job.id, job) {
            self.bytes -= replaced.weight_bytes();
        }
        while self.bytes > self.limit_bytes
            && let Some((_, evicted)) = self.jobs.pop_lru()
        {
            self.bytes -= evicted.weight_bytes();
        }
    }

    pub fn remove(&mut self, id: JobId) {
        if let Some(removed) = self.jobs.pop(&id) {
            self.bytes -= removed.weight_bytes();
        }
    }
}
