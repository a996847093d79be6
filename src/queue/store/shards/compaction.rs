//! A compaction copies the keys that a shard still has into a new keyspace, and deletes the old.
//! It needs room for one shard's survivors, whatever the size of the store, and checks that first.
//! Jobs mostly go in order of id, so most shards have no survivor, and nothing is written.
//!
//! **Invariant:** the old keyspace and the new hold the same keys, and the manifest lists just one.
//!
//! | Step | A crash after it leaves | The next start |
//! |---|---|---|
//! | 1. Copy the survivors into a new keyspace. | Both, with the old one listed. | Deletes the new one. |
//! | 2. Write a manifest with the new in place of the old. | Both, with the new one listed. | Deletes the old one. |
//! | 3. Delete the old one, once no reader has it. | The new one. | Has nothing to do. |
//!
//! Tombstones need not be copied, as no other shard can hold a key of this one's range.

use super::Shards;
use super::shard::{Listing, Shard, build};
use super::volume::MAX_VOLUMES;
use crate::queue::store::{Result, WriteClass};
use itertools::Itertools;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

/// A read may have to look in the table of each ingestion.
const MAX_INGESTIONS: u32 = 32;
/// Less garbage than this is not worth a keyspace.
const MIN_GARBAGE_BYTES: u64 = 64 << 10;

/// How much a compaction has to be worth, from the least that may be done to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// What cannot wait even for a checkpoint. This is what slows commits to what the disk can take.
    Overdue,
    /// What keeps reads quick, and frees about as much as it copies.
    Busy,
    /// Nothing else needs the disk, so a sixteenth of a shard is worth freeing.
    Idle,
    /// The disk is nearly full. Counts of deletions miss a few large values, so shards are weighed.
    Tight,
}

impl Shard {
    /// From 0 to 1. It takes each tombstone to hide one entry, and all entries to weigh the same.
    fn garbage_share(&self) -> f64 {
        (2.0 * self.listing.deletions as f64 / self.listing.entries.max(1) as f64).min(1.0)
    }

    fn garbage_bytes(&self) -> u64 {
        (self.garbage_share() * self.listing.written_bytes as f64) as u64
    }

    /// The list and the newest version each have one hold on it.
    fn is_held_by_old_reader(&self) -> bool {
        Arc::strong_count(&self.keyspace) > 2
    }
}

