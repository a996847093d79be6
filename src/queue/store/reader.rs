//! The engine's reads of the latest committed records.

use super::claims::{Claim, Claimants};
use super::flow_keys::FlowKey;
use super::scope::Keys;
use super::tree::Tree;
use super::{FlowRecord, PieceKey, Records, Result, Snapshot, Store};
use crate::queue::job::{
    BlobField, DatabaseId, Histogram, Job, JobId, Outcome, QueueName, Timestamp,
};
use bytes::Bytes;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Each read sees the last commit, so two reads may see different ones. A [`Snapshot`] stays.
#[derive(Clone)]
pub struct Reader {
    pub(super) tree: Arc<Tree>,
    pub(super) database: DatabaseId,
}

impl Reader {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { keys: Keys { layers: self.tree.layers(), database: self.database } }
    }

    /// Whether writes that no client waits for should pause, to let a checkpoint catch up.
    pub fn is_lagging(&self) -> bool {
        self.tree.is_lagging()
    }

    /// How long commits have taken, and how long syncs.
    pub fn timings(&self) -> (Histogram, Histogram) {
        (*self.tree.commit_times.lock(), *self.tree.sync_times.lock())
    }

    /// For a sync of a cluster's log, which is what its writers wait for.
    pub fn note_sync(&self, took: std::time::Duration) {
        self.tree.sync_times.lock().add(took);
    }

    /// Moves all commits so far into fjall, and waits for that. False if the disk has no room.
    pub fn checkpoint(&self) -> Result<bool> {
        self.tree.checkpoint()
    }
}

impl Store for Reader {
    fn within(&self, database: DatabaseId) -> Self {
        Self { tree: self.tree.clone(), database }
    }
}

impl Records for Reader {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.snapshot().job(id)
    }

    fn read_ahead(&self, ids: RangeInclusive<JobId>) -> impl Iterator<Item = Result<Job>> {
        self.snapshot().jobs(ids)
    }

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>> {
        self.snapshot().blob(id, field)
    }

    fn claimants(&self, claim: Claim) -> Result<Claimants> {
        self.snapshot().claimants(claim)
    }

    fn flow_record(&self, key: &FlowKey) -> Result<Option<FlowRecord>> {
        self.snapshot().flow_record(key)
    }

    fn piece(&self, key: PieceKey) -> Result<Option<Bytes>> {
        self.snapshot().piece(key)
    }

    fn flow_keys(
        &self,
        prefix: &FlowKey,
        first: &FlowKey,
    ) -> impl Iterator<Item = Result<FlowKey>> {
        self.snapshot().flow_keys_from(prefix, first)
    }

    fn finished(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Timestamp, JobId)>> {
        self.snapshot().finished(queue, outcome, from, limit)
    }
}
