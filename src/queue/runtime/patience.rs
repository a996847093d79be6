//! Decides when a silent worker has really run out of time. A stall of the server is not its fault.
//!
//! A delivery ends at the second of two *looks*. The first finds it overdue, and a *grace* follows,
//! in which the connections are read: a touch that was sent in time may still be in a socket. The
//! later the first look came, the longer the server has stalled, and the longer the grace is.
//!
//! A slow commit is a stall too, as workers wait for its replies. None is judged while the server
//! waits for one, or for as long afterwards as a slow one took.

use crate::queue::engine::Engine;
use crate::queue::job::{ClockStep, Timestamp};
use crate::queue::store::{Result, Store};
use std::collections::VecDeque;
use std::time::Duration;

const MIN_GRACE: Duration = Duration::from_millis(10);
const MAX_GRACE: Duration = Duration::from_secs(5);
/// A commit or a look that is later than this has stalled.
const MIN_STALL: Duration = Duration::from_millis(100);
/// A grace that a stall has used up is given again, but not for ever.
const MAX_RENEWALS: u8 = 3;

/// The state of the two looks, for one engine.
pub struct Patience {
    /// The deadlines up to here had passed at the last first look.
    seen: Timestamp,
    /// No look comes before this.
    until: Timestamp,
    renewals: u8,
    /// When each commit that is under way began, oldest first.
    sealed_at: VecDeque<Timestamp>,
    /// Whether one has ended since the last turn. A cluster under load is never without another.
    has_just_committed: bool,
    /// No grace ends before this, when workers have had time to make up for the last slow commit.
    recovers_at: Timestamp,
}

impl Patience {
    pub fn new(now: Timestamp) -> Self {
        Self {
            seen: Timestamp::NEGATIVE_INFINITY,
            until: now,
            renewals: 0,
            sealed_at: VecDeque::new(),
            has_just_committed: false,
            recovers_at: now,
        }
    }

    /// When either [`Engine::tick`] or [`Self::look`] next has something to do.
    pub fn next_tick<R: Store>(&self, engine: &Engine<R>) -> Option<Timestamp> {
        self.next_look(engine).into_iter().chain(engine.next_tick()).min()
    }

    fn next_look<R: Store>(&self, engine: &Engine<R>) -> Option<Timestamp> {
        let may_look = self.sealed_at.is_empty() || self.has_just_committed;
        engine.next_deadline().filter(|_| may_look).map(|at| at.max(self.until))
    }

    /// To be called in each turn, after its requests.
    pub fn look<R: Store>(&mut self, now: Timestamp, engine: &mut Engine<R>) -> Result<()> {
        let due = self.next_look(engine).filter(|&due| due <= now);
        self.has_just_committed = false;
        let Some(due) = due else { return Ok(()) };
        let lateness = now.since(due);
        if engine.next_deadline() > Some(self.seen) {
            (self.seen, self.renewals) = (now, 0);
        } else if lateness > MIN_STALL && self.renewals < MAX_RENEWALS {
            self.renewals += 1;
        } else {
            self.until = now;
            return engine.end_overdue(now, self.seen);
        }
        self.until = now.after(lateness.clamp(MIN_GRACE, MAX_GRACE)).max(self.recovers_at);
        Ok(())
    }

    pub fn note_sealed(&mut self, now: Timestamp) {
        self.sealed_at.push_back(now);
        self.has_just_committed = false;
    }

    pub fn note_committed(&mut self, now: Timestamp) {
        self.has_just_committed = true;
        let took = self.sealed_at.pop_front().map(|began| now.since(began));
        if let Some(took) = took.filter(|&took| took > MIN_STALL) {
            self.recovers_at = self.recovers_at.max(now.after(took.min(MAX_GRACE)));
        }
    }

    /// Moves the engine's times and its own along with a step of the clock.
    pub fn step_clock<R: Store>(
        &mut self,
        now: Timestamp,
        step: ClockStep,
        engine: &mut Engine<R>,
    ) -> Result<()> {
        tracing::warn!("the clock has jumped by {:+.1} s", step.0 as f64 / 1e6);
        self.seen = step.move_along(self.seen);
        self.until = step.move_along(self.until);
        self.recovers_at = step.move_along(self.recovers_at);
        for at in &mut self.sealed_at {
            *at = step.move_along(*at);
        }
        engine.step_clock(now, step)
    }
}
