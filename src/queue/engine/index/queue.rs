//! One queue's ready jobs, in the order in which they run.
//!
//! It holds the *plain* jobs, which are those without a strand. Of the rest it has only each
//! strand's offer. In a fair queue, strands of equal priority go by *turn*: one that is taken from
//! gets a new, higher number, and so goes to the back.

use crate::queue::job::{Job, JobId, Timestamp};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A ready job's sort key. The least is the most urgent.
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

    /// `turn` is 0 unless the queue is fair.
    pub fn rank(self, turn: u64) -> Rank {
        (self.priority, turn, self)
    }
}

/// Orders a queue's offers: by priority, then by turn, then by place.
pub type Rank = (i32, u64, Place);

/// A queue that has ready jobs.
#[derive(Default)]
pub struct Queue {
    /// The first job without a strand is kept out of the set, so that an idle queue allocates none.
    first_plain: Option<Place>,
    other_plain: BTreeSet<Place>,
    /// In a fair queue, the jobs without a strand share one turn.
    pub plain_turn: u64,
    /// The first job of each strand that may run one. Those behind it are with their strand.
    pub offers: BTreeMap<Rank, Arc<str>>,
    /// How many jobs with a strand are ready, blocked or not, for each `run_at`.
    strand_jobs: BTreeMap<Timestamp, u32>,
    /// What a worker would get, as the map of all queues' heads has it.
    pub head: Option<Place>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.first_plain.is_none() && self.strand_jobs.is_empty() && self.offers.is_empty()
    }

    pub fn has_plain(&self) -> bool {
        self.first_plain.is_some()
    }

    /// The next job, whatever the queue's own limits, and its strand.
    pub fn first(&self, is_fair: bool) -> Option<(Place, Option<&Arc<str>>)> {
        let plain =
            self.first_plain.map(|place| place.rank(if is_fair { self.plain_turn } else { 0 }));
        match self.offers.first_key_value() {
            Some((rank, strand)) if plain.is_none_or(|plain| *rank < plain) => {
                Some((rank.2, Some(strand)))
            }
            _ => self.first_plain.map(|place| (place, None)),
        }
    }

    /// Looks only at the first job of each priority.
    pub fn oldest_ready(&self) -> Option<Timestamp> {
        let next_priority = |place: &Place| {
            let last = Place { run_at: Timestamp::INFINITY, id: JobId(u64::MAX), ..*place };
            self.other_plain.range(last..).next().copied()
        };
        let plain =
            std::iter::successors(self.first_plain, next_priority).map(|place| place.run_at);
        plain.chain(self.strand_jobs.keys().next().copied()).min()
    }

    pub fn add_plain(&mut self, place: Place) {
        match self.first_plain {
            Some(first) => {
                self.other_plain.insert(first.max(place));
                self.first_plain = Some(first.min(place));
            }
            None => self.first_plain = Some(place),
        }
    }

    pub fn remove_plain(&mut self, place: Place) {
        if self.first_plain == Some(place) {
            self.first_plain = self.other_plain.pop_first();
        } else {
            assert!(self.other_plain.remove(&place), "a ready job was not in its queue");
        }
    }

    pub fn add_strand_job(&mut self, run_at: Timestamp) {
        *self.strand_jobs.entry(run_at).or_default() += 1;
    }

    pub fn remove_strand_job(&mut self, run_at: Timestamp) {
        match self.strand_jobs.entry(run_at) {
            Entry::Occupied(mut count) if *count.get() > 1 => *count.get_mut() -= 1,
            Entry::Occupied(count) => {
                count.remove();
            }
            Entry::Vacant(_) => unreachable!("a ready job was not counted in its queue"),
        }
    }
}
