//! Admits writes by the room that is left on the disk, or in a cluster on the nodes' disks.
//!
//! Each class of write has a *floor* of free space that it must leave, and its *headroom* is what is
//! free above that. New jobs have the highest floor and deletions the lowest, so a disk that fills
//! refuses new work while the old can still be finished and removed.

use crate::queue::engine::{Edit, Settlement, Write};
use crate::queue::policy::Kind;
use crate::queue::store::{DELETION_BYTES, Directory, Headroom, WriteClass};
use crate::queue::{Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// What a job's records take beside their texts.
const RECORD_BYTES: usize = 100;
/// A worker whose results or errors are no longer than these can drain a full disk.
const MAX_SHORT_BYTES: usize = 1 << 10;
const MAX_SHORT_ERROR_BYTES: usize = 16 << 10;

/// The room for writes, which all of a node's clients share.
pub struct Space {
    directory: Arc<Directory>,
    /// What the leader last said that the cluster has, less what this node has admitted since.
    cluster: Option<Mutex<Headroom>>,
}

/// What some writes need of the disk.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    strictest: Option<WriteClass>,
    stored_bytes: u64,
    deletions: u64,
}

impl Demand {
    pub fn of(writes: &[Write]) -> Self {
        let mut demand = Self::default();
        for write in writes {
            demand.add(write);
        }
        demand
    }

    pub fn add(&mut self, write: &Write) {
        let (class, stored_bytes) = classify(write);
        self.strictest = Some(self.strictest.map_or(class, |known| known.min(class)));
        match stored_bytes {
            Some(bytes) => self.stored_bytes += (RECORD_BYTES + bytes) as u64,
            None => self.deletions += 1,
        }
    }

    /// For the rows of `job_errors` that go with the jobs that are deleted.
    pub fn add_deleted_errors(&mut self, count: u64) {
        self.deletions += count;
    }
}

/// The room that a commit has been given. Hold it until the commit has ended.
#[must_use]
pub struct Admission {
    directory: Arc<Directory>,
    bytes: u64,
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.directory.disk.pending_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// A write's class, and the size of what it stores. A deletion stores nothing.
fn classify(write: &Write) -> (WriteClass, Option<usize>) {
    let by_length = |bytes, most| if bytes > most { WriteClass::Growth } else { WriteClass::Drain };
    match write {
        Write::Insert(job) => (WriteClass::Enqueue, Some(job.spec.text_bytes())),
        Write::Edit(_, Edit { spec: Some(spec), .. }) => {
            (WriteClass::Growth, Some(spec.text_bytes()))
        }
        Write::Signal(signal) => {
            (by_length(signal.text_bytes(), MAX_SHORT_BYTES), Some(signal.text_bytes()))
        }
        // It goes with a deletion, say, which a full disk must not refuse for its sake.
        Write::Audit { row, .. } => (WriteClass::Deletion, Some(row.text_bytes())),
        Write::Edit(..) => (WriteClass::Drain, Some(0)),
        // An error is stored twice: as the job's last, and in `job_errors`.
        Write::Settle(_, how @ (Settlement::Fail { .. } | Settlement::Bury { .. })) => {
            (by_length(how.text_bytes(), MAX_SHORT_ERROR_BYTES), Some(2 * how.text_bytes()))
        }
        Write::Settle(_, how) => {
            (by_length(how.text_bytes(), MAX_SHORT_BYTES), Some(how.text_bytes()))
        }
        Write::SetPolicy(key, Some(policy)) => {
            let bytes = policy.weight_bytes();
            // A queue's settings can pause it or shorten its retention, which a full disk needs.
            let is_brake = matches!(key.kind, Kind::Queue | Kind::Type);
            let class =
                if is_brake { WriteClass::Deletion } else { by_length(bytes, MAX_SHORT_BYTES) };
            (class, Some(bytes))
        }
        Write::Delete(_) | Write::SetPolicy(_, None) => (WriteClass::Deletion, None),
    }
}

impl Space {
    pub(super) fn new(directory: Arc<Directory>, is_clustered: bool) -> Self {
        Self { directory, cluster: is_clustered.then(|| Headroom::UNLIMITED.into()) }
    }

    pub fn disk_bytes(&self) -> u64 {
        self.directory.disk.size_bytes
    }

    /// This node's own.
    pub fn own_headroom(&self) -> Headroom {
        self.directory.disk.headroom()
    }

    /// The lesser of this node's and the cluster's.
    pub fn headroom(&self) -> Headroom {
        let own = self.own_headroom();
        self.cluster.as_ref().map_or(own, |cluster| own.min(*cluster.lock()))
    }

    pub fn set_cluster_headroom(&self, headroom: Headroom) {
        if let Some(cluster) = &self.cluster {
            *cluster.lock() = headroom;
        }
    }

    /// What is free on this disk beyond the reserve.
    pub fn spare_bytes(&self) -> u64 {
        self.own_headroom().of(WriteClass::Enqueue)
    }

    /// Refuses a commit unless all of it fits above the highest floor of any of its writes.
    pub fn admit(&self, demand: Demand) -> Result<Admission> {
        // The log and the shards each get a copy, and so for a moment does a node's manifest.
        let copies = if self.cluster.is_some() { 3 } else { 2 };
        let bytes = demand.deletions * DELETION_BYTES + copies * demand.stored_bytes;
        if let Some(class) = demand.strictest {
            self.admit_bytes(class, bytes)?;
        }
        self.directory.disk.pending_bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(Admission { directory: self.directory.clone(), bytes })
    }

    /// Refuses a call early, if nothing of its class could be admitted.
    pub fn check(&self, class: WriteClass) -> Result<()> {
        self.admit_bytes(class, 0)
    }

    fn admit_bytes(&self, class: WriteClass, bytes: u64) -> Result<()> {
        if !self.directory.disk.admit(class, bytes) {
            return Err(Error::DiskFull { class, is_on_another_node: false });
        }
        if self.cluster.as_ref().is_some_and(|cluster| !cluster.lock().take(class, bytes)) {
            return Err(Error::DiskFull { class, is_on_another_node: true });
        }
        Ok(())
    }
}
