//! Watches the disk's free space, so that enqueues stop while the queue can still drain.

use super::drain::{self, Drain};
use crate::refusal::{Refusal, Result, SqlState};
use crate::store::{self, Directory, Reader};
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Room for the largest compaction, unless that is over half of the disk.
const DEFAULT_RESERVE_BYTES: u64 = 1 << 30;
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// Looking for space to give back reads the store, so it rests this many times as long as it took.
const REST_PER_RECLAIM: u32 = 5;

pub struct Space {
    reserve_bytes: u64,
    /// What is free beyond the reserve.
    spare_bytes: AtomicU64,
    /// The least that any voter of the cluster has.
    pub cluster_spare_bytes: AtomicU64,
    /// Large jobs are refused before the spare space has quite run out.
    has_refused: AtomicBool,
}

impl Space {
    pub(super) fn new(directory: &Directory, reserve_bytes: Option<u64>) -> store::Result<Self> {
        let (free_bytes, disk_bytes) = directory.space_bytes()?;
        let reserve_bytes = reserve_bytes.unwrap_or(DEFAULT_RESERVE_BYTES.min(disk_bytes / 2));
        Ok(Self {
            reserve_bytes,
            spare_bytes: free_bytes.saturating_sub(reserve_bytes).into(),
            cluster_spare_bytes: u64::MAX.into(),
            has_refused: false.into(),
        })
    }

    pub fn spare_bytes(&self) -> u64 {
        self.spare_bytes.load(Ordering::Relaxed)
    }

    /// Refuses new jobs of this size unless they fit.
    pub fn admit(&self, bytes: usize) -> Result<()> {
        let message = if bytes as u64 >= self.spare_bytes() {
            self.has_refused.store(true, Ordering::Relaxed);
            format!("the disk is full, but for a reserve of {} bytes", self.reserve_bytes)
        } else if bytes as u64 >= self.cluster_spare_bytes.load(Ordering::Relaxed) {
            "the disk of another node is full, but for its reserve".into()
        } else {
            return Ok(());
        };
        Err(Refusal::new(
            SqlState::DISK_FULL,
            message,
            "Let the queue drain and DELETE finished jobs, enlarge the disk, or lower --disk-reserve.",
        ))
    }
}

/// Runs for as long as anyone has the [`Space`].
pub(super) fn watch(
    space: &Weak<Space>,
    directory: &Directory,
    reader: &Reader,
) -> store::Result<()> {
    let (mut reclaiming, mut seen_commits, mut was_full) =
        (None::<JoinHandle<store::Result<()>>>, 0, false);
    let (mut drain, mut looked) = (Drain::default(), Instant::now());
    while let Some(space) = space.upgrade() {
        reader.check()?;
        let (free_bytes, _) = directory.space_bytes()?;
        let spare_bytes = free_bytes.saturating_sub(space.reserve_bytes);
        space.spare_bytes.store(spare_bytes, Ordering::Relaxed);
        let is_full = spare_bytes == 0 || space.has_refused.swap(false, Ordering::Relaxed);
        match (std::mem::replace(&mut was_full, spare_bytes == 0), was_full) {
            (false, true) => tracing::warn!(
                "only {free_bytes} bytes of the disk are free, so new jobs are refused"
            ),
            (true, false) => tracing::info!("the disk has room for new jobs again"),
            _ => {}
        }
        if let Some(done) = reclaiming.take_if(|thread| thread.is_finished()) {
            done.join().map_err(|_| store::Fault::Store("a compaction failed".into()))??;
        }
        let mut is_wanted = false;
        if reclaiming.is_none() && is_full {
            let commits = reader.commits()?;
            is_wanted = std::mem::replace(&mut seen_commits, commits) != commits;
        } else if reclaiming.is_none() && looked.elapsed() >= drain::LOOK_PERIOD {
            (is_wanted, looked) = (drain.has_ended(reader.usage()?), Instant::now());
        }
        if is_wanted {
            let reader = reader.clone();
            reclaiming = Some(thread::spawn(move || {
                let started = Instant::now();
                reader.reclaim(free_bytes).map(|()| {
                    thread::sleep(
                        (started.elapsed() * REST_PER_RECLAIM).max(Duration::from_secs(1)),
                    )
                })
            }));
        }
        thread::sleep(POLL_PERIOD);
    }
    Ok(())
}
