//! Points and spans of time, in PostgreSQL's microseconds. Nothing here reads a clock.

use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// Microseconds since 1970-01-01 00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const NEGATIVE_INFINITY: Self = Self(i64::MIN);
    pub const INFINITY: Self = Self(i64::MAX);
    /// 9999-12-30, the last day that can be shown in every time zone.
    pub const LATEST: Self = Self(253_402_128_000 * MICROS_PER_SECOND);

    pub fn is_finite(self) -> bool {
        self != Self::INFINITY && self != Self::NEGATIVE_INFINITY
    }

    /// Stops at [`Self::LATEST`], so that an enormous backoff or lease is merely very long.
    pub fn after(self, span: Duration) -> Self {
        let micros = i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
        Self(self.0.saturating_add(micros)).min(Self::LATEST)
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

/// A jump of the time of day, in microseconds, during which no time has passed. Back is negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockStep(pub i64);

impl ClockStep {
    /// What the clock now calls the instant that it called `time`.
    pub fn move_along(self, time: Timestamp) -> Timestamp {
        Timestamp(time.0.saturating_add(self.0)).min(Timestamp::LATEST)
    }
}

/// PostgreSQL's `interval`. The parts stay apart, so `1 day` reads back as it was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub const fn from_micros(micros: i64) -> Self {
        Self { months: 0, days: 0, micros }
    }

    /// The length by which PostgreSQL compares intervals: a month is 30 days, a day 24 hours.
    pub fn total_micros(self) -> i128 {
        let days = i128::from(self.months) * 30 + i128::from(self.days);
        days * i128::from(MICROS_PER_DAY) + i128::from(self.micros)
    }

    /// Zero for a negative interval.
    pub fn duration(self) -> Duration {
        Duration::from_micros(u64::try_from(self.total_micros().max(0)).unwrap_or(u64::MAX))
    }
}
