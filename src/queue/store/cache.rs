//! The jobs written or read most recently. A queue that keeps up never reads its disk.
//!
//! Ids are consecutive and jobs mostly run in their order. So each id has one slot, beside its
//! neighbours', which the processor fetches ahead where a hash table would miss every time.

use crate::queue::job::{Job, JobId};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// About the least that a job weighs.
const BYTES_PER_SLOT: usize = 512;
/// A server may have a thousand databases that are idle, so a cache starts small.
const FIRST_SLOTS: usize = 64;
/// A scan reads a job for a tenth of the cost of a look-up. So once this many jobs of a region
/// have been missed, the rest of it is read ahead.
const MISSES_BEFORE_SCAN: u8 = 6;
const IDS_PER_REGION: u64 = 512;
/// Several queues can be working through their backlogs at once.
const WATCHED_REGIONS: usize = 61;

type Slot = Option<(Arc<Job>, usize)>;

/// A direct-mapped cache of jobs, bounded by their weight.
pub struct Cache {
    /// A power of two of them, each with its job's weight.
    slots: Vec<Slot>,
    max_slots: usize,
    /// How many slots have a job.
    jobs: usize,
    /// Goes round the slots, emptying them while the cache is too heavy.
    hand: JobId,
    bytes: usize,
    pub limit_bytes: usize,
    /// Regions of ids, each with its count of misses since it was last read ahead.
    misses: [(u64, u8); WATCHED_REGIONS],
}

impl Cache {
    pub fn new(limit_bytes: usize) -> Self {
        let max_slots = (limit_bytes / BYTES_PER_SLOT).next_power_of_two();
        let (slots, misses) = (vec![None; FIRST_SLOTS.min(max_slots)], [(0, 0); WATCHED_REGIONS]);
        Self { slots, max_slots, jobs: 0, hand: JobId(0), bytes: 0, limit_bytes, misses }
    }

    /// What [`Self::shed`] can free.
    pub fn bytes(&self) -> usize {
        self.bytes + self.slots.len().saturating_sub(FIRST_SLOTS) * size_of::<Slot>()
    }

    /// Frees at least this much, or all.
    pub fn shed(&mut self, bytes: usize) {
        match self.bytes.checked_sub(bytes) {
            Some(most_bytes) => self.evict_to(most_bytes),
            None => *self = Self::new(self.limit_bytes),
        }
    }

    fn slot(&self, id: JobId) -> usize {
        id.0 as usize & (self.slots.len() - 1)
    }

    pub fn get(&self, id: JobId) -> Option<&Arc<Job>> {
        self.slots[self.slot(id)].as_ref().map(|(job, _)| job).filter(|job| job.id == id)
    }

    /// Counts a miss, and gives the ids to read ahead if its region has had enough of them.
    pub fn note_miss(&mut self, id: JobId) -> Option<RangeInclusive<JobId>> {
        let region = id.0 / IDS_PER_REGION;
        let slot = &mut self.misses[region as usize % WATCHED_REGIONS];
        *slot = (region, if slot.0 == region { (slot.1 + 1) % MISSES_BEFORE_SCAN } else { 1 });
        (slot.1 == 0 && id.0 < JobId::LIMIT)
            .then(|| JobId(id.0 + 1)..=JobId((region + 1) * IDS_PER_REGION))
    }

    pub fn put(&mut self, job: Arc<Job>) {
        let is_taken = self.slots[self.slot(job.id)].as_ref().is_some_and(|it| it.0.id != job.id);
        // Ids have gaps, where other databases have had them, so it does not wait until it is full.
        if is_taken && self.jobs > self.slots.len() / 8 && self.slots.len() < self.max_slots {
            self.double();
        }
        let slot = self.slot(job.id);
        let bytes = job.weight_bytes();
        self.empty(slot);
        self.slots[slot] = Some((job, bytes));
        self.bytes += bytes;
        self.jobs += 1;
        self.evict_to(self.limit_bytes);
    }

    fn double(&mut self) {
        let larger = vec![None; 2 * self.slots.len()];
        for entry in std::mem::replace(&mut self.slots, larger).into_iter().flatten() {
            let slot = self.slot(entry.0.id);
            self.slots[slot] = Some(entry);
        }
    }

    fn evict_to(&mut self, most_bytes: usize) {
        while self.bytes > most_bytes {
            // Backwards, or it would follow a read-ahead and undo it.
            self.hand.0 = self.hand.0.wrapping_sub(1);
            self.empty(self.slot(self.hand));
        }
    }

    pub fn remove(&mut self, id: JobId) {
        if self.get(id).is_some() {
            self.empty(self.slot(id));
        }
    }

    fn empty(&mut self, slot: usize) {
        if let Some((_, bytes)) = self.slots[slot].take() {
            self.bytes -= bytes;
            self.jobs -= 1;
        }
    }
}
