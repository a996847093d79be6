//! Failures, losses and timeouts: what is counted, when the job runs again, and when it is dead.
//!
//! A *loss* is a delivery that ends with no word from its worker. A job's first loss costs it
//! nothing. Any later one is a failure, as a timeout is: it uses up an attempt, and adds a row to
//! `job_errors`.

use super::Settlement;
use crate::queue::job::{
    Blob, Delivery, Epoch, Job, JobError, Outcome, Phase, Progress, Timestamp,
};
use std::sync::Arc;

/// A delivery that ended badly.
pub struct FailedRun<'a> {
    pub job: &'a Job,
    pub delivery: &'a Delivery,
    pub now: Timestamp,
    pub epoch: Epoch,
    /// A random number from 0 to 1, for the backoff's jitter.
    pub chance: f64,
}

impl FailedRun<'_> {
    /// Moves `progress` on to a retry or to death. Gives the error to log, which a first loss
    /// lacks.
    pub fn record(&self, how: &Settlement, progress: &mut Progress) -> Option<JobError> {
        // A worker that fell silent may yet finish, and its ack saves a second run.
        let may_ack_late = !how.is_from_worker() && !self.delivery.is_outdated;
        progress.lapsed = may_ack_late.then_some((self.delivery.stamp, self.epoch));
        let (error, backtrace, retry_at) = match how {
            Settlement::Fail { error, backtrace, retry_at } => {
                (error.clone(), backtrace.clone(), *retry_at)
            }
            Settlement::Bury { error } => (error.clone(), None, None),
            Settlement::Lose(why) => {
                progress.losses = progress.losses.saturating_add(1);
                // Once is most likely the worker's trouble. Again, and the job may be the cause.
                if progress.losses == 1 {
                    progress.phase = Phase::WAITING;
                    return None;
                }
                (Some(format!("lost: {why}").into()), None, None)
            }
            _ => (Some(Arc::from("timed out")), None, None),
        };

        let spec = &self.job.spec;
        progress.attempts += 1;
        progress.last_error = error.clone().map(Blob::Inline);
        if progress.attempts >= spec.max_attempts || matches!(how, Settlement::Bury { .. }) {
            progress.phase = Phase::Finished { outcome: Outcome::Dead, at: self.now };
        } else {
            let backoff = || self.now.after(spec.backoff.delay(progress.attempts, self.chance));
            progress.run_at = retry_at.unwrap_or_else(backoff);
            progress.phase = Phase::Waiting { retrying: true };
        }

        let sequence = progress.errors;
        progress.errors = sequence.saturating_add(1);
        Some(JobError {
            job_id: self.job.id.0,
            sequence,
            attempt: progress.attempts,
            error,
            backtrace,
            worker: self.delivery.worker.clone(),
            failed_at: self.now,
        })
    }
}
