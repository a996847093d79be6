//! What only borrowers ask for. See `job::loan`. How a loan ends is in `settle`.

use super::take::Terms;
use super::{Change, Edit, Engine};
use crate::queue::job::{Blocker, ClientId, Job, JobId, JobRow, Spec, Status, Tenure, Timestamp};
use crate::queue::store::{Result, Store};
use std::sync::Arc;
use std::time::Duration;

impl<R: Store> Engine<R> {
    /// Adds a job that keeps its place.
    pub(super) fn insert_in_order(
        &mut self,
        now: Timestamp,
        id: JobId,
        mut spec: Arc<Spec>,
        delay_seconds: u32,
    ) -> Result<()> {
        Arc::make_mut(&mut spec).created_at = now;
        let delay = Duration::from_secs(delay_seconds.into());
        let job = Job::new(id, spec, now.after(delay));
        if delay.is_zero() {
            // Its `run_at` is its place already, which spares it a second record.
            return self.apply(now, Change::Insert(job));
        }
        let mut progress = job.progress.clone();
        progress.delay(now, delay, false);
        progress.loans_mut().delay_seconds = delay_seconds;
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
        is_allowed
            && spec.expires_at.is_none_or(|at| now < at)
            && state.blockers(job).all(|blocker| blocker == Blocker::Paused)
    }

    /// A time for a burial that is later than the last, so that dead jobs are listed in that order.
    pub(super) fn next_burial(&mut self, now: Timestamp) -> Timestamp {
        self.last_burial = now.max(self.last_burial.after(Duration::from_micros(1)));
        self.last_burial
    }
}
