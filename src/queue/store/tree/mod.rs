//! The *tree*: a sorted map of bytes on disk, with atomic commits.
//!
//! A commit is a list of [`Edits`]. It is appended to the log (`journal`), and then applied to the
//! write buffer (`buffer`). A node's log is Raft's, and is written before the commit gets here, so
//! only a single server's tree has one.
//!
//! Once the buffer or the log is full, the buffer is *sealed*: set aside, for the background thread
//! to move into the shards (`checkpoint`). Commits go on into a new buffer, the *active* one, and
//! wait only if that fills too. So a read looks in three [`Layers`]: the active buffer, the sealed
//! one, and the shards.
//!
//! Locks are taken in the order `appender`, `shards`, `state`.

mod background;
mod buffer;
mod checkpoint;
#[cfg(test)]
mod crash_tests;
mod edits;
mod journal;
mod layers;
mod open;
mod salvage;
#[cfg(test)]
mod tests;

pub use background::Background;
pub use buffer::Buffer;
pub use edits::Edits;
pub use layers::{Bounds, Entries, Layers, Tables};
pub use open::ReadOnlyTree;

use super::log::{Log, Unsynced};
use super::shards::{Shards, Staged, Volumes};
use super::{Directory, Fault, Result};
use crate::queue::job::Histogram;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// A larger commit is applied to a copy of the buffer, so that readers do not wait for it.
const MAX_IN_PLACE_BYTES: usize = 256 << 10;

/// What the writer, the readers and the background thread share.
pub struct Tree {
    /// A single server's log. The lock is held for a whole commit, on a node too.
    appender: Mutex<Option<Log>>,
    shards: Mutex<Shards>,
    state: Mutex<State>,
    /// Is told when `state` has changed in a way that someone may be waiting for.
    changed: Condvar,
    /// What has stopped the background thread. Every later commit fails with it.
    fault: OnceLock<Fault>,
    max_buffer_bytes: usize,
    heading_cache_bytes: usize,
    pub volumes: Arc<Volumes>,
    pub commit_times: Mutex<Histogram>,
    pub sync_times: Mutex<Histogram>,
    pub directory: Arc<Directory>,
}

/// Every read takes its lock, so no write to the disk is made under it.
struct State {
    layers: Layers,
    /// Set from a seal until its checkpoint ends.
    sealed: Option<Sealed>,
    /// How many checkpoints have ended.
    checkpoints: u64,
    /// Whether the disk has no room for the checkpoint of the sealed buffer.
    is_out_of_room: bool,
    /// What has been committed since the last seal.
    logged_bytes: u64,
    /// How much may be, before the next. It follows the room on the disk.
    max_logged_bytes: u64,
    /// Set while the last commit has not been synced.
    unsynced: Option<Unsynced>,
    /// The size of the shards on disk.
    shard_bytes: u64,
    is_closing: bool,
}

/// Where a sealed buffer ends in the log.
#[derive(Clone)]
struct Sealed {
    /// The first entry of a single server's log that is not in the sealed buffer.
    replay_from: Option<u64>,
    /// The files of the entries before that, oldest first.
    segments: Vec<PathBuf>,
}

impl Tree {
    /// All keys as of the last commit. Later ones do not change what this gives.
    pub fn layers(&self) -> Layers {
        self.state.lock().layers.clone()
    }

    /// Reports a fault of the background thread.
    pub fn check(&self) -> Result<()> {
        match self.fault.get() {
            Some(fault) => Err(fault.duplicate()),
            None => Ok(()),
        }
    }

    /// Whether the next commit may wait for more than its own writes.
    pub fn must_make_room(&self) -> bool {
        self.appender.is_locked() || self.is_full()
    }

    /// Whether the buffer is half full while the last is still on its way to the shards. If it fills,
    /// every commit waits.
    pub fn is_lagging(&self) -> bool {
        let state = self.state.lock();
        state.sealed.is_some()
            && !state.is_out_of_room
            && state.layers.active.bytes >= self.max_buffer_bytes / 2
    }

