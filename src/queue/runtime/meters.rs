//! What has happened since the server started, for its metrics.

use crate::queue::engine::Engine;
use crate::queue::job::{Activity, Histogram, MICROS_PER_SECOND, Period, Timestamp};
use crate::queue::store::Batch;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The most queues, and the most types, that metrics name. A queue costs a monitoring system about 15 series.
pub const MAX_LABELS: usize = 500;
/// One that has been quiet for this long gives up its name.
const MAX_QUIET_MICROS: i64 = 3600 * MICROS_PER_SECOND;

/// Running totals of what jobs have done, and of how long they waited and ran.
#[derive(Clone, Default)]
pub struct Meters {
    pub by_queue: Totals,
    /// Only of the types that have failed.
    pub by_type: Totals,
    pub wait: Histogram,
    pub run: Histogram,
}

/// Sums by name, for a bounded number of names.
#[derive(Clone, Default)]
pub struct Totals {
    /// With the last minute in which each was busy.
    named: FxHashMap<Arc<str>, (Activity, Timestamp)>,
    /// Of the names beyond the limit.
    others: Option<Activity>,
    /// The last minute in which quiet names were looked for.
    swept_minute: Option<Timestamp>,
}

impl Meters {
    /// A copy, with the histograms that the engine keeps.
    pub fn reading<R>(&self, engine: &Engine<R>) -> Self {
        Self { wait: engine.wait_times, run: engine.run_times, ..self.clone() }
    }

    pub fn count_batch(&mut self, batch: &Batch) {
        for (Period { minute, queue, kind }, &more) in batch.history() {
            self.by_queue.count(&queue.0, *minute, more);
            if more.failed > 0 || more.dead > 0 {
                self.by_type.count(kind, *minute, more);
            }
        }
    }
}

impl Totals {
    /// `None` stands for all the names beyond the limit.
    pub fn iter(&self) -> impl Iterator<Item = (Option<&str>, &Activity)> {
        let named = self.named.iter().map(|(name, (sums, _))| (Some(&**name), sums));
        named.chain(self.others.iter().map(|sums| (None, sums)))
    }

    fn count(&mut self, name: &Arc<str>, minute: Timestamp, more: Activity) {
        if let Some((sums, last_busy)) = self.named.get_mut(name) {
            *sums += more;
            *last_busy = minute;
            return;
        }
        if self.swept_minute.replace(minute) != Some(minute) {
            self.named.retain(|_, (_, last_busy)| minute.0 - last_busy.0 < MAX_QUIET_MICROS);
        }
        if self.named.len() < MAX_LABELS {
            self.named.insert(name.clone(), (more, minute));
        } else {
            *self.others.get_or_insert_default() += more;
        }
    }
}
