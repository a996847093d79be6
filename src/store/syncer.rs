//! Keeps track of how far the journal is on disk, and syncs the commits that did not ask for it.

use super::tree::Tree;
use super::{Directory, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Syncer {
    pub(super) directory: Arc<Directory>,
    tree: Arc<Tree>,
    written_commit: AtomicU64,
    synced_commit: Mutex<u64>,
}

impl Syncer {
    pub(super) fn new(directory: Arc<Directory>, tree: Arc<Tree>) -> Self {
        Self { directory, tree, written_commit: 0.into(), synced_commit: 0.into() }
    }

    pub(super) fn note_written(&self, commit: u64, is_synced: bool) -> Result<()> {
        let marked = if is_synced { self.mark(commit) } else { Ok(()) };
        self.written_commit.store(commit, Ordering::Release);
        marked
    }

    /// Syncs all that is written so far.
    pub fn catch_up(&self) -> Result<()> {
        let commit = self.written_commit.load(Ordering::Acquire);
        if commit <= *self.synced_commit.lock() {
            return Ok(());
        }
        self.tree.sync()?;
        self.mark(commit)
    }

    fn mark(&self, commit: u64) -> Result<()> {
        let mut synced = self.synced_commit.lock();
        *synced = commit.max(*synced);
        self.directory.record_synced(*synced)
    }
}
