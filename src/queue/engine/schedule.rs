//! What happens as time passes: jobs fall due, limits let go, and silent workers run out of time.
//!
//! The engine has no timer. Its driver asks [`Engine::next_tick`] when to call [`Engine::tick`],
//! which does a bounded amount of each kind of work. A follower does only what changes no record,
//! and gets the rest from its leader.
//!
//! Ending overdue deliveries is a call of its own, as only the driver knows whether it has read all
//! that their workers have sent.

use super::{Change, Engine, Loss, ReplicaRole, Revocation, Settlement};
use crate::queue::job::{Lapse, Timestamp};
use crate::queue::store::{Records, Result};

/// Each is about a millisecond of work, so clients are served between the ticks of a burst.
const PROMOTIONS_PER_TICK: usize = 1000;
const LAPSES_PER_TICK: usize = 250;
/// Changes that ran far ahead of the disk would make the next commit, and so every reply, slow.
const BACKGROUND_PER_BATCH: usize = 2000;

impl<R: Records> Engine<R> {
    /// When [`Self::tick`] next has something to do. In the past, if it has left some undone.
    pub fn next_tick(&self) -> Option<Timestamp> {
        if matches!(self.role, ReplicaRole::Follower) {
            return self.index.next_opening();
        }
        let lift = self.index.halts.lifted.first().map(|_| Timestamp(0));
        let times = [
            self.index.next_event(),
            self.next_sweep(),
            self.next_expiry(),
            self.next_flow_work(),
            lift,
        ];
        times.into_iter().flatten().min().filter(|_| !self.restoring)
    }

    pub fn tick(&mut self, now: Timestamp) -> Result<()> {
        self.watchers.stop_remembering_if_due(now);
        if self.next_tick().is_none_or(|due| due > now) {
            return Ok(());
        }
        self.index.promote(now, PROMOTIONS_PER_TICK);
        self.index.end_pauses(now);
        if matches!(self.role, ReplicaRole::Follower) {
            return self.dispatch(now);
        }
        self.forget_old_takes(now)?;
        self.run_due_crons(now)?;
        if self.next_expiry().is_some_and(|due| due <= now) {
            self.cancel_expired(now)?;
        }
        self.work_off_flows(now)?;
        self.lift_halts(now)?;
        self.run_sweeps(now)?;
        self.dispatch(now)
    }

    /// Drops the buckets that no longer count against a rate limit.
    fn forget_old_takes(&mut self, now: Timestamp) -> Result<()> {
        for _ in 0..PROMOTIONS_PER_TICK {
            let Some((subject, at)) = self.index.windows.first_expired(now) else { break };
            self.apply(now, Change::RecentTakes(subject, at, 0))?;
        }
        Ok(())
    }

    /// Whether it may make changes of its own: it knows all jobs, and follows no leader.
    pub(super) fn decides(&self) -> bool {
        !self.restoring && !matches!(self.role, ReplicaRole::Follower)
    }

    pub(super) fn has_room_for_background(&self) -> bool {
        self.unsealed_background < BACKGROUND_PER_BATCH
            && self.has_room_to_deliver()
            && !self.is_store_lagging
    }

    /// When a delivery next runs out of time, if this engine is the one to end it.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.index.first_deadline().filter(|_| self.decides()).map(|(at, ..)| at)
    }

    /// Ends some of the deliveries whose deadlines are no later than `up_to`.
    pub fn end_overdue(&mut self, now: Timestamp, up_to: Timestamp) -> Result<()> {
        for _ in 0..LAPSES_PER_TICK {
            let overdue = self.index.first_deadline().filter(|&(at, ..)| at <= up_to);
            let overdue = overdue.and_then(|(_, id, lapse)| Some((self.index.receipt(id)?, lapse)));
            let Some((receipt, lapse)) = overdue else { break };
            let (how, why) = match lapse {
                Lapse::Timeout => (Settlement::TimeOut, Revocation::TimedOut),
                Lapse::Lease => (Settlement::Lose(Loss::Lease), Revocation::LeaseExpired),
            };
            let job = self.indexed_job(receipt.id)?;
            self.revoke(&job, why);
            self.settle(now, receipt, &how)?;
        }
        self.dispatch(now)
    }
}
