//! Scheduled and retrying jobs, with what making them ready needs.
//!
//! Each entry has the job's priority and labels, so a job falls due without its record being read.

use super::Place;
use super::labels::{Labels, OwnedLabels};
use crate::queue::job::{Job, JobId, Status, Timestamp};
use crossbeam_skiplist::SkipMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The waiting jobs that have not been made ready, soonest first.
#[derive(Default)]
pub struct NotDue {
    /// The scheduled jobs, and then the retrying ones, so that many of one never hide the other.
    by_time: [SkipMap<(Timestamp, JobId), Entry>; 2],
    /// Jobs without a strand share their labels. The number counts them.
    shared: FxHashMap<Arc<OwnedLabels>, u64>,
    /// The places that do not follow from an entry. Few jobs have one, and entries stay small.
    other_places: FxHashMap<JobId, Place>,
}

#[derive(Clone)]
struct Entry {
    priority: i32,
    is_delayed: bool,
    labels: Arc<OwnedLabels>,
}

impl NotDue {
    pub fn add(&mut self, job: &Job, retrying: bool) {
        let own = Labels::of(job).owned();
        let shared = self.shared.get_key_value(&own).map(|(labels, _)| labels.clone());
        let labels = shared.unwrap_or_else(|| Arc::new(own));
        if labels.strand.is_none() {
            *self.shared.entry(labels.clone()).or_default() += 1;
        }
        let place = Place::of(job);
        if (place.priority, place.run_at) != (job.spec.priority.into(), job.progress.run_at) {
            self.other_places.insert(job.id, place);
        }
        let entry =
            Entry { priority: job.spec.priority, is_delayed: job.progress.is_delayed, labels };
        self.by_time[usize::from(retrying)].insert((job.progress.run_at, job.id), entry);
    }

    pub fn remove(&mut self, run_at: Timestamp, id: JobId) -> Option<(Place, Arc<OwnedLabels>)> {
        let entry = self.by_time.iter().find_map(|jobs| jobs.remove(&(run_at, id)))?;
        let Entry { priority, labels, .. } = entry.value().clone();
        if let Some(count) = self.shared.get_mut(&labels) {
            *count -= 1;
            if *count == 0 {
                self.shared.remove(&labels);
            }
        }
        let place = self.other_places.remove(&id);
        Some((place.unwrap_or(Place { priority: priority.into(), run_at, id }), labels))
    }

    pub fn first(&self) -> Option<(Timestamp, JobId)> {
        self.by_time.iter().filter_map(|jobs| Some(*jobs.front()?.key())).min()
    }

    /// The jobs that have one of these statuses, soonest first.
    pub fn iter(
        &self,
        statuses: &BTreeSet<Status>,
    ) -> impl Iterator<Item = (Timestamp, JobId, Arc<OwnedLabels>)> {
        let by_status = [Status::Scheduled, Status::Retrying].into_iter().zip(&self.by_time);
        let chosen = by_status.filter(|(status, _)| statuses.contains(status));
        let entries = chosen.map(|(_, jobs)| jobs).kmerge_by(|a, b| a.key() < b.key());
        entries.map(|entry| (entry.key().0, entry.key().1, entry.value().labels.clone()))
    }

    pub fn strands(&self) -> impl Iterator<Item = (JobId, Option<Arc<str>>)> {
        self.by_time
            .iter()
            .flatten()
            .map(|entry| (entry.key().1, entry.value().labels.strand.clone()))
    }

    /// The jobs that wait for a span of time, and not for a time of day.
    pub fn delayed(&self) -> Vec<JobId> {
        let delayed = self.by_time.iter().flatten().filter(|entry| entry.value().is_delayed);
        delayed.map(|entry| entry.key().1).collect()
    }
}
