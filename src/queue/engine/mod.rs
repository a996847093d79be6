//! The rules of the queue, as a deterministic state machine. Time and randomness are arguments.
//!
//! [`Engine::handle`] and [`Engine::tick`] decide on changes, and `apply` alone makes them. The
//! engine runs ahead of the disk: whoever drives it commits the batch from [`Engine::seal`]
//! before passing on any reply or event that came before the seal.
//!
//! A worker gets jobs in two ways. A *take* asks for some, and may wait for them. A *listener* has
//! subscribed to queues, and is *pushed* jobs while it has fewer than its prefetch. Either way the
//! job goes in flight under a *delivery*, whose *tenure* says what keeps it with the worker: the
//! connection, or a lease. The worker names the delivery by its *receipt* when it *settles* the
//! job, with an ack or a failure, say. A worker with room and nothing to run is on a *wait list*.
//!
//! A ready job can be kept from workers for two reasons. It is *blocked* while its queue is paused
//! or a limit is reached, and `jobs` shows why. It is *withheld* for the short time that a client
//! needs to edit it, and no reader can tell.
//!
//! Every command goes the same way:
//!
//! 1. The file of its verb (`commit`, `take`, `settle`, `unique`, `results`) decides on [`Change`]s.
//!    For what time alone brings about, `schedule` does, with `cron`, `expiry` and `retention`.
//! 2. `apply` writes each change to the records, and moves the job in the in-memory `index`.
//! 3. `dispatch` lets `flows` decide the jobs that waited for these, and hands any job that can now be taken to the worker that has waited longest.
//!
//! All of this happens within one database. `databases` says how the engine goes from one to another.
//!
//! Queries never enter the engine. They read a [`CommittedView`].

mod apply;
mod change;
mod clients;
mod clock_step;
mod command;
mod commit;
mod cron;
mod databases;
mod dispatch;
mod edit;
mod expiry;
mod fail;
mod flows;
mod format;
mod history;
mod index;
mod loans;
mod messages;
mod replica;
mod results;
mod retention;
mod schedule;
mod seal;
mod settle;
mod staging;
mod take;
#[cfg(test)]
mod tests;
mod transition;
mod unique;
mod view;
mod wait_lists;

pub use change::Change;
pub use command::{
    Command, Commit, Conflict, Event, FlowSignal, NewJob, Piece, Placing, Reply, Reservation,
    Revocation, Scope, Subscription, Take, Worker, Write,
};
pub use edit::{Edit, Reset};
pub use flows::FlowFault;
pub use index::IndexState;
pub use replica::ReplicaRole;
pub use settle::{Circumstances, Loss, Settlement};
pub use take::MAX_TAKE_BYTES;
pub use view::{
    Candidate, CommittedView, Direction, FrontQuery, IndexStates, JobFilter, JobOrder, OrderKey,
    QueueCounts, ViewRequest, ViewUse,
};

use crate::queue::job::{
    BlobField, ClientId, DatabaseId, Epoch, Histogram, IdSet, Job, JobId, JobRow, Phase, Receipt,
    Timestamp,
};
use crate::queue::policy::Policies;
use crate::queue::store::{Headroom, Records, Residents, Result, Store, WriteClass};
use databases::{Database, Parked};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::time::Duration;

/// A few milliseconds of work.
pub const LOSSES_PER_SLICE: usize = 2000;

/// What the engine starts from.
pub struct Start {
    pub epoch: Epoch,
    pub next_id: JobId,
    pub now: Timestamp,
    pub residents: Residents,
    /// Seeds the jitter of retries.
    pub seed: u64,
    pub keep_completed: Duration,
    pub cache_bytes: usize,
}

/// The state of every job and client, over the committed records `R`.
pub struct Engine<R> {
    store: R,
    /// The database that it is working in. All but `databases` and `schedule` know of no other.
    db: Box<Database<R>>,
    parked: Parked<R>,
    /// What a new database is given.
    keep_completed: Duration,
    cache_bytes: usize,
    /// The databases that have been dropped since the last seal.
    unsealed_drops: Vec<DatabaseId>,
    /// Those that are in each batch that is committing, oldest first.
    committing: VecDeque<SmallVec<[DatabaseId; 1]>>,
    /// What is left of dropped databases, which is too slow to free here.
    remains: Vec<Database<R>>,
    /// This start of the server. A holder from another has no connection here.
    epoch: Epoch,
    role: ReplicaRole,
    /// What receipts are stamped with. Each of a cluster's leaders has its own.
    stamps: Epoch,
    /// How many receipts have been stamped with `stamps`.
    deliveries: u64,
    next_id: u64,
    last_burial: Timestamp,
    /// Ids below this are reserved in the store, so a restart will not hand them out again.
    id_ceiling: u64,
    /// Set if it has been raised since the last seal.
    unsealed_ceiling: Option<u64>,
    random: fastrand::Rng,
    /// Until the unfinished jobs are back in the index, only enqueueing is sound.
    restoring: bool,
    /// The room on the disk, for the writes that no client asks for: pushes, and crons' jobs.
    headroom: Headroom,
    /// Set while the store, or another node, is behind with its writes. Work that no client waits for then pauses.
    pub must_slow_down: bool,
    remembered: Option<results::Remembered>,
    /// The work that retention has put in the open batch.
    unsealed_deletes: usize,
    /// The changes that expiry and flows have put there.
    unsealed_background: usize,
    /// The pieces of large commits that have been applied in it.
    unsealed_pieces: usize,
    /// The weight of the jobs that takes have had since the last seal.
    unsealed_take_bytes: usize,
    /// From falling due to delivery.
    pub wait_times: Histogram,
    /// From delivery to its end.
    pub run_times: Histogram,
    events: Vec<(ClientId, Event)>,
}

