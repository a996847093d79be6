//! What has happened since the server started, for its metrics.

use crate::queue::engine::Engine;
use crate::queue::job::{Activity, DatabaseId, Histogram, MICROS_PER_SECOND, Period, Timestamp};
use crate::queue::store::Batch;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The most queues, and the most types, that metrics name in all databases together. A queue costs a
/// monitoring system about 15 series.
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
    named: FxHashMap<(DatabaseId, Arc<str>), (Activity, Timestamp)>,
    /// Of each database's names beyond the limit.
    others: FxHashMap<DatabaseId, Activity>,
    /// The last minute in which quiet names were looked for.
    swept_minute: Option<Timestamp>,
}

impl Meters {
    /// A copy, with the histograms that the engine keeps.
    pub fn reading<R>(&self, engine: &Engine<R>) -> Self {
        Self { wait: engine.wait_times, run: engine.run_times, ..self.clone() }
    }

    pub fn count_batch(&mut self, batch: &Batch) {
        for &(database, ref section) in &batch.sections {
            for (Period { minute, queue, kind }, &more) in section.history() {
                self.by_queue.count((database, queue.0.clone()), *minute, more);
                if more.failed > 0 || more.dead > 0 {
                    self.by_type.count((database, kind.clone()), *minute, more);
                }
            }
        }
        for &database in &batch.dropped {
            self.by_queue.forget(database);
            self.by_type.forget(database);
        }
    }
}

impl Totals {
    /// `None` stands for all the names beyond the limit.
    pub fn iter(&self) -> impl Iterator<Item = (DatabaseId, Option<&str>, &Activity)> {
        let named = self.named.iter().map(|((id, name), (sums, _))| (*id, Some(&**name), sums));
        named.chain(self.others.iter().map(|(id, sums)| (*id, None, sums)))
    }

    fn forget(&mut self, database: DatabaseId) {
        self.named.retain(|(id, _), _| *id != database);
        self.others.remove(&database);
    }

    fn count(&mut self, name: (DatabaseId, Arc<str>), minute: Timestamp, more: Activity) {
        if let Some((sums, last_busy)) = self.named.get_mut(&name) {
            *sums += more;
            *last_busy = minute;
            return;
        }
        if self.swept_minute.replace(minute) != Some(minute) {
            self.named.retain(|_, (_, last_busy)| minute.0 - last_busy.0 < MAX_QUIET_MICROS);
        }
        if self.named.len() < MAX_LABELS {
            self.named.insert(name, (more, minute));
        } else {
            *self.others.entry(name.0).or_default() += more;
        }
    }
}
