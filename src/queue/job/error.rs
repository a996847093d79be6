//! A failure of a job.

use super::Timestamp;
use std::sync::Arc;

/// A row of `job_errors`.
#[derive(Clone, Debug, PartialEq)]
pub struct JobError {
    pub job_id: u64,
    /// Counts the job's errors from 0. `attempt` cannot be the key, as revival resets it.
    pub sequence: u32,
    pub attempt: u32,
    pub error: Option<Arc<str>>,
    pub backtrace: Option<Arc<str>>,
    pub worker: Arc<str>,
    pub failed_at: Timestamp,
}

impl JobError {
    pub fn text_bytes(&self) -> usize {
        self.error.iter().chain(&self.backtrace).map(|text| text.len()).sum()
    }
}