impl<R: Store> Engine<R> {
    pub fn new(store: R, start: Start) -> Self {
        let Start { now, keep_completed, cache_bytes, residents, .. } = start;
        let open = |id, resident| {
            Box::new(Database::new(id, &store, resident, now, keep_completed, cache_bytes))
        };
        let db = open(DatabaseId::DEFAULT, residents.default);
        let others = residents.others.into_iter().map(|(id, resident)| open(id, resident));
        let others: Vec<_> = others.collect();
        let mut engine = Self {
            store,
            db,
            parked: Parked::new(cache_bytes),
            keep_completed,
            cache_bytes,
            unsealed_drops: Vec::new(),
            committing: VecDeque::new(),
            remains: Vec::new(),
            epoch: start.epoch,
            role: ReplicaRole::Single,
            stamps: start.epoch,
            deliveries: 0,
            next_id: start.next_id.0,
            last_burial: Timestamp(0),
            id_ceiling: start.next_id.0,
            unsealed_ceiling: None,
            random: fastrand::Rng::with_seed(start.seed),
            restoring: true,
            headroom: Headroom::UNLIMITED,
            must_slow_down: false,
            remembered: None,
            unsealed_deletes: 0,
            unsealed_take_bytes: 0,
            unsealed_background: 0,
            unsealed_pieces: 0,
            wait_times: Histogram::default(),
            run_times: Histogram::default(),
            events: Vec::new(),
        };
        for other in others {
            engine.park(other);
        }
        engine
    }

    pub fn with_role(self, role: ReplicaRole) -> Self {
        Self { role, ..self }
    }

    /// Indexes jobs that were unfinished at the start. Leases stand, and other deliveries are void
    /// unless their connections may live on, as in a cluster.
    pub fn restore(&mut self, now: Timestamp, database: DatabaseId, mut jobs: Vec<Job>) {
        assert!(self.enter(database), "a database went missing during the restore");
        for job in &mut jobs {
            if job.delivery().is_some_and(|it| !it.is_leased() && it.holder.boot != self.epoch) {
                job.progress.phase = Phase::WAITING;
            }
        }
        self.db.index.restore(now, &jobs);
    }

    /// To be called after the last [`Self::restore`]. Deliveries begin here.
    pub fn finish_restoring(&mut self, now: Timestamp) -> Result<()> {
        self.restoring = false;
        self.in_each_database(|engine| {
            if matches!(engine.role, ReplicaRole::Single) {
                while engine.finish_orphaned_piece(now)? {}
                engine.undo_future_times(now)?;
                engine.review_flows();
            }
            engine.dispatch(now)
        })
    }

    /// Notes the room on the disk, and resumes deliveries if they had stopped for want of it.
    pub fn set_headroom(&mut self, now: Timestamp, headroom: Headroom) -> Result<()> {
        let had_room = self.has_room_to_deliver();
        self.headroom = headroom;
        if had_room || !self.has_room_to_deliver() {
            return Ok(());
        }
        self.in_each_database(|engine| engine.dispatch(now))
    }

    /// A delivery leads to writes that cannot be refused: its lease, and its timeout or its loss.
    fn has_room_to_deliver(&self) -> bool {
        self.headroom.of(WriteClass::Drain) > 0
    }

