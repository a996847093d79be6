//! What has happened since the server started, for its metrics.

use crate::queue::engine::Engine;
use crate::queue::job::{Activity, Histogram, MICROS_PER_SECOND, Period, QueueName, Timestamp};
use crate::queue::store::Batch;
use rustc_hash::FxHashMap;

/// The most queues that metrics name. Each costs a monitoring system about 15 series.
pub const MAX_NAMED_QUEUES: usize = 500;
/// A queue that has been quiet for this long gives up its name.
const MAX_QUIET_MICROS: i64 = 3600 * MICROS_PER_SECOND;

/// Running totals of what jobs have done, and of how long they waited and ran.
#[derive(Clone, Default)]
pub struct Meters {
    /// With the last minute in which each was busy.
    pub by_queue: FxHashMap<QueueName, (Activity, Timestamp)>,
    /// Of the queues beyond the limit.
    pub others: Option<Activity>,
    /// The last minute in which quiet queues were looked for.
    swept_minute: Option<Timestamp>,
    pub wait: Histogram,
    pub run: Histogram,
}

impl Meters {
    /// A copy, with the histograms that the engine keeps.
    pub fn reading<R>(&self, engine: &Engine<R>) -> Self {
        Self { wait: engine.wait_times, run: engine.run_times, ..self.clone() }
    }

    pub fn count_batch(&mut self, batch: &Batch) {
        for (period, &more) in batch.history() {
            self.count(period, more);
        }
    }

    fn count(&mut self, Period { minute, queue, .. }: &Period, more: Activity) {
        if let Some((sums, last_busy)) = self.by_queue.get_mut(queue) {
            *sums += more;
            *last_busy = *minute;
            return;
        }
        if self.swept_minute.replace(*minute) != Some(*minute) {
            self.by_queue.retain(|_, (_, last_busy)| minute.0 - last_busy.0 < MAX_QUIET_MICROS);
        }
        if self.by_queue.len() < MAX_NAMED_QUEUES {
            self.by_queue.insert(queue.clone(), (more, *minute));
        } else {
            *self.others.get_or_insert_default() += more;
        }
    }
}
