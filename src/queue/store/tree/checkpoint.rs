//! The checkpoint, which moves a write buffer into the shards so that the log can let go of it.
//!
//! **Invariant:** a start can rebuild the keys as of one whole commit, by laying edits over the
//! shards that the manifest lists. On a single server that is the last commit in the log. On a node
//! it is the last of some checkpoint, and Raft applies the rest again.
//!
//! An ingestion into fjall is atomic, but covers one shard, and a buffer spans several. So a
//! checkpoint is made safe to redo. An edit gives a key's whole value, so it does no harm to lay it
//! over a shard that has it already. A single server finds the edits in its log. A node's log holds
//! changes that cannot be applied twice, so its manifest carries the edits from step 3 to step 5.
//!
//! | Step | A crash after it leaves | The next start |
//! |---|---|---|
//! | 1. Sync the log, begin a segment, and seal the buffer. | The last checkpoint, and the log since. | Replays the log. |
//! | 2. Write the keys that fit no shard into new ones. | Also keyspaces that no manifest lists. | Deletes them, and replays the log. |
//! | 3. Write a manifest with the new shards, and the others' ranges widened. | New shards that are ahead of the old ones. | Lays the edits over all, and checkpoints again. |
//! | 4. Ingest into each old shard its part. | Any number of them up to date. | The same. |
//! | 5. Write a manifest that says where replay now starts. | The new checkpoint, and segments that it covers. | Skips those segments, and removes them. |
//! | 6. Remove those segments, oldest first. | Fewer of them, and no gap in the log. | The same. |
//!
//! A crash within a step adds no case, as a manifest is replaced whole. Steps 3 and 4 are left out
//! if no old shard has a part. A node leaves its log alone here: Raft purges it later.
//!
//! Two orders matter beyond that. The log is synced before fjall gets anything, or a power cut could
//! leave part of a commit in the shards, and none of it in the log. And the ranges widen before the
//! ingestion, because a deletion outside every range is dropped as needless: a key that had got
//! there unlisted would come back.
//!
//! Steps 2 to 5 are [`Shards::checkpoint`]. `crash_tests` stops after each step, and starts again.

use super::{Buffer, Sealed, Tree, journal};
use crate::queue::store::files::sync_folder;
use crate::queue::store::log::Log;
use crate::queue::store::shards::Shards;
use crate::queue::store::{Fault, Result};

impl Tree {
    /// Has the background thread move all commits so far into the shards, and waits for that.
    /// Returns false if the disk has no room.
    pub fn checkpoint(&self) -> Result<bool> {
        // Most of the wait for an earlier one is without the lock, so that commits go on.
        let is_sealed = self.await_checkpoint()? && self.seal(&mut self.appender.lock())?;
        Ok(is_sealed && self.await_checkpoint()?)
    }

    /// Step 1. It waits for the checkpoint before, which slows commits to what the disk can take.
    ///
    /// Returns false if that one has no room. The commit that frees some must not wait for it, so
    /// the buffer then grows on, as far as the disk's floors let it.
    pub(super) fn seal(&self, appender: &mut Option<Log>) -> Result<bool> {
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
        state.sealed = Some(sealed);
        state.logged_bytes = 0;
        self.changed.notify_all();
        Ok(true)
    }

    /// Steps 2 to 6. Returns false if no buffer is sealed, or the disk has no room for it.
    pub(super) fn checkpoint_sealed(&self, shards: &mut Shards) -> Result<bool> {
        let state = self.state.lock();
        let Some(sealed) = state.sealed.clone() else { return Ok(false) };
        let buffer = state.layers.sealed.clone();
        drop(state);

        if !shards.checkpoint(&buffer, sealed.replay_from)? {
            self.state.lock().is_out_of_room = true;
            self.changed.notify_all();
            return Ok(false);
        }
        for segment in &sealed.segments {
            std::fs::remove_file(segment).map_err(Fault::at(segment))?;
            sync_folder(&self.directory.log()).map_err(Fault::at(segment))?;
        }

        // Readers go from the sealed buffer to the new shards under one lock. `buffer` and `_old`
        // outlive it, so that neither is freed while a reader waits.
        let version = shards.version();
        let mut state = self.state.lock();
        state.layers.sealed = Buffer::default();
        let _old = std::mem::replace(&mut state.layers.tables, version);
        state.sealed = None;
        state.is_out_of_room = false;
        state.checkpoints += 1;
        drop(state);
        self.changed.notify_all();
        Ok(true)
    }

    /// Waits for the checkpoint that is under way, if one is. Returns false if it has no room, or
    /// the store is closing.
    fn await_checkpoint(&self) -> Result<bool> {
        let mut state = self.state.lock();
        let before = state.checkpoints;
        while state.sealed.is_some() && state.checkpoints == before {
            self.check()?;
            if state.is_out_of_room || state.is_closing {
                return Ok(false);
            }
            self.changed.wait(&mut state);
        }
        Ok(true)
    }
}