impl Shards {
    /// Compacts at most one shard, with its small neighbours, and returns whether it has.
    pub fn compact(&mut self, effort: Effort) -> Result<bool> {
        let surplus_volume = self.surplus_volume();
        let indexes = 0..self.list.len();
        // What frees the most goes first, as that makes room for the rest.
        for index in indexes.sorted_by_key(|&index| Reverse(self.list[index].garbage_bytes())) {
            let shard = &self.list[index];
            let is_to_move = effort >= Effort::Busy && surplus_volume == Some(shard.listing.volume);
            if !is_to_move && !self.is_worth(shard, effort) {
                continue;
            }
            for range in [self.with_small_neighbours(index), index..index + 1] {
                if self.make_room_to_copy(range.clone())? {
                    self.replace(range)?;
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// One value can be larger than a shard should be, and a copy of that would be no smaller.
    fn has_outgrown(&self, shard: &Shard, times: u64) -> bool {
        shard.listing.ingestions > 1 && shard.listing.written_bytes >= times * self.shard_bytes
    }

    fn is_overdue(&self, shard: &Shard) -> bool {
        shard.listing.ingestions >= 2 * MAX_INGESTIONS || self.has_outgrown(shard, 3)
    }

    /// Whether to compact it at this effort. Each effort also does what the lesser ones would.
    fn is_worth(&self, shard: &Shard, effort: Effort) -> bool {
        let Listing { ingestions, written_bytes, changes, entries, .. } = shard.listing;
        let share =
            if shard.garbage_bytes() >= MIN_GARBAGE_BYTES { shard.garbage_share() } else { 0.0 };
        let is_due = ingestions >= MAX_INGESTIONS
            || self.has_outgrown(shard, 2)
            || (ingestions >= MAX_INGESTIONS / 4 && changes * 3 >= entries)
            || share >= 0.9;
        let weighed_garbage_bytes = shard.live_bytes.map(|live| written_bytes.saturating_sub(live));
        self.is_overdue(shard)
            || (effort >= Effort::Busy && is_due)
            || (effort >= Effort::Idle && share >= 1.0 / 16.0)
            || (effort >= Effort::Tight
                && weighed_garbage_bytes >= Some(MIN_GARBAGE_BYTES.max(written_bytes / 64)))
    }

    /// Finds out how much garbage one more shard has. Returns false if that is known of all.
    pub fn weigh_one(&mut self) -> Result<bool> {
        let unknown = self.list.iter_mut().filter(|shard| {
            let Listing { changes, written_bytes, .. } = shard.listing;
            shard.live_bytes.is_none() && changes > 0 && written_bytes >= MIN_GARBAGE_BYTES
        });
        let likeliest = unknown.max_by_key(|shard| shard.garbage_bytes());
        let Some(shard) = likeliest else { return Ok(false) };
        shard.weigh()?;
        Ok(true)
    }

    /// The one to empty, if there are too many. It is never the one that is being filled.
    fn surplus_volume(&self) -> Option<u64> {
        let sizes = self.list.iter().map(|it| (it.listing.volume, it.listing.written_bytes));
        let mut sizes = sizes.into_grouping_map().sum();
        if let Some(newest) = &self.writable {
            sizes.remove(&newest.number);
        }
        let smallest = sizes.iter().min_by_key(|&(&volume, &bytes)| (bytes, volume));
        smallest.map(|(&volume, _)| volume).filter(|_| sizes.len() >= MAX_VOLUMES)
    }

    /// Taking them along keeps the number of shards in step with the data.
    fn with_small_neighbours(&self, index: usize) -> Range<usize> {
        let own = &self.list[index];
        let mut bytes = own.listing.written_bytes - own.garbage_bytes();
        let mut joins = |other: &&Shard| {
            let more_bytes = other.listing.written_bytes;
            let fits = other.family() == own.family()
                && more_bytes <= self.shard_bytes / 4
                && bytes + more_bytes < self.shard_bytes;
            if fits {
                bytes += more_bytes;
            }
            fits
        };
        let before = self.list[..index].iter().rev().take_while(&mut joins).count();
        let after = self.list[index + 1..].iter().take_while(&mut joins).count();
        index - before..index + 1 + after
    }

    /// Goes by the size on disk first, and reads the shards to weigh them only if that does not fit.
    fn make_room_to_copy(&mut self, range: Range<usize>) -> Result<bool> {
        let shards = &self.list[range.clone()];
        let most_bytes = shards.iter().map(Shard::disk_bytes).sum::<u64>() * 9 / 8;
        // The old keyspace would stay until the reader ends, so the copy only takes room for now.
        if shards.iter().any(Shard::is_held_by_old_reader)
            && shards.iter().all(|shard| shard.listing.ingestions < 2 * MAX_INGESTIONS)
            && self.volumes.directory.disk.headroom().of(WriteClass::Enqueue) < most_bytes
        {
            return Ok(false);
        }
        // The new manifest has them too, while the old one is still there.
        let redo_bytes = self.redo.bytes().len() as u64;
        if self.make_room(most_bytes + redo_bytes)? {
            return Ok(true);
        }
        let live_bytes = self.list[range].iter_mut().map(Shard::weigh).sum::<Result<u64>>()?;
        self.make_room(live_bytes.min(most_bytes) + redo_bytes)
    }

    /// Steps 1 and 2. [`Self::delete_retired`] is step 3.
    fn replace(&mut self, range: Range<usize>) -> Result<()> {
        let volume = self.writable_volume()?;
        let survivors = self.list[range.clone()].iter().flat_map(Shard::entries);
        let new = build(&volume, survivors, self.shard_bytes)?;
        let old = self.list.splice(range, new).map(|shard| shard.keyspace).collect_vec();
        self.write_manifest()?;
        self.retired.extend(old);
        Ok(())
    }
}
