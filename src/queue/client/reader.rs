//! Reads a view's jobs one by one. Where their ids are close and rising, a scan gives each for a
//! fraction of the cost of a look-up.

use super::View;
use crate::queue::Result;
use crate::queue::job::{BlobField, Job, JobId, JobRow};
use crate::queue::store;
use std::iter::Peekable;
use std::sync::Arc;

/// A scan passes over this many jobs in the time of one look-up.
const MAX_GAP: u64 = 4;
/// To begin a scan costs about as much as this many.
const LOOK_UPS_BEFORE_SCAN: usize = 8;

type Scan = Peekable<Box<dyn Iterator<Item = store::Result<Job>> + Send>>;

/// Gives what [`View::job`] would.
pub struct JobReader {
    view: Arc<View>,
    last: JobId,
    /// How many ids in a row have been close to the one before.
    close_ids: usize,
    /// It has every committed job after `last`.
    scan: Option<Scan>,
}

impl JobReader {
    pub fn new(view: Arc<View>) -> Self {
        Self { view, last: JobId(0), close_ids: 0, scan: None }
    }

    pub fn job(&mut self, id: JobId, fields: &[BlobField]) -> Result<Option<JobRow>> {
        let last = std::mem::replace(&mut self.last, id);
        if id <= last || id.0 - last.0 > MAX_GAP {
            (self.close_ids, self.scan) = (0, None);
        }
        self.close_ids += 1;
        let is_scanned =
            self.close_ids > LOOK_UPS_BEFORE_SCAN && !self.view.own.jobs.contains_key(&id);
        let Some(committed) = self.view.whole().ok().filter(|_| is_scanned) else {
            return self.view.job(id, fields);
        };
        let scan = self.scan.get_or_insert_with(|| {
            let jobs: Box<dyn Iterator<Item = _> + Send> =
                Box::new(committed.snapshot.jobs(id..=JobId(JobId::LIMIT)));
            jobs.peekable()
        });
        while let Some(job) = scan.next_if(|job| !job.as_ref().is_ok_and(|job| job.id > id)) {
            let job = self.view.stored(job)?;
            if job.id == id {
                let mut row = committed.index_state.row(job);
                self.view.load(&mut row.job, fields)?;
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}
