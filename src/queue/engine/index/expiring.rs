//! The waiting and pending jobs that have an `expires_at`, by queue.

use crate::queue::job::{JobId, QueueName, Timestamp};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Each queue's jobs in order of expiry.
#[derive(Default)]
pub struct Expiring {
    by_queue: FxHashMap<QueueName, Jobs>,
    /// The first expiry of each queue that is not overdue.
    firsts: BTreeSet<(Timestamp, QueueName)>,
}

#[derive(Default)]
struct Jobs {
    by_time: BTreeSet<(Timestamp, JobId)>,
    /// Whether the engine knows that some have expired, and is working through them.
    is_overdue: bool,
}

impl Jobs {
    fn listed_at(&self) -> Option<Timestamp> {
        self.by_time.first().filter(|_| !self.is_overdue).map(|(at, _)| *at)
    }
}

impl Expiring {
    pub fn add(&mut self, queue: &QueueName, at: Timestamp, id: JobId) {
        self.change(queue, |jobs| {
            jobs.by_time.insert((at, id));
        });
    }

    pub fn remove(&mut self, queue: &QueueName, at: Timestamp, id: JobId) {
        self.change(queue, |jobs| {
            jobs.by_time.remove(&(at, id));
        });
    }

    pub fn set_overdue(&mut self, queue: &QueueName, is_overdue: bool) {
        self.change(queue, |jobs| jobs.is_overdue = is_overdue);
    }

    /// Among the queues that are not overdue.
    pub fn first(&self) -> Option<&(Timestamp, QueueName)> {
        self.firsts.first()
    }

    pub fn first_expired_in(&self, queue: &QueueName, now: Timestamp) -> Option<JobId> {
        self.by_queue.get(queue)?.by_time.first().filter(|(at, _)| *at <= now).map(|(_, id)| *id)
    }

    fn change(&mut self, queue: &QueueName, change: impl FnOnce(&mut Jobs)) {
        let jobs = self.by_queue.entry(queue.clone()).or_default();
        let before = jobs.listed_at();
        change(jobs);
        let after = jobs.listed_at();
        if jobs.by_time.is_empty() && !jobs.is_overdue {
            self.by_queue.remove(queue);
        }
        if before != after {
            if let Some(at) = before {
                self.firsts.remove(&(at, queue.clone()));
            }
            self.firsts.extend(after.map(|at| (at, queue.clone())));
        }
    }
}
