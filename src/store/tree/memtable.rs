//! The writes that are in no table yet. It keeps only the newest of each key, and nothing of a
//! key that came and went. So a job that is soon done costs no flush and no compaction.

use super::Edits;
use crate::store::Result;
use imbl::OrdMap;
use imbl::ordmap::Entry;
use lsm_tree::Slice;
use std::ops::Bound::{Excluded, Included};

/// An entry's place in a node that is half full, and its allocation's header.
const ENTRY_BYTES: usize = 160;
const ENTRIES_PER_SEEK: usize = 64;

/// A clone is free, and stays as it was.
#[derive(Clone, Default)]
pub struct Memtable {
    entries: OrdMap<Key, Written>,
    pub bytes: usize,
}

/// Sorts as its bytes do. The head settles most comparisons without a call.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    head: (u64, u64),
    bytes: Slice,
}

impl Key {
    fn new(bytes: &[u8]) -> Self {
        let (mut head, length) = ([0; 16], bytes.len().min(16));
        head[..length].copy_from_slice(&bytes[..length]);
        let head = u128::from_be_bytes(head);
        Self { head: ((head >> 64) as u64, head as u64), bytes: bytes.into() }
    }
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
            match self.entries.entry(Key::new(edit.key)) {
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
        self.entries.get(&Key::new(key)).map(|written| written.value.clone())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Slice, Option<&Slice>)> {
        self.entries.iter().map(|(key, written)| (&key.bytes, written.value.as_ref()))
    }

    pub fn range(
        &self,
        first: &Slice,
        last: &Slice,
    ) -> impl Iterator<Item = (Slice, Option<Slice>)> + Send + use<> {
        let (entries, last) = (self.entries.clone(), Key::new(last));
        let mut from = Some(Included(Key::new(first)));
        let next_lot = move || {
            let found = entries.range::<_, Key>((from.take()?, Included(last.clone())));
            let copy =
                |(key, written): (&Key, &Written)| (key.bytes.clone(), written.value.clone());
            let lot: Vec<_> = found.take(ENTRIES_PER_SEEK).map(copy).collect();
            let reached = lot.get(ENTRIES_PER_SEEK - 1).map(|(key, _)| Key::new(key));
            from = reached.filter(|key| *key < last).map(Excluded);
            Some(lot)
        };
        std::iter::from_fn(next_lot).flatten()
    }

    /// It may be a deleted one.
    pub fn last_key_up_to(&self, last: &[u8]) -> Option<Slice> {
        self.entries.get_prev(&Key::new(last)).map(|(key, _)| key.bytes.clone())
    }
}
