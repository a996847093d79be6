//! Chooses how to find the jobs that may match a filter.
//!
//! Unfinished jobs are in id sets in memory, and finished ones in the store's lists by queue and outcome.
//! Those give a queue's or a status's jobs exactly, but a long list is slow to read. The store's
//! summaries serve the other labels, and can be read from either end, a little at a time.

use super::filter::allows;
use super::{CommittedView, Items, JobFilter, named};
use crate::queue::job::{JobId, Outcome, QueueName, Status, Timestamp};
use crate::queue::store::flow_keys::{self, Link};
use crate::queue::store::{Result, StoredJob, Stretch, Tally};
use itertools::Itertools;
use roaring::{MultiOps, RoaringTreemap};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Reading a list of more finished jobs than this takes over 50 ms.
pub(super) const MAX_QUICK_LIST: u64 = 100_000;
/// This many jobs are read sooner than the summaries that could rule them out.
const FEW_JOBS: u64 = 2000;
/// Each job that has yet to be decoded may hold a block of the store in memory.
const MAX_HELD_JOBS: usize = 128;
/// This many ids are sorted at a time, so that their jobs are read in order.
pub(super) const MAX_CHUNK_IDS: usize = 1024;

/// The order in which jobs are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Oldest,
    Newest,
    /// Whichever has the first few come soonest.
    Any,
}

impl CommittedView {
    /// The stored jobs that may match.
    pub fn records(&self, filter: &JobFilter, direction: Direction) -> Result<Items<StoredJob>> {
        if self.scans_all(filter, direction) {
            return Ok(Box::new(self.snapshot.stored_jobs(filter.id_range.clone())));
        }
        let is_listed = filter.is_listed();
        let ids: Items<JobId> = if filter.id_range.is_empty() {
            Box::new(std::iter::empty())
        } else if let Some(ids) = &filter.ids {
            in_order(ids.iter().map(|id| id.0).collect(), filter, direction)
        } else if let Some(flows) = &filter.flows {
            let members = self.members(flows, &filter.steps);
            match direction {
                Direction::Any => Box::new(members),
                _ => in_order(members.map_ok(|id| id.0).try_collect()?, filter, direction),
            }
        } else if is_listed && direction == Direction::Any && !filter.has_labels() {
            let unfinished = self.unfinished(filter).into_iter().map(|id| Ok(JobId(id)));
            Box::new(unfinished.chain(self.finished(filter)))
        } else if is_listed && self.is_worth_listing(filter, direction) {
            self.listed(filter, direction)?
        } else {
            // The summaries know no status, but the unfinished jobs of a wrong one need not be read.
            let unwanted = self.unfinished(&JobFilter::default()) - self.unfinished(filter);
            Box::new(self.search(filter, direction).filter_ok(move |id| !unwanted.contains(id.0)))
        };
        Ok(self.read(ids, direction))
    }

    /// The same jobs, for a reader that wants only their headings. One that wants only a few adds
    /// nothing to the store's cache of those.
    pub fn headings(
        &self,
        filter: &JobFilter,
        direction: Direction,
        wants_payloads: bool,
    ) -> Result<Items<Stretch>> {
        if direction == Direction::Oldest && self.scans_all(filter, direction) {
            return Ok(Box::new(self.snapshot.headings(filter.id_range.clone(), wants_payloads)));
        }
        Ok(Box::new(self.records(filter, direction)?.map_ok(Stretch::Job)))
    }

    /// Whether to read every job of the filter's range of ids, and no index.
    fn scans_all(&self, filter: &JobFilter, direction: Direction) -> bool {
        if filter.id_range.is_empty() || !filter.is_only_listed() {
            return false;
        }
        match direction {
            Direction::Newest => false,
            _ if !filter.is_listed() => true,
            Direction::Any => false,
            // The lists of finished jobs are in order of time, so all would be read before any job.
            Direction::Oldest => self.kept_count(filter) > FEW_JOBS && self.is_broad(filter),
        }
    }

    /// Whether it goes only by queue and status, and a large share of all jobs match.
    pub fn is_broad(&self, filter: &JobFilter) -> bool {
        if !filter.is_only_listed() {
            return false;
        }
        let count = |filter| self.unfinished(filter).len() + self.kept_count(filter);
        let (all, matching) = (JobFilter::default(), count(filter));
        matching > FEW_JOBS && matching > count(&all) / 4
    }

    fn is_worth_listing(&self, filter: &JobFilter, direction: Direction) -> bool {
        let wants_all = direction != Direction::Newest && !filter.has_labels();
        wants_all || self.kept_count(filter) <= MAX_QUICK_LIST
    }

    fn listed(&self, filter: &JobFilter, direction: Direction) -> Result<Items<JobId>> {
        let mut ids = self.unfinished(filter);
        self.finished(filter).process_results(|finished| ids.extend(finished.map(|id| id.0)))?;
        // Only unfinished jobs are listed by type.
        let has_other_types = filter.kinds.is_some() && self.kept_count(filter) > FEW_JOBS;
        if ids.len() > FEW_JOBS && (filter.has_labels() || filter.has_times() || has_other_types) {
            return Ok(Box::new(
                self.search(filter, direction).filter_ok(move |id| ids.contains(id.0)),
            ));
        }
        Ok(in_order(ids, filter, direction))
    }

