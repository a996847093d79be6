//! The write buffer: what has changed since the last checkpoint. It keeps only the newest of each
//! key, and nothing of a key that came and went. So a job that is soon done never reaches fjall.

use crate::queue::store::shards::weight_bytes;
use fjall::Slice;
use imbl::OrdMap;
use std::ops::Bound::{Excluded, Included};

/// An entry's place in a node that is half full, and its allocation's header.
const ENTRY_BYTES: usize = 148;
const ENTRIES_PER_SEEK: usize = 64;

/// A persistent map: a clone is free, and stays as it was.
#[derive(Clone, Default)]
pub struct Buffer {
    /// `None` is a tombstone, which hides what older layers hold.
    entries: OrdMap<Key, Option<Slice>>,
    /// The memory that it takes.
    pub bytes: usize,
    pub tombstones: usize,
}

/// Sorts as its bytes do. The head settles most comparisons without a call.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    head: (u64, u64),
    bytes: Slice,
}

impl Key {
    fn new(bytes: &[u8]) -> Self {
        let mut head = [0; 16];
        let length = bytes.len().min(16);
        head[..length].copy_from_slice(&bytes[..length]);
        let head = u128::from_be_bytes(head);
        Self { head: ((head >> 64) as u64, head as u64), bytes: bytes.into() }
    }
}

impl Buffer {
    /// `is_below` tells whether older layers may have a key. Only it decides that a deletion needs
    /// no tombstone, so no writer can bring a deleted record back by misjudging what is stored.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>, is_below: impl Fn(&[u8]) -> bool) {
        let memory_bytes = |value| ENTRY_BYTES + weight_bytes(key, value) as usize;
        // `OrdMap::entry` would search three times, and nearly every edit needs only this one.
        let old = self.entries.insert(Key::new(key), value.map(Slice::from));
        let is_kept = value.is_some() || old.is_none() || is_below(key);
        if !is_kept {
            self.entries.remove(&Key::new(key));
        }
        if is_kept {
            self.bytes += memory_bytes(value);
            self.tombstones += usize::from(value.is_none());
        }
        if let Some(old) = &old {
            self.bytes -= memory_bytes(old.as_deref());
            self.tombstones -= usize::from(old.is_none());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The most room that its checkpoint takes in the shards.
    pub fn weight_bytes(&self) -> u64 {
        (self.bytes - self.entries.len() * ENTRY_BYTES) as u64
    }

    /// `None` if older layers have the answer.
    pub fn get(&self, key: &[u8]) -> Option<Option<Slice>> {
        self.entries.get(&Key::new(key)).cloned()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Slice, Option<&Slice>)> {
        self.entries.iter().map(|(key, value)| (&key.bytes, value.as_ref()))
    }

    /// The iterator owns a clone of the map, and cannot borrow it too, so it seeks for each chunk.
    pub fn range(
        &self,
        first: &Slice,
        last: &Slice,
    ) -> impl Iterator<Item = (Slice, Option<Slice>)> + Send + use<> {
        let entries = self.entries.clone();
        let last = Key::new(last);
        let mut from = Some(Included(Key::new(first)));
        let next_chunk = move || {
            let found = entries.range::<_, Key>((from.take()?, Included(last.clone())));
            let copy = |(key, value): (&Key, &Option<Slice>)| (key.bytes.clone(), value.clone());
            let chunk: Vec<_> = found.take(ENTRIES_PER_SEEK).map(copy).collect();
            let reached = chunk.get(ENTRIES_PER_SEEK - 1).map(|(key, _)| Key::new(key));
            from = reached.filter(|key| *key < last).map(Excluded);
            Some(chunk)
        };
        std::iter::from_fn(next_chunk).flatten()
    }

    /// The same, from the last key to the first.
    pub fn range_backwards(
        &self,
        first: &Slice,
        last: &Slice,
    ) -> impl Iterator<Item = (Slice, Option<Slice>)> + Send + use<> {
        let entries = self.entries.clone();
        let first = Key::new(first);
        let mut until = Some(Included(Key::new(last)));
        let next_chunk = move || {
            let found = entries.range::<_, Key>((Included(first.clone()), until.take()?)).rev();
            let copy = |(key, value): (&Key, &Option<Slice>)| (key.bytes.clone(), value.clone());
            let chunk: Vec<_> = found.take(ENTRIES_PER_SEEK).map(copy).collect();
            let reached = chunk.get(ENTRIES_PER_SEEK - 1).map(|(key, _)| Key::new(key));
            until = reached.filter(|key| *key > first).map(Excluded);
            Some(chunk)
        };
        std::iter::from_fn(next_chunk).flatten()
    }

    /// It may be a deleted one.
    pub fn last_key_up_to(&self, last: &[u8]) -> Option<Slice> {
        self.entries.get_prev(&Key::new(last)).map(|(key, _)| key.bytes.clone())
    }
}
