//! One queue's ready jobs, in the order in which they run.

use crate::job::{Job, JobId, QueueName, Timestamp};
use crossbeam_skiplist::SkipSet;
use std::collections::BTreeMap;
use std::ops::Bound;

/// A job's place in line. The least is the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub priority: i32,
    pub run_at: Timestamp,
    pub id: JobId,
}

impl Place {
    pub fn of(job: &Job) -> Self {
        Self { priority: job.spec.priority, run_at: job.progress.run_at, id: job.id }
    }
}

pub struct Queue {
    pub name: QueueName,
    /// The first ready job is kept out of the skiplist, which an idle queue then never touches.
    head: Option<Place>,
    behind_head: SkipSet<Place>,
}

impl Queue {
    pub fn new(name: QueueName) -> Self {
        Self { name, head: None, behind_head: SkipSet::new() }
    }

    pub fn head(&self) -> Option<Place> {
        self.head
    }

    /// Looks only at the first job of each priority.
    pub fn oldest_ready(&self) -> Option<Timestamp> {
        let next_priority = |place: &Place| {
            let last = Place { run_at: Timestamp::INFINITY, id: JobId(u64::MAX), ..*place };
            self.behind_head.lower_bound(Bound::Excluded(&last)).map(|entry| *entry.value())
        };
        std::iter::successors(self.head, next_priority).map(|place| place.run_at).min()
    }

    pub fn add_ready(&mut self, place: Place, heads: &mut BTreeMap<Place, QueueName>) {
        if let Some(head) = self.head {
            self.behind_head.insert(head.max(place));
        }
        if self.head.is_none_or(|head| place < head) {
            self.set_head(Some(place), heads);
        }
    }

    pub fn remove_ready(&mut self, place: Place, heads: &mut BTreeMap<Place, QueueName>) {
        if self.head == Some(place) {
            let next = self.behind_head.pop_front().map(|entry| *entry.value());
            self.set_head(next, heads);
        } else {
            assert!(self.behind_head.remove(&place).is_some(), "a ready job was not in its queue");
        }
    }

    fn set_head(&mut self, head: Option<Place>, heads: &mut BTreeMap<Place, QueueName>) {
        if let Some(old) = std::mem::replace(&mut self.head, head) {
            heads.remove(&old);
        }
        if let Some(head) = head {
            heads.insert(head, self.name.clone());
        }
    }
}
