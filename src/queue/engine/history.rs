//! What each step in a job's life adds to `job_history`.
//!
//! Steps of the same minute, queue and type are summed in `latest_sums`, so a run of 1,000 like
//! jobs makes one [`Change::Count`]. The sums are applied when another period comes, or at the
//! seal.

use super::{Change, Engine};
use crate::queue::job::{Activity, Job, Outcome, Period, Phase, Progress, Spec, Timestamp};
use crate::queue::store::{Result, Store};

impl<R: Store> Engine<R> {
    pub(super) fn count(&mut self, now: Timestamp, spec: &Spec, activity: Activity) -> Result<()> {
        match &mut self.db.latest_sums {
            Some((period, sums)) if period.covers(spec, now) => *sums += activity,
            latest => {
                if let Some((period, sums)) = latest.replace((Period::of(spec, now), activity)) {
                    self.apply(now, Change::Count(period, sums))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn count_taken(&mut self, now: Timestamp, job: &Job) -> Result<()> {
        let due =
            Some(job.progress.run_at).filter(|due| due.is_finite()).unwrap_or(job.spec.created_at);
        let wait_seconds = self.wait_times.add(now.since(due));
        self.count(now, &job.spec, Activity { taken: 1, wait_seconds, ..Activity::default() })
    }

    /// `after` is `None` if the job is deleted.
    pub(super) fn count_step(
        &mut self,
        now: Timestamp,
        before: &Job,
        after: Option<&Progress>,
    ) -> Result<()> {
        let phase = after.map(|after| &after.phase);
        let became = |wanted| {
            let is_now =
                matches!(phase, Some(Phase::Finished { outcome, .. }) if *outcome == wanted);
            u64::from(is_now && before.finished().is_none_or(|(outcome, _)| outcome != wanted))
        };
        let stays_in_flight = matches!(phase, Some(Phase::InFlight(_)));
        let run_seconds = match before.delivery() {
            Some(delivery) if !stays_in_flight => self.run_times.add(now.since(delivery.taken_at)),
            _ => 0.0,
        };
        let activity = Activity {
            completed: became(Outcome::Completed),
            failed: u64::from(after.is_some_and(|after| after.errors > before.progress.errors)),
            dead: became(Outcome::Dead),
            cancelled: became(Outcome::Cancelled),
            run_seconds,
            ..Activity::default()
        };
        if activity == Activity::default() {
            Ok(())
        } else {
            self.count(now, &before.spec, activity)
        }
    }
}
