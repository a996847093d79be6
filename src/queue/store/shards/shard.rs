//! One range of keys, and the keyspace that holds it.

use super::volume::{Keyspace, Volume};
use crate::queue::store::{Result, key};
use fjall::{KvPair, Slice};
use std::sync::Arc;

/// About what a table adds to each key and value.
const ENTRY_BYTES: usize = 12;

/// A keyspace, with what is known of its contents.
#[derive(Clone)]
pub struct Shard {
    pub listing: Listing,
    pub keyspace: Arc<Keyspace>,
    /// The weight of the keys that it has, if that is known.
    pub live_bytes: Option<u64>,
}

/// What the manifest says of a shard. The counts run from when its keyspace was made.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub volume: u64,
    pub keyspace: u64,
    /// The keyspace has nothing outside these two, not even a tombstone.
    pub first: Slice,
    pub last: Slice,
    /// How many entries are known to be on disk, with tombstones and old versions.
    pub entries: u64,
    /// The weight of all those.
    pub written_bytes: u64,
    pub ingestions: u32,
    /// The entries that came inside its range, and so may have replaced one.
    pub changes: u64,
    /// Those of them that were tombstones.
    pub deletions: u64,
}

/// The room that an entry takes before compression.
pub fn weight_bytes(key: &[u8], value: Option<&[u8]>) -> u64 {
    (ENTRY_BYTES + key.len() + value.map_or(0, <[u8]>::len)) as u64
}

impl Shard {
    pub fn family(&self) -> u8 {
        key::family(&self.listing.first)
    }

    pub fn disk_bytes(&self) -> u64 {
        self.keyspace.inner.disk_space()
    }

    /// Its keys as they are now. Only the thread that writes shards may use this.
    pub fn entries(&self) -> impl Iterator<Item = Result<KvPair>> + use<> {
        self.keyspace.inner.iter().map(|entry| Ok(entry.into_inner()?))
    }

    /// Reads the whole shard, unless it has not changed since the last time.
    pub fn weigh(&mut self) -> Result<u64> {
        if let Some(bytes) = self.live_bytes {
            return Ok(bytes);
        }
        let weights = self.entries().map(|it| it.map(|it| weight_bytes(&it.0, Some(&it.1))));
        Ok(*self.live_bytes.insert(weights.sum::<Result<u64>>()?))
    }
}

/// Writes entries, which are in order, into new shards. They count once a manifest lists them.
pub fn build(
    volume: &Arc<Volume>,
    entries: impl Iterator<Item = Result<KvPair>>,
    shard_bytes: u64,
) -> Result<Vec<Shard>> {
    let mut entries = entries.peekable();
    let mut shards = Vec::new();
    while let Some(entry) = entries.next() {
        let mut next = Some(entry?);
        let keyspace = volume.create_keyspace()?;
        let mut ingestion = keyspace.inner.start_ingestion()?;
        let mut listing = Listing {
            volume: volume.number,
            keyspace: keyspace.number,
            ingestions: 1,
            ..Listing::default()
        };
        while let Some((key, value)) = next {
            if listing.entries == 0 {
                listing.first = key[..].into();
            }
            listing.entries += 1;
            listing.written_bytes += weight_bytes(&key, Some(&value));
            listing.last = key.clone();
            ingestion.write(key, value)?;
            let belongs = |next: &Result<KvPair>| {
                let is_same_family =
                    |(key, _): &KvPair| key::family(key) == key::family(&listing.first);
                listing.written_bytes < shard_bytes && next.as_ref().map_or(true, is_same_family)
            };
            next = entries.next_if(belongs).transpose()?;
        }
        ingestion.finish()?;
        // A copy, as the key may be part of a whole block, which it would keep in memory.
        listing.last = listing.last[..].into();
        let live_bytes = Some(listing.written_bytes);
        shards.push(Shard { listing, keyspace: keyspace.into(), live_bytes });
    }
    Ok(shards)
}
