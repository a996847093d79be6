//! The recent takes of each queue and strand that has a rate limit.
//!
//! A take counts for one whole period, so no span of that length ever holds more than the limit.
//! Takes that are close together are counted as one lot, at the later time, which bounds a window.

use crate::job::{Subject, Timestamp};
use crate::policy::Limits;
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// The rate that is reached falls short of the limit by one part in this many, at most.
const LOTS_PER_PERIOD: u32 = 256;

#[derive(Default)]
pub struct Windows {
    by_subject: FxHashMap<Subject, Window>,
    /// When each one's oldest lot stops counting.
    expiries: BTreeSet<(Timestamp, Subject)>,
}

#[derive(Default)]
struct Window {
    lots: VecDeque<(Timestamp, u32)>,
    takes: u32,
    expires_at: Option<Timestamp>,
}

impl Windows {
    pub fn is_spent(&self, limits: &Limits, subject: impl FnOnce() -> Subject) -> bool {
        limits.rate_limit.is_some_and(|most| {
            self.by_subject.get(&subject()).map_or(0, |window| window.takes) >= most
        })
    }

    /// The lot that a take at `now` joins, and how many it then holds.
    pub fn next_lot(
        &self,
        subject: &Subject,
        now: Timestamp,
        period: Duration,
    ) -> (Timestamp, u32) {
        match self.by_subject.get(subject).and_then(|window| window.lots.back()) {
            Some(&(at, takes)) if at >= now => (at, takes + 1),
            _ => (now.after(period / LOTS_PER_PERIOD), 1),
        }
    }

    /// Sets the newest lot, or with no takes, drops the oldest.
    pub fn set_lot(&mut self, subject: &Subject, at: Timestamp, takes: u32) {
        let window = self.by_subject.entry(subject.clone()).or_default();
        let old = if takes == 0 {
            window.lots.pop_front()
        } else {
            window.lots.pop_back_if(|lot| lot.0 == at)
        };
        window.lots.extend((takes > 0).then_some((at, takes)));
        window.takes = window.takes + takes - old.map_or(0, |(_, takes)| takes);
    }

    /// To be called when a window or its limit has changed. Without a period, it expires at once.
    pub fn schedule(&mut self, subject: &Subject, period: Option<Duration>) {
        let Some(window) = self.by_subject.get_mut(subject) else { return };
        let due = window
            .lots
            .front()
            .map(|(at, _)| period.map_or(Timestamp(0), |period| at.after(period)));
        let old = std::mem::replace(&mut window.expires_at, due);
        if old != due {
            old.map(|old| self.expiries.remove(&(old, subject.clone())));
            self.expiries.extend(due.map(|due| (due, subject.clone())));
        }
        if due.is_none() {
            self.by_subject.remove(subject);
        }
    }

    pub fn subjects(&self) -> Vec<Subject> {
        self.expiries.iter().map(|(_, subject)| subject.clone()).collect()
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.first().map(|(at, _)| *at)
    }

    /// A lot that no longer counts.
    pub fn first_expired(&self, now: Timestamp) -> Option<(Subject, Timestamp)> {
        let (_, subject) = self.expiries.first().filter(|(at, _)| *at <= now)?;
        Some((subject.clone(), self.by_subject.get(subject)?.lots.front()?.0))
    }
}
