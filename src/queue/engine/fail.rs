//! Failures, losses and timeouts: what is counted, when the job runs again, and when it is dead.
//!
//! A *loss* is a delivery that ends with no word from its worker. Some losses are failures, as
//! every timeout is: they use up an attempt, and add a row to `job_errors`.
//!
//! A worker that dies loses all its jobs, whichever of them killed it. So a loss counts against a job
//! only if it *singles the job out*: its worker had no other, or it was a *suspect*, a job that has
//! been lost twice and of which a worker gets one at a time. The first such loss is free too, as it
//! is most likely the worker's trouble. Later ones are failures.

use super::{Circumstances, Settlement};
use crate::queue::job::{Blob, Delivery, Job, JobError, Outcome, Phase, Progress};
use std::sync::Arc;

/// A delivery that ended badly.
pub struct FailedRun<'a> {
    pub job: &'a Job,
    pub delivery: &'a Delivery,
    pub circumstances: Circumstances,
}

impl FailedRun<'_> {
    /// Moves `progress` on to a retry or to death. Gives the error to log, which a free loss
    /// lacks.
    pub fn record(&self, how: &Settlement, progress: &mut Progress) -> Option<JobError> {
        let Circumstances { now, epoch, chance, is_alone } = self.circumstances;
        // A worker that fell silent may yet finish, and its ack saves a second run.
        let may_ack_late = !how.is_from_worker() && !self.delivery.is_outdated;
        progress.lapsed = may_ack_late.then_some((self.delivery.stamp, epoch));
        let (error, backtrace, retry_at) = match how {
            Settlement::Fail { error, backtrace, retry_at } => {
                (error.clone(), backtrace.clone(), *retry_at)
            }
            Settlement::Bury { error, backtrace } => (error.clone(), backtrace.clone(), None),
            Settlement::Lose(why) => {
                let is_singled_out = is_alone || progress.is_suspect();
                let is_failure = is_singled_out && progress.was_singled_out;
                progress.losses = progress.losses.saturating_add(1);
                progress.was_singled_out |= is_singled_out;
                if !is_failure {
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
            progress.phase = Phase::Finished { outcome: Outcome::Dead, at: now };
            // Its death may decide other jobs, which cannot be undone.
            progress.lapsed = progress.lapsed.filter(|_| spec.member.is_none());
        } else if let Some(retry_at) = retry_at {
            (progress.run_at, progress.is_delayed) = (retry_at, false);
            progress.phase = Phase::Waiting { retrying: true };
        } else {
            progress.delay(now, spec.backoff.delay(progress.attempts, chance), true);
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
            failed_at: now,
        })
    }
}
