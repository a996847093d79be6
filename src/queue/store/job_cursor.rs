//! Reads jobs one by one. Where their ids are close and rising, a scan gives each for a fraction of
//! the cost of a look-up.

use super::{Result, Snapshot, StoredJob};
use crate::queue::job::JobId;
use std::iter::Peekable;

/// A scan passes over this many jobs in the time of one look-up.
const MAX_GAP: u64 = 12;
/// To begin a scan costs about as much as this many.
const LOOK_UPS_BEFORE_SCAN: usize = 4;

type Scan = Peekable<Box<dyn Iterator<Item = Result<StoredJob>> + Send>>;

/// A snapshot, and where in it the last job was.
pub struct JobCursor {
    snapshot: Snapshot,
    /// No later job is sought. A scan reads one key ahead, which may lie beyond many tombstones.
    end: JobId,
    last: JobId,
    /// How many ids in a row have been close to the one before.
    close_ids: usize,
    /// It has every job after `last`, up to the end.
    scan: Option<Scan>,
}

impl JobCursor {
    pub fn new(snapshot: Snapshot, end: JobId) -> Self {
        Self { snapshot, end, last: JobId(0), close_ids: 0, scan: None }
    }

    pub fn seek(&mut self, id: JobId) -> Result<Option<StoredJob>> {
        let last = std::mem::replace(&mut self.last, id);
        if id <= last || id.0 - last.0 > MAX_GAP {
            (self.close_ids, self.scan) = (0, None);
        }
        self.close_ids += 1;
        if self.close_ids <= LOOK_UPS_BEFORE_SCAN {
            return self.snapshot.stored_job(id);
        }
        let scan = self.scan.get_or_insert_with(|| {
            let jobs: Box<dyn Iterator<Item = _> + Send> =
                Box::new(self.snapshot.stored_jobs(id..=self.end));
            jobs.peekable()
        });
        while let Some(job) = scan.next_if(|job| !job.as_ref().is_ok_and(|job| job.id > id)) {
            let job = job?;
            if job.id == id {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }
}
