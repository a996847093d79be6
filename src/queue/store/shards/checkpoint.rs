//! A checkpoint moves a write buffer into the shards.
//!
//! An ingestion is atomic, but covers one keyspace, and a buffer spans several. So a checkpoint is
//! made safe to redo: a start lays the same edits over whatever part of them arrived. A single
//! server finds those edits in its log. A node's log holds changes that cannot be applied twice,
//! so its manifest carries the edits for as long as the checkpoint lasts.
//!
//! | Step | After a crash just before it ends |
//! |---|---|
//! | 1. Keys that fit no shard go into new ones. | No manifest lists them, so a start deletes them. |
//! | 2. The manifest lists those, widens the others' ranges, and on a node takes the edits. | The old manifest stands, and so does the last checkpoint. |
//! | 3. Each old shard ingests its part. | A start lays the edits over old and new parts alike. |
//! | 4. The manifest says where the log now starts, and drops the edits. | The same. |
//!
//! The ranges widen first, because a buffer forgets a deletion that lies outside every range.

use super::Shards;
use super::shard::{Shard, build, weight_bytes};
use crate::queue::store::tree::{Buffer, Edits};
use crate::queue::store::{Result, key};
use fjall::Slice;

/// For the files that an ingestion makes, each of which fills whole blocks.
const INGESTION_BYTES: u64 = 32 << 10;
/// A shard gets this many ingestions only while there is no room to compact it. At 255, fjall would
/// begin a merge of its own, and beyond that it cannot list them.
const MAX_RUNS: u32 = 200;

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
        let bytes = self.checkpoint_bytes(parts.iter().map(|part| part.bytes).sum());
        let is_crowded = |part: &Part| matches!(part.place, Place::Shard(it) if self.list[it].listing.ingestions >= MAX_RUNS);
        if parts.iter().any(is_crowded)
            || !self.make_room(bytes + parts.len() as u64 * INGESTION_BYTES)?
        {
            return Ok(false);
        }

        let (mut added, mut ingestions) = (Vec::new(), Vec::new());
        for part in &parts {
            if let Place::Shard(index) = part.place {
                self.list[index].expect(part);
                ingestions.push((self.list[index].keyspace.clone(), part));
            } else {
                let values = part.entries.iter().filter_map(|&(key, value)| Some((key, value?)));
                let values = values.map(|(key, value)| Ok((key.clone(), value.clone())));
                added.extend(build(&self.writable_volume()?, values, self.shard_bytes)?);
            }
        }
        self.list.extend(added);
        self.list.sort_by(|one, other| one.listing.first.cmp(&other.listing.first));

        if !ingestions.is_empty() {
            if replay_from.is_none() {
                self.redo = Edits::of(buffer);
            }
            self.write_manifest()?;
        }
        for (keyspace, part) in ingestions {
            let mut ingestion = keyspace.inner.start_ingestion()?;
            for &(key, value) in &part.entries {
                match value {
                    Some(value) => ingestion.write(key.clone(), value.clone())?,
                    None => ingestion.write_tombstone(key.clone())?,
                }
            }
            ingestion.finish()?;
        }
        for shard in &mut self.list {
            shard.listing.entries = shard.keyspace.inner.approximate_len() as u64;
        }
        (self.replay_from, self.redo) = (replay_from, Edits::default());
        self.write_manifest().map(|()| true)
    }

    /// The room that a checkpoint of entries of this weight needs. A node's manifest has them too.
    pub fn checkpoint_bytes(&self, weight_bytes: u64) -> u64 {
        if self.replay_from.is_some() { weight_bytes } else { 2 * weight_bytes }
    }

    fn divide<'a>(&self, buffer: &'a Buffer) -> Vec<Part<'a>> {
        let (mut parts, mut next) = (Vec::<Part>::new(), 0);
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

impl Shard {
    /// Counts a part that it is about to ingest.
    fn expect(&mut self, part: &Part) {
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
