//! Counts of durations by size. It is plain data, so the engine can keep one without a lock.

use std::time::Duration;

const BOUNDS_SECONDS: [f64; 20] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    10.0, 30.0, 120.0, 600.0, 3600.0, 21_600.0,
];

/// Durations in fixed buckets, from 0.1 ms to 6 hours.
#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    counts: [u64; BOUNDS_SECONDS.len() + 1],
    pub sum_seconds: f64,
}

impl Histogram {
    /// Counts the duration, and gives it in seconds.
    pub fn add(&mut self, duration: Duration) -> f64 {
        let seconds = duration.as_secs_f64();
        self.counts[BOUNDS_SECONDS.partition_point(|&bound| bound < seconds)] += 1;
        self.sum_seconds += seconds;
        seconds
    }

    /// Each upper bound, with the count that is above the bound before. The last is infinite.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS_SECONDS.into_iter().chain([f64::INFINITY]).zip(self.counts)
    }
}
