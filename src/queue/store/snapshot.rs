//! One database's records as of one commit, for any thread to read for as long as it likes.

use super::claims::{Claim, Claimants};
use super::flow_keys::{self, FlowKey};
use super::format::{Text, decode_ids};
use super::header::Header;
use super::scope::Keys;
use super::tree::Layers;
use super::{FlowRecord, JobCursor, PieceKey, Records, Result, Store, StoredJob, key};
use crate::queue::format;
use crate::queue::job::{
    AuditRow, BlobField, DatabaseId, Job, JobError, JobId, Outcome, QueueName, Timestamp,
};
use bytes::Bytes;
use fjall::KvPair;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// It keeps the buffers and the keyspaces that it reads from being freed.
#[derive(Clone)]
pub struct Snapshot {
    pub(super) keys: Keys,
}

fn finished_keys(queue: &QueueName, outcome: Outcome, from: Timestamp) -> RangeInclusive<Vec<u8>> {
    key::finished(queue, outcome, from, 0)..=key::finished(queue, outcome, Timestamp::INFINITY, 0)
}

fn finished_group(entry: Result<KvPair>) -> Result<(Timestamp, Vec<JobId>)> {
    let (key, ids) = entry?;
    Ok((key::finished_time(&key)?, decode_ids(&ids)?))
}

impl Snapshot {
    /// Of the default database.
    pub fn new(layers: Layers) -> Self {
        Self { keys: Keys { layers, database: DatabaseId::DEFAULT } }
    }

    /// A new database has the default one.
    pub fn header(&self) -> Result<Header> {
        let stored = self.keys.get(key::HEADER)?.map(|bytes| format::decode(&bytes));
        Ok(stored.transpose()?.unwrap_or_default())
    }

    /// The jobs in a range of ids, in order.
    pub fn jobs(
        &self,
        ids: RangeInclusive<JobId>,
    ) -> impl Iterator<Item = Result<Job>> + Send + use<> {
        self.stored_jobs(ids).map(|job| job?.decode())
    }

    /// The same, not yet decoded.
    pub fn stored_jobs(
        &self,
        ids: RangeInclusive<JobId>,
    ) -> impl Iterator<Item = Result<StoredJob>> + Send + use<> {
        let mut entries = self.keys.range(key::spec(*ids.start())..=key::progress(*ids.end()));
        // Only the next key tells whether it is whole.
        let mut open: Option<StoredJob> = None;
        let mut stray_key = None;
        std::iter::from_fn(move || {
            while stray_key.is_none() {
                let (key, value) = match entries.next() {
                    Some(Ok(entry)) => entry,
                    Some(Err(fault)) => {
                        // It may hide the job's progress.
                        open = None;
                        return Some(Err(fault));
                    }
                    None => break,
                };
                match (key::job_part(&key), &mut open) {
                    (Some((id, key::SPEC_PART)), open) => {
                        let next = StoredJob { id, enqueued: value, progress: None };
                        if let Some(whole) = open.replace(next) {
                            return Some(Ok(whole));
                        }
                    }
                    (Some((id, key::PROGRESS_PART)), Some(job)) if job.id == id => {
                        job.progress = Some(value);
                        break;
                    }
                    _ => stray_key = Some(key),
                }
            }
            open.take().map(Ok).or_else(|| Some(Err(key::malformed(&stray_key.take()?))))
        })
    }

    pub(super) fn stored_job(&self, id: JobId) -> Result<Option<StoredJob>> {
        let Some(enqueued) = self.keys.get(key::spec(id))? else { return Ok(None) };
        Ok(Some(StoredJob { id, enqueued, progress: self.keys.get(key::progress(id))? }))
    }

    /// No job's id is outside it.
    pub fn id_span(&self) -> Result<Option<(JobId, JobId)>> {
        let first = self.keys.tagged(key::JOB).next().transpose()?;
        let last = self.keys.last_tagged(key::JOB)?;
        let (Some((first, _)), Some(last)) = (first, last) else { return Ok(None) };
        Ok(Some((JobId(key::number(&first)?), JobId(key::number(&last)?))))
    }

    /// Those of the sorted `ids` that exist.
    pub fn jobs_among(&self, ids: Vec<JobId>) -> impl Iterator<Item = Result<StoredJob>> + use<> {
        let mut cursor = JobCursor::new(self.clone(), ids.last().copied().unwrap_or(JobId(0)));
        ids.into_iter().filter_map(move |id| cursor.seek(id).transpose())
    }

