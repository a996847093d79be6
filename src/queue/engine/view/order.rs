//! The first jobs in an order, without reading the rest.
//!
//! The indexes do not give an order exactly. They give *candidates*, each with a *bound*: a key that no
//! later candidate sorts before. A query sorts those that it accepts, and stops reading once it has
//! enough that are within the bound.

use super::filter::allows;
use super::find::{MAX_CHUNK_IDS, MAX_QUICK_LIST, growing_chunks};
use super::{CommittedView, Direction, Items, JobFilter};
use crate::queue::job::{Job, JobId, QueueName, Status, Timestamp};
use crate::queue::store::Result;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The orders that an index serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOrder {
    /// By id, backwards.
    Newest,
    /// By priority, `run_at` and id.
    Urgency,
    /// As workers get them. That differs for the jobs that keep their places.
    Delivery,
    /// By `run_at` and id.
    Due,
    /// By `finished_at` and id, both backwards. The unfinished come first or last.
    LatestFinished { is_unfinished_first: bool },
    /// Only finished jobs, by when their retention starts and by id.
    LongestKept,
}

/// A place in an order. The least is first.
pub type OrderKey = [i64; 3];

/// A job to consider, or only word that the bound has moved.
pub struct Candidate<T> {
    pub item: Option<T>,
    pub bound: OrderKey,
}

/// Asks for the first jobs of an index that a view cannot share, as it is not copied on write: the
/// ready jobs by urgency, or those that are not due by time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrontQuery {
    pub order: JobOrder,
    pub queues: Option<BTreeSet<QueueName>>,
    pub kinds: Option<BTreeSet<Arc<str>>>,
    pub statuses: BTreeSet<Status>,
    /// The most jobs to list.
    pub size: usize,
}

/// The answer, as of the view's own commit.
pub struct Front {
    /// Each with a key that neither it nor a later one sorts before. Some may not match.
    pub jobs: Vec<(OrderKey, JobId)>,
    /// No match that is left out comes before this. `None` if none is left out.
    pub end: Option<OrderKey>,
}

/// Enough for many pages, or for one after a condition has rejected most.
const FRONT_SIZE: usize = 2048;
const NO_BOUND: OrderKey = [i64::MIN; 3];

impl JobOrder {
    pub fn key(self, job: &Job) -> OrderKey {
        let (id, run_at) = (job.id.0.cast_signed(), job.progress.run_at.0);
        match (self, job.finished()) {
            (Self::Newest, _) => [-id, 0, 0],
            (Self::Urgency, _) => [job.spec.priority.into(), run_at, id],
            (Self::Delivery, _) => [job.spec.full_priority(), job.queued_at().0, id],
            (Self::LongestKept, _) => [job.kept_from().map_or(i64::MAX, |(_, at)| at.0), id, 0],
            (Self::Due, _) => [run_at, id, 0],
            (Self::LatestFinished { .. }, Some((_, at))) => finished_key(at, job.id),
            (Self::LatestFinished { is_unfinished_first: true }, None) => [i64::MIN, -id, 0],
            (Self::LatestFinished { is_unfinished_first: false }, None) => [i64::MAX, -id, 0],
        }
    }
}

fn finished_key(at: Timestamp, id: JobId) -> OrderKey {
    [!at.0, -id.0.cast_signed(), 0]
}

impl FrontQuery {
    /// `None` if no such index would help.
    pub fn of(order: JobOrder, filter: &JobFilter) -> Option<Self> {
        let indexed: &[Status] = match order {
            JobOrder::Urgency | JobOrder::Delivery => &[Status::Ready],
            JobOrder::Due => &[Status::Scheduled, Status::Retrying],
            _ => &[],
        };
        let statuses: BTreeSet<_> =
            indexed.iter().copied().filter(|status| allows(&filter.statuses, status)).collect();
        let (queues, kinds) = (filter.queues.clone(), filter.kinds.clone());
        (!statuses.is_empty()).then_some(Self { order, queues, kinds, statuses, size: FRONT_SIZE })
    }

    /// For the jobs that a take with this filter would get first. `None` if few pass the filter.
    pub fn for_take(filter: &JobFilter) -> Option<Self> {
        Self::of(JobOrder::Delivery, filter).filter(|_| !filter.is_narrow())
    }

    pub fn accepts(&self, queue: &QueueName, kind: &Arc<str>) -> bool {
        allows(&self.queues, queue) && allows(&self.kinds, kind)
    }
}

impl CommittedView {
    /// `None` unless it was asked for with the view, and was quick to list.
    pub fn front(&self, query: &FrontQuery) -> Option<&Front> {
        self.fronts.iter().find(|(asked, _)| asked == query).map(|(_, front)| &**front)
    }

