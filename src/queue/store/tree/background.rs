//! The thread that checkpoints, compacts, and watches the disk. It takes one step at a time, under
//! the lock of the shards, so no step has to allow for another. Its first fault ends it.

use super::Tree;
use crate::queue::store::disk::Needs;
use crate::queue::store::shards::{Effort, Shards};
use crate::queue::store::{Fault, Result, WriteClass};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const POLL_PERIOD: Duration = Duration::from_millis(100);
/// Bounds the time that a start takes.
const MAX_LOGGED_BYTES: u64 = 64 << 20;
const MIN_LOGGED_BYTES: u64 = 256 << 10;
/// A store that has had no commit, or needed no checkpoint, for this long has time to tidy up.
const QUIET: Duration = Duration::from_secs(1);
/// A trickle of commits is checkpointed this often, so that its deletions free their room.
const MAX_BUFFER_AGE: Duration = Duration::from_secs(300);
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
/// Cached headings that no scan has used for this long give their memory back.
const MAX_HEADINGS_IDLE: Duration = Duration::from_secs(300);

/// Owns the thread, which stops after the step that it is in when this is dropped.
pub struct Background {
    tree: Arc<Tree>,
    thread: Option<JoinHandle<()>>,
}

struct Worker {
    tree: Arc<Tree>,
    checkpointed_at: Instant,
    /// When a buffer last filled up, and so had to be checkpointed.
    filled_at: Option<Instant>,
    /// The tree's count when this last looked. A change in it shows that there has been a commit.
    seen_logged_bytes: u64,
    seen_changed_at: Instant,
    /// Whether this thread sealed the buffer, before it was full.
    has_sealed_early: bool,
    /// When a write was last refused for want of room.
    refused_at: Option<Instant>,
    was_full: bool,
    swept_at: Instant,
}

