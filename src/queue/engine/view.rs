//! One database as of one commit, for queries to read away from the engine.
//!
//! A view never changes, and holding one does not hold the engine up. Unfinished jobs are found
//! through the id sets in memory, and finished ones through the store's lists by queue and outcome.

use super::IndexState;
use crate::queue::job::{DatabaseId, Job, JobId, JobRow, Outcome, QueueName, Status, Timestamp};
use crate::queue::store::flow_keys::{self, Link};
use crate::queue::store::{Records, Result, Snapshot, Store};
use itertools::Itertools;
use roaring::{MultiOps, RoaringTreemap};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The index and the store, both as of the same commit.
#[derive(Clone)]
pub struct CommittedView {
    pub index_state: Arc<IndexState>,
    pub snapshot: Snapshot,
}

/// What some databases' indexes were at a seal.
#[derive(Default)]
pub struct IndexStates(pub(super) BTreeMap<DatabaseId, Arc<IndexState>>);

impl IndexStates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `snapshot` must be as of the sealed batch. `None` if the database has been dropped.
    pub fn view(&self, database: DatabaseId, snapshot: &Snapshot) -> Option<CommittedView> {
        let index_state = self.0.get(&database)?.clone();
        Some(CommittedView { index_state, snapshot: snapshot.within(database) })
    }
}

/// The conditions on jobs that indexes can serve. `None` is any.
#[derive(Clone, Debug)]
pub struct JobFilter {
    pub ids: Option<BTreeSet<JobId>>,
    pub id_range: RangeInclusive<JobId>,
    pub queues: Option<BTreeSet<QueueName>>,
    pub kinds: Option<BTreeSet<Arc<str>>>,
    pub statuses: Option<BTreeSet<Status>>,
    pub flows: Option<BTreeSet<Arc<str>>>,
    /// An index serves it only together with `flows`.
    pub steps: Option<BTreeSet<Arc<str>>>,
}

/// A row of `queue_stats`.
#[derive(Clone, Debug)]
pub struct QueueCounts {
    pub queue: QueueName,
    by_status: [i64; Status::ALL.len()],
    pub oldest_ready_at: Option<Timestamp>,
}

impl QueueCounts {
    pub fn new(queue: QueueName) -> Self {
        Self { queue, by_status: Default::default(), oldest_ready_at: None }
    }

    pub fn of(&self, status: Status) -> i64 {
        self.by_status[status as usize]
    }

    pub fn add(&mut self, status: Status, count: i64) {
        self.by_status[status as usize] += count;
    }
}

impl Default for JobFilter {
    fn default() -> Self {
        Self {
            ids: None,
            id_range: JobId(0)..=JobId(JobId::LIMIT),
            queues: None,
            kinds: None,
            statuses: None,
            flows: None,
            steps: None,
        }
    }
}

fn allows<T: Ord>(set: &Option<BTreeSet<T>>, value: &T) -> bool {
    set.as_ref().is_none_or(|set| set.contains(value))
}

/// The entries with these names, or all.
fn named<'a, K: Ord, V>(
    map: &'a imbl::OrdMap<K, V>,
    names: &'a Option<BTreeSet<K>>,
) -> impl Iterator<Item = (&'a K, &'a V)> {
    let all = names.is_none().then(|| map.iter()).into_iter().flatten();
    all.chain(names.iter().flatten().filter_map(|name| map.get_key_value(name)))
}

impl JobFilter {
    pub fn matches(&self, row: &JobRow) -> bool {
        allows(&self.ids, &row.job.id)
            && allows(&self.queues, &row.job.spec.queue)
            && allows(&self.kinds, &row.job.spec.kind)
            && allows(&self.statuses, &row.status)
            && match &row.job.spec.member {
                Some(member) => {
                    allows(&self.flows, &member.flow) && allows(&self.steps, &member.step)
                }
                None => self.flows.is_none() && self.steps.is_none(),
            }
    }
}

type Items<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

