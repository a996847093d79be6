//! Group commit, without its clock or its disk: requests gather in one round while the last round
//! commits, and nothing is said of a round until it is committed.
//!
//! The engine runs ahead of the store, so even a reply that changes nothing waits for its round: it
//! may rest on a write that is not yet committed.
//!
//! | Step | After a crash |
//! |---|---|
//! | `turn` runs requests on the engine, and adds to the *open* round. | They have had no effect. |
//! | `seal` closes the round, and the caller commits its batch. | All of the batch is there or none, and no client has heard which. |
//! | `release` sends the round's replies, events and views. | The batch survives a kill. It survives a power cut once it is synced, which it is already if a request asked for that. |

use super::{Answers, Meters, Patience, Request, Router};
use crate::queue::engine::{Command, CommittedView, Engine, IndexStates, Reply, ViewRequest};
use crate::queue::job::{ClientId, ClockStep, DatabaseId, Timestamp};
use crate::queue::policy::Policies;
use crate::queue::store::{Batch, Headroom, Result, Snapshot, Store};
use std::sync::Arc;
use tokio::sync::{oneshot, watch};

/// What may be said and shown once a round's batch is committed.
#[derive(Default)]
struct Round {
    answers: Answers,
    views: Vec<(ViewRequest, oneshot::Sender<CommittedView>)>,
    /// As of the seal, for the views.
    index_states: IndexStates,
    /// Set if the batch changes a user or a database.
    users: Option<Policies>,
}

/// A single server's engine, with the round that is gathering and the one that is committing.
pub struct Rounds<R> {
    engine: Engine<R>,
    patience: Patience,
    restored: watch::Sender<bool>,
    users: watch::Sender<Policies>,
    router: Router,
    open: Round,
    sealed: Round,
    meters: Meters,
    /// Set from when a starting server has indexed its jobs, until it has finished its large commits.
    is_finishing_restore: bool,
    /// Set by a stop. From then on the engine stands still, and every request is dismissed.
    pub stopping: bool,
}

impl<R: Store> Rounds<R> {
    pub fn new(
        now: Timestamp,
        engine: Engine<R>,
        restored: watch::Sender<bool>,
        users: watch::Sender<Policies>,
    ) -> Self {
        Self {
            engine,
            patience: Patience::new(now),
            restored,
            users,
            router: Router::default(),
            open: Round::default(),
            sealed: Round::default(),
            meters: Meters::default(),
            is_finishing_restore: false,
            stopping: false,
        }
    }

    pub fn next_tick(&self) -> Option<Timestamp> {
        if self.is_finishing_restore && self.engine.has_room_for_piece() {
            return Some(Timestamp(0));
        }
        self.patience.next_tick(&self.engine)
    }

    pub fn step_clock(&mut self, now: Timestamp, step: ClockStep) -> Result<()> {
        if self.stopping { Ok(()) } else { self.patience.step_clock(now, step, &mut self.engine) }
    }

    pub fn set_headroom(&mut self, now: Timestamp, headroom: Headroom) -> Result<()> {
        if self.stopping { Ok(()) } else { self.engine.set_headroom(now, headroom) }
    }

    pub fn set_store_lagging(&mut self, is_lagging: bool) {
        self.engine.must_slow_down = is_lagging;
    }

    /// See [`Engine::take_remains`].
    pub fn take_remains(&mut self) -> Option<impl Sized + use<R>> {
        self.engine.take_remains()
    }

    /// Adds to the open round.
    pub fn turn(&mut self, now: Timestamp, requests: &mut Vec<Request>) -> Result<()> {
        if !self.stopping {
            self.finish_restore(now)?;
            self.engine.tick(now)?;
            self.collect_events();
        }
        for request in requests.drain(..) {
            match request {
                Request::Fail(fault) => return Err(fault),
                _ if self.stopping => request.dismiss(),
                Request::Attach(client, mailbox) => self.router.attach(client, mailbox),
                Request::Command(database, client, command, to) => {
                    self.run(now, database, client, command, to)?
                }
                Request::View(wanted, to) => self.open.views.push((wanted, to)),
                Request::Meters(to) => {
                    let _ = to.send(self.meters.reading(&self.engine));
                }
                // A single server has no other node to pass it to.
                Request::Signal(_) => {}
                Request::Restore(database, jobs, done) => {
                    self.engine.restore(now, database, jobs);
                    let _ = done.send(());
                }
                Request::Restored => {
                    self.is_finishing_restore = true;
                    self.finish_restore(now)?;
                }
                Request::Stop => {
                    self.stopping = true;
                    self.router.dismiss_waiting(&mut self.open.answers);
                }
            }
        }
        if !self.stopping {
            self.patience.look(now, &mut self.engine)?;
            self.collect_events();
        }
        Ok(())
    }

    fn finish_restore(&mut self, now: Timestamp) -> Result<()> {
        if self.is_finishing_restore && self.engine.finish_some_orphans(now)? {
            self.is_finishing_restore = false;
            self.engine.finish_restoring(now)?;
            self.collect_events();
            self.restored.send_replace(true);
        }
        Ok(())
    }

    fn run(
        &mut self,
        now: Timestamp,
        database: DatabaseId,
        client: ClientId,
        command: Command,
        to: Option<oneshot::Sender<Reply>>,
    ) -> Result<()> {
        if matches!(command, Command::Disconnect) {
            self.router.detach(client);
        }
        let reply = self.engine.handle(now, database, client, command)?;
        self.collect_events();
        if let Some(to) = to {
            self.router.route_reply(client, to, reply, &mut self.open.answers);
        }
        Ok(())
    }

    fn collect_events(&mut self) {
        for (client, event) in self.engine.drain_events() {
            self.router.route_event(client, event, &mut self.open.answers);
        }
    }

    /// Closes the round. Commit its batch, and then call [`Self::release`], before the next seal.
    pub fn seal(&mut self, now: Timestamp) -> Arc<Batch> {
        self.patience.note_sealed(now);
        let batch = self.engine.seal(self.stopping || !self.open.views.is_empty());
        self.meters.count_batch(&batch);
        std::mem::swap(&mut self.open, &mut self.sealed);
        let viewed = self.sealed.views.iter().map(|(wanted, _)| wanted);
        self.sealed.index_states = self.engine.index_states(viewed);
        self.sealed.users = batch.changes_access().then(|| self.engine.server_policies().clone());
        batch
    }

    /// Sends what waited for the sealed batch.
    pub fn release(&mut self, now: Timestamp, snapshot: impl FnOnce() -> Snapshot) {
        if let Some(users) = self.sealed.users.take() {
            self.users.send_replace(users);
        }
        self.router.send(&mut self.sealed.answers);
        if !self.sealed.views.is_empty() {
            let (index_states, snapshot) =
                (std::mem::take(&mut self.sealed.index_states), snapshot());
            for (wanted, to) in self.sealed.views.drain(..) {
                if index_states.is_early_for(&wanted) {
                    self.open.views.push((wanted, to));
                } else if let Some(view) = index_states.view(wanted.database, &snapshot) {
                    let _ = to.send(view);
                }
            }
        }
        self.engine.committed(now);
        self.patience.note_committed(now);
    }
}
