//! Goes through a view's jobs, and decodes no more of each than its reader wants.

use super::View;
use crate::queue::Result;
use crate::queue::engine::JobFilter;
use crate::queue::job::{BlobField, JobId, JobRow, Status};
use crate::queue::store::{self, StoredJob};
use std::iter::Peekable;
use std::sync::Arc;

type Committed = Box<dyn Iterator<Item = store::Result<StoredJob>> + Send>;
/// The jobs that the transaction has written. `None` is one that it has deleted.
type Own = Box<dyn Iterator<Item = (JobId, Option<JobRow>)> + Send>;

/// The committed jobs and the transaction's own, merged in order of id.
pub struct JobScan {
    view: Arc<View>,
    filter: JobFilter,
    fields: Vec<BlobField>,
    skips_blobs: bool,
    committed: Peekable<Committed>,
    own: Peekable<Own>,
}

impl JobScan {
    pub(super) fn new(
        view: Arc<View>,
        filter: JobFilter,
        fields: Vec<BlobField>,
        committed: Committed,
        own: Own,
    ) -> Self {
        let (committed, own) = (committed.peekable(), own.peekable());
        Self { view, filter, fields, skips_blobs: false, committed, own }
    }

    /// For a caller that keeps no row, and wants no long field but those that it has asked for.
    pub fn only_to_read(self) -> Self {
        Self { skips_blobs: self.fields.is_empty(), ..self }
    }

    /// Looks at one more job, and calls `read` if it matches. `false` if there was none left.
    ///
    /// It returns after each, so that its caller can give up in a long stretch with no match. A job is
    /// large to move, so it is lent.
    pub fn advance(&mut self, read: impl FnOnce(&JobRow)) -> Result<bool> {
        let is_first = |(id, _): &(JobId, _)| match self.committed.peek() {
            Some(Ok(job)) => *id <= job.id,
            Some(Err(_)) => false,
            None => true,
        };
        let mut row = if let Some((id, own)) = self.own.next_if(is_first) {
            self.committed.next_if(|job| job.as_ref().is_ok_and(|job| job.id == id));
            let Some(row) = own else { return Ok(true) };
            row
        } else {
            let job = self.view.stored(self.committed.next().transpose())?;
            let Some(job) = job else { return Ok(false) };
            let job = if self.skips_blobs { job.decode_without_blobs() } else { job.decode() };
            let mut row = JobRow::new(self.view.stored(job)?, Status::Ready);
            self.view.whole()?.index_state.complete(&mut row);
            row
        };
        if self.filter.matches(&row) {
            self.view.load(&mut row.job, &self.fields)?;
            read(&row);
        }
        Ok(true)
    }
}
