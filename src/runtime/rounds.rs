//! Group commit, without its clock or its disk: requests gather in one round while the last round
//! commits, and nothing is said of a round until it is committed.

use super::Meters;
use crate::engine::{Command, Engine, Event, Memory, Reply, View};
use crate::job::{ClientId, Job, Timestamp};
use crate::policy::Policies;
use crate::store::{Batch, Fault, Headroom, Records, Result, Snapshot};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot, watch};

/// Stops a session of another node, or its statement.
#[derive(Clone, Copy)]
pub struct Signal {
    pub pid: i32,
    /// That of a cancel request. An admin needs none.
    pub secret: Option<i32>,
    pub ends_it: bool,
}

pub enum Request {
    Attach(ClientId, mpsc::UnboundedSender<Vec<Event>>),
    Command(ClientId, Command, Option<oneshot::Sender<Reply>>),
    View(oneshot::Sender<View>),
    Meters(oneshot::Sender<Meters>),
    Signal(Signal),
    Restore(Vec<Job>, oneshot::Sender<()>),
    Restored,
    /// Another thread has met a fault.
    Fail(Fault),
    Stop,
}

impl Request {
    /// Says that it has had no effect. To drop it instead says that its outcome is unknown.
    pub fn dismiss(self) {
        if let Self::Command(_, _, Some(to)) = self {
            let _ = to.send(Reply::Dismissed);
        }
    }
}

/// What may be said once a batch is committed.
#[derive(Default)]
struct Outbox {
    events: FxHashMap<ClientId, Vec<Event>>,
    replies: Vec<(oneshot::Sender<Reply>, Reply)>,
    views: Vec<oneshot::Sender<View>>,
    memory: Option<Arc<Memory>>,
    /// Set if the batch changes a user.
    users: Option<Policies>,
}

pub struct Rounds<R> {
    engine: Engine<R>,
    restored: watch::Sender<bool>,
    users: watch::Sender<Policies>,
    mailboxes: FxHashMap<ClientId, mpsc::UnboundedSender<Vec<Event>>>,
    waiting: FxHashMap<ClientId, oneshot::Sender<Reply>>,
    open: Outbox,
    sealed: Outbox,
    meters: Meters,
    pub stopping: bool,
}

impl<R: Records> Rounds<R> {
    pub fn new(
        engine: Engine<R>,
        restored: watch::Sender<bool>,
        users: watch::Sender<Policies>,
    ) -> Self {
        let (mailboxes, waiting, open, sealed, meters, stopping) = Default::default();
        Self { engine, restored, users, mailboxes, waiting, open, sealed, meters, stopping }
    }

    pub fn next_tick(&self) -> Option<Timestamp> {
        self.engine.next_tick()
    }

    pub fn set_headroom(&mut self, now: Timestamp, headroom: Headroom) -> Result<()> {
        if self.stopping { Ok(()) } else { self.engine.set_headroom(now, headroom) }
    }

    /// Adds to the open round.
    pub fn turn(&mut self, now: Timestamp, requests: &mut Vec<Request>) -> Result<()> {
        if !self.stopping {
            self.engine.tick(now)?;
            self.collect_events();
        }
        for request in requests.drain(..) {
            match request {
                _ if self.stopping => request.dismiss(),
                Request::Attach(client, mailbox) => drop(self.mailboxes.insert(client, mailbox)),
                Request::Command(client, command, replier) => {
                    if matches!(command, Command::Disconnect) {
                        self.mailboxes.remove(&client);
                        self.waiting.remove(&client);
                    }
                    let reply = self.engine.handle(now, client, command)?;
                    self.collect_events();
                    match (replier, reply) {
                        (Some(to), Some(reply)) => self.open.replies.push((to, reply)),
                        (Some(to), None) => drop(self.waiting.insert(client, to)),
                        (None, _) => {}
                    }
                }
                Request::View(replier) => self.open.views.push(replier),
                Request::Meters(to) => drop(to.send(self.meters.reading(&self.engine))),
                Request::Signal(_) => {}
                Request::Restore(jobs, done) => {
                    self.engine.restore(now, jobs);
                    let _ = done.send(());
                }
                Request::Restored => {
                    self.engine.finish_restoring(now)?;
                    self.collect_events();
                    self.restored.send_replace(true);
                }
                Request::Fail(fault) => return Err(fault),
                Request::Stop => {
                    self.stopping = true;
                    let dismissals = self.waiting.drain().map(|(_, to)| (to, Reply::Dismissed));
                    self.open.replies.extend(dismissals);
                }
            }
        }
        Ok(())
    }

    fn collect_events(&mut self) {
        for (client, event) in self.engine.drain_events() {
            match event.into_reply() {
                Ok(reply) => {
                    self.open.replies.extend(self.waiting.remove(&client).map(|to| (to, reply)))
                }
                Err(event) => self.open.events.entry(client).or_default().push(event),
            }
        }
    }

    /// Closes the round. Commit its batch, and then call [`Self::release`], before the next seal.
    pub fn seal(&mut self) -> Arc<Batch> {
        let batch = self.engine.seal(self.stopping || !self.open.views.is_empty());
        self.meters.count_batch(&batch);
        std::mem::swap(&mut self.open, &mut self.sealed);
        if !self.sealed.views.is_empty() {
            self.sealed.memory = Some(Arc::new(self.engine.memory()));
        }
        self.sealed.users = batch.changes_users().then(|| self.engine.policies().clone());
        batch
    }

    /// Sends what waited for the sealed batch. A client that has gone is not an error.
    pub fn release(&mut self, now: Timestamp, snapshot: impl FnOnce() -> Snapshot) {
        self.sealed.users.take().map(|users| self.users.send_replace(users));
        // Events go first, so a reply tells its client that earlier ones have arrived.
        for (client, events) in self.sealed.events.drain() {
            self.mailboxes.get(&client).map(|mailbox| mailbox.send(events));
        }
        self.sealed.replies.drain(..).for_each(|(to, reply)| drop(to.send(reply)));
        if let Some(memory) = self.sealed.memory.take() {
            let view = View { memory, snapshot: snapshot() };
            self.sealed.views.drain(..).for_each(|to| drop(to.send(view.clone())));
        }
        self.engine.committed(now);
    }
}
