//! The recent takes of each queue and strand that has a rate limit.
//!
//! A take counts for one whole period from when its job was sent, so no span of that length holds
//! more than the limit, however long a commit takes. Takes that are close together are counted as
//! one *bucket*, from the last of them, which bounds the size of a sliding *window*: with a period
//! of a minute a bucket spans 234 ms, so there are about 256 however high the limit.

use crate::queue::job::{ClockStep, Subject, Timestamp};
use crate::queue::policy::Limits;
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// The rate that is reached falls short of the limit by one part in this many, at most.
const BUCKETS_PER_PERIOD: u32 = 256;

/// The sliding window of each subject that has recent takes.
#[derive(Default)]
pub struct Windows {
    by_subject: FxHashMap<Subject, Window>,
    /// When each one's oldest bucket stops counting.
    expiries: BTreeSet<(Timestamp, Subject)>,
}

#[derive(Default)]
struct Window {
    buckets: VecDeque<Bucket>,
    takes: u32,
    expires_at: Option<Timestamp>,
}

struct Bucket {
    /// No later take joins it. This is its key in the store.
    closes_at: Timestamp,
    takes: u32,
    /// `None` while any of its takes waits for a commit.
    sent_at: Option<Timestamp>,
}

impl Windows {
    /// Whether the rate limit allows no more takes. `subject` is built only if there is a limit.
    pub fn is_spent(&self, limits: &Limits, subject: impl FnOnce() -> Subject) -> bool {
        limits.rate_limit.is_some_and(|most| {
            self.by_subject.get(&subject()).map_or(0, |window| window.takes) >= most
        })
    }

    /// The bucket that a take at `now` joins, and how many it then holds.
    pub fn next_bucket(
        &self,
        subject: &Subject,
        now: Timestamp,
        period: Duration,
    ) -> (Timestamp, u32) {
        let latest = now.after(period / BUCKETS_PER_PERIOD);
        let buckets = self.by_subject.get(subject).map(|window| &window.buckets);
        match buckets.and_then(VecDeque::back) {
            Some(bucket) if (now..=latest).contains(&bucket.closes_at) => {
                (bucket.closes_at, bucket.takes + 1)
            }
            _ => {
                // After the clock has been set back, an older bucket may have the same key.
                let is_used = |at: &Timestamp| {
                    buckets
                        .is_some_and(|buckets| buckets.iter().any(|bucket| bucket.closes_at == *at))
                };
                let mut times = (latest.0..=i64::MAX).map(Timestamp);
                (times.find(|at| !is_used(at)).unwrap_or(latest), 1)
            }
        }
    }

    /// Sets the newest bucket, or with no takes, drops the oldest.
    pub fn set_bucket(&mut self, subject: &Subject, closes_at: Timestamp, takes: u32) {
        let window = self.by_subject.entry(subject.clone()).or_default();
        let old = if takes == 0 {
            window.buckets.pop_front()
        } else {
            window.buckets.pop_back_if(|bucket| bucket.closes_at == closes_at)
        };
        if takes > 0 {
            window.buckets.push_back(Bucket { closes_at, takes, sent_at: None });
        }
        window.takes = window.takes + takes - old.map_or(0, |bucket| bucket.takes);
    }

    /// Starts the period of a bucket, unless it has grown past `takes` since.
    pub fn note_sent(
        &mut self,
        subject: &Subject,
        closes_at: Timestamp,
        takes: u32,
        now: Timestamp,
    ) {
        let Some(window) = self.by_subject.get_mut(subject) else { return };
        let mut unsent = window.buckets.iter_mut().rev().filter(|bucket| bucket.sent_at.is_none());
        if let Some(bucket) =
            unsent.find(|bucket| (bucket.closes_at, bucket.takes) == (closes_at, takes))
        {
            bucket.sent_at = Some(now);
        }
    }

    pub fn step(&mut self, step: ClockStep) {
        for window in self.by_subject.values_mut() {
            for bucket in &mut window.buckets {
                bucket.sent_at = bucket.sent_at.map(|at| step.move_along(at));
            }
        }
    }

    /// To be called when a window or its limit has changed. Without a period, it expires at once.
    pub fn schedule(&mut self, subject: &Subject, period: Option<Duration>) {
        let Some(window) = self.by_subject.get_mut(subject) else { return };
        let due = window.buckets.front().and_then(|bucket| match period {
            Some(period) => Some(bucket.sent_at?.after(period)),
            None => Some(Timestamp(0)),
        });
        let old = std::mem::replace(&mut window.expires_at, due);
        if old != due {
            if let Some(old) = old {
                self.expiries.remove(&(old, subject.clone()));
            }
            if let Some(due) = due {
                self.expiries.insert((due, subject.clone()));
            }
        }
        if window.buckets.is_empty() {
            self.by_subject.remove(subject);
        }
    }

    pub fn subjects(&self) -> Vec<Subject> {
        self.by_subject.keys().cloned().collect()
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.first().map(|(at, _)| *at)
    }

    /// A bucket that no longer counts.
    pub fn first_expired(&self, now: Timestamp) -> Option<(Subject, Timestamp)> {
        let (_, subject) = self.expiries.first().filter(|(at, _)| *at <= now)?;
        Some((subject.clone(), self.by_subject.get(subject)?.buckets.front()?.closes_at))
    }
}
