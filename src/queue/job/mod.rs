//! The vocabulary that every layer shares: what a job is, and how it can change.
//!
//! A [`Job`] has two halves. Its [`Spec`] is what the producer asked for, and its [`Progress`] is
//! what has happened since. A job waits, is in flight, or has finished with an [`Outcome`]. That is
//! its [`Phase`], which is stored. Its [`Status`] also tells whether a waiting job is due, so it
//! changes with time alone.
//!
//! Each handing of a job to a worker is a [`Delivery`]. Its [`Tenure`] says what keeps the job with
//! that worker: the connection, or a lease. The worker is given a [`Receipt`], which names this
//! delivery and no other, and gives it back to say how the job ended.
//!
//! A job may have a *strand*: a label that it shares with the jobs that use the same resource, such
//! as `account:7`, so that they can be limited together.
//!
//! It may be part of a *flow*, and wait for other jobs of it: see `flow`. It may be *lent* to a
//! worker: see `loan`.
//!
//! All of this is plain data. Nothing here reads a clock or a disk.

mod audit;
mod backoff;
mod blob;
mod blocker;
mod delivery;
mod error;
mod flow;
mod histogram;
mod history;
mod id;
mod id_set;
mod loan;
mod progress;
mod receipt;
mod spec;
mod status;
mod time;
mod unique;

pub use audit::AuditRow;
pub use backoff::Backoff;
pub use blob::{Blob, BlobField};
pub use blocker::{Blocker, Subject};
pub use delivery::{ClientId, Delivery, Holder, Lapse, Tenure};
pub use error::JobError;
pub use flow::{
    Awaited, Counts, FlowState, Member, RunIf, Standing, StepState, Verdict, Wait, is_signal,
};
pub use histogram::Histogram;
pub use history::{Activity, Period};
pub use id::{DatabaseId, JobId, QueueName};
pub use id_set::IdSet;
pub use loan::{Loans, URGENT_BELOW};
pub use progress::{Phase, Progress, Retention};
pub use receipt::{Epoch, Receipt, Stamp};
pub use spec::Spec;
pub use status::{Outcome, Status};
pub use time::{ClockStep, Interval, MICROS_PER_DAY, MICROS_PER_SECOND, Timestamp};
pub use unique::{UniqueKey, UniqueWhile};

use std::sync::Arc;

/// One job: what its producer asked for, and what has happened to it since.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub spec: Arc<Spec>,
    pub progress: Progress,
}

impl Job {
    /// One that has just been enqueued.
    pub fn new(id: JobId, spec: Arc<Spec>, run_at: Timestamp) -> Self {
        let mut progress = Progress::new(run_at);
        if let Some(names) = spec.after().filter(|names| !names.is_empty()) {
            progress.phase = Phase::pending(names, None);
        }
        Self { id, spec, progress }
    }

    pub fn delivery(&self) -> Option<&Arc<Delivery>> {
        match &self.progress.phase {
            Phase::InFlight(delivery) => Some(delivery),
            _ => None,
        }
    }

    pub fn receipt(&self) -> Option<Receipt> {
        self.delivery().map(|delivery| Receipt { id: self.id, stamp: delivery.stamp })
    }

    /// How and when the job finished, if it has.
    pub fn finished(&self) -> Option<(Outcome, Timestamp)> {
        match self.progress.phase {
            Phase::Finished { outcome, at } => Some((outcome, at)),
            _ => None,
        }
    }

    /// How the job finished, and when its retention starts. While it is held, that is never.
    pub fn kept_from(&self) -> Option<(Outcome, Timestamp)> {
        let (outcome, at) = self.finished()?;
        Some(match self.progress.retention {
            Retention::FromFinish => (outcome, at),
            Retention::From(later) => (outcome, later),
            Retention::AfterFlow | Retention::Halting => (outcome, Timestamp::LATEST),
        })
    }

    pub fn halted_strand(&self) -> Option<&Arc<str>> {
        self.spec.strand.as_ref().filter(|_| self.progress.retention == Retention::Halting)
    }

    /// When it expires, if it is waiting or pending. One that is in flight runs on.
    pub fn expiry(&self) -> Option<Timestamp> {
        let can_expire =
            matches!(self.progress.phase, Phase::Waiting { .. } | Phase::Pending { .. });
        self.spec.expires_at.filter(|_| can_expire)
    }

    /// Whether it waits for a step or for a signal, if it is pending.
    pub fn awaits(&self) -> Option<Blocker> {
        match self.progress.phase {
            Phase::Pending { is_for_signals: true, .. } => Some(Blocker::Signal),
            Phase::Pending { .. } => Some(Blocker::Step),
            _ => None,
        }
    }

    /// A job that was due when it was made stays so, even if the clock has been set back since.
    pub fn is_due(&self, now: Timestamp) -> bool {
        let Progress { run_at, taken_at, .. } = self.progress;
        run_at <= now || (run_at <= self.spec.created_at && taken_at.is_none())
    }

    fn status_at(&self, now: Timestamp) -> Status {
        match self.progress.phase {
            Phase::InFlight(_) => Status::InFlight,
            Phase::Pending { .. } => Status::Pending,
            Phase::Finished { outcome, .. } => outcome.status(),
            Phase::Waiting { .. } if self.is_due(now) => Status::Ready,
            Phase::Waiting { retrying: true } => Status::Retrying,
            Phase::Waiting { retrying: false } => Status::Scheduled,
        }
    }

    /// Roughly the memory that the job holds, for the bounds on caches and buffers.
    pub fn weight_bytes(&self) -> usize {
        const FIXED_BYTES: usize = 400;
        let Progress { checkpoint, result, last_error, .. } = &self.progress;
        let texts = [checkpoint, result, last_error].into_iter().flatten().filter_map(Blob::text);
        FIXED_BYTES + self.spec.text_bytes() + texts.map(|text| text.len()).sum::<usize>()
    }
}

/// A job with the status that it had when it was read: a row of `jobs`.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRow {
    pub job: Job,
    pub status: Status,
    pub blocked_by: Option<Blocker>,
}

/// Differs between two reads of a job if anyone has changed it. Falling due is no change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub revision: u64,
    /// Being held by a connection writes nothing, and so leaves the revision as it is.
    pub is_in_flight: bool,
}

impl JobRow {
    pub fn new(job: Job, status: Status) -> Self {
        Self { job, status, blocked_by: None }
    }

    /// The row of a job that no index has placed, such as one not yet committed.
    pub fn at(job: Job, now: Timestamp) -> Self {
        Self { status: job.status_at(now), blocked_by: job.awaits(), job }
    }

    pub fn version(&self) -> Version {
        Version {
            revision: self.job.progress.revision,
            is_in_flight: self.status == Status::InFlight,
        }
    }
}
