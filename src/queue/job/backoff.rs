//! How long a failed job waits before its next try.

use super::{Interval, MICROS_PER_SECOND};
use std::time::Duration;

/// After `n` failures the wait is `base`, plus `n^exponent` seconds, plus up to `n * jitter`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    pub base: Interval,
    pub exponent: f64,
    pub jitter: Interval,
}

impl Backoff {
    /// About 31 s after the first failure and 3 hours after the tenth: 20 days for 25 attempts.
    pub const DEFAULT: Self = Self {
        base: Interval::from_micros(15 * MICROS_PER_SECOND),
        exponent: 4.0,
        jitter: Interval::from_micros(30 * MICROS_PER_SECOND),
    };

    /// The wait after `attempts` failures. `chance` is a random number from 0 to 1.
    pub fn delay(&self, attempts: u32, chance: f64) -> Duration {
        let attempts = f64::from(attempts);
        let jitter_seconds = attempts * chance * self.jitter.duration().as_secs_f64();
        let growth = Duration::try_from_secs_f64(attempts.powf(self.exponent) + jitter_seconds);
        self.base.duration().saturating_add(growth.unwrap_or(Duration::MAX))
    }
}
