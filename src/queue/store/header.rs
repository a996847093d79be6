//! The record that every commit to a database writes, by which a start can tell that the data is whole.

use super::{Fault, Result};
use crate::queue::job::{Epoch, JobId, Timestamp};

/// What is true of a database as a whole, as of one commit. Only the default database's has the
/// `epoch` and the `id_ceiling`, which are the server's.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub epoch: Epoch,
    /// No id at or above this has been handed out.
    pub id_ceiling: u64,
    /// The latest time in the index of finished jobs. An entry after it cannot exist yet.
    pub last_finish_micros: i64,
    /// No row of `job_history` is older.
    pub history_from: Option<Timestamp>,
    /// No row of `audit_log` is older. `None` if it has never had one.
    pub audit_from: Option<Timestamp>,
    pub unfinished: Census,
    /// How many unique keys are claimed.
    pub claims: u64,
}

/// A count and a checksum of the unfinished jobs, kept up without reading them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub count: u64,
    pub checksum: u64,
}

impl Census {
    pub fn add(&mut self, id: JobId, revision: u64) {
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(fingerprint(id, revision));
    }

    /// Reports damage unless the jobs that were found are those that this has counted.
    pub fn check(self, found: Self) -> Result<()> {
        let message = || {
            format!(
                "the {} unfinished jobs in the store are not the {} that were committed",
                found.count, self.count
            )
        };
        if found == self { Ok(()) } else { Err(Fault::Damaged(message())) }
    }

    pub fn remove(&mut self, id: JobId, revision: u64) {
        self.count -= 1;
        self.checksum = self.checksum.wrapping_sub(fingerprint(id, revision));
    }
}

/// Every write raises the revision, so this changes if any write to the job goes missing.
fn fingerprint(id: JobId, revision: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&id.0.to_le_bytes(), revision)
}