impl CommittedView {
    pub fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        Ok(self.snapshot.job(id)?.map(|job| self.index_state.row(job)))
    }

    /// The stored jobs that may match, without their long fields. They are in order of id unless
    /// `is_sampled`, in which case the first come without the whole index being read.
    pub fn records(&self, filter: &JobFilter, is_sampled: bool) -> Result<Items<Job>> {
        Ok(match (&filter.ids, &filter.queues, &filter.statuses) {
            _ if filter.id_range.is_empty() => Box::new(std::iter::empty()),
            (Some(ids), ..) => self.read(ids.clone().into_iter().map(Ok)),
            _ if let Some(flows) = &filter.flows => {
                let ids = self.members(flows, &filter.steps)?;
                self.read_in_range(ids, &filter.id_range)
            }
            (None, None, None) => Box::new(self.snapshot.jobs(filter.id_range.clone())),
            _ if is_sampled => self.read(
                self.unfinished(filter)
                    .into_iter()
                    .map(|id| Ok(JobId(id)))
                    .chain(self.finished(filter)),
            ),
            _ => {
                let mut ids = self.unfinished(filter);
                self.finished(filter)
                    .process_results(|finished| ids.extend(finished.map(|id| id.0)))?;
                self.read_in_range(ids, &filter.id_range)
            }
        })
    }

    fn read_in_range(&self, mut ids: RoaringTreemap, range: &RangeInclusive<JobId>) -> Items<Job> {
        ids.remove_range(..range.start().0);
        ids.remove_range(range.end().0.saturating_add(1)..);
        self.read(ids.into_iter().map(|id| Ok(JobId(id))))
    }

    /// The jobs of these steps, or of all, in these flows.
    fn members(
        &self,
        flows: &BTreeSet<Arc<str>>,
        steps: &Option<BTreeSet<Arc<str>>>,
    ) -> Result<RoaringTreemap> {
        let steps =
            steps.as_ref().map_or(vec![None], |steps| steps.iter().map(|it| Some(&**it)).collect());
        let mut ids = RoaringTreemap::new();
        for (flow, step) in flows.iter().cartesian_product(steps) {
            for link in self.snapshot.flow_records(&flow_keys::links(flow, Link::Member, step)) {
                ids.insert(flow_keys::linked_job(&link?.0)?.0);
            }
        }
        Ok(ids)
    }

    /// It starts with a few at a time, as that may be all that is wanted.
    fn read(&self, mut ids: impl Iterator<Item = Result<JobId>> + Send + 'static) -> Items<Job> {
        let snapshot = self.snapshot.clone();
        let chunks =
            [16, 64, 256].into_iter().chain(std::iter::repeat(1024)).map_while(move |size| {
                let chunk = ids.by_ref().take(size).collect::<Result<Vec<_>>>();
                chunk.map(|chunk| Some(chunk).filter(|chunk| !chunk.is_empty())).transpose()
            });
        Box::new(
            chunks
                .map(move |chunk| {
                    snapshot.jobs_among(&chunk?.into_iter().sorted_unstable().collect_vec())
                })
                .flatten_ok(),
        )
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

    fn finished(&self, filter: &JobFilter) -> impl Iterator<Item = Result<JobId>> + Send + use<> {
        let outcomes =
            Outcome::ALL.into_iter().filter(|outcome| allows(&filter.statuses, &outcome.status()));
        let kept = named(&self.index_state.tallies, &filter.queues).cartesian_product(outcomes);
        let kept = kept
            .filter_map(|((queue, tally), outcome)| {
                Some((queue.clone(), outcome, tally[outcome].oldest?))
            })
            .collect_vec();
        let snapshot = self.snapshot.clone();
        let groups = kept.into_iter().flat_map(move |(queue, outcome, from)| {
            snapshot.finished_groups(&queue, outcome, from)
        });
        groups.map_ok(|(_, ids)| ids).flatten_ok()
    }

    /// For these queues, or all that have jobs. It reads no record.
    pub fn counts(&self, queues: &Option<BTreeSet<QueueName>>) -> BTreeMap<QueueName, QueueCounts> {
        let mut counts = BTreeMap::new();
        let mut add = |queue: &QueueName, status, count: u64| {
            counts
                .entry(queue.clone())
                .or_insert_with(|| QueueCounts::new(queue.clone()))
                .add(status, count.cast_signed());
        };
        let not_ready = self.index_state.positions.not_ready();
        for (queue, ids) in named(&self.index_state.by_queue, queues) {
            let mut ready = ids.bits().len();
            for (status, set) in &not_ready {
                let count = ids.bits().intersection_len(set);
                add(queue, *status, count);
                ready -= count;
            }
            add(queue, Status::Ready, ready);
        }
        for ((queue, tally), outcome) in
            named(&self.index_state.tallies, queues).cartesian_product(Outcome::ALL)
        {
            add(queue, outcome.status(), tally[outcome].count);
        }
        counts
    }
}
