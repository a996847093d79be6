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
//! Queries never enter the engine. They read a [`CommittedView`].

mod apply;
mod change;
mod clients;
mod clock_step;
mod command;
mod commit;
mod cron;
mod dispatch;
mod edit;
mod expiry;
mod fail;
mod flows;
mod history;
mod index;
mod replica;
mod results;
mod retention;
mod schedule;
mod settle;
mod take;
#[cfg(test)]
mod tests;
mod transition;
mod unique;
mod view;
mod wait_lists;

pub use change::Change;
pub use command::{
    Command, Commit, Conflict, Event, FlowSignal, NewJob, Reply, Reservation, Revocation, Scope,
    Subscription, Take, Worker, Write,
};
pub use edit::{Edit, Reset};
pub use flows::FlowFault;
pub use index::IndexState;
pub use replica::ReplicaRole;
pub use settle::{Circumstances, Loss, Settlement};
pub use take::MAX_TAKE_BYTES;
pub use view::{CommittedView, JobFilter, QueueCounts};

use crate::queue::job::{
    Activity, BlobField, ClientId, Epoch, Histogram, IdSet, Job, JobId, JobRow, Period, Phase,
    QueueName, Receipt, Timestamp,
};
use crate::queue::policy::Policies;
use crate::queue::store::{Batch, Headroom, Overlay, Records, Resident, Result, WriteClass};
use clients::Clients;
use index::Index;
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// What the engine starts from.
pub struct Start {
    pub epoch: Epoch,
    pub next_id: JobId,
    pub now: Timestamp,
    pub resident: Resident,
    /// Seeds the jitter of retries.
    pub seed: u64,
    pub keep_completed: Duration,
    pub cache_bytes: usize,
}

/// The state of every job and client, over the committed records `R`.
pub struct Engine<R> {
    records: Overlay<R>,
    index: Index,
    clients: Clients,
    /// This start of the server. A holder from another has no connection here.
    epoch: Epoch,
    role: ReplicaRole,
    /// What receipts are stamped with. Each of a cluster's leaders has its own.
    stamps: Epoch,
    /// How many receipts have been stamped with `stamps`.
    deliveries: u64,
    next_id: u64,
    /// Ids below this are reserved in the store, so a restart will not hand them out again.
    id_ceiling: u64,
    /// The jobs that stay cached until each client's next commit.
    pins: FxHashMap<ClientId, Vec<JobId>>,
    random: fastrand::Rng,
    /// Until the unfinished jobs are back in the index, only enqueueing is sound.
    restoring: bool,
    /// The room on the disk, for the writes that no client asks for: pushes, and crons' jobs.
    headroom: Headroom,
    /// Set while the store is behind with its writes. Work that no client waits for then pauses.
    pub is_store_lagging: bool,
    /// Clients whose take did not ask to wait, and waits only because its jobs are withheld.
    waiting_out_edits: BTreeSet<ClientId>,
    /// Clients whose take named a blocked job. They try again when any limit lets go.
    blocked_by_limits: BTreeSet<ClientId>,
    reservations: unique::Reservations,
    watchers: results::Watchers,
    /// Sums of history that are not applied yet. Most jobs are of the same period as the last.
    latest_sums: Option<(Period, Activity)>,
    /// The work that retention has put in the open batch.
    unsealed_deletes: usize,
    /// The changes that expiry and flows have put there.
    unsealed_background: usize,
    backlog: flows::Backlog,
    /// The queues that have expired jobs left to cancel, in the order of their turns.
    overdue: VecDeque<QueueName>,
    /// The weight of the jobs that takes have had since the last seal.
    unsealed_take_bytes: usize,
    /// From falling due to delivery.
    pub wait_times: Histogram,
    /// From delivery to its end.
    pub run_times: Histogram,
    events: Vec<(ClientId, Event)>,
}