    /// Carries out one client's command. One that waits gets its reply later, as an [`Event`].
    pub fn handle(
        &mut self,
        now: Timestamp,
        database: DatabaseId,
        client: ClientId,
        command: Command,
    ) -> Result<Option<Reply>> {
        if !self.enter(database) {
            return Ok(Some(Reply::Dismissed));
        }
        assert!(!self.restoring || !command.needs_index(), "a command ran ahead of the restore");
        if self.db.stagings.is_applying() {
            for id in command.named_jobs() {
                self.catch_up(now, id)?;
            }
        }
        let reply = match command {
            Command::Commit(commit) => {
                let reply = self.commit(now, client, commit)?;
                self.unpin(client);
                Some(reply)
            }
            Command::Stage(piece) => Some(self.stage(now, client, piece)?),
            Command::Unstage => {
                self.db.stagings.abandon(client);
                Some(Reply::Done)
            }
            Command::Pin(ids) => {
                self.pin(client, ids)?;
                Some(Reply::Done)
            }
            Command::ReserveIds(count) => Some(Reply::FirstId(self.reserve_ids(now, count)?)),
            Command::Take(take) => self.take(now, client, take)?.map(Reply::Taken),
            Command::Borrow(id) => Some(Reply::Taken(Vec::from_iter(self.lend(now, client, id)?))),
            Command::Read(ids, fields) => Some(Reply::Rows(self.read(&ids, &fields)?)),
            Command::AwaitResult { id, wait } => {
                self.await_result(client, id, wait)?.map(Reply::Rows)
            }
            Command::ReserveKeys(wanted) => self.reserve_keys(now, client, wanted)?,
            Command::CheckLocks(ids) => {
                let locked = self.db.reservations.locked_against(client, |id| ids.contains(id));
                Some(locked.map_or(Reply::Done, Reply::Conflict))
            }
            Command::ReleaseKeys(kept) => {
                self.release_keys(now, client, kept)?;
                Some(Reply::Done)
            }
            Command::Holdings => Some(Reply::Receipts(self.receipts_held_by(client))),
            Command::Workers => Some(Reply::Workers(
                self.db.clients.workers(self.db.index.positions().holders(self.epoch)),
            )),
            Command::Knows(number) => Some(Reply::Known(self.db.clients.has_number(number))),
            Command::IsInUse => Some(Reply::Known(!self.db.clients.is_empty())),
            Command::HasStep { flow, step, deleted } => {
                Some(Reply::Known(self.has_step(now, &flow, &step, deleted)?))
            }
            Command::OldestReady | Command::CountUrgent(_) if self.db.stagings.is_applying() => {
                Some(Reply::Busy)
            }
            Command::OldestReady => Some(Reply::OldestReady(self.db.index.oldest_ready())),
            Command::CountUrgent(queue) => Some(Reply::Counts(self.db.index.count_urgent(queue))),
            Command::Withhold(ids) => {
                self.withhold(now, client, ids)?;
                Some(Reply::Done)
            }
            Command::Subscribe(subscription) => {
                self.db.clients.subscribe(client, subscription);
                Some(Reply::Done)
            }
            Command::Sent(bytes) => {
                self.db.clients.note_sent(client, bytes);
                Some(Reply::Done)
            }
            Command::StopWaiting => {
                self.stop_waiting(client);
                Some(Reply::Done)
            }
            Command::LoseHeld => {
                self.lose_held(now, client, Loss::Discard, usize::MAX)?;
                Some(Reply::Done)
            }
            Command::LoseSome
                if self.must_slow_down
                    && self.held_by(client, LOSSES_PER_SLICE).len() == LOSSES_PER_SLICE =>
            {
                Some(Reply::Busy)
            }
            Command::LoseSome => {
                let lost = self.lose_held(now, client, Loss::Disconnect, LOSSES_PER_SLICE)?;
                Some(Reply::Known(lost == LOSSES_PER_SLICE))
            }
            Command::Disconnect => {
                self.disconnect(now, client)?;
                Some(Reply::Done)
            }
        };
        self.dispatch(now)?;
        Ok(reply)
    }

    fn receipts_held_by(&self, client: ClientId) -> Vec<Receipt> {
        let held = self.db.clients.holdings(client);
        held.filter_map(|id| self.db.index.receipt(id)).collect()
    }

    /// Frees all that the client had: its jobs, pieces, pins, waits, unique keys and withheld jobs.
    fn disconnect(&mut self, now: Timestamp, client: ClientId) -> Result<()> {
        self.lose_held(now, client, Loss::Disconnect, usize::MAX)?;
        self.db.stagings.abandon(client);
        self.db.clients.remove(client);
        self.db.blocked_by_limits.remove(&client);
        self.unpin(client);
        self.stop_waiting(client);
        self.release_keys(now, client, 0)?;
        self.withhold(now, client, IdSet::default())
    }

    /// What clients are to be told unasked, in order.
    pub fn drain_events(&mut self) -> impl Iterator<Item = (ClientId, Event)> {
        self.events.drain(..)
    }

    /// Those of the database that it is working in.
    fn policies(&self) -> &Policies {
        &self.db.index.state().policies
    }

    /// The job as clients see it: its record, with the status and delivery that the index has.
    fn row(&mut self, id: JobId) -> Result<Option<JobRow>> {
        Ok(self.db.records.get(id)?.map(|stored| self.db.index.state().row(Job::clone(&stored))))
    }

    /// A job that the index lists, and so must have a record.
    fn indexed_job(&mut self, id: JobId) -> Result<Job> {
        let stored = self.stored(id)?;
        Ok(self.db.index.state().row(Job::clone(&stored)).job)
    }

    fn read(&mut self, ids: &[JobId], fields: &[BlobField]) -> Result<Vec<JobRow>> {
        let mut rows = Vec::with_capacity(ids.len());
        for &id in ids {
            if let Some(mut row) = self.row(id)? {
                self.db.records.load_blobs(&mut row.job, fields)?;
                rows.push(row);
            }
        }
        Ok(rows)
    }
}
