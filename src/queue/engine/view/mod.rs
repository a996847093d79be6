//! One database as of one commit, for queries to read away from the engine.
//!
//! A view never changes, and holding one does not hold the engine up. `find` gets the jobs that match a
//! `filter` from the indexes, and `order` gets the first of them.

mod filter;
mod find;
mod order;

pub use filter::JobFilter;
pub use find::Direction;
pub use order::{Candidate, Front, FrontQuery, JobOrder, OrderKey};

use super::IndexState;
use crate::queue::job::{DatabaseId, JobId, JobRow, Outcome, QueueName, Status, Timestamp};
use crate::queue::store::{Records, Result, Snapshot, Store};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The index and the store, both as of the same commit.
#[derive(Clone)]
pub struct CommittedView {
    pub index_state: Arc<IndexState>,
    pub snapshot: Snapshot,
    fronts: Fronts,
}

type Fronts = Vec<(FrontQuery, Arc<Front>)>;

/// What a client asks for when it wants a view.
#[derive(Clone, Default)]
pub struct ViewRequest {
    pub database: DatabaseId,
    pub used_for: ViewUse,
    pub fronts: Vec<FrontQuery>,
}

/// What will be read of a view, which must not hold only part of a large commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ViewUse {
    #[default]
    Jobs,
    /// The jobs of every database.
    Backup,
    /// Nothing. A large commit waits for one before it happens, and so lets views and backups go first.
    Turn,
    /// No job. Policies change as a commit happens, so such a view never waits.
    Policies,
}

/// What some databases' indexes were at a seal.
#[derive(Default)]
pub struct IndexStates {
    pub(super) by_database: BTreeMap<DatabaseId, (Arc<IndexState>, Fronts)>,
    /// The requests that have to wait for a later seal.
    pub(super) early: BTreeSet<(DatabaseId, ViewUse)>,
}

impl From<DatabaseId> for ViewRequest {
    fn from(database: DatabaseId) -> Self {
        Self::new(database, ViewUse::Jobs)
    }
}

impl ViewRequest {
    pub fn new(database: DatabaseId, used_for: ViewUse) -> Self {
        Self { database, used_for, fronts: Vec::new() }
    }
}

impl IndexStates {
    pub fn is_empty(&self) -> bool {
        self.by_database.is_empty() && self.early.is_empty()
    }

    /// Whether it has to be asked for again, as a large commit is being applied.
    pub fn is_early_for(&self, request: &ViewRequest) -> bool {
        self.early.contains(&(request.database, request.used_for))
    }

    /// `snapshot` must be as of the sealed batch. `None` if the database has been dropped.
    pub fn view(&self, database: DatabaseId, snapshot: &Snapshot) -> Option<CommittedView> {
        let (index_state, fronts) = self.by_database.get(&database)?.clone();
        Some(CommittedView { index_state, snapshot: snapshot.within(database), fronts })
    }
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

/// The entries with these names, or all.
fn named<'a, K: Ord, V>(
    map: &'a imbl::OrdMap<K, V>,
    names: &'a Option<BTreeSet<K>>,
) -> impl Iterator<Item = (&'a K, &'a V)> {
    let all = names.is_none().then(|| map.iter()).into_iter().flatten();
    all.chain(names.iter().flatten().filter_map(|name| map.get_key_value(name)))
}

type Items<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

impl CommittedView {
    pub fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        Ok(self.snapshot.job(id)?.map(|job| self.index_state.row(job)))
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
