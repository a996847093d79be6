//! Scheduled and retrying jobs, with what making them ready needs.
//!
//! Each entry has the job's priority and labels, so a job falls due without its record being read.

use super::Place;
use super::labels::{Labels, OwnedLabels};
use crate::queue::job::{Job, JobId, Timestamp};
use crossbeam_skiplist::SkipMap;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The waiting jobs that have not been made ready, soonest first.
#[derive(Default)]
pub struct NotDue {
    by_time: SkipMap<(Timestamp, JobId), Entry>,
    /// Jobs without a strand share their labels. The number counts them.
    shared: FxHashMap<Arc<OwnedLabels>, u64>,
}

#[derive(Clone)]
struct Entry {
    priority: i32,
    is_delayed: bool,
    labels: Arc<OwnedLabels>,
}

impl NotDue {
    pub fn add(&mut self, job: &Job) {
        let own = Labels::of(job).owned();
        let shared = self.shared.get_key_value(&own).map(|(labels, _)| labels.clone());
        let labels = shared.unwrap_or_else(|| Arc::new(own));
        if labels.strand.is_none() {
            *self.shared.entry(labels.clone()).or_default() += 1;
        }
        let entry =
            Entry { priority: job.spec.priority, is_delayed: job.progress.is_delayed, labels };
        self.by_time.insert((job.progress.run_at, job.id), entry);
    }

    pub fn remove(&mut self, run_at: Timestamp, id: JobId) -> Option<(Place, Arc<OwnedLabels>)> {
        let Entry { priority, labels, .. } = self.by_time.remove(&(run_at, id))?.value().clone();
        if let Some(count) = self.shared.get_mut(&labels) {
            *count -= 1;
            if *count == 0 {
                self.shared.remove(&labels);
            }
        }
        Some((Place { priority, run_at, id }, labels))
    }

    pub fn first(&self) -> Option<(Timestamp, JobId)> {
        self.by_time.front().map(|entry| *entry.key())
    }

    /// Soonest first.
    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, JobId, Arc<OwnedLabels>)> {
        self.by_time
            .iter()
            .map(|entry| (entry.key().0, entry.key().1, entry.value().labels.clone()))
    }

    pub fn strands(&self) -> impl Iterator<Item = (JobId, Option<Arc<str>>)> {
        self.by_time.iter().map(|entry| (entry.key().1, entry.value().labels.strand.clone()))
    }

    /// The jobs that wait for a span of time, and not for a time of day.
    pub fn delayed(&self) -> Vec<JobId> {
        let delayed = self.by_time.iter().filter(|entry| entry.value().is_delayed);
        delayed.map(|entry| entry.key().1).collect()
    }
}
