//! What happened to the jobs of one queue and type in one minute: a row of `job_history`.

use super::{MICROS_PER_DAY, MICROS_PER_SECOND, QueueName, Spec, Timestamp};
use std::sync::Arc;

/// The key of a row of history.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Period {
    pub minute: Timestamp,
    pub queue: QueueName,
    pub kind: Arc<str>,
}

/// The sums of a row of history.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub enqueued: u64,
    pub taken: u64,
    pub completed: u64,
    pub failed: u64,
    pub dead: u64,
    pub cancelled: u64,
    pub wait_seconds: f64,
    pub run_seconds: f64,
}

impl Period {
    pub fn of(spec: &Spec, now: Timestamp) -> Self {
        let minute = Timestamp(now.0 - now.0.rem_euclid(60 * MICROS_PER_SECOND));
        Self { minute, queue: spec.queue.clone(), kind: spec.kind.clone() }
    }

    pub fn covers(&self, spec: &Spec, now: Timestamp) -> bool {
        (0..60 * MICROS_PER_SECOND).contains(&now.0.saturating_sub(self.minute.0))
            && self.queue == spec.queue
            && self.kind == spec.kind
    }

    /// Minutes before this are no longer kept.
    pub fn horizon(now: Timestamp) -> Timestamp {
        Timestamp(now.0.saturating_sub(30 * MICROS_PER_DAY))
    }
}

impl std::ops::AddAssign for Activity {
    fn add_assign(&mut self, more: Self) {
        self.enqueued += more.enqueued;
        self.taken += more.taken;
        self.completed += more.completed;
        self.failed += more.failed;
        self.dead += more.dead;
        self.cancelled += more.cancelled;
        // In whole microseconds, so that a sum is the same on every node, however it was grouped.
        let add = |one: f64, other: f64| {
            if other == 0.0 { one } else { ((one + other) * 1e6).round() / 1e6 }
        };
        self.wait_seconds = add(self.wait_seconds, more.wait_seconds);
        self.run_seconds = add(self.run_seconds, more.run_seconds);
    }
}
