//! Records in memory, back to back in one buffer, so that a row costs no allocation.

use crate::sql::refusal::Result;
use crate::sql::value::check_row_size;
use std::cmp::Ordering;

/// A key, whose bytes give the order, and what goes with it.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl Record<'_> {
    /// The memory that it takes among [`Records`].
    pub fn held_bytes(self) -> usize {
        size_of::<Entry>() + self.key.len() + self.value.len()
    }
}

/// Records in the order that they were pushed, until they are sorted.
#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

const PREFIX_BYTES: usize = 16;

/// Where a record is in the buffer.
#[derive(Clone, Copy)]
struct Entry {
    /// The start of the key, padded with zeros. It decides most comparisons with no cache miss.
    prefix: u128,
    start: usize,
    key_len: u32,
    value_len: u32,
}

impl Entry {
    fn record(self, bytes: &[u8]) -> Record<'_> {
        let (key, rest) = bytes[self.start..].split_at(self.key_len as usize);
        Record { key, value: &rest[..self.value_len as usize] }
    }

    fn compare_keys(self, other: Self, bytes: &[u8]) -> Ordering {
        self.prefix.cmp(&other.prefix).then_with(|| {
            if self.key_len.max(other.key_len) as usize <= PREFIX_BYTES {
                self.key_len.cmp(&other.key_len)
            } else {
                self.record(bytes).key.cmp(other.record(bytes).key)
            }
        })
    }
}

impl Records {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    pub fn get(&self, index: usize) -> Option<Record<'_>> {
        Some(self.entries.get(index)?.record(&self.bytes))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> {
        self.entries.iter().map(|entry| entry.record(&self.bytes))
    }

    pub fn push(&mut self, Record { key, value }: Record<'_>) -> Result<()> {
        // This also keeps each length within 32 bits.
        check_row_size(key.len() + value.len())?;
        let mut prefix = [0; PREFIX_BYTES];
        let shared = key.len().min(PREFIX_BYTES);
        prefix[..shared].copy_from_slice(&key[..shared]);
        self.entries.push(Entry {
            prefix: u128::from_be_bytes(prefix),
            start: self.bytes.len(),
            key_len: key.len() as u32,
            value_len: value.len() as u32,
        });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        Ok(())
    }

    /// Equal keys stay in the order that they were pushed.
    pub fn sort(&mut self) {
        let bytes = &self.bytes;
        self.entries.sort_unstable_by(|a, b| a.compare_keys(*b, bytes).then(a.start.cmp(&b.start)));
    }

    /// Keeps the first `count`, and frees the bytes of the rest.
    pub fn truncate(&mut self, count: usize) {
        self.entries.truncate(count);
        let old = std::mem::take(&mut self.bytes);
        for entry in &mut self.entries {
            let Record { key, value } = entry.record(&old);
            entry.start = self.bytes.len();
            self.bytes.extend_from_slice(key);
            self.bytes.extend_from_slice(value);
        }
    }
}
