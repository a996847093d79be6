//! A job's records as they lie in the store, for a reader to decode no more than it needs.

use super::Result;
use crate::queue::format::{self, Enqueued, Heading};
use crate::queue::job::{Job, JobId};
use fjall::Slice;

/// It may keep in memory the whole block that it is part of.
pub struct StoredJob {
    pub id: JobId,
    pub enqueued: Slice,
    /// A job that has made no progress has no such record.
    pub progress: Option<Slice>,
}

impl StoredJob {
    pub fn decode(&self) -> Result<Job> {
        let Enqueued { run_at, spec } = format::decode(&self.enqueued)?;
        Ok(match &self.progress {
            Some(progress) => Job { id: self.id, spec, progress: format::decode(progress)? },
            None => Job::new(self.id, spec, run_at),
        })
    }

    /// Such a job is only to be looked at. See [`format::decode_without_blobs`].
    pub fn decode_without_blobs(&self) -> Result<Job> {
        let Enqueued { run_at, spec } = format::decode_without_blobs(&self.enqueued)?;
        Ok(match &self.progress {
            Some(progress) => {
                Job { id: self.id, spec, progress: format::decode_without_blobs(progress)? }
            }
            None => Job::new(self.id, spec, run_at),
        })
    }

    pub fn heading(&self, wants_payload: bool) -> Result<Heading<'_>> {
        Ok(Heading::read(&self.enqueued, wants_payload)?)
    }
}
