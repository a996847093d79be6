//! The room on the data's disk, and who may use it.
//!
//! Each class of write has a *floor*: the free space below which it is refused. The more a class
//! helps to empty the store, the lower its floor, so a full disk can always be drained.
//!
//! Another program can take that room too. So the store keeps part of it in the *ballast*, a file
//! that holds nothing, and that it shrinks when it needs the room. The ballast counts as free.

use super::{Fault, Result};
use parking_lot::Mutex;
use rustix::fs::FallocateFlags;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub const BALLAST: &str = "BALLAST";
const DEFAULT_RESERVE_BYTES: u64 = 1 << 30;
/// For manifests, folders, and the zeros ahead of the log's end.
const SLACK_BYTES: u64 = 512 << 10;
/// What it takes to delete a job: the places of its keys in the log, and their tombstones.
pub const DELETION_BYTES: u64 = 96;

/// The classes of write, from the highest floor to the lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteClass {
    /// New jobs.
    Enqueue,
    /// Long results, checkpoints and errors, and edits of what a job is.
    Growth,
    /// Takes, other settlements, and changes of status.
    Drain,
    /// Deletions, and the settings that pause a queue or shorten its retention.
    Deletion,
}

impl WriteClass {
    pub const ALL: [Self; 4] = [Self::Enqueue, Self::Growth, Self::Drain, Self::Deletion];
}

/// How many bytes each class may write before it reaches its floor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headroom(pub [u64; 4]);

impl Headroom {
    pub const UNLIMITED: Self = Self([u64::MAX; 4]);

    pub fn of(self, class: WriteClass) -> u64 {
        self.0[class as usize]
    }

    pub fn min(self, other: Self) -> Self {
        Self(std::array::from_fn(|class| self.0[class].min(other.0[class])))
    }

    /// Counts a write against every class, if it fits its own.
    pub fn take(&mut self, class: WriteClass, bytes: u64) -> bool {
        let fits = bytes < self.of(class);
        if fits {
            self.0 = self.0.map(|room| room.saturating_sub(bytes));
        }
        fits
    }
}

/// The room that the store needs in order to shrink.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// To checkpoint what has been committed.
    pub checkpoint_bytes: u64,
    /// To compact the largest shard.
    pub compaction_bytes: u64,
    /// How many entries the shards have, each of which takes room to delete.
    pub keys: u64,
}

/// The file system that the data directory is on, with its floors and its ballast.
pub struct Disk {
    folder: File,
    ballast_path: PathBuf,
    /// The room that the ballast takes.
    ballast_bytes: Mutex<u64>,
    pub size_bytes: u64,
    /// The least that the floor of new jobs can be.
    pub reserve_bytes: u64,
    /// As of the last [`Self::measure`], less what has been admitted since.
    headroom: Mutex<Headroom>,
    /// What has been admitted, and is not yet in the log.
    pub pending_bytes: AtomicU64,
    has_refused: AtomicBool,
}

impl Disk {
    pub(super) fn open(directory: &Path, reserve_bytes: Option<u64>) -> Result<Self> {
        let open = || -> io::Result<_> {
            let folder = File::open(directory)?;
            let found = rustix::fs::fstatvfs(&folder)?;
            let size_bytes = found.f_blocks.saturating_mul(found.f_frsize);
            let ballast_path = directory.join(BALLAST);
            Ok(Self {
                folder,
                ballast_bytes: ballast_path.metadata().map_or(0, |it| it.blocks() * 512).into(),
                ballast_path,
                size_bytes,
                reserve_bytes: reserve_bytes.unwrap_or(DEFAULT_RESERVE_BYTES.min(size_bytes / 2)),
                headroom: Mutex::default(),
                pending_bytes: 0.into(),
                has_refused: false.into(),
            })
        };
        open().map_err(Fault::at(directory))
    }

    /// A compaction copies one shard, so a shard is a small part of the disk. A larger reserve
    /// allows larger shards, which keeps a very large store to a few hundred.
    pub fn shard_bytes(&self) -> u64 {
        let most_bytes = (self.reserve_bytes / 8).clamp(128 << 20, 1 << 30);
        (self.size_bytes / 32).clamp(1 << 20, most_bytes)
    }

    /// What the disk has left for this user, with the ballast.
    pub fn free_bytes(&self) -> Result<u64> {
        self.free_beside(*self.ballast_bytes.lock())
    }

    fn free_beside(&self, ballast_bytes: u64) -> Result<u64> {
        let found = rustix::fs::fstatvfs(&self.folder)
            .map_err(|cause| Fault::at(&self.ballast_path)(cause.into()))?;
        Ok(found.f_bavail.saturating_mul(found.f_frsize).saturating_add(ballast_bytes))
    }

