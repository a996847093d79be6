//! The shards' share of a checkpoint: which keys go where, and steps 2 to 5 of the protocol.
//!
//! `tree/checkpoint.rs` gives the invariant, the reasons for the order, and what a crash after each
//! step leaves.

use super::Shards;
use super::shard::{Shard, build, weight_bytes};
use super::volume::Keyspace;
#[cfg(test)]
use crate::queue::store::crash_point::{self, Step};
use crate::queue::store::tree::{Buffer, Edits};
use crate::queue::store::{Result, key};
use fjall::Slice;
use std::sync::Arc;

/// For the files that an ingestion makes, each of which fills whole blocks.
const INGESTION_BYTES: u64 = 32 << 10;
/// A shard gets this many ingestions only while there is no room to compact it. At 255, fjall would
/// begin a merge of its own, and beyond that it cannot list them.
const INGESTION_LIMIT: u32 = 200;

/// Neighbouring entries of a buffer, which go to one place.
struct Part<'a> {
    place: Place,
    entries: Vec<(&'a Slice, Option<&'a Slice>)>,
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Shard(usize),
    /// New shards, in front of the one with this index.
    Before(usize),
}

impl Shards {
    /// Returns false, with nothing changed, if the disk has no room for it.
    /// `replay_from` is the first entry of a single server's log that is not in the buffer.
    pub fn checkpoint(&mut self, buffer: &Buffer, replay_from: Option<u64>) -> Result<bool> {
        let parts = self.divide(buffer);
        if !self.make_room_for(&parts)? {
            return Ok(false);
        }

        let ingestions = self.build_new_shards(&parts)?;
        #[cfg(test)]
        crash_point::after(Step::NewShardsBuilt)?;

        if !ingestions.is_empty() {
            if replay_from.is_none() {
                self.redo = Edits::of(buffer);
            }
            self.write_manifest()?;
            #[cfg(test)]
            crash_point::after(Step::RangesWidened)?;
        }

        for (keyspace, part) in ingestions {
            part.ingest_into(&keyspace)?;
            #[cfg(test)]
            crash_point::after(Step::OneShardIngested)?;
        }
        #[cfg(test)]
        crash_point::after(Step::AllShardsIngested)?;

        for shard in &mut self.list {
            shard.listing.entries = shard.keyspace.inner.approximate_len() as u64;
        }
        self.replay_from = replay_from;
        self.redo = Edits::default();
        self.write_manifest()?;
        #[cfg(test)]
        crash_point::after(Step::LastManifestWritten)?;
        Ok(true)
    }

    /// Whether the disk has room for these parts, and each shard can take one more ingestion.
    fn make_room_for(&self, parts: &[Part]) -> Result<bool> {
        let is_at_limit = |part: &Part| match part.place {
            Place::Shard(index) => self.list[index].listing.ingestions >= INGESTION_LIMIT,
            Place::Before(_) => false,
        };
        if parts.iter().any(is_at_limit) {
            return Ok(false);
        }
        let bytes = self.checkpoint_bytes(parts.iter().map(|part| part.bytes).sum());
        self.make_room(bytes + parts.len() as u64 * INGESTION_BYTES)
    }