    fn search(
        &self,
        filter: &JobFilter,
        direction: Direction,
    ) -> impl Iterator<Item = Result<JobId>> + Send + use<> {
        let range = filter.id_range.clone();
        let ids = self.snapshot.search(filter.sought(), &range, direction == Direction::Newest);
        ids.filter_ok(move |id| range.contains(id))
    }

    /// The jobs of these steps, or of all, in these flows.
    fn members(
        &self,
        flows: &BTreeSet<Arc<str>>,
        steps: &Option<BTreeSet<Arc<str>>>,
    ) -> impl Iterator<Item = Result<JobId>> + Send + use<> {
        let steps =
            steps.as_ref().map_or(vec![None], |all| all.iter().cloned().map(Some).collect());
        let snapshot = self.snapshot.clone();
        let links =
            flows.clone().into_iter().cartesian_product(steps).flat_map(move |(flow, step)| {
                snapshot.flow_records(&flow_keys::links(&flow, Link::Member, step.as_deref()))
            });
        links.map(|link| flow_keys::linked_job(&link?.0))
    }

    fn read(&self, ids: Items<JobId>, direction: Direction) -> Items<StoredJob> {
        let snapshot = self.snapshot.clone();
        if direction == Direction::Newest {
            let read = move |ids: Vec<_>| {
                snapshot.jobs_among(ids.into_iter().rev().collect()).collect_vec().into_iter().rev()
            };
            let chunks = growing_chunks(ids, MAX_HELD_JOBS);
            return Box::new(chunks.map_ok(read).flatten_ok().map(|job| job?));
        }
        let read = move |ids: Vec<_>| snapshot.jobs_among(ids.into_iter().sorted().collect());
        Box::new(growing_chunks(ids, MAX_CHUNK_IDS).map_ok(read).flatten_ok().map(|job| job?))
    }

    fn unfinished(&self, filter: &JobFilter) -> RoaringTreemap {
        let mut ids =
            named(&self.index_state.by_queue, &filter.queues).map(|(_, ids)| ids.bits()).union();
        if filter.kinds.is_some() {
            ids &=
                named(&self.index_state.by_type, &filter.kinds).map(|(_, ids)| ids.bits()).union();
        }
        let is_wanted = |status| allows(&filter.statuses, &status);
        if Status::UNFINISHED.into_iter().all(is_wanted) {
            return ids;
        }
        // The ready jobs are all that the other sets leave, so those are taken away or picked out.
        let others = self.index_state.positions.not_ready().into_iter();
        let others = others
            .filter(|(status, _)| is_wanted(*status) != is_wanted(Status::Ready))
            .map(|(_, set)| set)
            .union();
        if is_wanted(Status::Ready) { ids - others } else { ids & others }
    }

    /// Each queue and outcome that has finished jobs which may match, with the start of their list.
    pub(super) fn lists(&self, filter: &JobFilter) -> Vec<(QueueName, Outcome, Timestamp)> {
        let outcomes =
            Outcome::ALL.into_iter().filter(|outcome| allows(&filter.statuses, &outcome.status()));
        let kept = named(&self.index_state.tallies, &filter.queues).cartesian_product(outcomes);
        let list = |((queue, tally), outcome): ((&QueueName, &Tally), Outcome)| {
            Some((queue.clone(), outcome, tally[outcome].oldest?))
        };
        kept.filter_map(list).collect()
    }

    /// How many jobs those lists have.
    pub(super) fn kept_count(&self, filter: &JobFilter) -> u64 {
        let tallies = &self.index_state.tallies;
        self.lists(filter).iter().map(|(queue, outcome, _)| tallies[queue][*outcome].count).sum()
    }

    fn finished(&self, filter: &JobFilter) -> impl Iterator<Item = Result<JobId>> + Send + use<> {
        let snapshot = self.snapshot.clone();
        let groups = self.lists(filter).into_iter().flat_map(move |(queue, outcome, from)| {
            snapshot.finished_groups(&queue, outcome, from)
        });
        groups.map_ok(|(_, ids)| ids).flatten_ok()
    }
}

fn in_order(mut ids: RoaringTreemap, filter: &JobFilter, direction: Direction) -> Items<JobId> {
    ids.remove_range(..filter.id_range.start().0);
    ids.remove_range(filter.id_range.end().0.saturating_add(1)..);
    let ids = ids.into_iter().map(|id| Ok(JobId(id)));
    if direction == Direction::Newest { Box::new(ids.rev()) } else { Box::new(ids) }
}

/// It starts with a few at a time, as that may be all that is wanted.
pub(super) fn growing_chunks<T>(
    mut items: impl Iterator<Item = Result<T>>,
    most: usize,
) -> impl Iterator<Item = Result<Vec<T>>> {
    std::iter::successors(Some(16), move |size| Some(most.min(4 * size))).map_while(move |size| {
        let chunk = items.by_ref().take(size).collect::<Result<Vec<_>>>();
        chunk.map(|chunk| Some(chunk).filter(|chunk| !chunk.is_empty())).transpose()
    })
}
