//! Opens a tree: first to read it, and then, if it is whole, to write.
//!
//! The two are apart so that damage is found before the log is cut or a volume is removed, and so
//! that `check` can read a store without writing to it.

use super::journal::{self, Replayed};
use super::{Background, Layers, State, Tree};
use crate::queue::store::log::Scanned;
use crate::queue::store::shards::{Shards, Volumes};
use crate::queue::store::{Directory, Result};
use parking_lot::{Condvar, Mutex};
use std::path::Path;
use std::sync::{Arc, OnceLock};

const MAX_BUFFER_BYTES: usize = 56 << 20;
const MAX_BLOCK_CACHE_BYTES: usize = 1 << 30;

/// How the tree's memory is shared out.
struct Shares {
    block_cache_bytes: usize,
    /// For each of the two.
    buffer_bytes: usize,
    heading_cache_bytes: usize,
}

impl Shares {
    fn of(memory_bytes: usize) -> Self {
        let block_cache_bytes = (memory_bytes / 4).min(MAX_BLOCK_CACHE_BYTES);
        let buffer_bytes = (memory_bytes / 4).min(MAX_BUFFER_BYTES);
        // Room is left for a third buffer, as a large commit or an old snapshot makes a copy.
        let spare_bytes = memory_bytes - block_cache_bytes - 3 * buffer_bytes;
        let heading_cache_bytes = spare_bytes.clamp(memory_bytes / 16, memory_bytes / 2);
        Self { block_cache_bytes, buffer_bytes, heading_cache_bytes }
    }
}

/// A tree that has been read, and not yet written to.
pub struct ReadOnlyTree {
    shards: Shards,
    pub layers: Layers,
    replayed: Option<Replayed>,
    shares: Shares,
}

impl ReadOnlyTree {
    /// Opens the shards in `folder`. That deletes those of fjall's files that are not in use.
    pub fn open(directory: &Arc<Directory>, folder: &Path, memory_bytes: usize) -> Result<Self> {
        let shares = Shares::of(memory_bytes);
        let shards = Shards::open(Volumes::new(directory, folder, shares.block_cache_bytes)?)?;
        let mut layers =
            Layers::new(shards.version()).with_heading_cache(shares.heading_cache_bytes);
        layers.apply(shards.redo.bytes())?;
        Ok(Self { shards, layers, replayed: None, shares })
    }

    pub fn is_node(&self) -> bool {
        self.shards.replay_from.is_none()
    }

    /// Lays a single server's log over the shards. A node's is for Raft to apply.
    pub fn replay(&mut self) -> Result<()> {
        if let Some(from) = self.shards.replay_from {
            let directory = &self.shards.volumes.directory;
            self.replayed = Some(journal::replay(directory, from, &mut self.layers)?);
        }
        Ok(())
    }

    /// The same, and also reads through a node's log.
    pub fn replay_and_check(&mut self) -> Result<()> {
        if self.is_node() {
            Scanned::of(&self.shards.volumes.directory, |_, _| Ok(()))?;
        }
        self.replay()
    }

    /// Clears away what a crash has left, and begins a checkpoint of what was replayed.
    /// To be called after [`Self::replay`].
    pub fn resume(self) -> Result<(Arc<Tree>, Background)> {
        let Self { shards, layers, replayed, shares } = self;
        let directory = shards.volumes.directory.clone();
        shards.remove_unlisted_volumes()?;
        let log = replayed.map(|replayed| replayed.resume(&directory)).transpose()?;
        let has_replayed = !layers.active.is_empty();
        let state = State {
            layers,
            sealed: None,
            checkpoints: 0,
            is_out_of_room: false,
            logged_bytes: 0,
            max_logged_bytes: u64::MAX,
            unsynced: None,
            shard_bytes: 0,
            is_closing: false,
        };
        let tree = Arc::new(Tree {
            appender: log.into(),
            volumes: shards.volumes.clone(),
            shards: shards.into(),
            state: state.into(),
            changed: Condvar::new(),
            fault: OnceLock::new(),
            max_buffer_bytes: shares.buffer_bytes,
            heading_cache_bytes: shares.heading_cache_bytes,
            commit_times: Mutex::default(),
            sync_times: Mutex::default(),
            directory,
        });
        if has_replayed {
            // Or a server that keeps crashing would replay ever more.
            tree.seal(&mut tree.appender.lock())?;
        }
        let background = Background::start(&tree)?;
        Ok((tree, background))
    }
}
