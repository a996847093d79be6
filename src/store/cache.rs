//! The jobs used most recently. A queue that keeps up never reads its disk.

use crate::job::{Job, JobId};
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::ops::RangeInclusive;

/// A scan reads a job for a tenth of the cost of a look-up. So once this many jobs of a region
/// have been missed, the rest of it is read ahead.
const MISSES_BEFORE_SCAN: u8 = 6;
const IDS_PER_REGION: u64 = 512;
/// Several queues can be working through their backlogs at once.
const WATCHED_REGIONS: usize = 61;

pub struct Cache {
    jobs: LruCache<JobId, Job, FxBuildHasher>,
    bytes: usize,
    pub limit_bytes: usize,
    misses: [(u64, u8); WATCHED_REGIONS],
}

impl Cache {
    pub fn new(limit_bytes: usize) -> Self {
        let jobs = LruCache::unbounded_with_hasher(FxBuildHasher);
        Self { jobs, bytes: 0, limit_bytes, misses: [(0, 0); WATCHED_REGIONS] }
    }

    pub fn get(&mut self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    /// Gives the ids that are likely to be wanted next.
    pub fn note_miss(&mut self, id: JobId) -> Option<RangeInclusive<JobId>> {
        let region = id.0 / IDS_PER_REGION;
        let slot = &mut self.misses[region as usize % WATCHED_REGIONS];
        *slot = (region, if slot.0 == region { (slot.1 + 1) % MISSES_BEFORE_SCAN } else { 1 });
        (slot.1 == 0).then(|| JobId(id.0 + 1)..=JobId((region + 1) * IDS_PER_REGION))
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
