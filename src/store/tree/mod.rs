//! A sorted map on disk. A commit goes to the journal and the memtable. Once either is full, a
//! thread writes the memtable to the tables, drops that part of the journal, and compacts.

mod edits;
mod journal;
mod layers;
mod memtable;
mod salvage;
mod tables;
#[cfg(test)]
mod tests;

pub use edits::Edits;
pub use layers::Layers;
pub use lsm_tree::KvPair;

use super::{Fault, Result};
use crate::job::Histogram;
use itertools::{EitherOrBoth, Itertools};
use journal::Journal;
use memtable::Memtable;
use parking_lot::{Condvar, Mutex};
use std::cmp::Ordering;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tables::Tables;

/// For the tools, which have no flag for it.
pub const TOOL_MEMORY_BYTES: usize = 256 << 20;
/// Folders of the store.
pub const TABLES: &str = "tree";
const JOURNAL: &str = "journal";

/// Bounds the time that a start takes.
const MAX_JOURNAL_BYTES: u64 = 64 << 20;
/// Each start adds one.
const MAX_JOURNAL_FILES: usize = 8;
const MAX_MEMTABLE_BYTES: usize = 64 << 20;
const MAX_BLOCK_CACHE_BYTES: usize = 1 << 30;
/// A larger commit is applied to a copy of the memtable, so that readers do not wait for it.
const MAX_IN_PLACE_BYTES: usize = 256 << 10;

pub struct Tree {
    journal_folder: PathBuf,
    /// Held for a whole commit, and locked before `layers`.
    journal: Mutex<Journal>,
    /// The journal's file, for a sync that holds up no commit.
    follower: Mutex<Arc<File>>,
    layers: Mutex<Layers>,
    flush_ended: Condvar,
    tables: Tables,
    /// Keeps an older edition from taking the place of a newer.
    publishing: Mutex<()>,
    memtable_bytes: usize,
    /// Of a flush or a compaction.
    fault: OnceLock<Fault>,
    pub commit_times: Mutex<Histogram>,
    pub sync_times: Mutex<Histogram>,
}

struct Sealed {
    memtable: Memtable,
    next_commit: u64,
}

/// A tree that has been read, and not yet written to.
pub struct Found {
    tables: Tables,
    pub layers: Layers,
    memory_bytes: usize,
}

impl Found {
    /// Opens the tables. That deletes any that are not in use.
    pub fn open(store: &Path, memory_bytes: usize) -> Result<Self> {
        let cache_bytes = (memory_bytes / 4).min(MAX_BLOCK_CACHE_BYTES);
        let tables = Tables::open(&store.join(TABLES), cache_bytes)?;
        Ok(Self { layers: Layers::new(tables.edition()?), tables, memory_bytes })
    }

    /// To be called after [`Layers::replay`], with the last commit.
    pub fn resume(self, store: &Path, last_commit: u64) -> Result<Arc<Tree>> {
        let journal_folder = store.join(JOURNAL);
        journal::sync_all(&journal_folder)?;
        let journal = Journal::begin(&journal_folder, last_commit + 1)?;
        let tree = Arc::new(Tree {
            journal_folder,
            follower: journal.follower.clone().into(),
            journal: journal.into(),
            layers: self.layers.into(),
            flush_ended: Condvar::new(),
            tables: self.tables,
            publishing: Mutex::default(),
            memtable_bytes: (self.memory_bytes / 4).min(MAX_MEMTABLE_BYTES),
            fault: OnceLock::new(),
            commit_times: Mutex::default(),
            sync_times: Mutex::default(),
        });
        if journal::files(&tree.journal_folder)?.len() > MAX_JOURNAL_FILES
            || tree.journal_bytes()? >= MAX_JOURNAL_BYTES
        {
            tree.flush()?;
        }
        Ok(tree)
    }
}

impl Tree {
    pub fn create(store: &Path) -> Result<()> {
        Tables::open(&store.join(TABLES), 0)?;
        fs::create_dir(store.join(JOURNAL)).map_err(Fault::at(store))
    }

    pub fn layers(&self) -> Layers {
        self.layers.lock().clone()
    }

    /// Whether the next commit may wait for more than its own writes.
    pub fn must_make_room(&self) -> bool {
        self.journal.try_lock().is_none_or(|journal| self.is_full(&journal))
    }

    fn is_full(&self, journal: &Journal) -> bool {
        journal.written_bytes >= MAX_JOURNAL_BYTES
            || self.layers.lock().active.bytes >= self.memtable_bytes
    }

