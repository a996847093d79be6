//! One queue's ready jobs, in the order in which they run.
//!
//! It holds the *plain* jobs, which are those without a strand. Of the rest it has only each
//! strand's offer. In a fair queue, strands of equal priority go by *turn*: one that is taken from
//! gets a new, higher number, and so goes to the back.

use super::by_type::ByType;
use super::labels::Class;
use crate::queue::job::{Job, JobId, Timestamp};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// A ready job's sort key. The least is the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub priority: i64,
    /// For a job that is ahead, when it was enqueued.
    pub run_at: Timestamp,
    pub id: JobId,
}

impl Place {
    pub fn of(job: &Job) -> Self {
        Self { priority: job.spec.full_priority(), run_at: job.queued_at(), id: job.id }
    }

    /// `turn` is 0 unless the queue is fair.
    pub fn rank(self, turn: u64) -> Rank {
        (self.priority, turn, self)
    }
}

/// Orders a queue's offers: by priority, then by turn, then by place.
pub type Rank = (i64, u64, Place);

/// A queue that has ready jobs.
#[derive(Default)]
pub struct Queue {
    /// Those that are not empty. Most queues have one.
    pub lines: SmallVec<[Line; 1]>,
    /// In a fair queue, the jobs without a strand share one turn.
    pub plain_turn: u64,
    /// How many jobs with a strand are ready, blocked or not, for each `run_at`.
    strand_jobs: BTreeMap<Timestamp, u32>,
    /// How many of its jobs are urgent.
    pub urgent: u64,
    /// The best of its other jobs, and then of its suspects, as the maps of all queues' heads have them.
    pub heads: [Option<Place>; 2],
}

/// A queue's ready jobs of one class.
pub struct Line {
    pub class: Class,
    pub plain: ByType<Place>,
    /// The first job of each lane that may run one, with its strand. Those behind it are in the lane.
    pub offers: ByType<(Rank, Arc<str>)>,
}

/// The job in front of a line.
pub struct Front<'a> {
    pub rank: Rank,
    pub class: Class,
    pub kind: &'a Arc<str>,
    pub strand: Option<&'a Arc<str>>,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.offers.is_empty()
    }

    fn front(&self, plain_turn: u64) -> Option<Front<'_>> {
        let class = self.class;
        let plain = self.plain.first().map(|(place, kind)| (place.rank(plain_turn), kind, None));
        let offer = self.offers.first().map(|((rank, strand), kind)| (*rank, kind, Some(strand)));
        let (rank, kind, strand) = plain.into_iter().chain(offer).min_by_key(|(rank, ..)| *rank)?;
        Some(Front { rank, class, kind, strand })
    }
}

impl Queue {
    pub fn line(&mut self, class: Class) -> &mut Line {
        let found = self.lines.iter().position(|line| line.class == class);
        let place = found.unwrap_or_else(|| {
            self.lines.push(Line { class, plain: ByType::default(), offers: ByType::default() });
            self.lines.len() - 1
        });
        &mut self.lines[place]
    }

    /// The next job of the classes that are wanted, whatever the queue's own limits.
    pub fn front(&self, is_fair: bool, is_wanted: impl Fn(Class) -> bool) -> Option<Front<'_>> {
        let lines = self.lines.iter().filter(|line| is_wanted(line.class));
        let fronts = lines.filter_map(|line| line.front(if is_fair { self.plain_turn } else { 0 }));
        fronts.min_by_key(|front| front.rank)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.strand_jobs.is_empty()
    }

    pub fn has_plain(&self) -> bool {
        self.lines.iter().any(|line| !line.plain.is_empty())
    }

    pub fn has_type(&self, kind: &Arc<str>) -> bool {
        self.lines.iter().any(|line| line.plain.has(kind) || line.offers.has(kind))
    }

    /// Looks only at the first job of each type and priority. It leaves out the jobs that are ahead.
    pub fn oldest_ready(&self) -> Option<Timestamp> {
        let lines = self.lines.iter().filter(|line| !line.class.is_ahead);
        let plain = lines.flat_map(|line| line.plain.by_type()).flat_map(|(_, set)| {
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
