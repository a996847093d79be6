//! The shards as they were at one time, for any thread to read.
//!
//! A version keeps the keyspaces that it reads, and no others. So an idle cursor can hold on to
//! the store as it was, but not to what has been written since, beyond those shards' own growth.

use super::shard::Shard;
use super::volume::Keyspace;
use crate::queue::store::Result;
use crate::queue::store::tree::{Bounds, Entries, Tables};
use fjall::{Readable, Slice, Snapshot};
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

/// A snapshot of each shard, in order of key.
pub struct Version(Vec<ShardSnapshot>);

struct ShardSnapshot {
    first: Slice,
    last: Slice,
    snapshot: Arc<Snapshot>,
    keyspace: Arc<Keyspace>,
}

impl Version {
    /// No ingestion may be under way.
    pub fn of(shards: &[Shard]) -> Self {
        let mut snapshots = BTreeMap::new();
        let part = |Shard { listing, keyspace, .. }: &Shard| {
            let take = || Arc::new(keyspace.volume.database.snapshot());
            ShardSnapshot {
                first: listing.first.clone(),
                last: listing.last.clone(),
                snapshot: snapshots.entry(listing.volume).or_insert_with(take).clone(),
                keyspace: keyspace.clone(),
            }
        };
        Self(shards.iter().map(part).collect())
    }
}

impl Tables for Version {
    fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        match self.0.get(self.0.partition_point(|part| *part.last < *key)) {
            Some(part) if *part.first <= *key => {
                Ok(part.snapshot.get(&part.keyspace.inner, key)?)
            }
            _ => Ok(None),
        }
    }

    fn verify(&self) -> Result<()> {
        self.0.iter().try_for_each(|part| part.keyspace.verify())
    }

    fn range(self: Arc<Self>, keys: Bounds) -> Entries {
        let start = match &keys.0 {
            Bound::Included(key) | Bound::Excluded(key) => {
                self.0.partition_point(|part| part.last < *key)
            }
            Bound::Unbounded => 0,
        };
        let end = match &keys.1 {
            Bound::Included(key) | Bound::Excluded(key) => {
                self.0.partition_point(|part| part.first <= *key)
            }
            Bound::Unbounded => self.0.len(),
        };
        // The closure owns the version, so no keyspace is deleted under the scan.
        Box::new((start..end).flat_map(move |index| {
            let ShardSnapshot { snapshot, keyspace, .. } = &self.0[index];
            snapshot.range(&keyspace.inner, keys.clone()).map(|entry| Ok(entry.into_inner()?))
        }))
    }
}
