//! Databases, and how the engine goes from one to another.
//!
//! Each has its own records, index and clients. The engine *enters* one at a time, and the others are
//! *parked*, where no rule about jobs can reach them. That is what keeps them apart.
//!
//! A parked database does not change, so what it next has to do is worked out as it is parked, and
//! put on an *agenda*. An idle one therefore costs no time at all.

use super::clients::Clients;
use super::index::Index;
use super::schedule::Duty;
use super::{Engine, Event, Reply, flows, results, staging, unique};
use crate::queue::job::{Activity, ClientId, DatabaseId, JobId, Period, QueueName, Timestamp};
use crate::queue::policy::{Policies, Policy};
use crate::queue::store::{Overlay, Resident, Result, Store};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

/// All that the engine knows of one database.
pub struct Database<R> {
    pub id: DatabaseId,
    pub records: Overlay<R>,
    pub index: Index,
    pub clients: Clients,
    /// The jobs that stay cached until each client's next commit.
    pub pins: FxHashMap<ClientId, Vec<JobId>>,
    /// Clients whose take did not ask to wait, and waits only because its jobs are withheld.
    pub waiting_out_edits: BTreeSet<ClientId>,
    /// Clients whose take named a blocked job. They try again when any limit lets go.
    pub blocked_by_limits: BTreeSet<ClientId>,
    pub reservations: unique::Reservations,
    pub watchers: results::Watchers,
    /// Sums of history that are not applied yet. Most jobs are of the same period as the last.
    pub latest_sums: Option<(Period, Activity)>,
    pub backlog: flows::Backlog,
    pub stagings: staging::Stagings,
    /// The queues that have expired jobs left to cancel, in the order of their turns.
    pub overdue: VecDeque<QueueName>,
    /// When it last had a tick. Work that is older counts as due then, so databases take turns.
    pub ticked_at: Timestamp,
}

/// The databases that the engine is not in.
pub struct Parked<R> {
    databases: BTreeMap<DatabaseId, (Box<Database<R>>, DueTimes)>,
    /// One for each [`Duty`].
    agendas: [BTreeSet<(Timestamp, DatabaseId)>; Duty::ALL.len()],
    /// Those that have been entered since the last seal, and so may have changed.
    pub unsealed: BTreeSet<DatabaseId>,
    /// The sizes of their caches, which share one limit.
    caches: BTreeSet<(usize, DatabaseId)>,
    cached_bytes: usize,
    max_cached_bytes: usize,
}

/// When each [`Duty`] is next due.
type DueTimes = [Option<Timestamp>; Duty::ALL.len()];

impl<R: Store> Database<R> {
    pub fn new(
        id: DatabaseId,
        store: &R,
        mut resident: Resident,
        now: Timestamp,
        keep_completed: Duration,
        cache_bytes: usize,
    ) -> Self {
        let mut records = Overlay::new(store.within(id), resident.claims, cache_bytes);
        for (key, due) in resident.chores.drain(..) {
            records.chores.set(&key, Some(due), None);
        }
        let mut stagings = staging::Stagings::default();
        for key in resident.pieces.drain(..) {
            stagings.note_stored(key, true);
        }
        Self {
            id,
            stagings,
            records,
            index: Index::new(now, keep_completed, resident),
            clients: Clients::default(),
            pins: FxHashMap::default(),
            waiting_out_edits: BTreeSet::new(),
            blocked_by_limits: BTreeSet::new(),
            reservations: unique::Reservations::default(),
            watchers: results::Watchers::default(),
            latest_sums: None,
            backlog: flows::Backlog::default(),
            overdue: VecDeque::new(),
            ticked_at: Timestamp::NEGATIVE_INFINITY,
        }
    }
}

impl<R: Store> Parked<R> {
    pub fn new(max_cached_bytes: usize) -> Self {
        let (databases, agendas, unsealed, caches) = Default::default();
        Self { databases, agendas, unsealed, caches, cached_bytes: 0, max_cached_bytes }
    }

    /// The database that is first due for this.
    pub fn first_due(&self, duty: Duty) -> Option<(Timestamp, DatabaseId)> {
        self.agendas[duty as usize].first().copied()
    }

