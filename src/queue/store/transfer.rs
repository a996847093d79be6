//! What a cluster needs of the store: to give Raft its log, to note how far that has been applied,
//! and to be copied to another node.
//!
//! # Installing a copy
//!
//! **Invariant:** the manifest lists all of the old state or all of the copy. How far the log has
//! been applied is one of the keys, so it changes with them.
//!
//! | Step | A crash after it leaves | The next start |
//! |---|---|---|
//! | 1. [`Reader::stage`] writes the copy into a new volume. | The old state, and a volume that is not listed. | Removes that volume. |
//! | 2. [`Writer::install`] writes a manifest of the copy alone. | The copy, and old volumes that are not listed. | Removes those. |
//! | 3. The old volumes are removed, once no reader has them. | The copy. | Has nothing to do. |
//!
//! # Joining and leaving a cluster
//!
//! A store is a node's if its manifest names no entry to replay from. Each change of role first
//! checkpoints, so that it needs no log, and takes effect with the manifest that it writes last.

use super::tree::Edits;
use super::{Batch, Fault, Log, Reader, Result, Snapshot, Staged, WriteClass, Writer, key};
use crate::queue::format::{self, Record};
use itertools::Itertools;

const CHUNK_BYTES: usize = 1 << 20;

/// Every key, in order, as edits.
pub type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

impl Snapshot {
    /// How far the cluster's log had been applied. `None` if none of it had.
    pub fn applied<R: Record>(&self) -> Result<Option<R>> {
        Ok(self.keys.get(key::APPLIED)?.map(|bytes| format::decode(&bytes)).transpose()?)
    }

    /// Whether it holds no job, history, setting or user.
    pub fn is_blank(&self) -> Result<bool> {
        let entries = self.keys.layers.all();
        entries.process_results(|mut entries| entries.all(|(key, _)| key[0] == key::HEADER[0]))
    }

    /// A copy for another node to [stage](Reader::stage), in chunks of about 1 MiB.
    pub fn export(&self) -> Chunks {
        Box::new(self.keys.layers.all().batching(|entries| {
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

impl Reader {
    /// About the room that another node needs for a copy.
    pub fn copy_bytes(&self) -> u64 {
        self.tree.copy_bytes()
    }

    /// Refuses a copy of this size that would leave this node too little room to go on.
    pub fn check_room_for_copy(&self, bytes: u64) -> Result<()> {
        let needed_bytes = bytes + self.copy_floor_bytes()?;
        if self.tree.directory.disk.free_bytes()? < needed_bytes {
            return Err(Fault::no_room("a copy of the store", needed_bytes));
        }
        Ok(())
    }

    /// The free space that a copy must leave, so that jobs can still be drained.
    fn copy_floor_bytes(&self) -> Result<u64> {
        let disk = &self.tree.directory.disk;
        Ok(disk.free_bytes()?.saturating_sub(disk.headroom().of(WriteClass::Drain)))
    }

    /// Writes another store's keys beside this one's, which stay as they are.
    pub fn stage(&self, chunks: Chunks) -> Result<Staged> {
        let entries = chunks.map(|chunk| Edits::from(chunk?).pairs()).flatten_ok();
        Staged::write(&self.tree.volumes, entries, self.copy_floor_bytes()?)
    }
}

impl Writer {
    /// Whether the log is Raft's. A commit is then durable only once it has been checkpointed.
    pub fn is_node(&self) -> bool {
        !self.tree.has_log()
    }

    /// Moves all commits so far into fjall.
    pub fn checkpoint(&self) -> Result<()> {
        if self.tree.checkpoint()? {
            return Ok(());
        }
        Err(Fault::no_room("a checkpoint", self.tree.checkpoint_bytes()))
    }

    /// Leaves the log to Raft. A single server's is emptied first.
    pub fn become_node(&mut self) -> Result<Log> {
        if !self.is_node() {
            self.checkpoint()?;
            self.tree.set_log(None)?;
        }
        Log::open(&self.tree.directory)
    }

    /// Forgets its cluster, and begins a log of its own. It counts as a node until the last step.
    pub fn become_single(&mut self) -> Result<()> {
        self.edits.remove(key::APPLIED);
        self.commit(&Batch::default())?;
        self.checkpoint()?;
        self.tree.set_log(Some(Log::create(&self.tree.directory)?))
    }

    /// It goes into the next commit.
    pub fn note_applied(&mut self, applied: &impl Record) {
        self.edits.put(key::APPLIED, applied);
    }

    /// Puts another store's keys in place of all its own, in one step.
    pub fn install(&mut self, staged: Staged) -> Result<()> {
        self.tree.install(staged)?;
        let epoch = self.header().epoch;
        self.reload()?;
        let header = self.header();
        header.epoch = header.epoch.max(epoch);
        Ok(())
    }
}
