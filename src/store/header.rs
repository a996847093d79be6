//! The record that every commit rewrites, by which a start can tell that the data is whole.

use crate::job::{Epoch, Job, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    /// Counts commits.
    pub commit: u64,
    pub epoch: Epoch,
    /// No id at or above this has been handed out.
    pub id_ceiling: u64,
    /// The latest time in the index of finished jobs. An entry after it cannot exist yet.
    pub last_finish_micros: i64,
    /// No row of `job_history` is older.
    pub history_from: Option<Timestamp>,
    pub unfinished: Census,
}

/// A count and a checksum of the unfinished jobs, kept up without reading them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    pub count: u64,
    checksum: u64,
}

impl Census {
    pub fn add(&mut self, job: &Job) {
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(fingerprint(job));
    }

    pub fn remove(&mut self, job: &Job) {
        self.count -= 1;
        self.checksum = self.checksum.wrapping_sub(fingerprint(job));
    }
}

/// Every write raises the revision, so this changes if any write to the job goes missing.
fn fingerprint(job: &Job) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&job.id.0.to_le_bytes(), job.progress.revision)
}
