//! A sorted map on disk, in three parts:
//!
//! - The **log** makes a commit durable. A node's is Raft's, and is written before the commit
//!   gets here, so only a single server's tree has one.
//! - The **write buffer** holds what has changed since the last checkpoint.
//! - The **shards**, in fjall, hold the state as of that checkpoint.
//!
//! Once the buffer or the log is full, the buffer is *sealed*: set aside, for the background
//! thread to checkpoint. Commits go on into a new buffer, and wait only if that fills too.
//!
//! Locks are taken in the order `appender`, `shards`, `state`.

mod background;
mod buffer;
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
pub use open::Found;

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

pub struct Tree {
    /// Held for a whole commit.
    appender: Mutex<Option<Log>>,
    shards: Mutex<Shards>,
    state: Mutex<State>,
    /// Is told when `state` has changed in a way that someone may be waiting for.
    changed: Condvar,
    /// Of the background thread.
    fault: OnceLock<Fault>,
    max_buffer_bytes: usize,
    pub volumes: Arc<Volumes>,
    pub commit_times: Mutex<Histogram>,
    pub sync_times: Mutex<Histogram>,
    pub directory: Arc<Directory>,
}

struct State {
    layers: Layers,
    /// Set from a seal until its checkpoint ends.
    sealed: Option<Sealed>,
    /// How many checkpoints have ended.
    checkpoints: u64,
    /// Whether the disk has no room for the checkpoint of the sealed buffer.
    is_starved: bool,
    /// What has been committed since the last seal, and how much may be.
    logged_bytes: u64,
    max_logged_bytes: u64,
    unsynced: Option<Unsynced>,
    /// The size of the shards on disk.
    shard_bytes: u64,
    is_closing: bool,
}

#[derive(Clone)]
struct Sealed {
    /// The first entry of a single server's log that is not in the sealed buffer.
    replay_from: Option<u64>,
    /// The files of the entries before that, oldest first.
    segments: Vec<PathBuf>,
}

impl Tree {
    pub fn layers(&self) -> Layers {
        self.state.lock().layers.clone()
    }

    /// Reports a fault of the background thread.
    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.duplicate()))
    }

    /// Whether the next commit may wait for more than its own writes.
    pub fn must_make_room(&self) -> bool {
        self.appender.is_locked() || self.is_full()
    }

    fn is_full(&self) -> bool {
        let state = self.state.lock();
        state.logged_bytes >= state.max_logged_bytes
            || state.layers.active.bytes >= self.max_buffer_bytes
    }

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
        let (edits, mut state) = (edits.bytes(), self.state.lock());
        state.logged_bytes += edits.len() as u64;
        state.unsynced = unsynced;
        if edits.len() <= MAX_IN_PLACE_BYTES {
            return state.layers.apply(edits);
        }
        let mut copy = state.layers.clone();
        MutexGuard::unlocked(&mut state, || copy.apply(edits))?;
        std::mem::swap(&mut state.layers.active, &mut copy.active);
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

    /// Sets the buffer aside for a checkpoint, once the one before has ended. Waiting here slows
    /// commits to what the disk can take.
    ///
    /// Returns false if that one has no room. The commit that frees some must not wait for it, so
    /// the buffer then grows on, as far as the disk's floors let it.
    fn seal(&self, appender: &mut Option<Log>) -> Result<bool> {
        if !self.await_checkpoint()? {
            return Ok(false);
        }
        let mut sealed = Sealed { replay_from: None, segments: Vec::new() };
        if let Some(log) = appender {
            // This syncs it. The shards must hold nothing that the log could lose.
            log.roll()?;
            let next = journal::next_entry(log);
            sealed = Sealed { replay_from: Some(next), segments: log.detach_before(next) };
        }
        let mut state = self.state.lock();
        state.layers.sealed = std::mem::take(&mut state.layers.active);
        (state.sealed, state.logged_bytes) = (Some(sealed), 0);
        self.changed.notify_all();
        Ok(true)
    }

    /// Waits for the checkpoint that is under way, if one is. Returns false if it has no room.
    fn await_checkpoint(&self) -> Result<bool> {
        let mut state = self.state.lock();
        let before = state.checkpoints;
        while state.sealed.is_some() && state.checkpoints == before {
            self.check()?;
            if state.is_starved || state.is_closing {
                return Ok(false);
            }
            self.changed.wait(&mut state);
        }
        Ok(true)
    }

    /// Moves all commits so far into the shards. Returns false if the disk has no room for that.
    pub fn checkpoint(&self) -> Result<bool> {
        // Most of the wait for an earlier one is without the lock, so that commits go on.
        let is_sealed = self.await_checkpoint()? && self.seal(&mut self.appender.lock())?;
        Ok(is_sealed && self.await_checkpoint()?)
    }

    pub fn has_log(&self) -> bool {
        self.appender.lock().is_some()
    }

    /// Makes commits go to this log, which is empty, or to none. All must have been checkpointed.
    pub fn set_log(&self, log: Option<Log>) -> Result<()> {
        let (mut appender, mut shards) = (self.appender.lock(), self.shards.lock());
        shards.replay_from = log.as_ref().map(journal::next_entry);
        *appender = log;
        shards.write_manifest()
    }

    pub fn close_log(&self) -> Result<()> {
        self.appender.lock().as_mut().map_or(Ok(()), Log::close)
    }

    /// Puts a staged state in place of all keys. A single server's log must be empty.
    pub fn install(&self, staged: Staged) -> Result<()> {
        let (_appender, mut shards) = (self.appender.lock(), self.shards.lock());
        shards.install(staged)?;
        let mut layers = Layers::new(shards.version());
        let mut state = self.state.lock();
        std::mem::swap(&mut state.layers, &mut layers);
        (state.sealed, state.is_starved, state.logged_bytes) = (None, false, 0);
        state.checkpoints += 1;
        self.changed.notify_all();
        Ok(())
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
