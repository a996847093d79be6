//! The ways in which a delivery ends or goes on.
//!
//! A settlement names its delivery by a receipt. Once that delivery has ended the receipt is
//! *stale*, and changes nothing, so a slow worker cannot settle a job that has gone to another. The
//! one exception is a late ack of a delivery that lapsed, while the job is still what that
//! worker was given: it has not been delivered again, edited, or asked for through its unique key.

use super::{Change, Engine, Event, Revocation, fail};
use crate::queue::job::{
    Awaited, Blob, ClientId, Delivery, Epoch, Job, JobError, Outcome, Phase, Progress, Receipt,
    Spec, Tenure, Timestamp,
};
use crate::queue::store::{Result, Store};
use std::sync::Arc;
use std::time::Duration;

/// What becomes of a delivery. A worker chooses among the first eight, and the queue among the rest.
#[derive(Clone, Debug)]
pub enum Settlement {
    /// The job is completed, unless work has been merged into it since its delivery.
    Ack { result: Option<Arc<str>> },
    /// The job uses up an attempt, and if it has more, runs again at `retry_at` or after its
    /// backoff.
    Fail { error: Option<Arc<str>>, backtrace: Option<Arc<str>>, retry_at: Option<Timestamp> },
    /// The job is dead, whatever attempts it has left.
    Bury { error: Option<Arc<str>>, backtrace: Option<Arc<str>> },
    /// The job waits again, and no attempt is counted.
    Release { delay: Duration },
    /// The delivery goes on, and its timeout and lease start again.
    Touch { checkpoint: Option<Arc<str>> },
    /// A release that also moves the job to its next stage. With `after`, which is not empty, the job
    /// is pending until those steps have finished and those signals have come.
    Yield { checkpoint: Option<Arc<str>>, delay: Duration, after: Option<Awaited> },
    /// A borrower's release, which gives the job a new priority and counts among its loans.
    GiveBack { priority: u32, delay_seconds: u32 },
    /// A borrower's burial, likewise.
    SetAside { priority: u32 },
    /// The job is completed, or with a reason, cancelled. Any receipt will do, in flight or not.
    Conclude { reason: Option<Arc<str>> },
    /// The job is kept from workers until then, by its loan if it has one. Any receipt will do.
    Postpone { until: Timestamp },
    /// The transaction that took the job commits, so its lease no longer needs the connection.
    Confirm,
    /// The worker never saw the job. It goes back to its place, and nothing is counted.
    Unsent,
    /// The delivery ended without a word from the worker, for this reason.
    Lose(Loss),
    /// The job has run for longer than its timeout.
    TimeOut,
}

/// What a settlement's outcome depends on, beside the job.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub now: Timestamp,
    pub epoch: Epoch,
    /// A random number from 0 to 1, for the backoff's jitter.
    pub chance: f64,
    /// Whether its worker had no other job.
    pub is_alone: bool,
}

/// Why a delivery ended without a word from its worker.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    Lease,
    Rollback,
    Discard,
    Disconnect,
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Lease => "the lease ran out",
            Self::Rollback => "the take was rolled back",
            Self::Discard => "the session was discarded",
            Self::Disconnect => "the worker's connection ended",
        })
    }
}

impl Settlement {
    pub fn is_from_worker(&self) -> bool {
        self.needs_receipt()
            && !matches!(self, Self::Confirm | Self::Unsent | Self::Lose(_) | Self::TimeOut)
    }

    fn needs_receipt(&self) -> bool {
        !matches!(self, Self::Conclude { .. } | Self::Postpone { .. })
    }

    pub fn text_bytes(&self) -> usize {
        let length = |text: &Option<Arc<str>>| text.as_ref().map_or(0, |text| text.len());
        match self {
            Self::Ack { result: text } | Self::Touch { checkpoint: text } => length(text),
            Self::Yield { checkpoint, after, .. } => {
                let names = after.iter().flat_map(|names| names.iter());
                length(checkpoint) + names.map(|name| name.len()).sum::<usize>()
            }
            Self::Fail { error, backtrace, .. } | Self::Bury { error, backtrace } => {
                length(error) + length(backtrace)
            }
            _ => 0,
        }
    }

