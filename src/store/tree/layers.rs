//! All keys as of one commit: the memtable, over the one being flushed, over the tables.

use super::journal;
use super::memtable::Memtable;
use super::tables::Edition;
use crate::store::Result;
use itertools::{Either, EitherOrBoth, Itertools};
use lsm_tree::{KvPair, Slice};
use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub struct Layers {
    pub(super) active: Memtable,
    pub(super) flushing: Memtable,
    pub(super) tables: Arc<Edition>,
    /// Whether a scan goes on after an error, from the next key that can be read.
    pub is_salvaging: bool,
}

impl Layers {
    pub(super) fn new(tables: Arc<Edition>) -> Self {
        let (active, flushing, is_salvaging) = Default::default();
        Self { active, flushing, tables, is_salvaging }
    }

    /// Lays the journal over tables that end at commit `flushed`, and gives the last commit.
    pub fn replay(&mut self, store: &Path, flushed: u64) -> Result<u64> {
        journal::replay(&store.join(super::JOURNAL), flushed, |edits| self.active.apply(edits))
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Slice>> {
        let key = key.as_ref();
        let written = self.active.get(key).or_else(|| self.flushing.get(key));
        written.map_or_else(|| self.tables.get(key), Ok)
    }

    pub fn range<K: AsRef<[u8]>>(
        &self,
        keys: RangeInclusive<K>,
    ) -> impl Iterator<Item = Result<KvPair>> + Send + use<K> {
        let [first, last] = [keys.start(), keys.end()].map(|key| Slice::from(key.as_ref()));
        let written = (self.active.range(&first, &last))
            .merge_join_by(self.flushing.range(&first, &last), |new, old| new.0.cmp(&old.0))
            .map(EitherOrBoth::into_left);
        let stored = if self.is_salvaging {
            Either::Left(self.tables.clone().salvaged(first, last))
        } else {
            Either::Right(self.tables.range(first..=last))
        };
        // An error may hide any key that follows, so it goes first.
        let order = |new: &(Slice, Option<Slice>), old: &Result<KvPair>| {
            old.as_ref().map_or(Ordering::Greater, |old| new.0.cmp(&old.0))
        };
        written.merge_join_by(stored, order).filter_map(|entry| match entry {
            EitherOrBoth::Right(stored) => Some(stored),
            EitherOrBoth::Left((key, value)) | EitherOrBoth::Both((key, value), _) => {
                Some(Ok((key, value?)))
            }
        })
    }

    /// No key is a tag alone.
    pub fn tagged(&self, tag: u8) -> impl Iterator<Item = Result<KvPair>> + Send + use<> {
        self.range([tag]..=[tag + 1])
    }

    pub fn all(&self) -> impl Iterator<Item = Result<KvPair>> + Send + use<> {
        self.range([0]..=[u8::MAX])
    }

    /// No key with the tag is greater, but this one may have been deleted.
    pub fn last_tagged(&self, tag: u8) -> Result<Option<Slice>> {
        let [first, last] = [tag, tag + 1].map(|tag| Slice::from([tag]));
        let written = [&self.active, &self.flushing].map(|layer| layer.last_key_up_to(&last));
        let stored = self.tables.range(first.clone()..last).next_back().transpose()?;
        let found = written.into_iter().flatten().chain(stored.map(|(key, _)| key));
        Ok(found.max().filter(|key| *key > first))
    }
}
