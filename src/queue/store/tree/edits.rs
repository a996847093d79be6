//! The writes of one commit, as a single server's log holds them and the write buffer reads them.
//!
//! Each is its kind, the lengths of its key (u16) and of its value (u32), and then those two.

use super::Buffer;
use crate::queue::format::{self, Record};
use crate::queue::store::{Fault, Result};
use fjall::KvPair;
use itertools::Itertools;

const PUT: u8 = 1;
const REMOVE: u8 = 2;
const HEAD_BYTES: usize = 7;
/// A larger buffer is not kept for the next commit.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// Puts and deletions, in order. Of two for one key, the later counts.
#[derive(Default)]
pub struct Edits(Vec<u8>);

/// A key, and its new value. `None` deletes it.
pub type Edit<'a> = (&'a [u8], Option<&'a [u8]>);

impl From<Vec<u8>> for Edits {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl From<Edits> for Vec<u8> {
    fn from(edits: Edits) -> Self {
        edits.0
    }
}

impl Edits {
    /// Those that would fill an empty buffer with the same.
    pub fn of(buffer: &Buffer) -> Self {
        let mut edits = Self::default();
        for (key, value) in buffer.iter() {
            match value {
                Some(value) => edits.put_encoded(key, value),
                None => edits.remove(key),
            }
        }
        edits
    }

    pub fn put(&mut self, key: impl AsRef<[u8]>, record: &impl Record) {
        let head = self.begin(PUT, key.as_ref());
        let start = self.0.len();
        format::encode_onto(&mut self.0, record);
        self.set_length(head, self.0.len() - start);
    }

    /// `None` deletes the key.
    pub fn set<R: Record>(&mut self, key: impl AsRef<[u8]>, record: Option<&R>) {
        match record {
            Some(record) => self.put(key, record),
            None => self.remove(key),
        }
    }

    pub fn put_encoded(&mut self, key: &[u8], value: &[u8]) {
        let head = self.begin(PUT, key);
        self.0.extend_from_slice(value);
        self.set_length(head, value.len());
    }

    pub fn remove(&mut self, key: impl AsRef<[u8]>) {
        self.begin(REMOVE, key.as_ref());
    }

    /// Names have limits, so every key is far shorter than 64 KiB.
    fn begin(&mut self, kind: u8, key: &[u8]) -> usize {
        let head = self.0.len();
        let [low, high] = (key.len() as u16).to_le_bytes();
        self.0.extend_from_slice(&[kind, low, high, 0, 0, 0, 0]);
        self.0.extend_from_slice(key);
        head
    }

    fn set_length(&mut self, head: usize, value_bytes: usize) {
        self.0[head + 3..head + HEAD_BYTES].copy_from_slice(&(value_bytes as u32).to_le_bytes());
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Leaves out deletions.
    pub fn pairs(&self) -> Result<Vec<KvPair>> {
        parse(&self.0).filter_map_ok(|(key, value)| Some((key.into(), value?.into()))).collect()
    }

    pub fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(MAX_KEPT_BYTES);
    }
}

/// The edits in the bytes of an [`Edits`]. The caller must stop at the first error.
pub fn parse(mut bytes: &[u8]) -> impl Iterator<Item = Result<Edit<'_>>> {
    let malformed = || Fault::Damaged("a commit is malformed".into());
    std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| split_edit(&mut bytes).ok_or_else(malformed))
    })
}

fn split_edit<'a>(bytes: &mut &'a [u8]) -> Option<Edit<'a>> {
    let &[kind @ (PUT | REMOVE), k, l, a, b, c, d] = bytes.split_off(..HEAD_BYTES)? else {
        return None;
    };
    let key = bytes.split_off(..u16::from_le_bytes([k, l]).into())?;
    let value = bytes.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)?;
    Some((key, (kind == PUT).then_some(value)))
}