    fn insert(&mut self, database: Box<Database<R>>, due: DueTimes) {
        let (id, bytes) = (database.id, database.records.cached_bytes());
        for (agenda, at) in self.agendas.iter_mut().zip(due) {
            if let Some(at) = at {
                agenda.insert((at, id));
            }
        }
        self.unsealed.insert(id);
        self.caches.insert((bytes, id));
        self.cached_bytes += bytes;
        self.databases.insert(id, (database, due));
        self.trim_caches();
    }

    fn remove(&mut self, id: DatabaseId) -> Option<Box<Database<R>>> {
        let (database, due) = self.databases.remove(&id)?;
        for (agenda, at) in self.agendas.iter_mut().zip(due) {
            if let Some(at) = at {
                agenda.remove(&(at, id));
            }
        }
        let bytes = database.records.cached_bytes();
        self.caches.remove(&(bytes, id));
        self.cached_bytes -= bytes;
        Some(database)
    }

    /// Takes what is over the limit from the largest, so busy databases end up with equal shares.
    fn trim_caches(&mut self) {
        while self.cached_bytes > self.max_cached_bytes
            && let Some((bytes, id)) = self.caches.pop_last()
            && let Some((database, _)) = self.databases.get_mut(&id)
        {
            database.records.shed(self.cached_bytes - self.max_cached_bytes);
            let left_bytes = database.records.cached_bytes();
            self.cached_bytes -= bytes - left_bytes;
            self.caches.insert((left_bytes, id));
        }
    }
}

impl<R: Store> Engine<R> {
    /// Returns false, and stays where it is, if there is no such database.
    pub(super) fn enter(&mut self, id: DatabaseId) -> bool {
        if self.db.id == id {
            return true;
        }
        let Some(entered) = self.parked.remove(id) else { return false };
        let left = std::mem::replace(&mut self.db, entered);
        self.park(left);
        true
    }

    pub(super) fn park(&mut self, database: Box<Database<R>>) {
        let due = Duty::ALL.map(|duty| self.due_in(&database, duty));
        self.parked.insert(database, due);
    }

    /// This also brings the agendas up to date, as a change of the engine's role needs.
    pub(super) fn in_each_database(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let others: Vec<_> = self.parked.databases.keys().copied().collect();
        work(self)?;
        for id in others {
            self.enter(id);
            work(self)?;
        }
        Ok(())
    }

    /// It takes time for every database.
    pub(super) fn find_database(
        &self,
        is_wanted: impl Fn(&Database<R>) -> bool,
    ) -> Option<DatabaseId> {
        let parked = self.parked.databases.values().map(|(database, _)| database);
        parked.chain([&self.db]).find(|database| is_wanted(database)).map(|database| database.id)
    }

    /// The default database's policies, among which are the users and the databases.
    pub fn server_policies(&self) -> &Policies {
        let parked = self.parked.databases.get(&DatabaseId::DEFAULT);
        &parked.map_or(&self.db, |(database, _)| database).index.state().policies
    }

    /// Creates or drops a database, if that is what it means to put `new` in place of `old`.
    pub(super) fn follow_policy(
        &mut self,
        now: Timestamp,
        old: Option<Policy>,
        new: Option<&Policy>,
    ) {
        if old.as_ref() == new {
            return;
        }
        if let Some(Policy::Database(old)) = old
            && let Some(dropped) = self.parked.remove(old.id)
        {
            let clients = dropped.clients.ids().into_iter();
            self.events.extend(clients.map(|client| (client, Event::Answered(Reply::Dismissed))));
            self.unsealed_drops.push(old.id);
            self.remains.push(*dropped);
        }
        if let Some(Policy::Database(new)) = new {
            let Self { ref store, keep_completed, cache_bytes, .. } = *self;
            let resident = Resident::default();
            self.park(
                Database::new(new.id, store, resident, now, keep_completed, cache_bytes).into(),
            );
        }
    }

    /// What is left of dropped databases, if anything is, for the caller to free on another thread.
    pub fn take_remains(&mut self) -> Option<impl Sized + use<R>> {
        (!self.remains.is_empty()).then(|| std::mem::take(&mut self.remains))
    }
}
