//! The records as the engine sees them: its uncommitted writes laid over the store.

use super::batch::JobWrite;
use super::cache::Cache;
use super::{Batch, Fault, Result, Tally};
use crate::job::{
    Activity, Blob, BlobField, Job, JobError, JobId, Outcome, Period, QueueName, Timestamp,
};
use std::sync::Arc;

/// A longer text is stored under its own key.
const MAX_INLINE_BYTES: usize = 1024;

/// What has been committed.
pub trait Records {
    fn job(&self, id: JobId) -> Result<Option<Job>>;

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>>;

    /// The first `limit` kept jobs that finished at `from` or later, oldest first.
    fn finished(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Timestamp, JobId)>>;

    /// Brings in those of `fields` that are stored apart.
    fn load_blobs(&self, job: &mut Job, fields: &[BlobField]) -> Result<()> {
        for &field in fields {
            if job.is_apart(field) {
                let missing = || Fault::Damaged(format!("job {} has lost its {field:?}", job.id));
                let text = self.blob(job.id, field)?.ok_or_else(missing)?;
                job.set_blob(field, Blob::Inline(text));
            }
        }
        Ok(())
    }
}

pub struct Overlay<R> {
    committed: R,
    /// Sealed, and perhaps half written.
    committing: Option<Arc<Batch>>,
    open: Batch,
    cache: Cache,
    /// Counts writes, so that a caller can tell whether a command made any.
    writes: u64,
}

impl<R: Records> Overlay<R> {
    pub fn new(committed: R, cache_bytes: usize) -> Self {
        let cache = Cache::new(cache_bytes);
        Self { committed, committing: None, open: Batch::default(), cache, writes: 0 }
    }

    /// Reads a job through the cache.
    pub fn get(&mut self, id: JobId) -> Result<Option<Job>> {
        if let Some(job) = self.cache.get(id) {
            return Ok(Some(job.clone()));
        }
        let job = self.job(id)?;
        if let Some(job) = job.as_ref().filter(|job| job.finished().is_none()) {
            self.cache.put(job.clone());
        }
        Ok(job)
    }

    /// Replaces `before`, which is what [`Self::get`] returned, with `after`.
    pub fn write(&mut self, id: JobId, before: Option<Job>, mut after: Option<Job>) {
        if let Some(job) = &mut after {
            self.set_long_texts_apart(job);
        }
        match &after {
            Some(job) if job.finished().is_none() => self.cache.put(job.clone()),
            _ => self.cache.remove(id),
        }
        self.open.jobs.entry(id).or_insert(JobWrite { before, after: None }).after = after;
        self.writes += 1;
    }

    fn set_long_texts_apart(&mut self, job: &mut Job) {
        for field in BlobField::ALL {
            if let Some(Blob::Inline(text)) = job.blob(field)
                && text.len() > MAX_INLINE_BYTES
            {
                self.open.blobs.insert((job.id, field), text.clone());
                job.set_blob(field, Blob::Apart);
            }
        }
    }

    pub fn write_error(&mut self, error: JobError) {
        self.open.errors.push(error);
    }

    pub fn add_history(&mut self, period: Period, activity: Activity) {
        *self.open.history.entry(period).or_default() += activity;
    }

    pub fn write_tally(&mut self, queue: QueueName, tally: Tally) {
        self.open.tallies.insert(queue, tally);
    }

    /// Always synced: an id that a client has seen must not return after a power cut.
    pub fn write_id_ceiling(&mut self, ceiling: u64) {
        self.open.id_ceiling = Some(ceiling);
        self.open.sync = true;
    }

    pub fn writes(&self) -> u64 {
        self.writes
    }

    pub fn require_sync(&mut self) {
        self.open.sync = true;
    }

    /// Closes the open batch for committing. The one before it must be in the store by now.
    ///
    /// Sums of history wait for another write, unless `is_whole`, so that holding a job costs none.
    pub fn seal(&mut self, is_whole: bool) -> Arc<Batch> {
        let mut batch = std::mem::take(&mut self.open);
        if !is_whole && !batch.sync && batch.writes() == batch.history.len() {
            self.open.history = std::mem::take(&mut batch.history);
        }
        self.committing.insert(Arc::new(batch)).clone()
    }

    /// Forgets the sealed batch, which the store now holds.
    pub fn committed(&mut self) {
        self.committing = None;
    }

    /// Newest first.
    fn uncommitted(&self) -> impl Iterator<Item = &Batch> {
        std::iter::once(&self.open).chain(self.committing.as_deref())
    }
}

impl<R: Records> Records for Overlay<R> {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        match self.uncommitted().find_map(|batch| batch.jobs.get(&id)) {
            Some(write) => Ok(write.after.clone()),
            None => self.committed.job(id),
        }
    }

    fn blob(&self, id: JobId, field: BlobField) -> Result<Option<Arc<str>>> {
        match self.uncommitted().find_map(|batch| batch.blobs.get(&(id, field))) {
            Some(text) => Ok(Some(text.clone())),
            None => self.committed.blob(id, field),
        }
    }

    /// May also list jobs that an uncommitted write has deleted or revived.
    fn finished(
        &self,
        queue: &QueueName,
        outcome: Outcome,
        from: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Timestamp, JobId)>> {
        let mut found = self.committed.finished(queue, outcome, from, limit)?;
        let written = self.uncommitted().flat_map(|batch| batch.jobs.values());
        for job in written.filter_map(|write| write.after.as_ref()) {
            match job.finished() {
                Some((how, at)) if how == outcome && at >= from && job.spec.queue == *queue => {
                    found.push((at, job.id));
                }
                _ => {}
            }
        }
        found.sort_unstable();
        found.dedup();
        found.truncate(limit);
        Ok(found)
    }
}