    /// The job's spec afterwards, if that differs.
    fn new_spec(&self, job: &Job) -> Option<Arc<Spec>> {
        let (&Self::GiveBack { priority, .. } | &Self::SetAside { priority }) = self else {
            return None;
        };
        // A worker that gives back the priority that it was shown has not changed it.
        (priority != job.spec.unsigned_priority()).then(|| {
            let mut spec = Spec::clone(&job.spec);
            spec.set_unsigned_priority(priority);
            Arc::new(spec)
        })
    }

    /// Whether `receipt` still entitles its holder to this, during the start `epoch`.
    pub fn fits(&self, job: &Job, receipt: Receipt, epoch: Epoch) -> bool {
        match (&job.progress.phase, self) {
            (Phase::Pending { .. }, Self::Postpone { .. }) => false,
            _ if !self.needs_receipt() => job.finished().is_none(),
            (Phase::InFlight(delivery), _) => delivery.stamp == receipt.stamp,
            (_, Self::Ack { .. }) => job.progress.lapsed == Some((receipt.stamp, epoch)),
            _ => false,
        }
    }

    /// The job's progress afterwards, and the failure to record, if any.
    pub fn outcome(&self, job: &Job, circumstances: Circumstances) -> (Progress, Option<JobError>) {
        let now = circumstances.now;
        let mut progress = job.progress.clone();
        let mut failure = None;
        match (self, job.delivery()) {
            (Self::Ack { .. } | Self::Conclude { reason: None }, Some(delivery))
                if delivery.has_new_work =>
            {
                progress.phase = Phase::WAITING;
            }
            (Self::Ack { result }, _) => {
                progress.result = result.clone().map(Blob::Inline);
                progress.finish(Outcome::Completed, now);
            }
            (Self::Conclude { reason: None }, _) => progress.finish(Outcome::Completed, now),
            (Self::Conclude { reason: Some(reason) }, _) => progress.cancel(reason, now),
            (&Self::Postpone { until }, Some(delivery))
                if delivery.tenure.is_loan() && now < until =>
            {
                let tenure = Tenure::LentFor(until.since(now));
                let delivery = Delivery { tenure, touched_at: now, ..Delivery::clone(delivery) };
                progress.deliver(Arc::new(delivery));
            }
            (&Self::Postpone { until }, _) => {
                (progress.phase, progress.run_at, progress.is_delayed) =
                    (Phase::WAITING, until, false);
                progress.loans_mut();
            }
            (_, None) => {}
            (Self::Release { delay }, _) => progress.delay(now, *delay, false),
            (Self::Yield { checkpoint, delay, after }, _) => {
                progress.checkpoint = checkpoint.clone().map(Blob::Inline).or(progress.checkpoint);
                progress.stage = progress.stage.saturating_add(1).min(i32::MAX.cast_unsigned());
                progress.delay(now, *delay, false);
                if let Some(names) = after {
                    progress.phase = Phase::pending(names, after.clone());
                }
            }
            (&Self::GiveBack { delay_seconds, .. }, _) => {
                progress.delay(now, Duration::from_secs(delay_seconds.into()), false);
                let loans = progress.loans_mut();
                loans.delay_seconds = delay_seconds;
                loans.releases = loans.releases.saturating_add(1);
            }
            (Self::SetAside { .. }, _) => {
                let burial = Self::Bury { error: Some("buried".into()), backtrace: None };
                (progress, failure) = burial.outcome(job, circumstances);
                let loans = progress.loans_mut();
                loans.buries = loans.buries.saturating_add(1);
            }
            (Self::TimeOut | Self::Lose(Loss::Lease), Some(delivery))
                if delivery.tenure.is_loan() =>
            {
                progress.phase = Phase::WAITING;
                let may_ack_late = !delivery.is_outdated;
                progress.lapsed = may_ack_late.then_some((delivery.stamp, circumstances.epoch));
                let loans = progress.loans_mut();
                loans.timeouts = loans.timeouts.saturating_add(1);
            }
            (Self::Lose(_), Some(delivery)) if delivery.tenure.is_loan() => {
                progress.phase = Phase::WAITING;
                // A read that is rolled back has not happened.
                let is_undone = matches!(delivery.tenure, Tenure::LentProvisionally(_));
                progress.deliveries = progress.deliveries.saturating_sub(is_undone.into());
            }
            (Self::Unsent, _) => progress.phase = Phase::WAITING,
            (Self::Touch { checkpoint }, Some(delivery)) => {
                progress.checkpoint = checkpoint.clone().map(Blob::Inline).or(progress.checkpoint);
                progress
                    .deliver(Arc::new(Delivery { touched_at: now, ..Delivery::clone(delivery) }));
            }
            (Self::Confirm, Some(delivery)) => {
                let tenure = delivery.tenure.confirmed();
                progress.deliver(Arc::new(Delivery { tenure, ..Delivery::clone(delivery) }));
            }
            (
                Self::Fail { .. } | Self::Bury { .. } | Self::Lose(_) | Self::TimeOut,
                Some(delivery),
            ) => {
                let run = fail::FailedRun { job, delivery, circumstances };
                failure = run.record(self, &mut progress);
            }
        }
        (progress, failure)
    }
}

