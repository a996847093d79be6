//! When the ready jobs that are ahead fell due. Their places say only when they were enqueued, which
//! would make a job that was delayed for a day seem to have waited for a worker that long.

use super::Index;
use crate::queue::job::{JobId, QueueName, Timestamp};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// For each queue that has such a job.
#[derive(Default)]
pub struct Ahead(FxHashMap<QueueName, BTreeSet<(Timestamp, JobId)>>);

impl Ahead {
    pub fn add(&mut self, queue: &QueueName, run_at: Timestamp, id: JobId) {
        self.0.entry(queue.clone()).or_default().insert((run_at, id));
    }

    pub fn remove(&mut self, queue: &QueueName, run_at: Timestamp, id: JobId) {
        let Some(jobs) = self.0.get_mut(queue) else { return };
        jobs.remove(&(run_at, id));
        if jobs.is_empty() {
            self.0.remove(queue);
        }
    }
}

impl Index {
    /// For each queue, the earliest `run_at` of a ready job.
    pub fn oldest_ready(&self) -> BTreeMap<QueueName, Timestamp> {
        let mut oldest = self.queues.oldest_ready();
        let ahead = self.ahead.0.iter().filter_map(|(queue, jobs)| Some((queue, jobs.first()?.0)));
        let aside = self.staged.queues.iter().filter_map(|(queue, it)| Some((queue, it.oldest?)));
        for (queue, run_at) in ahead.chain(aside) {
            let known = oldest.entry(queue.clone()).or_insert(run_at);
            *known = run_at.min(*known);
        }
        oldest
    }
}