    pub fn commit(self: &Arc<Self>, edits: &Edits, sync: bool) -> Result<()> {
        let mut journal = self.journal.lock();
        self.check()?;
        if self.is_full(&journal) {
            let (tree, sealed) = (self.clone(), self.seal(&mut journal)?);
            std::thread::spawn(move || {
                tree.noting_faults(|| tree.write_sealed(sealed).and_then(|()| tree.compact()))
            });
        }
        journal.append(edits, sync)?;
        if sync {
            self.timing_sync(|| journal.sync())?;
        }
        if edits.0.len() <= MAX_IN_PLACE_BYTES {
            return self.layers.lock().active.apply(edits);
        }
        let mut copy = self.layers.lock().active.clone();
        copy.apply(edits)?;
        std::mem::swap(&mut self.layers.lock().active, &mut copy);
        Ok(())
    }

    /// Syncs all commits so far, without holding up the next.
    pub fn sync(&self) -> Result<()> {
        let file = self.follower.lock().clone();
        self.timing_sync(|| file.sync_data().map_err(Fault::at(&self.journal_folder)))
    }

    fn timing_sync(&self, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        sync().inspect(|()| _ = self.sync_times.lock().add(started.elapsed()))
    }

    /// Moves all commits so far into the tables.
    pub fn flush(&self) -> Result<()> {
        let mut journal = self.journal.lock();
        // No commit may follow a failure, so it is noted before the lock goes.
        let sealed = self.noting_faults(|| self.seal(&mut journal))?;
        drop(journal);
        self.noting_faults(|| self.write_sealed(sealed))
    }

    /// Sets the memtable aside for a flush. Waiting here slows commits to what the disk can take.
    fn seal(&self, journal: &mut Journal) -> Result<Sealed> {
        while self.tables.is_crowded() {
            self.check().and_then(|()| self.compact())?;
            std::thread::sleep(Duration::from_millis(10));
        }
        journal.sync()?;
        *journal = Journal::begin(&self.journal_folder, journal.next_commit)?;
        *self.follower.lock() = journal.follower.clone();
        let mut layers = self.layers.lock();
        while layers.flushing.len() > 0 {
            self.check()?;
            self.flush_ended.wait(&mut layers);
        }
        layers.flushing = std::mem::take(&mut layers.active);
        Ok(Sealed { memtable: layers.flushing.clone(), next_commit: journal.next_commit })
    }

    fn write_sealed(&self, Sealed { memtable, next_commit }: Sealed) -> Result<()> {
        // An empty one has not kept the next from being sealed.
        if memtable.len() == 0 {
            return Ok(());
        }
        self.tables.add(memtable.iter().map(|(key, value)| Ok((key.clone(), value.cloned()))))?;
        journal::remove_before(&self.journal_folder, next_commit)?;
        self.publish_tables()?;
        self.layers.lock().flushing = Memtable::default();
        self.flush_ended.notify_all();
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        while self.tables.compact()? {
            self.publish_tables()?;
        }
        Ok(())
    }

    fn publish_tables(&self) -> Result<()> {
        let _publishing = self.publishing.lock();
        let mut edition = self.tables.edition()?;
        // The old one is dropped outside the lock, as that deletes files.
        std::mem::swap(&mut self.layers.lock().tables, &mut edition);
        Ok(())
    }

    /// Keeps a fault for the other threads, and wakes any that waits for a flush.
    fn noting_faults<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let done = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(Fault::Store("a flush or a compaction crashed".into())));
        let _layers = self.layers.lock();
        self.flush_ended.notify_all();
        done.map_err(|fault| self.fault.get_or_init(|| fault).duplicate())
    }

    /// Reports a fault of a flush or a compaction.
    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.duplicate()))
    }

    /// Puts these entries, which are in order, in place of all others. No commit may run meanwhile.
    pub fn replace(&self, entries: impl Iterator<Item = Result<KvPair>>) -> Result<()> {
        self.flush()?;
        let order = |new: &Result<KvPair>, old: &Result<KvPair>| match (new, old) {
            (Ok(new), Ok(old)) => new.0.cmp(&old.0),
            (Err(_), _) => Ordering::Less,
            (_, Err(_)) => Ordering::Greater,
        };
        self.tables.add(entries.merge_join_by(self.layers().all(), order).map(
            |entry| match entry {
                EitherOrBoth::Right(old) => Ok((old?.0, None)),
                EitherOrBoth::Left(new) | EitherOrBoth::Both(new, _) => {
                    new.map(|(key, value)| (key, Some(value)))
                }
            },
        ))?;
        self.publish_tables()
    }

    /// Writes the tables anew, without what has been deleted.
    pub fn rewrite(&self) -> Result<()> {
        self.flush()?;
        self.noting_faults(|| self.tables.rewrite().and_then(|()| self.publish_tables()))
    }

    /// Old versions and deletions count too.
    pub fn entries(&self) -> u64 {
        let layers = self.layers();
        (self.tables.entries() + layers.active.len() + layers.flushing.len()) as u64
    }

    pub fn table_bytes(&self) -> u64 {
        self.tables.size_bytes()
    }

    pub fn journal_bytes(&self) -> Result<u64> {
        journal::size_bytes(&self.journal_folder)
    }
}
