//! What a cluster needs of the store: to note how far it has got, and to be copied to another node.

use super::header::Header;
use super::tree::Edits;
use super::{Batch, Result, Snapshot, Writer, key, record};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

const CHUNK_BYTES: usize = 1 << 20;

/// Every key, in order, as edits.
pub type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

impl Snapshot {
    pub fn applied<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.keys.get(key::APPLIED)?.map(|bytes| record::decode(&bytes)).transpose()
    }

    /// Whether it holds no job, history, setting or user.
    pub fn is_blank(&self) -> Result<bool> {
        let first = self.keys.all().next().transpose()?;
        Ok(first.is_none_or(|(key, _)| *key >= key::HEADER[..]))
    }

    pub fn export(&self) -> Chunks {
        Box::new(self.keys.all().batching(|entries| {
            let mut chunk = Edits::default();
            while chunk.bytes().len() < CHUNK_BYTES {
                match entries.next() {
                    Some(Ok((key, value))) => chunk.put_encoded(&key, &value),
                    Some(Err(fault)) => return Some(Err(fault)),
                    None => break,
                }
            }
            (!chunk.bytes().is_empty()).then(|| Ok(chunk.into()))
        }))
    }
}

impl Writer {
    /// It goes into the next commit.
    pub fn note_applied(&mut self, applied: &impl Serialize) -> Result<()> {
        self.edits.set(key::APPLIED, Some(applied), false)
    }

    /// For a store that leaves its cluster.
    pub fn forget_applied(&mut self) {
        self.edits.remove(key::APPLIED);
    }

    /// Puts another store's keys in place of all its own, in one step.
    pub fn replace(&mut self, chunks: Chunks) -> Result<()> {
        let Header { commit, epoch, .. } = self.header;
        let entries = chunks.map(|chunk| Edits::from(chunk?).pairs()).flatten_ok().map(|entry| {
            let (key, value) = entry?;
            if *key != key::HEADER {
                return Ok((key, value));
            }
            // These two go on from where they were, as they belong to this directory.
            Ok((key, record::encode(&Header { commit, epoch, ..record::decode(&value)? })?.into()))
        });
        self.tree.replace(entries)?;
        let snapshot = Snapshot { keys: self.tree.layers() };
        self.header = snapshot.header()?;
        self.live = snapshot.read_all(key::LIVE, key::number)?.into_iter().collect();
        (self.sums, self.swept_minute) = Default::default();
        self.commit(&Batch::sync_only()).map(drop)
    }
}
