//! Reads back the unfinished jobs, a range of ids at a time. At the end it checks them against the
//! header's census, so a job that is missing or out of date counts as damage.

use super::directory::Directory;
use super::header::Census;
use super::{Result, Snapshot, live};
use crate::queue::job::Job;
use std::sync::Arc;

/// The jobs that were unfinished at the start.
pub struct Recovery {
    snapshot: Snapshot,
    pub(super) ranges: std::vec::IntoIter<(u64, live::Bits)>,
    expected: Census,
    found: Census,
    directory: Arc<Directory>,
}

impl Recovery {
    pub(super) fn new(
        snapshot: Snapshot,
        ranges: Vec<(u64, live::Bits)>,
        expected: Census,
        directory: Arc<Directory>,
    ) -> Self {
        Self { snapshot, ranges: ranges.into_iter(), expected, found: Census::default(), directory }
    }

    /// The next few hundred jobs, or `None` once all have been read and found whole.
    pub fn next_jobs(&mut self) -> Result<Option<Vec<Job>>> {
        self.read_range().map_err(|fault| self.directory.record_fault(fault))
    }

    fn read_range(&mut self) -> Result<Option<Vec<Job>>> {
        let Some((range, bits)) = self.ranges.next() else {
            self.expected.check(self.found)?;
            return Ok(None);
        };
        let jobs = self.snapshot.jobs_among(&live::ids(range, bits).collect::<Vec<_>>())?;
        for job in &jobs {
            self.found.add(job.id, job.progress.revision);
        }
        Ok(Some(jobs))
    }
}
