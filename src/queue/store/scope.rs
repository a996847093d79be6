//! One database's part of the tree. All reads and writes of records go through these two, which can
//! reach no other database's keys.

use super::tree::{Edits, Layers};
use super::{Result, key};
use crate::queue::format::Record;
use crate::queue::job::DatabaseId;
use fjall::{KvPair, Slice};
use std::ops::RangeInclusive;

/// A database's keys as of one commit.
#[derive(Clone)]
pub(super) struct Keys {
    pub layers: Layers,
    pub database: DatabaseId,
}

/// Adds a database's writes to a commit.
pub(super) struct ScopedEdits<'a> {
    pub all: &'a mut Edits,
    pub database: DatabaseId,
}

fn unscoped(database: DatabaseId, key: Slice) -> Result<Slice> {
    if database == DatabaseId::DEFAULT { Ok(key) } else { key::unscoped(&key).map(Slice::from) }
}

fn unscoped_entry(database: DatabaseId, entry: Result<KvPair>) -> Result<KvPair> {
    let (key, value) = entry?;
    Ok((unscoped(database, key)?, value))
}

impl Keys {
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Slice>> {
        self.layers.get(key::scoped(self.database, key.as_ref()))
    }

    /// Both ends must have the same tag.
    pub fn range<K: AsRef<[u8]>>(
        &self,
        keys: RangeInclusive<K>,
    ) -> impl Iterator<Item = Result<KvPair>> + Send + use<K> {
        self.between(self.ends(keys))
    }

    /// The same, from the last key to the first.
    pub fn range_backwards<K: AsRef<[u8]>>(
        &self,
        keys: RangeInclusive<K>,
    ) -> impl Iterator<Item = Result<KvPair>> + Send + use<K> {
        let ([first, last], database) = (self.ends(keys), self.database);
        self.layers.range_backwards(first..=last).map(move |entry| unscoped_entry(database, entry))
    }

    fn ends<K: AsRef<[u8]>>(&self, keys: RangeInclusive<K>) -> [Vec<u8>; 2] {
        let ends = [keys.start(), keys.end()].map(|key| key.as_ref());
        assert_eq!(ends[0].first(), ends[1].first(), "a range would take in other databases");
        ends.map(|key| key::scoped(self.database, key).into_owned())
    }

    /// The entries whose keys start with `tag`.
    pub fn tagged(&self, tag: u8) -> impl Iterator<Item = Result<KvPair>> + Send + use<> {
        self.between(key::span(self.database, tag))
    }

    /// No key with the tag is greater, but this one may have been deleted.
    pub fn last_tagged(&self, tag: u8) -> Result<Option<Slice>> {
        let [before, after] = key::span(self.database, tag);
        let last = self.layers.last_between(&before, &after)?;
        last.map(|key| unscoped(self.database, key)).transpose()
    }

    fn between(
        &self,
        [first, last]: [Vec<u8>; 2],
    ) -> impl Iterator<Item = Result<KvPair>> + Send + use<> {
        let database = self.database;
        self.layers.range(first..=last).map(move |entry| unscoped_entry(database, entry))
    }
}

impl ScopedEdits<'_> {
    pub fn put(&mut self, key: impl AsRef<[u8]>, record: &impl Record) {
        self.all.put(key::scoped(self.database, key.as_ref()), record);
    }

    pub fn put_encoded(&mut self, key: &[u8], value: &[u8]) {
        self.all.put_encoded(&key::scoped(self.database, key), value);
    }

    /// `None` deletes the key.
    pub fn set<R: Record>(&mut self, key: impl AsRef<[u8]>, record: Option<&R>) {
        self.all.set(key::scoped(self.database, key.as_ref()), record);
    }

    pub fn remove(&mut self, key: impl AsRef<[u8]>) {
        self.all.remove(key::scoped(self.database, key.as_ref()));
    }
}