    fn is_full(&self) -> bool {
        let state = self.state.lock();
        state.logged_bytes >= state.max_logged_bytes
            || state.layers.active.bytes >= self.max_buffer_bytes
    }

    /// Writes all of the edits or none. Readers see them only once they are in the log.
    pub fn commit(&self, edits: &Edits, sync: bool) -> Result<()> {
        let mut appender = self.appender.lock();
        self.check()?;
        if self.is_full() {
            self.seal(&mut appender)?;
        }
        let mut unsynced = None;
        if let Some(log) = &mut *appender {
            journal::append(log, edits, sync)?;
            if sync {
                self.timing_sync(|| log.sync())?;
            } else {
                unsynced = log.unsynced();
            }
        }
        let edits = edits.bytes();
        let mut state = self.state.lock();
        state.logged_bytes += edits.len() as u64;
        state.unsynced = unsynced;
        if edits.len() <= MAX_IN_PLACE_BYTES {
            return state.layers.apply(edits);
        }
        let mut copy = state.layers.clone();
        MutexGuard::unlocked(&mut state, || copy.apply(edits))?;
        std::mem::swap(&mut state.layers.active, &mut copy.active);
        state.layers.commit = copy.commit;
        // The old buffer is freed outside the lock.
        drop(state);
        Ok(())
    }

    /// Syncs the commits that did not ask for it, without holding up the next.
    pub fn sync(&self) -> Result<()> {
        self.check()?;
        let Some(unsynced) = self.state.lock().unsynced.take() else { return Ok(()) };
        self.timing_sync(|| unsynced.sync().map_err(Fault::at(&self.directory.log())))
    }

    fn timing_sync(&self, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        sync()?;
        self.sync_times.lock().add(started.elapsed());
        Ok(())
    }

    pub fn has_log(&self) -> bool {
        self.appender.lock().is_some()
    }

    /// Makes commits go to this log, which is empty, or to none. All must have been checkpointed.
    pub fn set_log(&self, log: Option<Log>) -> Result<()> {
        let mut appender = self.appender.lock();
        let mut shards = self.shards.lock();
        shards.replay_from = log.as_ref().map(journal::next_entry);
        *appender = log;
        shards.write_manifest()
    }

    pub fn close_log(&self) -> Result<()> {
        self.appender.lock().as_mut().map_or(Ok(()), Log::close)
    }

    /// Puts a staged state in place of all keys, and drops both buffers. A single server's log
    /// must be empty. See [`crate::queue::store::transfer`] for what a crash leaves.
    pub fn install(&self, staged: Staged) -> Result<()> {
        let _appender = self.appender.lock();
        let mut shards = self.shards.lock();
        shards.install(staged)?;
        self.sweep_headings(|_| true);
        let mut layers = Layers::new(shards.version()).with_heading_cache(self.heading_cache_bytes);
        let mut state = self.state.lock();
        std::mem::swap(&mut state.layers, &mut layers);
        state.sealed = None;
        state.is_out_of_room = false;
        state.logged_bytes = 0;
        state.checkpoints += 1;
        self.changed.notify_all();
        Ok(())
    }

    fn sweep_headings(&self, is_old: impl Fn(Instant) -> bool) {
        let cache = self.state.lock().layers.headings.clone();
        if let Some(cache) = cache {
            cache.sweep(is_old);
        }
    }

    /// About the room that a checkpoint of all commits so far needs.
    pub fn checkpoint_bytes(&self) -> u64 {
        let shards = self.shards.lock();
        shards.checkpoint_bytes(self.state.lock().layers.buffered_bytes())
    }

    /// About the room that a copy of every key takes.
    pub fn copy_bytes(&self) -> u64 {
        let state = self.state.lock();
        state.shard_bytes + state.layers.buffered_bytes()
    }
}
