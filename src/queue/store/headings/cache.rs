//! Which pages are kept, and for which snapshots each is right.
//!
//! Commits are numbered. The cache notes the last one that added, edited or deleted a job of each
//! range, before any snapshot has that commit.
//!
//! **Invariant:** a page that was read as of one commit serves a snapshot as of another only if its
//! range was last written no later than both. The two then have the same headings there.
//!
//! A full cache takes no more pages, and does not evict. Scans go in order, so in a table that is
//! too large, each page would be evicted just before it was wanted again.

use super::Page;
use crate::queue::job::DatabaseId;
use crate::queue::store::{key, live};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Ranges this far apart share a note, so a write to one also costs the others their pages.
const NOTED_RANGES: u64 = 8192;
/// No page weighs more.
const MAX_PAGE_BYTES: usize = 2 << 20;

/// What a page is of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PageKey {
    pub database: DatabaseId,
    pub range: u64,
    /// Pages without are apart, so that frequent counts do not keep payloads in memory.
    pub has_payloads: bool,
}

/// The pages of all databases.
pub struct HeadingCache {
    /// A reader got its snapshot, and each page, under a lock. That orders it after the notes that
    /// it needs, so they have no ordering of their own.
    last_writes: Box<[AtomicU64]>,
    entries: Mutex<FxHashMap<PageKey, Entry>>,
    bytes: Arc<AtomicUsize>,
    limit_bytes: usize,
}

struct Entry {
    page: Arc<Page>,
    /// The commit that it was read as of.
    commit: u64,
    used_at: Instant,
}

impl HeadingCache {
    pub fn new(limit_bytes: usize) -> Self {
        let last_writes = (0..NOTED_RANGES).map(|_| AtomicU64::new(0)).collect();
        Self { last_writes, entries: Mutex::default(), bytes: Arc::default(), limit_bytes }
    }

    fn last_write(&self, range: u64) -> &AtomicU64 {
        &self.last_writes[(range % NOTED_RANGES) as usize]
    }

    fn is_unchanged_since(&self, range: u64, commit: u64) -> bool {
        self.last_write(range).load(Relaxed) <= commit
    }

    /// To be told of every key of the tree that a commit puts or deletes.
    pub fn note_write(&self, key: &[u8], commit: u64) {
        if let Some(id) = key::spec_id(key) {
            self.last_write(live::range_of(id)).store(commit, Relaxed);
        }
    }

    /// A page that is right as of `commit`.
    pub(super) fn get(&self, key: PageKey, commit: u64) -> Option<Arc<Page>> {
        let mut entries = self.entries.lock();
        let is_right = |it: &&mut Entry| self.is_unchanged_since(key.range, it.commit.min(commit));
        let entry = entries.get_mut(&key).filter(is_right)?;
        entry.used_at = Instant::now();
        Some(entry.page.clone())
    }

    /// Whether there is room for a page as of `commit`, and later snapshots could use it.
    pub(super) fn admits(&self, key: PageKey, commit: u64) -> bool {
        self.is_unchanged_since(key.range, commit)
            && self.bytes.load(Relaxed) + MAX_PAGE_BYTES <= self.limit_bytes
    }

    pub(super) fn add(&self, key: PageKey, commit: u64, mut page: Page) -> Arc<Page> {
        page.count_in(&self.bytes);
        let page = Arc::new(page);
        let entry = Entry { page: page.clone(), commit, used_at: Instant::now() };
        // It is freed outside the lock.
        let _replaced = self.entries.lock().insert(key, entry);
        page
    }

    /// Frees the pages that are out of date, and those whose last use `is_old`. That can take long.
    pub fn sweep(&self, is_old: impl Fn(Instant) -> bool) {
        let is_useless = |key: &PageKey, entry: &mut Entry| {
            is_old(entry.used_at) || !self.is_unchanged_since(key.range, entry.commit)
        };
        // They are freed outside the lock.
        let _removed: Vec<_> = self.entries.lock().extract_if(is_useless).collect();
    }

    #[cfg(test)]
    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}
