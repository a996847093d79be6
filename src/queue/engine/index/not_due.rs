//! Scheduled and retrying jobs, with what making them ready needs.
//!
//! Each entry has the job's priority, queue and strand, so a job falls due without its record being
//! read.

use super::{Labels, Place};
use crate::queue::job::{Job, JobId, QueueName, Timestamp};
use crossbeam_skiplist::SkipMap;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The waiting jobs that have not been made ready, soonest first.
#[derive(Default)]
pub struct NotDue {
    /// The number is the job's priority.
    by_time: SkipMap<(Timestamp, JobId), (i32, Arc<Labels>)>,
    /// A queue's jobs without a strand share their labels. The number counts them.
    shared: FxHashMap<QueueName, (Arc<Labels>, u64)>,
}

impl NotDue {
    pub fn add(&mut self, job: &Job) {
        let new = || Arc::new((job.spec.queue.clone(), job.spec.strand.clone()));
        let labels = if job.spec.strand.is_some() {
            new()
        } else {
            let (labels, count) =
                self.shared.entry(job.spec.queue.clone()).or_insert_with(|| (new(), 0));
            *count += 1;
            Arc::clone(labels)
        };
        self.by_time.insert((job.progress.run_at, job.id), (job.spec.priority, labels));
    }

    pub fn remove(&mut self, run_at: Timestamp, id: JobId) -> Option<(Place, Arc<Labels>)> {
        let (priority, labels) = self.by_time.remove(&(run_at, id))?.value().clone();
        if let (queue, None) = &*labels
            && let Some((_, count)) = self.shared.get_mut(queue)
        {
            *count -= 1;
            if *count == 0 {
                self.shared.remove(queue);
            }
        }
        Some((Place { priority, run_at, id }, labels))
    }

    pub fn first(&self) -> Option<(Timestamp, JobId)> {
        self.by_time.front().map(|entry| *entry.key())
    }
}
