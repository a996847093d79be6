//! The engine's reads of the latest committed records.

use super::claims::{Claim, Claimants};
use super::{Records, Result, Snapshot, key, record};
use crate::job::{BlobField, Job, JobId, Outcome, QueueName, Timestamp};
use fjall::{Database, Keyspace};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Can see half of a batch that is being written, so it is only read through an overlay that
/// holds that batch. Everything else reads a [`Snapshot`], which is whole if it is taken
/// between commits.
#[derive(Clone)]
pub struct Reader {
    pub(super) keyspace: Keyspace,
    pub(super) database: Database,
    pub(super) memtable_bytes: u64,
}

impl Reader {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            inner: self.database.snapshot(),
            keyspace: self.keyspace.clone(),
            is_salvaging: false,
        }
    }
}

impl Records for Reader {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        let Some(spec) = self.keyspace.get(key::spec(id))? else { return Ok(None) };
        let progress = self.keyspace.get(key::progress(id))?;
        record::decode_job(id, &spec, progress.as_deref()).map(Some)
    }

    fn read_ahead(&self, ids: RangeInclusive<JobId>) -> impl Iterator<Item = Result<Job>> {
        self.snapshot().jobs(ids)
    }

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>> {
        self.keyspace.get(key::blob(id, field))?.map(|bytes| record::decode(&bytes)).transpose()
    }

    fn claimants(&self, claim: Claim) -> Result<Claimants> {
        record::decode_claimants(self.keyspace.get(key::unique(claim))?.as_deref())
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
