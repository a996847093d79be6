//! The writes of one commit, as the journal holds them and the memtable reads them.
//!
//! Each is its kind, the lengths of its key (u16) and of its value (u32), and then those two.

use crate::store::{Fault, Result, record};
use itertools::Itertools;
use lsm_tree::KvPair;
use serde::Serialize;

const ADD: u8 = 1;
const PUT: u8 = 2;
const REMOVE: u8 = 3;
const HEAD_BYTES: usize = 7;
/// A larger buffer is not kept for the next commit.
const MAX_KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Edits(pub(super) Vec<u8>);

pub(super) struct Edit<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    pub is_new: bool,
}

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
    /// `None` deletes the key. `is_new` promises that the key has no value now, which lets a later
    /// deletion leave no trace. It is always safe to say false.
    pub fn set(
        &mut self,
        key: impl AsRef<[u8]>,
        value: Option<impl Serialize>,
        is_new: bool,
    ) -> Result<()> {
        match value {
            Some(value) => {
                let head = self.begin(if is_new { ADD } else { PUT }, key.as_ref());
                let start = self.0.len();
                record::encode_onto(&mut self.0, &value)?;
                self.set_length(head, self.0.len() - start);
            }
            None if is_new => {}
            None => self.remove(key),
        }
        Ok(())
    }

    pub fn put_encoded(&mut self, key: &[u8], value: &[u8]) {
        let head = self.begin(PUT, key);
        self.0.extend_from_slice(value);
        self.set_length(head, value.len());
    }

    fn set_length(&mut self, head: usize, value_bytes: usize) {
        self.0[head + 3..head + HEAD_BYTES].copy_from_slice(&(value_bytes as u32).to_le_bytes());
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Leaves out deletions.
    pub fn pairs(&self) -> Result<Vec<KvPair>> {
        self.iter().filter_map_ok(|edit| Some((edit.key.into(), edit.value?.into()))).collect()
    }

    pub fn remove(&mut self, key: impl AsRef<[u8]>) {
        self.begin(REMOVE, key.as_ref());
    }

    /// Names have limits, so every key is far shorter than 64 KiB.
    fn begin(&mut self, kind: u8, key: &[u8]) -> usize {
        let (head, [low, high]) = (self.0.len(), (key.len() as u16).to_le_bytes());
        self.0.extend_from_slice(&[kind, low, high, 0, 0, 0, 0]);
        self.0.extend_from_slice(key);
        head
    }

    pub fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(MAX_KEPT_BYTES);
    }

    /// Stop at the first error.
    pub(super) fn iter(&self) -> impl Iterator<Item = Result<Edit<'_>>> {
        let mut rest = &self.0[..];
        let malformed = || Fault::Damaged("a commit in the journal is malformed".into());
        std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| split_edit(&mut rest).ok_or_else(malformed))
        })
    }
}

fn split_edit<'a>(bytes: &mut &'a [u8]) -> Option<Edit<'a>> {
    let &[kind @ ADD..=REMOVE, k, l, a, b, c, d] = bytes.split_off(..HEAD_BYTES)? else {
        return None;
    };
    let key = bytes.split_off(..u16::from_le_bytes([k, l]).into())?;
    let value = bytes.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)?;
    Some(Edit { key, value: (kind != REMOVE).then_some(value), is_new: kind == ADD })
}
