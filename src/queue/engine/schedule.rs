//! What happens as time passes: jobs fall due, limits let go, and silent workers run out of time.
//!
//! The engine has no timer. Its driver asks [`Engine::next_tick`] when to call [`Engine::tick`],
//! which does a bounded amount of each kind of work. A follower does only what changes no record,
//! and gets the rest from its leader.
//!
//! Ending overdue deliveries is a call of its own, as only the driver knows whether it has read all
//! that their workers have sent.

use super::databases::Database;
use super::{Change, Engine, Loss, ReplicaRole, Revocation, Settlement};
use crate::queue::job::{DatabaseId, Lapse, Timestamp};
use crate::queue::store::{Result, Store};

/// Each is about a millisecond of work, so clients are served between the ticks of a burst.
const PROMOTIONS_PER_TICK: usize = 1000;
const LAPSES_PER_TICK: usize = 250;
/// Changes that ran far ahead of the disk would make the next commit, and so every reply, slow.
const BACKGROUND_PER_BATCH: usize = 2000;

/// When many databases are due together, clients are served between groups of this many.
const DATABASES_PER_TICK: usize = 4;

/// The kinds of work that time brings. They are told apart because each is put off for its own reasons.
#[derive(Clone, Copy)]
pub enum Duty {
    /// What is never put off.
    Timer,
    Sweep,
    /// Expiry and flows, as far as no command has seen to them.
    Background,
    Deadline,
    /// The pieces of large commits.
    Pieces,
}

impl Duty {
    pub const ALL: [Self; 5] =
        [Self::Timer, Self::Sweep, Self::Background, Self::Deadline, Self::Pieces];
}

impl<R: Store> Engine<R> {
    /// When [`Self::tick`] next has something to do. In the past, if it has left some undone.
    pub fn next_tick(&self) -> Option<Timestamp> {
        self.first_to_tick().map(|(at, _)| at)
    }

    fn first_to_tick(&self) -> Option<(Timestamp, DatabaseId)> {
        let duties = [
            (Duty::Timer, !self.restoring),
            (Duty::Sweep, self.decides() && self.has_room_to_sweep()),
            (Duty::Background, self.decides() && self.has_room_for_background()),
            (Duty::Pieces, self.decides() && self.has_room_for_piece()),
        ];
        let open = duties.into_iter().filter(|(_, is_open)| *is_open);
        open.filter_map(|(duty, _)| self.first_due(duty)).min()
    }

    fn first_due(&self, duty: Duty) -> Option<(Timestamp, DatabaseId)> {
        let own = self.due_in(&self.db, duty).map(|at| (at, self.db.id));
        own.into_iter().chain(self.parked.first_due(duty)).min()
    }

    pub(super) fn due_in(&self, database: &Database<R>, duty: Duty) -> Option<Timestamp> {
        let Database { index, records, backlog, overdue, stagings, ticked_at, .. } = database;
        let due = match duty {
            Duty::Timer if matches!(self.role, ReplicaRole::Follower) => index.next_opening(),
            Duty::Timer => {
                let lift = index.halts.lifted.first().map(|_| Timestamp(0));
                let expiry = index.expiring.first().map(|(at, _)| *at);
                [index.next_event(), expiry, lift].into_iter().flatten().min()
            }
            Duty::Sweep => index.next_sweep().filter(|_| !stagings.is_applying()),
            Duty::Background if !overdue.is_empty() => Some(Timestamp(0)),
            Duty::Background if stagings.holds_flows() => None,
            Duty::Background if !backlog.is_empty() => Some(Timestamp(0)),
            Duty::Pieces => stagings.next().map(|_| Timestamp(0)),
            Duty::Background => records.chores.first().map(|(due, _)| *due),
            Duty::Deadline => return index.first_deadline().map(|(at, ..)| at),
        };
        due.map(|at| at.max(*ticked_at))
    }

    pub fn tick(&mut self, now: Timestamp) -> Result<()> {
        self.stop_remembering_if_due(now);
        let mut last = None;
        for _ in 0..DATABASES_PER_TICK {
            match self.first_to_tick() {
                Some((due, database)) if due <= now && last.replace(database) != Some(database) => {
                    self.enter(database);
                    self.tick_database(now)?;
                }
                _ => break,
            }
        }
        Ok(())
    }

    fn tick_database(&mut self, now: Timestamp) -> Result<()> {
        self.db.ticked_at = now;
        self.db.index.promote(now, PROMOTIONS_PER_TICK);
        self.db.index.end_pauses(now);
        if matches!(self.role, ReplicaRole::Follower) {
            return self.dispatch(now);
        }
        self.work_off_stagings(now)?;
        self.forget_old_takes(now)?;
        self.run_due_crons(now)?;
        if self.has_expired_jobs(now) {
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
            let Some((subject, at)) = self.db.index.windows.first_expired(now) else { break };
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
            && !self.must_slow_down
    }

    /// When a delivery next runs out of time, if this engine is the one to end it.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.first_due(Duty::Deadline).filter(|_| self.decides()).map(|(at, _)| at)
    }

    /// Ends some of the deliveries whose deadlines are no later than `up_to`.
    pub fn end_overdue(&mut self, now: Timestamp, up_to: Timestamp) -> Result<()> {
        let Some((_, database)) = self.first_due(Duty::Deadline) else { return Ok(()) };
        self.enter(database);
        for _ in 0..LAPSES_PER_TICK {
            let overdue = self.db.index.first_deadline().filter(|&(at, ..)| at <= up_to);
            let overdue =
                overdue.and_then(|(_, id, lapse)| Some((self.db.index.receipt(id)?, lapse)));
            let Some((receipt, lapse)) = overdue else { break };
            if self.catch_up(now, receipt.id)? {
                break;
            }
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