impl Background {
    pub(super) fn start(tree: &Arc<Tree>) -> Result<Self> {
        let now = Instant::now();
        let mut worker = Worker {
            tree: tree.clone(),
            checkpointed_at: now,
            filled_at: None,
            seen_logged_bytes: 0,
            seen_changed_at: now,
            has_sealed_early: false,
            refused_at: None,
            was_full: false,
            swept_at: now,
        };
        // No write is admitted until there has been a measurement.
        worker.measure(&tree.shards.lock())?;
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || {
            let ended = catch_unwind(AssertUnwindSafe(|| worker.run())).unwrap_or_else(|_| {
                Err(Fault::Store("a checkpoint or a compaction crashed".into()))
            });
            if let Err(fault) = ended {
                let _ = worker.tree.fault.set(fault);
                // With the lock, so that a commit that is about to wait cannot miss it.
                let _state = worker.tree.state.lock();
                worker.tree.changed.notify_all();
            }
        });
        let thread = thread.map_err(|cause| Fault::Store(cause.to_string()))?;
        Ok(Self { tree: tree.clone(), thread: Some(thread) })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.tree.state.lock().is_closing = true;
        self.tree.changed.notify_all();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Worker {
    fn run(&mut self) -> Result<()> {
        let tree = self.tree.clone();
        loop {
            self.seal_if_due()?;
            if self.swept_at.elapsed() >= SWEEP_PERIOD {
                let now = Instant::now();
                tree.sweep_headings(|used_at| now - used_at >= MAX_HEADINGS_IDLE);
                self.swept_at = now;
            }
            let mut shards = tree.shards.lock();
            let has_worked = self.step(&mut shards)?;
            shards.delete_retired()?;
            self.measure(&shards)?;
            // Fairly, or an install could wait for as long as there is work.
            parking_lot::MutexGuard::unlock_fair(shards);
            let mut state = tree.state.lock();
            if state.is_closing {
                return Ok(());
            }
            if !has_worked && (state.sealed.is_none() || state.is_out_of_room) {
                tree.changed.wait_for(&mut state, POLL_PERIOD);
            }
        }
    }

    /// Whether the disk is full, or nearly so.
    fn is_tight(&self) -> bool {
        let disk = &self.tree.directory.disk;
        self.refused_at.is_some_and(|at| at.elapsed() < 5 * QUIET)
            || disk.headroom().of(WriteClass::Enqueue) <= disk.reserve_bytes / 4
    }

    /// Deletions free nothing, and the log stays, until a checkpoint. So some come early.
    fn seal_if_due(&mut self) -> Result<()> {
        let state = self.tree.state.lock();
        if state.logged_bytes != self.seen_logged_bytes {
            self.seen_logged_bytes = state.logged_bytes;
            self.seen_changed_at = Instant::now();
        }
        let age = self.checkpointed_at.elapsed();
        let frees_room =
            state.layers.active.tombstones > 0 || state.logged_bytes >= MIN_LOGGED_BYTES;
        let is_quiet = self.seen_changed_at.elapsed() >= QUIET;
        let is_due = (frees_room && age >= QUIET && (is_quiet || self.is_tight()))
            || (state.logged_bytes > 0 && age >= MAX_BUFFER_AGE);
        drop(state);
        // A commit that has the lock may be waiting for this thread.
        if is_due && let Some(mut appender) = self.tree.appender.try_lock() {
            let is_free = self.tree.state.lock().sealed.is_none();
            self.has_sealed_early = is_free && self.tree.seal(&mut appender)?;
        }
        Ok(())
    }

    /// Does the most urgent thing, and returns whether there was one.
    fn step(&mut self, shards: &mut Shards) -> Result<bool> {
        if self.compact(shards, Effort::Overdue)? {
            return Ok(true);
        }
        if self.tree.checkpoint_sealed(shards)? {
            self.checkpointed_at = Instant::now();
            if !std::mem::take(&mut self.has_sealed_early) {
                self.filled_at = Some(self.checkpointed_at);
            }
            return Ok(true);
        }
        let is_busy = self.filled_at.is_some_and(|at| at.elapsed() < 3 * QUIET);
        let effort = match (self.is_tight(), is_busy) {
            (true, _) => Effort::Tight,
            (false, true) => Effort::Busy,
            (false, false) => Effort::Idle,
        };
        Ok(self.compact(shards, effort)? || (effort == Effort::Tight && shards.weigh_one()?))
    }

    fn compact(&self, shards: &mut Shards, effort: Effort) -> Result<bool> {
        let has_compacted = shards.compact(effort)?;
        if has_compacted {
            let version = shards.version();
            let _old = std::mem::replace(&mut self.tree.state.lock().layers.tables, version);
        }
        Ok(has_compacted)
    }

    /// Sets the disk's floors and the log's limit, by the room that there is now.
    fn measure(&mut self, shards: &Shards) -> Result<()> {
        let tree = &self.tree;
        let disk = &tree.directory.disk;
        let buffered_bytes = tree.state.lock().layers.buffered_bytes();
        let checkpoint_bytes = shards.checkpoint_bytes(buffered_bytes);
        disk.measure(Needs { checkpoint_bytes, ..shards.needs() })?;
        if disk.take_refusal() {
            self.refused_at = Some(Instant::now());
        }

        let headroom = disk.headroom();
        let shard_bytes = shards.disk_bytes();
        // The log is at most two of these, and shrinks with the room that there is for it.
        let most_bytes = (disk.size_bytes / 32).min(headroom.of(WriteClass::Deletion) / 4);
        let mut state = tree.state.lock();
        state.max_logged_bytes = most_bytes.clamp(MIN_LOGGED_BYTES, MAX_LOGGED_BYTES);
        state.shard_bytes = shard_bytes;
        drop(state);

        let is_full = headroom.of(WriteClass::Enqueue) == 0;
        match (std::mem::replace(&mut self.was_full, is_full), is_full) {
            (false, true) => tracing::warn!(
                "only {} bytes of the disk are free, so new jobs are refused",
                disk.free_bytes()?
            ),
            (true, false) => tracing::info!("the disk has room for new jobs again"),
            _ => {}
        }
        Ok(())
    }
}
