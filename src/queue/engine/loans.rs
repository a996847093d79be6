//! What only borrowers ask for. See `job::loan`. How a loan ends is in `settle`.

use super::take::Terms;
use super::{Change, Edit, Engine};
use crate::queue::job::{Blocker, ClientId, Job, JobId, JobRow, Spec, Status, Tenure, Timestamp};
use crate::queue::store::{Result, Store};
use std::sync::Arc;
use std::time::Duration;

impl<R: Store> Engine<R> {
    /// Adds a job that keeps its place, as of now.
    pub(super) fn insert_now(
        &mut self,
        now: Timestamp,
        id: JobId,
        mut spec: Arc<Spec>,
        delay_seconds: u32,
    ) -> Result<()> {
        Arc::make_mut(&mut spec).created_at = now;
        let run_at = now.after(Duration::from_secs(delay_seconds.into()));
        self.insert_in_order(now, Job::new(id, spec, run_at), Some(delay_seconds))
    }

    /// Adds a job that keeps its place. Without `delay_seconds`, its `run_at` is a time of day.
    pub(super) fn insert_in_order(
        &mut self,
        now: Timestamp,
        job: Job,
        delay_seconds: Option<u32>,
    ) -> Result<()> {
        if job.progress.run_at <= job.spec.created_at {
            // Its `run_at` is its place already, which spares it a second record.
            return self.apply(now, Change::Insert(job));
        }
        let (id, mut progress) = (job.id, job.progress.clone());
        progress.is_delayed = delay_seconds.is_some();
        progress.loans_mut().delay_seconds = delay_seconds.unwrap_or(0);
        self.apply(now, Change::Insert(job))?;
        self.apply(now, Change::Advance(id, progress))
    }

    /// Making the job ready and lending it are one step, or a worker that waits would get it.
    pub(super) fn lend(
        &mut self,
        now: Timestamp,
        client: ClientId,
        id: JobId,
    ) -> Result<Option<Job>> {
        let Some(row) = self.row(id)?.filter(|row| self.may_lend(now, row)) else {
            return Ok(None);
        };
        if row.status != Status::Ready {
            let edit = Edit { status: Some(Status::Ready), ..Edit::default() };
            let mut progress = edit.applied_to(&row.job, now).progress;
            progress.loans_mut();
            self.transition(now, &row.job, Change::Advance(id, progress))?;
        }
        let terms = Terms { tenure: Tenure::Lent, durable: false, pushed: false };
        self.deliver(now, client, id, terms).map(Some)
    }

    /// Only a queue's pause is overruled. Limits, strands, flows, keys and expiry still hold.
    fn may_lend(&self, now: Timestamp, JobRow { job, status, .. }: &JobRow) -> bool {
        let (spec, state) = (&job.spec, self.db.index.state());
        let is_allowed = match status {
            Status::Ready => true,
            Status::Scheduled | Status::Retrying => spec.strand.is_none(),
            Status::Dead => {
                spec.strand.is_none() && spec.member.is_none() && spec.unique_key.is_none()
            }
            _ => false,
        };
        // A pause hides whether the queue is at a limit.
        let has_limits = state.policies.queue(&spec.queue).is_some_and(|settings| {
            settings.limits.max_in_flight.or(settings.limits.rate_limit).is_some()
        });
        is_allowed
            && !self.db.index.is_withheld(job.id)
            && spec.expires_at.is_none_or(|at| now < at)
            && state.blockers(job).all(|blocker| blocker == Blocker::Paused && !has_limits)
    }

    /// A time for a burial that is later than the last, so that dead jobs are listed in that order.
    pub(super) fn next_burial(&mut self, now: Timestamp) -> Timestamp {
        self.last_burial = now.max(self.last_burial.after(Duration::from_micros(1)));
        self.last_burial
    }
}
