//! The one place where the time of day is read.

use crate::queue::job::{ClockStep, Timestamp};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A smaller jump is let through, as the two clocks of some systems drift apart.
const MIN_STEP_MICROS: i64 = 100_000;
/// Two reads that are further apart than this were interrupted, and say nothing of a step.
const MAX_READ_GAP: Duration = Duration::from_millis(1);

/// The time of day. It can jump either way.
pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_microsecond())
}

/// The time of day for an engine. It does not jump until [`Self::take_step`] has told of the step.
#[derive(Clone)]
pub struct Clock {
    source: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// One instant, by the clock that never jumps and by the source.
    base: (Instant, Timestamp),
}

impl Default for Clock {
    fn default() -> Self {
        Self::new(now)
    }
}

impl Clock {
    pub fn new(source: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { base: (Instant::now(), source()), source: Arc::new(source) }
    }

    pub fn now(&self) -> Timestamp {
        let (instant, time) = self.read();
        self.step_at(instant, time).map_or(time, |step| ClockStep(-step.0).move_along(time))
    }

    /// The time of day, and the step that it has made since the last call, if any.
    pub fn take_step(&mut self) -> (Timestamp, Option<ClockStep>) {
        let (instant, time) = self.read();
        let step = self.step_at(instant, time);
        self.base = (instant, time);
        (time, step)
    }

    fn read(&self) -> (Instant, Timestamp) {
        loop {
            let (instant, time) = (Instant::now(), (self.source)());
            if instant.elapsed() <= MAX_READ_GAP {
                return (instant, time);
            }
        }
    }

    fn step_at(&self, instant: Instant, time: Timestamp) -> Option<ClockStep> {
        let expected = self.base.1.after(instant.duration_since(self.base.0));
        Some(ClockStep(time.0 - expected.0)).filter(|step| step.0.abs() >= MIN_STEP_MICROS)
    }
}