impl<R: Store> Engine<R> {
    /// Returns false for a stale receipt, which changes nothing.
    pub(super) fn settle(
        &mut self,
        now: Timestamp,
        receipt: Receipt,
        how: &Settlement,
    ) -> Result<bool> {
        let id = receipt.id;
        self.catch_up(now, id)?;
        let Some(row) = self.row(id)?.filter(|row| how.fits(&row.job, receipt, self.epoch)) else {
            return Ok(false);
        };
        let is_alone = matches!(how, Settlement::Lose(_))
            && row.job.delivery().is_some_and(|it| self.db.index.loads.is_alone(it.holder));
        let at =
            if matches!(how, Settlement::SetAside { .. }) { self.next_burial(now) } else { now };
        let circumstances =
            Circumstances { now: at, epoch: self.epoch, chance: self.random.f64(), is_alone };
        let (progress, failure) = how.outcome(&row.job, circumstances);
        if let Some(failure) = failure {
            self.apply(now, Change::LogError(failure))?;
        }
        if !how.needs_receipt() && !matches!(progress.phase, Phase::InFlight(_)) {
            self.revoke(&row.job, Revocation::Cancelled);
        }
        match (how, &progress.phase) {
            // Only the delivery differs, which need not be written unless it is leased.
            (
                Settlement::Touch { checkpoint: None } | Settlement::Confirm,
                Phase::InFlight(delivery),
            ) => self.apply(now, Change::Take(id, delivery.clone()))?,
            _ => {
                let change = match how.new_spec(&row.job) {
                    Some(spec) => Change::Edit(Job { id, spec, progress }),
                    None => Change::Advance(id, progress),
                };
                self.transition(now, &row.job, change)?;
            }
        }
        Ok(true)
    }

    /// Counts a loss for up to `limit` of the jobs that the client holds without a lease, and
    /// returns for how many.
    pub(super) fn lose_held(
        &mut self,
        now: Timestamp,
        client: ClientId,
        why: Loss,
        limit: usize,
    ) -> Result<usize> {
        let held = self.held_by(client, limit);
        for &receipt in &held {
            self.settle(now, receipt, &Settlement::Lose(why))?;
        }
        Ok(held.len())
    }

    /// The first of the deliveries that end with the client's connection.
    pub(super) fn held_by(&self, client: ClientId, limit: usize) -> Vec<Receipt> {
        let receipts = self.db.clients.holdings(client).filter_map(|id| {
            let delivery = self.db.index.positions().delivery(id).filter(|it| !it.is_leased())?;
            Some(Receipt { id, stamp: delivery.stamp })
        });
        receipts.take(limit).collect()
    }

    /// Tells the worker that is running `job`, if there is one and it has asked.
    pub(super) fn revoke(&mut self, job: &Job, why: Revocation) {
        if let (Some(delivery), Some(receipt)) = (job.delivery(), job.receipt())
            && delivery.holder.boot == self.epoch
            && self.db.clients.wants_revocations(delivery.holder.client)
        {
            self.events.push((delivery.holder.client, Event::Revoked(receipt, why)));
        }
    }
}
