//! The writes that are in no table yet. It keeps only the newest of each key, and nothing of a
//! key that came and went. So a job that is soon done costs no flush and no compaction.

use super::Edits;
use crate::store::Result;
use imbl::OrdMap;
use imbl::ordmap::Entry;
use lsm_tree::Slice;
use std::ops::Bound::{self, Excluded, Included};

/// An entry's place in a node that is half full, and its allocation's header.
const ENTRY_BYTES: usize = 128;
const ENTRIES_PER_SEEK: usize = 64;

/// A clone is free, and stays as it was.
#[derive(Clone, Default)]
pub struct Memtable {
    entries: OrdMap<Slice, Written>,
    pub bytes: usize,
}

#[derive(Clone)]
struct Written {
    /// `None` hides what older layers hold.
    value: Option<Slice>,
    /// Whether older layers have no value to hide.
    is_new: bool,
}

impl Memtable {
    pub fn apply(&mut self, edits: &Edits) -> Result<()> {
        for edit in edits.iter() {
            let edit = edit?;
            let weight = |value: &Option<Slice>| {
                ENTRY_BYTES + edit.key.len() + value.as_ref().map_or(0, |value| value.len())
            };
            let value = edit.value.map(Slice::from);
            self.bytes += weight(&value);
            match self.entries.entry(edit.key.into()) {
                Entry::Vacant(entry) => drop(entry.insert(Written { value, is_new: edit.is_new })),
                Entry::Occupied(entry) if value.is_none() && entry.get().is_new => {
                    self.bytes -= weight(&value) + weight(&entry.remove().value);
                }
                Entry::Occupied(entry) => {
                    self.bytes -= weight(&std::mem::replace(&mut entry.into_mut().value, value));
                }
            }
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// `None` if older layers have the answer.
    pub fn get(&self, key: &[u8]) -> Option<Option<Slice>> {
        self.entries.get(key).map(|written| written.value.clone())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Slice, Option<&Slice>)> {
        self.entries.iter().map(|(key, written)| (key, written.value.as_ref()))
    }

    pub fn range(
        &self,
        first: &Slice,
        last: &Slice,
    ) -> impl Iterator<Item = (Slice, Option<Slice>)> + Send + use<> {
        let (entries, last) = (self.entries.clone(), last.clone());
        let mut from: Option<Bound<Slice>> = Some(Included(first.clone()));
        let next_lot = move || {
            let found = entries.range::<_, Slice>((from.take()?, Included(last.clone())));
            let copy = |(key, written): (&Slice, &Written)| (key.clone(), written.value.clone());
            let lot: Vec<_> = found.take(ENTRIES_PER_SEEK).map(copy).collect();
            let reached = lot.get(ENTRIES_PER_SEEK - 1).map(|(key, _)| key.clone());
            from = reached.filter(|key| *key < last).map(Excluded);
            Some(lot)
        };
        std::iter::from_fn(next_lot).flatten()
    }

    /// It may be a deleted one.
    pub fn last_key_up_to(&self, last: &[u8]) -> Option<Slice> {
        self.entries.get_prev(last).map(|(key, _)| key.clone())
    }
}
