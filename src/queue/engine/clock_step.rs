//! What keeps a step of the clock from ending or stretching anything.
//!
//! The engine's times are all times of day, since they are stored and shown. Those that stand for
//! the end of a span (a lease, a timeout, a backoff, a delay, a rate's period) move with a step.
//! Those that a user named stay. Steps are rare, so all is moved at once.

use super::{Change, Engine, ReplicaRole};
use crate::queue::job::{ClockStep, Delivery, Progress, Timestamp};
use crate::queue::policy::{Cron, Kind, Policy};
use crate::queue::store::{Result, Store};
use itertools::Itertools;
use std::sync::Arc;

impl<R: Store> Engine<R> {
    /// The clock has jumped to `now`. To be called before anything else is given that time.
    pub fn step_clock(&mut self, now: Timestamp, step: ClockStep) -> Result<()> {
        self.last_burial = self.last_burial.min(now);
        self.in_each_database(|engine| engine.step_database(now, step))
    }

    fn step_database(&mut self, now: Timestamp, step: ClockStep) -> Result<()> {
        self.db.ticked_at = self.db.ticked_at.min(now);
        self.db.index.step_windows(step);
        if self.restoring || matches!(self.role, ReplicaRole::Follower) {
            return Ok(());
        }
        self.retime_deliveries(now, |time| step.move_along(time))?;
        for id in self.db.index.not_due.delayed() {
            let progress = self.indexed_job(id)?.progress;
            let run_at = step.move_along(progress.run_at);
            self.apply(now, Change::Advance(id, Progress { run_at, ..progress }))?;
        }
        self.recall_crons(now, |_| Some(ClockStep(-step.0).move_along(now)))?;
        self.dispatch(now)
    }

    /// For an engine that begins to decide, after one whose clock may have been ahead.
    pub(super) fn undo_future_times(&mut self, now: Timestamp) -> Result<()> {
        self.retime_deliveries(now, |time| time.min(now))?;
        self.recall_crons(now, |cron| cron.last_run_at)
    }

    fn retime_deliveries(
        &mut self,
        now: Timestamp,
        retime: impl Fn(Timestamp) -> Timestamp,
    ) -> Result<()> {
        let deliveries = self.db.index.positions().deliveries();
        let moved = deliveries.filter(|(_, it)| retime(it.touched_at) != it.touched_at);
        let moved = moved.map(|(id, old)| {
            let (taken_at, touched_at) = (retime(old.taken_at), retime(old.touched_at));
            (id, Arc::new(Delivery { taken_at, touched_at, ..old.clone() }))
        });
        for (id, delivery) in moved.sorted_unstable_by_key(|(id, _)| *id) {
            self.apply(now, Change::Take(id, delivery))?;
        }
        Ok(())
    }

    /// Brings back the crons that a clock which was ahead has sent into the future. `latest` gives
    /// the latest time that a cron is known to have seen.
    fn recall_crons(
        &mut self,
        now: Timestamp,
        latest: impl Fn(&Cron) -> Option<Timestamp>,
    ) -> Result<()> {
        let recalled = self.policies().of_kind(Kind::Cron).filter_map(|policy| match policy {
            Policy::Cron(cron) => cron.recalled(latest(cron)?, now),
            _ => None,
        });
        for cron in recalled.collect_vec() {
            let policy = Policy::Cron(Arc::new(cron));
            self.apply(now, Change::SetPolicy(policy.key(), Some(policy)))?;
        }
        Ok(())
    }
}
