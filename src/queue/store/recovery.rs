//! Reads back the unfinished jobs, a range of ids at a time. It checks each database's against its
//! header's census, so a job that is missing or out of date counts as damage.

use super::directory::Directory;
use super::header::Census;
use super::{Result, Snapshot, key, live};
use crate::queue::job::{DatabaseId, Job};
use std::collections::VecDeque;
use std::sync::Arc;

/// The jobs that were unfinished at the start.
pub struct Recovery {
    databases: VecDeque<Unread>,
    directory: Arc<Directory>,
}

/// What is left of one database.
struct Unread {
    snapshot: Snapshot,
    ranges: std::vec::IntoIter<(u64, live::Bits)>,
    found: Census,
}

impl Recovery {
    pub(super) fn new(databases: Vec<Snapshot>, directory: Arc<Directory>) -> Result<Self> {
        let unread = databases.into_iter().map(|snapshot| {
            let ranges = snapshot.read_all(key::LIVE, key::number)?.into_iter();
            Ok(Unread { snapshot, ranges, found: Census::default() })
        });
        Ok(Self { databases: unread.collect::<Result<_>>()?, directory })
    }

    /// The next few hundred jobs, or `None` once all have been read and found whole.
    pub fn next_jobs(&mut self) -> Result<Option<(DatabaseId, Vec<Job>)>> {
        self.read_range().map_err(|fault| self.directory.record_fault(fault))
    }

    fn read_range(&mut self) -> Result<Option<(DatabaseId, Vec<Job>)>> {
        while let Some(Unread { snapshot, ranges, found }) = self.databases.front_mut() {
            if let Some((range, bits)) = ranges.next() {
                let jobs = snapshot.jobs_among(&live::ids(range, bits).collect::<Vec<_>>())?;
                for job in &jobs {
                    found.add(job.id, job.progress.revision);
                }
                return Ok(Some((snapshot.keys.database, jobs)));
            }
            snapshot.header()?.unfinished.check(*found)?;
            self.databases.pop_front();
        }
        Ok(None)
    }
}
