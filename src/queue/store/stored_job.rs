//! A job's records as they lie in the store, for a reader to decode no more than it needs.

use super::Result;
use crate::queue::format::{self, AlikeDecoder, Enqueued, Heading};
use crate::queue::job::{Job, JobId, Progress};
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
        self.decode_with(format::decode, format::decode)
    }

    /// Such a job is only to be looked at. See [`format::decode_without_blobs`].
    pub fn decode_without_blobs(&self) -> Result<Job> {
        self.decode_with(format::decode_without_blobs, format::decode_without_blobs)
    }

    /// The same, and quicker if it is like the last that `alike` has read.
    pub fn decode_among(&self, alike: &mut AlikeDecoder) -> Result<Job> {
        self.decode_with(|record| alike.decode(record), format::decode_without_blobs)
    }

    fn decode_with(
        &self,
        enqueued: impl FnOnce(&[u8]) -> format::Result<Enqueued>,
        progress: impl FnOnce(&[u8]) -> format::Result<Progress>,
    ) -> Result<Job> {
        let Enqueued { run_at, spec } = enqueued(&self.enqueued)?;
        Ok(match &self.progress {
            Some(bytes) => Job { id: self.id, spec, progress: progress(bytes)? },
            None => Job::new(self.id, spec, run_at),
        })
    }

    pub fn heading(&self, wants_payload: bool) -> Result<Heading<&str>> {
        Ok(Heading::read(&self.enqueued, wants_payload)?)
    }
}
