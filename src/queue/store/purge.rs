//! Deletes the keys of dropped databases, a few with each commit, so that none is held up for long.
//!
//! The commit that drops a database writes a marker, and the one that deletes its last key removes
//! that. So a start after a crash knows to go on. Nothing reads the keys meanwhile, as no other
//! database ever has the same number.

use super::tree::{Edits, Tree};
use super::{DELETION_BYTES, Result, Snapshot, WriteClass, key};
use crate::queue::job::DatabaseId;
use std::collections::VecDeque;

/// Each is a few milliseconds of work.
const KEYS_PER_COMMIT: u64 = 2000;
const READ_BYTES_PER_COMMIT: usize = 4 << 20;

/// The dropped databases that still have keys.
#[derive(Default)]
pub(super) struct Purges(VecDeque<Purge>);

struct Purge {
    database: DatabaseId,
    /// It has no key before this one. Seeking from here passes the tombstones that the purge has left.
    next_key: Vec<u8>,
}

impl Snapshot {
    /// Those that have a marker.
    pub(super) fn dropped_databases(&self) -> Result<Vec<DatabaseId>> {
        let markers = self.keys.range(key::DROPPED.to_vec()..=key::dropped(DatabaseId(u64::MAX)));
        markers.map(|entry| Ok(DatabaseId(key::number(&entry?.0[1..])?))).collect()
    }
}

impl Purges {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let databases = snapshot.dropped_databases()?.into_iter();
        Ok(Self(databases.map(|database| Purge { database, next_key: Vec::new() }).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn begin(&mut self, database: DatabaseId, edits: &mut Edits) {
        assert_ne!(database, DatabaseId::DEFAULT, "the default database was dropped");
        edits.put_encoded(&key::dropped(database), &[]);
        self.0.push_back(Purge { database, next_key: Vec::new() });
    }

    /// How many the next commit may delete. Tombstones take room, in the buffer and on the disk.
    pub fn keys_allowed(&self, tree: &Tree) -> u64 {
        if self.is_empty() || tree.is_lagging() {
            return 0;
        }
        let room_bytes = tree.directory.disk.headroom().of(WriteClass::Deletion);
        KEYS_PER_COMMIT.min(room_bytes / DELETION_BYTES / 2)
    }

    /// Adds the next deletions to a commit.
    pub fn advance(&mut self, tree: &Tree, edits: &mut Edits) -> Result<()> {
        let mut keys_left = self.keys_allowed(tree);
        if keys_left == 0
            || !tree.directory.disk.admit(WriteClass::Deletion, keys_left * DELETION_BYTES)
        {
            return Ok(());
        }
        let (layers, mut read_bytes) = (tree.layers(), 0);
        while let Some(Purge { database, next_key }) = self.0.front_mut() {
            for [first, last] in key::TAGS.map(|tag| key::span(*database, tag)) {
                if last < *next_key {
                    continue;
                }
                for entry in layers.range(first.max(next_key.clone())..=last) {
                    let (key, value) = entry?;
                    if keys_left == 0 || read_bytes > READ_BYTES_PER_COMMIT {
                        *next_key = key.to_vec();
                        return Ok(());
                    }
                    keys_left -= 1;
                    read_bytes += value.len();
                    edits.remove(key);
                }
            }
            edits.remove(key::dropped(*database));
            self.0.pop_front();
        }
        Ok(())
    }
}
