//! What a user's edit does to a job. It is a pure function, so a client can show its own edits
//! before they commit.

use crate::queue::job::{Blob, Job, JobRow, Outcome, Phase, Spec, Status, Timestamp};
use std::sync::Arc;

/// The changes to one job. A field that is `None` is left as it is.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// A payload that is [`Blob::Apart`] stands for the one that the job has.
    pub spec: Option<Arc<Spec>>,
    pub run_at: Option<Timestamp>,
    /// One that [`Edit::allows`].
    pub status: Option<Status>,
    pub resets: Vec<Reset>,
    /// Whether it is a merge that changes the payload. A run that has begun does not cover that.
    pub is_new_work: bool,
    /// Whether it counts among the job's kicks, so that the job keeps its place.
    pub is_kick: bool,
}

/// A column that the server keeps, put back to its initial value.
#[derive(Clone, Copy, Debug)]
pub enum Reset {
    Attempts,
    Losses,
    Stage,
    Checkpoint,
    Result,
    LastError,
}

impl Edit {
    /// Whether a user may move a job between these statuses. Only a worker completes or takes one.
    pub fn allows(row: &JobRow, to: Status) -> bool {
        let from = row.status;
        from == to
            || match to {
                Status::Ready => !matches!(from, Status::InFlight | Status::Completed),
                Status::Cancelled if row.job.halted_strand().is_some() => true,
                Status::Dead | Status::Cancelled => from.outcome().is_none(),
                _ => false,
            }
    }

    /// The job as this edit leaves it.
    pub fn applied_to(&self, job: &Job, now: Timestamp) -> Job {
        let mut job = job.clone();
        let progress = &mut job.progress;
        progress.outdate(self.is_new_work);
        match (self.status.map(Status::outcome), &mut progress.phase) {
            // Run now: the wait is cut short.
            (Some(None), Phase::Waiting { retrying }) if self.status == Some(Status::Ready) => {
                *retrying = false;
                progress.run_at = progress.run_at.min(now);
            }
            (Some(None), Phase::Pending { .. }) if self.status == Some(Status::Ready) => {
                (progress.phase, progress.run_at) = (Phase::WAITING, now);
            }
            // Revive: the job starts again, with all its attempts.
            (Some(None), Phase::Finished { .. }) if self.status == Some(Status::Ready) => {
                progress.reopen(Phase::WAITING);
                progress.run_at = now;
                progress.attempts = 0;
                (progress.losses, progress.was_singled_out) = (0, false);
            }
            // Kill or cancel.
            (
                Some(Some(outcome)),
                Phase::Waiting { .. } | Phase::Pending { .. } | Phase::InFlight(_),
            ) => {
                debug_assert_ne!(outcome, Outcome::Completed);
                progress.finish(outcome, now);
            }
            // A dead job lets its strand go on.
            (Some(Some(Outcome::Cancelled)), Phase::Finished { outcome: Outcome::Dead, .. }) => {
                progress.finish(Outcome::Cancelled, now);
            }
            _ => {}
        }
        // An ORM writes back the time that it read, which is no choice of a time of day.
        if let Some(run_at) = self.run_at.filter(|&run_at| run_at != progress.run_at) {
            (progress.run_at, progress.is_delayed) = (run_at, false);
        }
        if self.is_kick {
            let loans = progress.loans_mut();
            loans.kicks = loans.kicks.saturating_add(1);
        }
        for reset in &self.resets {
            match reset {
                Reset::Attempts => progress.attempts = 0,
                Reset::Losses => (progress.losses, progress.was_singled_out) = (0, false),
                Reset::Stage => progress.stage = 0,
                Reset::Checkpoint => progress.checkpoint = None,
                Reset::Result => progress.result = None,
                Reset::LastError => progress.last_error = None,
            }
        }
        job.spec = match &self.spec {
            Some(spec) if spec.payload == Blob::Apart => {
                Arc::new(Spec { payload: job.spec.payload.clone(), ..Spec::clone(spec) })
            }
            spec => spec.clone().unwrap_or(job.spec),
        };
        job
    }
}
