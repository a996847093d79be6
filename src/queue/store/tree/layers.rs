//! All keys as of one commit: the write buffer, over the sealed one, over the tables.

use super::salvage::salvaged;
use super::{Buffer, edits};
use crate::queue::store::Result;
use crate::queue::store::headings::HeadingCache;
use fjall::{KvPair, Slice};
use itertools::{Either, EitherOrBoth, Itertools};
use std::cmp::Ordering;
use std::ops::Bound::{self, Excluded, Included};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The two ends of a range of keys.
pub type Bounds = (Bound<Slice>, Bound<Slice>);
/// Keys with their values, in order.
pub type Entries = Box<dyn DoubleEndedIterator<Item = Result<KvPair>> + Send>;

/// Sorted keys on disk, which stay as they are.
pub trait Tables: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Slice>>;

    fn range(self: Arc<Self>, keys: Bounds) -> Entries;

    /// Reads their files whole, to find the damage that no scan would meet.
    fn verify(&self) -> Result<()> {
        Ok(())
    }
}

/// The newest layer that has a key decides it. A clone is cheap, and no later commit changes it.
#[derive(Clone)]
pub struct Layers {
    pub(super) active: Buffer,
    pub(super) sealed: Buffer,
    pub(super) tables: Arc<dyn Tables>,
    /// Whether a scan goes on after an error, from the next key that can be read.
    pub is_salvaging: bool,
    /// How many commits have been applied since `new`.
    pub(in crate::queue::store) commit: u64,
    /// Clones share it, so commits may go to only one of them.
    pub(in crate::queue::store) headings: Option<Arc<HeadingCache>>,
}

impl Layers {
    pub fn new(tables: Arc<dyn Tables>) -> Self {
        let (active, sealed) = Default::default();
        Self { active, sealed, tables, is_salvaging: false, commit: 0, headings: None }
    }

    pub(super) fn with_heading_cache(self, limit_bytes: usize) -> Self {
        Self { headings: Some(HeadingCache::new(limit_bytes).into()), ..self }
    }

    /// Applies the bytes of [`super::Edits`].
    pub fn apply(&mut self, edits: &[u8]) -> Result<()> {
        // A tombstone is always safe, and the damage is reported when the key is wanted.
        let is_below = |key: &[u8]| match self.sealed.get(key) {
            Some(value) => value.is_some(),
            None => !matches!(self.tables.get(key), Ok(None)),
        };
        self.commit += 1;
        for edit in edits::parse(edits) {
            let (key, value) = edit?;
            self.active.set(key, value, is_below);
            if let Some(headings) = &self.headings {
                headings.note_write(key, self.commit);
            }
        }
        Ok(())
    }

    /// The weight of what has yet to be checkpointed.
    pub(super) fn buffered_bytes(&self) -> u64 {
        self.active.weight_bytes() + self.sealed.weight_bytes()
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Slice>> {
        let key = key.as_ref();
        let written = self.active.get(key).or_else(|| self.sealed.get(key));
        written.map_or_else(|| self.tables.get(key), Ok)
    }

    pub fn range<K: AsRef<[u8]>>(
        &self,
        keys: RangeInclusive<K>,
    ) -> impl Iterator<Item = Result<KvPair>> + Send + use<K> {
        let [first, last] = [keys.start(), keys.end()].map(|key| Slice::from(key.as_ref()));
        let written = (self.active.range(&first, &last))
            .merge_join_by(self.sealed.range(&first, &last), |new, old| new.0.cmp(&old.0))
            .map(EitherOrBoth::into_left);
        let stored = if self.is_salvaging {
            Either::Left(salvaged(self.tables.clone(), first, last))
        } else {
            Either::Right(self.tables.clone().range((Included(first), Included(last))))
        };
        laid_over(written, stored, Slice::cmp)
    }

    /// The same, from the last key to the first. It does not salvage.
    pub fn range_backwards<K: AsRef<[u8]>>(
        &self,
        keys: RangeInclusive<K>,
    ) -> impl Iterator<Item = Result<KvPair>> + Send + use<K> {
        let [first, last] = [keys.start(), keys.end()].map(|key| Slice::from(key.as_ref()));
        let written = (self.active.range_backwards(&first, &last))
            .merge_join_by(self.sealed.range_backwards(&first, &last), |new, old| old.0.cmp(&new.0))
            .map(EitherOrBoth::into_left);
        let stored = self.tables.clone().range((Included(first), Included(last))).rev();
        laid_over(written, stored, |one, other| other.cmp(one))
    }

    pub fn all(&self) -> impl Iterator<Item = Result<KvPair>> + Send + use<> {
        self.range([0]..=[u8::MAX])
    }

    pub fn verify_tables(&self) -> Result<()> {
        self.tables.verify()
    }

    /// No key between these two, which are no keys, is greater. But this one may have been deleted.
    pub fn last_between(&self, first: &[u8], last: &[u8]) -> Result<Option<Slice>> {
        let [first, last] = [first, last].map(Slice::from);
        let written = [&self.active, &self.sealed].map(|layer| layer.last_key_up_to(&last));
        let keys = (Included(first.clone()), Excluded(last));
        let stored = self.tables.clone().range(keys).next_back().transpose()?;
        let found = written.into_iter().flatten().chain(stored.map(|(key, _)| key));
        Ok(found.max().filter(|key| *key > first))
    }
}

/// Both must be in `order`.
fn laid_over(
    written: impl Iterator<Item = (Slice, Option<Slice>)>,
    stored: impl Iterator<Item = Result<KvPair>>,
    order: impl Fn(&Slice, &Slice) -> Ordering,
) -> impl Iterator<Item = Result<KvPair>> {
    // An error may hide any key that follows, so it goes first.
    let order = move |new: &(Slice, Option<Slice>), old: &Result<KvPair>| {
        old.as_ref().map_or(Ordering::Greater, |old| order(&new.0, &old.0))
    };
    written.merge_join_by(stored, order).filter_map(|entry| match entry {
        EitherOrBoth::Right(stored) => Some(stored),
        EitherOrBoth::Left((key, value)) | EitherOrBoth::Both((key, value), _) => {
            Some(Ok((key, value?)))
        }
    })
}