    /// The errors of a range of jobs, by job and then by age.
    pub fn errors(
        &self,
        ids: RangeInclusive<JobId>,
    ) -> impl Iterator<Item = Result<JobError>> + Send + use<> {
        self.keys
            .range(key::error(*ids.start(), 0)..=key::error(*ids.end(), u32::MAX))
            .map(|entry| Ok(format::decode(&entry?.1)?))
    }

    /// The rows of `audit_log` from a time on, oldest first.
    pub fn audit(&self, from: Timestamp) -> impl Iterator<Item = Result<AuditRow>> + Send + use<> {
        let entries = self.keys.range(key::audit_at(from)..=key::audit_at(Timestamp::INFINITY));
        entries.map(|entry| Ok(format::decode(&entry?.1)?))
    }

    /// The records of flows whose keys start with `prefix`, in order.
    pub fn flow_records(
        &self,
        prefix: &[u8],
    ) -> impl Iterator<Item = Result<(FlowKey, FlowRecord)>> + Send + use<> {
        self.keys.range(FlowKey::from(prefix)..=flow_keys::end_of(prefix)).map(|entry| {
            let (key, record) = entry?;
            Ok((FlowKey::from(&*key), format::decode(&record)?))
        })
    }

    /// A queue's kept jobs from a time on, grouped by when their retention starts.
    pub fn finished_groups(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
    ) -> impl Iterator<Item = Result<(Timestamp, Vec<JobId>)>> + Send + use<> {
        self.keys.range(finished_keys(queue, outcome, from)).map(finished_group)
    }

    /// The same, latest first.
    pub fn finished_groups_backwards(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
    ) -> impl Iterator<Item = Result<(Timestamp, Vec<JobId>)>> + Send + use<> {
        self.keys.range_backwards(finished_keys(queue, outcome, from)).map(finished_group)
    }

    /// The dead jobs that halt their strands, with those.
    pub fn halts(&self) -> impl Iterator<Item = Result<(JobId, Arc<str>)>> + Send + use<> {
        self.keys.tagged(key::HALT).map(|entry| {
            let (key, strand) = entry?;
            Ok((JobId(key::number(&key)?), format::decode::<Text>(&strand)?.0))
        })
    }
}

impl Snapshot {
    /// The same as [`Records::flow_keys`], but it outlives the snapshot.
    pub(super) fn flow_keys_from(
        &self,
        prefix: &FlowKey,
        first: &FlowKey,
    ) -> impl Iterator<Item = Result<FlowKey>> + use<> {
        let entries = self.keys.range(first.clone()..=flow_keys::end_of(prefix));
        entries.map(|entry| Ok(FlowKey::from(&*entry?.0)))
    }
}

impl Store for Snapshot {
    fn within(&self, database: DatabaseId) -> Self {
        Self { keys: Keys { layers: self.keys.layers.clone(), database } }
    }
}

impl Records for Snapshot {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.stored_job(id)?.map(|job| job.decode()).transpose()
    }

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>> {
        let bytes = self.keys.get(key::blob(id, field))?;
        bytes.map(|bytes| Ok(format::decode::<Text>(&bytes)?.0)).transpose()
    }

    fn claimants(&self, claim: Claim) -> Result<Claimants> {
        let bytes = self.keys.get(key::unique(claim))?;
        Ok(bytes.map(|bytes| decode_ids(&bytes)).transpose()?.unwrap_or_default().into())
    }

    fn flow_record(&self, key: &FlowKey) -> Result<Option<FlowRecord>> {
        Ok(self.keys.get(key)?.map(|bytes| format::decode(&bytes)).transpose()?)
    }

    fn piece(&self, key: PieceKey) -> Result<Option<Bytes>> {
        Ok(self.keys.get(key.bytes())?.map(Bytes::from_owner))
    }

    fn flow_keys(
        &self,
        prefix: &FlowKey,
        first: &FlowKey,
    ) -> impl Iterator<Item = Result<FlowKey>> {
        self.flow_keys_from(prefix, first)
    }

    fn finished(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Timestamp, JobId)>> {
        let mut found = Vec::new();
        for group in self.finished_groups(queue, outcome, from) {
            let (at, ids) = group?;
            found.extend(ids.into_iter().take(limit - found.len()).map(|id| (at, id)));
            if found.len() == limit {
                break;
            }
        }
        Ok(found)
    }
}