    pub fn headroom(&self) -> Headroom {
        *self.headroom.lock()
    }

    /// Whether a temporary file may grow by this much. It may use what a new job could.
    pub fn admit_scratch(&self, bytes: u64) -> bool {
        self.headroom.lock().take(WriteClass::Enqueue, bytes)
    }

    /// Whether a write fits above its floor. One that does is counted until the next measurement.
    pub fn admit(&self, class: WriteClass, bytes: u64) -> bool {
        let fits = self.headroom.lock().take(class, bytes);
        if !fits {
            self.has_refused.store(true, Ordering::Relaxed);
        }
        fits
    }

    /// Whether a write has been refused since this was last asked.
    pub(super) fn take_refusal(&self) -> bool {
        self.has_refused.swap(false, Ordering::Relaxed)
    }

    /// Sets the floors and the ballast for what the store now needs.
    pub(super) fn measure(&self, needs: Needs) -> Result<()> {
        let mut ballast_bytes = self.ballast_bytes.lock();
        let free_bytes = self.free_beside(*ballast_bytes)?;
        let most_bytes = (self.size_bytes / 16).min(256 << 20);
        let draining_bytes = 2 * SLACK_BYTES + (needs.keys * DELETION_BYTES).min(most_bytes);
        let working_bytes = needs.compaction_bytes + draining_bytes + SLACK_BYTES;
        // For a moment it is counted twice, which must not hold up a drain.
        let pending_bytes = self.pending_bytes.load(Ordering::Relaxed);
        // In the order of `WriteClass::ALL`.
        let floors = [
            pending_bytes + self.reserve_bytes.max(working_bytes + working_bytes / 2),
            pending_bytes + (self.reserve_bytes / 2).max(working_bytes + working_bytes / 4),
            working_bytes - draining_bytes / 2,
            SLACK_BYTES,
        ];
        let usable_bytes = free_bytes.saturating_sub(needs.checkpoint_bytes);
        *self.headroom.lock() = Headroom(floors.map(|floor| usable_bytes.saturating_sub(floor)));

        // It does not grow into the last room, where the log is being written. Nor does it shrink
        // for want of that, as whatever has filled the disk would take it all, bit by bit.
        let left_bytes = (free_bytes / 4).max(SLACK_BYTES);
        let wanted_bytes = (working_bytes + needs.checkpoint_bytes + 2 * SLACK_BYTES)
            .next_multiple_of(SLACK_BYTES)
            .min(free_bytes.saturating_sub(left_bytes).max(*ballast_bytes));
        if wanted_bytes.abs_diff(*ballast_bytes) >= SLACK_BYTES / 2 {
            *ballast_bytes = self.resize_ballast(wanted_bytes)?;
        }
        Ok(())
    }

    /// Whether this much can be written, beside a few small files. If need be, the ballast gives way.
    pub fn make_room(&self, bytes: u64) -> Result<bool> {
        let mut ballast_bytes = self.ballast_bytes.lock();
        let left_bytes = self.free_beside(*ballast_bytes)?.checked_sub(bytes + SLACK_BYTES);
        let most_bytes = match (left_bytes, bytes) {
            (left_bytes, 0) => left_bytes.unwrap_or(0),
            // The log grows meanwhile.
            (Some(left_bytes), _) => left_bytes / 2,
            (None, _) => return Ok(false),
        };
        if *ballast_bytes > most_bytes {
            *ballast_bytes = self.resize_ballast(most_bytes)?;
        }
        Ok(left_bytes.is_some())
    }

    /// Tries a write again for as long as it finds the disk full, and the ballast can give way.
    pub(super) fn with_room<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let mut written = write();
        if written.as_ref().is_err_and(is_full) {
            // The lock keeps the ballast from growing back in between.
            let mut ballast_bytes = self.ballast_bytes.lock();
            while *ballast_bytes > 0 && written.as_ref().is_err_and(is_full) {
                let kept_bytes = ballast_bytes.saturating_sub(SLACK_BYTES);
                let resized = self.resize_ballast(kept_bytes).map_err(io::Error::other)?;
                *ballast_bytes = resized.min(kept_bytes);
                written = write();
            }
        }
        written
    }

    /// Gives the room that it then takes. That is less if the disk cannot set room aside.
    fn resize_ballast(&self, bytes: u64) -> Result<u64> {
        let resize = || {
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(&self.ballast_path)?;
            file.set_len(bytes)?;
            if bytes > 0 {
                let _ = rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, bytes);
            }
            Ok(file.metadata()?.blocks() * 512)
        };
        match resize() {
            Err(cause) if is_full(&cause) => Ok(0),
            resized => resized.map_err(Fault::at(&self.ballast_path)),
        }
    }
}

fn is_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
