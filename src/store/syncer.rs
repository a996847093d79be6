//! Keeps track of how far the journal is on disk, and syncs the commits that did not ask for it.

use super::{Directory, Fault, Result, journal};
use fjall::{Database, PersistMode};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Syncer {
    pub(super) directory: Arc<Directory>,
    database: Database,
    written_commit: AtomicU64,
    synced_commit: Mutex<u64>,
}

impl Syncer {
    pub(super) fn new(directory: Arc<Directory>, database: Database) -> Self {
        Self { directory, database, written_commit: 0.into(), synced_commit: 0.into() }
    }

    pub(super) fn note_written(&self, commit: u64, is_synced: bool) -> Result<()> {
        let marked = if is_synced { self.mark(commit) } else { Ok(()) };
        self.written_commit.store(commit, Ordering::Release);
        marked
    }

    /// Syncs all that is written so far. fjall's own sync would hold up the next commits.
    pub fn catch_up(&self) -> Result<()> {
        let commit = self.written_commit.load(Ordering::Acquire);
        if commit <= *self.synced() {
            return Ok(());
        }
        let store = self.directory.store();
        journal::sync_newest(&store).map_err(Fault::at(&store))?;
        // Linux reports a failed write only once, so ask whether fjall has had the report.
        self.database.persist(PersistMode::Buffer)?;
        self.mark(commit)
    }

    fn mark(&self, commit: u64) -> Result<()> {
        let mut synced = self.synced();
        *synced = commit.max(*synced);
        self.directory.record_synced(*synced)
    }

    fn synced(&self) -> MutexGuard<'_, u64> {
        self.synced_commit.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