impl<R: Records> Engine<R> {
    pub fn new(committed: R, mut start: Start) -> Self {
        let mut records = Overlay::new(committed, start.resident.claims, start.cache_bytes);
        for (key, due) in start.resident.chores.drain(..) {
            records.chores.set(&key, Some(due), None);
        }
        Self {
            records,
            index: Index::new(start.now, start.keep_completed, start.resident),
            clients: Clients::default(),
            epoch: start.epoch,
            role: ReplicaRole::Single,
            stamps: start.epoch,
            deliveries: 0,
            next_id: start.next_id.0,
            id_ceiling: start.next_id.0,
            pins: FxHashMap::default(),
            random: fastrand::Rng::with_seed(start.seed),
            restoring: true,
            headroom: Headroom::UNLIMITED,
            is_store_lagging: false,
            waiting_out_edits: BTreeSet::new(),
            blocked_by_limits: BTreeSet::new(),
            reservations: unique::Reservations::default(),
            watchers: results::Watchers::default(),
            latest_sums: None,
            unsealed_deletes: 0,
            unsealed_take_bytes: 0,
            unsealed_background: 0,
            backlog: flows::Backlog::default(),
            overdue: VecDeque::new(),
            wait_times: Histogram::default(),
            run_times: Histogram::default(),
            events: Vec::new(),
        }
    }

    pub fn with_role(self, role: ReplicaRole) -> Self {
        Self { role, ..self }
    }

    /// Indexes jobs that were unfinished at the start. Leases stand, and other deliveries are void
    /// unless their connections may live on, as in a cluster.
    pub fn restore(&mut self, now: Timestamp, jobs: Vec<Job>) {
        for mut job in jobs {
            if job.delivery().is_some_and(|it| !it.is_leased() && it.holder.boot != self.epoch) {
                job.progress.phase = Phase::WAITING;
            }
            self.index.update(now, None, Some(&job));
        }
        // No take can be waiting for them yet.
        self.index.drain_readied_jobs();
        self.index.waits.woken.clear();
    }

    /// To be called after the last [`Self::restore`]. Deliveries begin here.
    pub fn finish_restoring(&mut self, now: Timestamp) -> Result<()> {
        self.restoring = false;
        if matches!(self.role, ReplicaRole::Single) {
            self.undo_future_times(now)?;
            self.review_flows();
        }
        self.dispatch(now)
    }

    /// Notes the room on the disk, and resumes deliveries if they had stopped for want of it.
    pub fn set_headroom(&mut self, now: Timestamp, headroom: Headroom) -> Result<()> {
        let had_room = self.has_room_to_deliver();
        self.headroom = headroom;
        if had_room { Ok(()) } else { self.dispatch(now) }
    }

    /// A delivery leads to writes that cannot be refused: its lease, and its timeout or its loss.
    fn has_room_to_deliver(&self) -> bool {
        self.headroom.of(WriteClass::Drain) > 0
    }

