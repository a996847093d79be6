//! One queue's ready jobs, in the order in which they run.
//!
//! It holds the *plain* jobs, which are those without a strand. Of the rest it has only each
//! strand's offer. In a fair queue, strands of equal priority go by *turn*: one that is taken from
//! gets a new, higher number, and so goes to the back.

use super::by_type::ByType;
use crate::queue::job::{Job, JobId, Timestamp};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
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
    /// Its other jobs, and then its suspects, which not every worker may have.
    pub lines: [Line; 2],
    /// In a fair queue, the jobs without a strand share one turn.
    pub plain_turn: u64,
    /// How many jobs with a strand are ready, blocked or not, for each `run_at`.
    strand_jobs: BTreeMap<Timestamp, u32>,
}

/// Ready jobs that any one worker may have all of, or none.
#[derive(Default)]
pub struct Line {
    pub plain: ByType<Place>,
    /// The first job of each lane that may run one, with its strand. Those behind it are in the lane.
    pub offers: ByType<(Rank, Arc<str>)>,
    /// What a worker would get, as the map of all queues' heads has it.
    pub head: Option<Place>,
}

/// The job in front of a line, with its type and its strand.
pub type Front<'a> = (Place, &'a Arc<str>, Option<&'a Arc<str>>);

impl Line {
    /// Whatever the queue's own limits. `plain_turn` is 0 unless the queue is fair.
    pub fn front(&self, plain_turn: u64) -> Option<Front<'_>> {
        let plain = self.plain.first();
        match self.offers.first() {
            Some(((rank, strand), kind))
                if plain.is_none_or(|(place, _)| *rank < place.rank(plain_turn)) =>
            {
                Some((rank.2, kind, Some(strand)))
            }
            _ => plain.map(|(place, kind)| (*place, kind, None)),
        }
    }
}

impl Queue {
    pub fn line(&mut self, is_suspect: bool) -> &mut Line {
        &mut self.lines[usize::from(is_suspect)]
    }

    pub fn is_empty(&self) -> bool {
        !self.has_plain()
            && self.strand_jobs.is_empty()
            && self.lines.iter().all(|line| line.offers.is_empty())
    }

    pub fn has_plain(&self) -> bool {
        self.lines.iter().any(|line| !line.plain.is_empty())
    }

    /// Looks only at the first job of each type and priority.
    pub fn oldest_ready(&self) -> Option<Timestamp> {
        let plain = self.lines.iter().flat_map(|line| line.plain.sets()).flat_map(|set| {
            std::iter::successors(set.first(), |place| {
                set.next_after(&Place {
                    run_at: Timestamp::INFINITY,
                    id: JobId(u64::MAX),
                    ..**place
                })
            })
        });
        plain.map(|place| place.run_at).chain(self.strand_jobs.keys().next().copied()).min()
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
