//! Reads many of a view's jobs one by one, and is quickest when their ids are close and rising.

use super::View;
use crate::queue::Result;
use crate::queue::job::{BlobField, JobId, JobRow};
use crate::queue::store::JobCursor;
use std::sync::Arc;

/// Gives what [`View::job`] would.
pub struct JobReader {
    view: Arc<View>,
    /// `None` for a view of a few jobs.
    committed: Option<JobCursor>,
}

impl JobReader {
    pub fn new(view: Arc<View>) -> Self {
        let committed = view
            .whole()
            .ok()
            .map(|whole| JobCursor::new(whole.snapshot.clone(), JobId(JobId::LIMIT)));
        Self { view, committed }
    }

    pub fn job(&mut self, id: JobId, fields: &[BlobField]) -> Result<Option<JobRow>> {
        let view = &self.view;
        let Some(cursor) = self.committed.as_mut().filter(|_| !view.own.jobs.contains_key(&id))
        else {
            return view.job(id, fields);
        };
        let Some(stored) = view.stored(cursor.seek(id))? else { return Ok(None) };
        let mut row = view.whole()?.index_state.row(view.stored(stored.decode())?);
        view.load(&mut row.job, fields)?;
        Ok(Some(row))
    }
}