    /// Carries out one client's command. One that waits gets its reply later, as an [`Event`].
    pub fn handle(
        &mut self,
        now: Timestamp,
        client: ClientId,
        command: Command,
    ) -> Result<Option<Reply>> {
        assert!(!self.restoring || !command.needs_index(), "a command ran ahead of the restore");
        let reply = match command {
            Command::Commit(commit) => {
                let reply = self.commit(now, client, commit)?;
                self.unpin(client);
                Some(reply)
            }
            Command::Pin(ids) => {
                self.pin(client, ids)?;
                Some(Reply::Done)
            }
            Command::ReserveIds(count) => Some(Reply::FirstId(self.reserve_ids(now, count)?)),
            Command::Take(take) => self.take(now, client, take)?.map(Reply::Taken),
            Command::Read(ids, fields) => Some(Reply::Rows(self.read(&ids, &fields)?)),
            Command::AwaitResult { id, wait } => {
                self.await_result(client, id, wait)?.map(Reply::Rows)
            }
            Command::ReserveKeys(wanted) => self.reserve_keys(now, client, wanted)?,
            Command::ReleaseKeys(kept) => {
                self.release_keys(now, client, kept)?;
                Some(Reply::Done)
            }
            Command::Holdings => Some(Reply::Receipts(self.receipts_held_by(client))),
            Command::Workers => Some(Reply::Workers(
                self.clients.workers(self.index.positions().holders(self.epoch)),
            )),
            Command::Knows(number) => Some(Reply::Known(self.clients.has_number(number))),
            Command::HasStep { flow, step, deleted } => {
                Some(Reply::Known(self.has_step(now, &flow, &step, deleted)?))
            }
            Command::OldestReady => Some(Reply::OldestReady(self.index.queues.oldest_ready())),
            Command::Withhold(ids) => {
                self.withhold(now, client, ids)?;
                Some(Reply::Done)
            }
            Command::Subscribe(subscription) => {
                self.clients.subscribe(client, subscription);
                Some(Reply::Done)
            }
            Command::Sent(bytes) => {
                self.clients.note_sent(client, bytes);
                Some(Reply::Done)
            }
            Command::StopWaiting => {
                self.stop_waiting(client);
                Some(Reply::Done)
            }
            Command::LoseHeld => {
                self.lose_held(now, client, Loss::Discard)?;
                Some(Reply::Done)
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
        let held = self.clients.holdings(client);
        held.into_iter().filter_map(|id| self.index.receipt(id)).collect()
    }

    /// Frees all that the client had: its jobs, pins, waits, unique keys and withheld jobs.
    fn disconnect(&mut self, now: Timestamp, client: ClientId) -> Result<()> {
        self.lose_held(now, client, Loss::Disconnect)?;
        self.clients.remove(client);
        self.blocked_by_limits.remove(&client);
        self.unpin(client);
        self.stop_waiting(client);
        self.release_keys(now, client, 0)?;
        self.withhold(now, client, IdSet::default())
    }

    /// What clients are to be told unasked, in order.
    pub fn drain_events(&mut self) -> impl Iterator<Item = (ClientId, Event)> {
        self.events.drain(..)
    }

    /// All that has changed since the last seal, which must have been committed by now.
    /// Unless `is_whole`, sums of history may be left for a later batch.
    pub fn seal(&mut self, is_whole: bool) -> Arc<Batch> {
        for (queue, tally) in self.index.drain_changed_tallies() {
            self.records.write_tally(queue, tally);
        }
        if let Some((period, sums)) = self.latest_sums.take() {
            self.note_change(|| Change::Count(period.clone(), sums));
            self.records.add_history(period, sums);
        }
        if !matches!(self.role, ReplicaRole::Single) {
            // The cluster's log is on disk before the batch is committed.
            self.records.waive_sync();
        }
        self.unsealed_deletes = 0;
        self.unsealed_take_bytes = 0;
        self.unsealed_background = 0;
        self.records.seal(is_whole)
    }

    /// The sealed batch is in the store, and what waited for it is sent at `now`.
    pub fn committed(&mut self, now: Timestamp) {
        for (subject, at, takes) in
            self.records.committed().iter().flat_map(|batch| batch.recent_takes())
        {
            self.index.note_sent(subject, at, takes, now);
        }
    }

    /// The half of a [`CommittedView`] that is not on disk, as of now.
    pub fn index_state(&mut self) -> IndexState {
        self.index.update_unfinished();
        self.index.state().clone()
    }

    pub fn policies(&self) -> &Policies {
        &self.index.state().policies
    }

    /// The job as clients see it: its record, with the status and delivery that the index has.
    fn row(&mut self, id: JobId) -> Result<Option<JobRow>> {
        Ok(self.records.get(id)?.map(|stored| self.index.state().row(Job::clone(&stored))))
    }

    /// A job that the index lists, and so must have a record.
    fn indexed_job(&mut self, id: JobId) -> Result<Job> {
        let stored = self.stored(id)?;
        Ok(self.index.state().row(Job::clone(&stored)).job)
    }

    fn read(&mut self, ids: &[JobId], fields: &[BlobField]) -> Result<Vec<JobRow>> {
        let mut rows = Vec::with_capacity(ids.len());
        for &id in ids {
            if let Some(mut row) = self.row(id)? {
                self.records.load_blobs(&mut row.job, fields)?;
                rows.push(row);
            }
        }
        Ok(rows)
    }
}