    /// Writes the parts that fit no shard into new ones, and makes the list say what the shards
    /// will hold. Gives the other parts, each with the keyspace that has yet to ingest it.
    fn build_new_shards<'a, 'b>(
        &mut self,
        parts: &'a [Part<'b>],
    ) -> Result<Vec<(Arc<Keyspace>, &'a Part<'b>)>> {
        let mut added = Vec::new();
        let mut ingestions = Vec::new();
        for part in parts {
            if let Place::Shard(index) = part.place {
                self.list[index].widen_for(part);
                ingestions.push((self.list[index].keyspace.clone(), part));
            } else {
                let values = part.entries.iter().filter_map(|&(key, value)| Some((key, value?)));
                let values = values.map(|(key, value)| Ok((key.clone(), value.clone())));
                added.extend(build(&self.writable_volume()?, values, self.shard_bytes)?);
            }
        }
        self.list.extend(added);
        self.list.sort_by(|one, other| one.listing.first.cmp(&other.listing.first));
        Ok(ingestions)
    }

    /// The room that a checkpoint of entries of this weight needs. A node's manifest has them too.
    pub fn checkpoint_bytes(&self, weight_bytes: u64) -> u64 {
        if self.replay_from.is_some() { weight_bytes } else { 2 * weight_bytes }
    }

    /// Leaves out the deletions that lie outside every range, as they have nothing to hide.
    fn divide<'a>(&self, buffer: &'a Buffer) -> Vec<Part<'a>> {
        let mut parts = Vec::<Part>::new();
        // The first shard that does not end before the key.
        let mut next = 0;
        for (key, value) in buffer.iter() {
            while self.list.get(next).is_some_and(|shard| shard.listing.last < *key) {
                next += 1;
            }
            let place = match self.list.get(next) {
                Some(shard) if shard.listing.first <= *key => Place::Shard(next),
                _ if value.is_none() => continue,
                _ => self.place_in_gap(key, next, parts.last()),
            };
            let bytes = weight_bytes(key, value.map(|value| &value[..]));
            match parts.last_mut().filter(|part| part.place == place) {
                Some(part) => {
                    part.entries.push((key, value));
                    part.bytes += bytes;
                }
                None => parts.push(Part { place, entries: vec![(key, value)], bytes }),
            }
        }
        parts
    }

    /// A key between shards joins a neighbour that has room. Ids only rise, so this is how new
    /// jobs fill one shard after another, with nothing copied.
    fn place_in_gap(&self, key: &[u8], next: usize, last_part: Option<&Part>) -> Place {
        let has_room = |index: usize, added_bytes| {
            self.list.get(index).is_some_and(|shard| {
                shard.family() == key::family(key)
                    && shard.listing.written_bytes + added_bytes < self.shard_bytes
            })
        };
        if let Some(previous) = next.checked_sub(1) {
            let added_bytes = match last_part {
                Some(part) if part.place == Place::Shard(previous) => Some(part.bytes),
                // An earlier key of this gap has gone further on, so this one cannot go back.
                Some(part) if [Place::Before(next), Place::Shard(next)].contains(&part.place) => {
                    None
                }
                _ => Some(0),
            };
            if added_bytes.is_some_and(|bytes| has_room(previous, bytes)) {
                return Place::Shard(previous);
            }
        }
        if has_room(next, 0) { Place::Shard(next) } else { Place::Before(next) }
    }
}

impl Part<'_> {
    fn ingest_into(&self, keyspace: &Keyspace) -> Result<()> {
        let mut ingestion = keyspace.inner.start_ingestion()?;
        for &(key, value) in &self.entries {
            match value {
                Some(value) => ingestion.write(key.clone(), value.clone())?,
                None => ingestion.write_tombstone(key.clone())?,
            }
        }
        ingestion.finish()?;
        Ok(())
    }
}

impl Shard {
    /// Brings its range and its counts up to date with a part that it is about to ingest.
    fn widen_for(&mut self, part: &Part) {
        let listing = &mut self.listing;
        let is_inside = |key: &Slice| listing.first <= *key && *key <= listing.last;
        let changes = part.entries.iter().filter(|(key, _)| is_inside(key)).count() as u64;
        listing.changes += changes;
        listing.deletions +=
            part.entries.iter().filter(|(_, value)| value.is_none()).count() as u64;
        listing.written_bytes += part.bytes;
        listing.ingestions += 1;
        if let Some(((first, _), (last, _))) = part.entries.first().zip(part.entries.last()) {
            listing.first = (*first).min(&listing.first).clone();
            listing.last = (*last).max(&listing.last).clone();
        }
        self.live_bytes = self.live_bytes.filter(|_| changes == 0).map(|bytes| bytes + part.bytes);
    }
}