    /// Every job that may match, with bounds as tight as the indexes allow.
    pub fn candidates(&self, filter: &JobFilter, order: JobOrder) -> Result<Items<Candidate<Job>>> {
        let asked = FrontQuery::of(order, filter);
        let front = self.fronts.iter().find(|(query, _)| Some(query) == asked.as_ref());
        Ok(match (order, front) {
            (JobOrder::Newest, _) => self.newest_first(filter, order)?,
            _ if filter.is_narrow() => self.unordered(filter, NO_BOUND)?,
            (JobOrder::LongestKept, _) => self.longest_kept(filter),
            (JobOrder::LatestFinished { is_unfinished_first }, _) => {
                let unfinished = filter.with_statuses(|status| status.outcome().is_none());
                let parts = [self.newest_first(&unfinished, order)?, self.latest_finished(filter)];
                let parts = parts.into_iter();
                if is_unfinished_first {
                    Box::new(parts.flatten())
                } else {
                    Box::new(parts.rev().flatten())
                }
            }
            (_, Some((query, front))) if self.kept_count(filter) <= MAX_QUICK_LIST => {
                self.front_first(filter, query, front)?
            }
            _ => self.unordered(filter, NO_BOUND)?,
        })
    }

    fn unordered(&self, filter: &JobFilter, bound: OrderKey) -> Result<Items<Candidate<Job>>> {
        let jobs = self.records(filter, Direction::Oldest)?.map(|job| job?.decode());
        Ok(Box::new(jobs.map_ok(move |job| Candidate { item: Some(job), bound })))
    }

    /// For jobs whose keys fall as their ids rise.
    fn newest_first(&self, filter: &JobFilter, order: JobOrder) -> Result<Items<Candidate<Job>>> {
        let jobs = self.records(filter, Direction::Newest)?.map(|job| job?.decode());
        Ok(Box::new(jobs.map_ok(move |job| Candidate { bound: order.key(&job), item: Some(job) })))
    }

    /// A job is listed by when its retention starts, which is never before it finished.
    fn latest_finished(&self, filter: &JobFilter) -> Items<Candidate<Job>> {
        let lists = self.lists(filter).into_iter().map(|(queue, outcome, from)| {
            let groups = self.snapshot.finished_groups_backwards(&queue, outcome, from);
            let keyed = |(at, ids): (_, Vec<_>)| {
                ids.into_iter().rev().map(move |id| (finished_key(at, id), id))
            };
            groups.map_ok(keyed).flatten_ok()
        });
        // A fault comes out as soon as it is met.
        let merged = lists.kmerge_by(|one, other| one.as_ref().ok() < other.as_ref().ok());
        self.read_bounded(merged)
    }

    fn longest_kept(&self, filter: &JobFilter) -> Items<Candidate<Job>> {
        let lists = self.lists(filter).into_iter().map(|(queue, outcome, from)| {
            let keyed = |(at, ids): (Timestamp, Vec<JobId>)| {
                ids.into_iter().map(move |id| ([at.0, id.0.cast_signed(), 0], id))
            };
            self.snapshot.finished_groups(&queue, outcome, from).map_ok(keyed).flatten_ok()
        });
        self.read_bounded(lists.kmerge_by(|one, other| one.as_ref().ok() < other.as_ref().ok()))
    }

    fn front_first(
        &self,
        filter: &JobFilter,
        query: &FrontQuery,
        front: &Arc<Front>,
    ) -> Result<Items<Candidate<Job>>> {
        let others =
            self.unordered(&filter.with_statuses(|it| !query.statuses.contains(&it)), NO_BOUND)?;
        let listed = self.read_bounded(front.jobs.clone().into_iter().map(Ok));
        let (view, front) = (self.clone(), front.clone());
        let indexed = filter.with_statuses(|status| query.statuses.contains(&status));
        let rest = front.end.into_iter().flat_map(move |end| {
            let listed: BTreeSet<_> = front.jobs.iter().map(|&(_, id)| id).collect();
            let is_left_out = move |it: &Candidate<Job>| {
                it.item.as_ref().is_some_and(|job| !listed.contains(&job.id))
            };
            let rest = view
                .unordered(&indexed, end)
                .unwrap_or_else(|fault| Box::new(std::iter::once(Err(fault))));
            rest.filter_ok(is_left_out)
        });
        Ok(Box::new(others.chain(listed).chain(rest)))
    }

    /// Each id comes with a key that neither its job nor a later one sorts before.
    fn read_bounded(
        &self,
        ids: impl Iterator<Item = Result<(OrderKey, JobId)>> + Send + 'static,
    ) -> Items<Candidate<Job>> {
        let snapshot = self.snapshot.clone();
        let read = move |chunk: Result<Vec<(OrderKey, JobId)>>| {
            let chunk = chunk?;
            let [first, last] =
                [chunk.first(), chunk.last()].map(|it| it.map_or(NO_BOUND, |it| it.0));
            let ids = chunk.iter().map(|it| it.1).sorted_unstable().collect();
            let jobs: Vec<_> = snapshot.jobs_among(ids).map(|job| job?.decode()).try_collect()?;
            let jobs = jobs.into_iter().map(move |job| Candidate { item: Some(job), bound: first });
            Ok(jobs.chain([Candidate { item: None, bound: last }]))
        };
        Box::new(growing_chunks(ids, MAX_CHUNK_IDS).map(read).flatten_ok())
    }
}
