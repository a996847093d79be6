//! The task that owns the engine. It drains the inbox, commits one batch, and only then replies.
//!
//! No timer holds a batch back. While one commits the next gathers, so they grow with the load.

use super::committer::Committer;
use super::now;
use crate::engine::{Command, Engine, Event, Memory, Reply, View};
use crate::job::{ClientId, Job};
use crate::policy::Policies;
use crate::store::{Fault, Reader, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

/// How long a commit that nobody asked to sync may go without one. The promise is 100 ms.
const LAZY_SYNC_DELAY: Duration = Duration::from_millis(50);
/// The clock can be set forward during a sleep, so none is longer than this.
const MAX_SLEEP: Duration = Duration::from_secs(1);
const MAX_REQUESTS_PER_TURN: usize = 1024;

pub enum Request {
    Attach(ClientId, mpsc::UnboundedSender<Event>),
    Command(ClientId, Command, Option<oneshot::Sender<Reply>>),
    View(oneshot::Sender<View>),
    Restore(Vec<Job>, oneshot::Sender<()>),
    Restored,
    /// Another thread has met a fault.
    Fail(Fault),
    Stop,
}

enum Message {
    Reply(oneshot::Sender<Reply>, Reply),
    Event(ClientId, Event),
}

/// What may be said once a batch is committed.
#[derive(Default)]
struct Outbox {
    messages: Vec<Message>,
    views: Vec<oneshot::Sender<View>>,
    memory: Option<Arc<Memory>>,
    /// Set if the batch changes a user.
    users: Option<Policies>,
}

pub struct Driver {
    engine: Engine<Reader>,
    committer: Committer,
    reader: Reader,
    restored: watch::Sender<bool>,
    users: watch::Sender<Policies>,
    mailboxes: FxHashMap<ClientId, mpsc::UnboundedSender<Event>>,
    waiting: FxHashMap<ClientId, oneshot::Sender<Reply>>,
    open: Outbox,
    sealed: Outbox,
    sync_due: Option<Instant>,
    stopping: bool,
}

impl Driver {
    pub fn new(
        engine: Engine<Reader>,
        committer: Committer,
        reader: Reader,
        restored: watch::Sender<bool>,
        users: watch::Sender<Policies>,
    ) -> Self {
        let (mailboxes, waiting, open, sealed) = Default::default();
        let (sync_due, stopping) = (None, false);
        Self {
            engine,
            committer,
            reader,
            restored,
            users,
            mailboxes,
            waiting,
            open,
            sealed,
            sync_due,
            stopping,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Request>) -> Result<()> {
        let mut requests = Vec::new();
        let mut alarm = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        while !self.stopping || self.committer.is_busy() {
            let wake_at = self.next_wake();
            // Resetting the timer costs more than waking early for nothing.
            if alarm.is_elapsed() || wake_at < alarm.deadline() {
                alarm.as_mut().reset(wake_at);
            }
            tokio::select! {
                biased;
                committed = self.committer.finished() => {
                    committed?;
                    self.release();
                }
                _ = inbox.recv_many(&mut requests, MAX_REQUESTS_PER_TURN), if !self.stopping => {}
                () = &mut alarm => {}
            }
            self.turn(&mut requests)?;
        }
        self.committer.close()
    }

    fn next_wake(&self) -> Instant {
        let until_tick = self.engine.next_tick().map_or(MAX_SLEEP, |tick| tick.since(now()));
        let tick = Instant::now() + until_tick.min(MAX_SLEEP);
        let sync = self.sync_due.filter(|_| !self.committer.is_busy());
        sync.map_or(tick, |sync| sync.min(tick))
    }

    fn turn(&mut self, requests: &mut Vec<Request>) -> Result<()> {
        let now = now();
        if !self.stopping {
            self.engine.tick(now)?;
            self.collect_events();
        }
        for request in requests.drain(..) {
            match request {
                _ if self.stopping => {}
                Request::Attach(client, mailbox) => drop(self.mailboxes.insert(client, mailbox)),
                Request::Command(client, command, replier) => {
                    if matches!(command, Command::Disconnect) {
                        self.mailboxes.remove(&client);
                        self.waiting.remove(&client);
                    }
                    let reply = self.engine.handle(now, client, command)?;
                    // Events go first, so a reply tells its client that earlier ones have arrived.
                    self.collect_events();
                    match (replier, reply) {
                        (Some(to), Some(reply)) => {
                            self.open.messages.push(Message::Reply(to, reply))
                        }
                        (Some(to), None) => drop(self.waiting.insert(client, to)),
                        (None, _) => {}
                    }
                }
                Request::View(replier) => self.open.views.push(replier),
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
                Request::Stop => self.stopping = true,
            }
        }
        if self.committer.is_busy() { Ok(()) } else { self.commit() }
    }

    fn collect_events(&mut self) {
        for (client, event) in self.engine.drain_events() {
            self.open.messages.extend(match event {
                Event::Taken(jobs) => {
                    self.waiting.remove(&client).map(|to| Message::Reply(to, Reply::Taken(jobs)))
                }
                Event::Answered(reply) => {
                    self.waiting.remove(&client).map(|to| Message::Reply(to, reply))
                }
                event => Some(Message::Event(client, event)),
            });
        }
    }

    fn commit(&mut self) -> Result<()> {
        let is_sync_due = self.sync_due.is_some_and(|due| due <= Instant::now());
        let batch = self.engine.seal(is_sync_due, self.stopping || !self.open.views.is_empty());
        std::mem::swap(&mut self.open, &mut self.sealed);
        if !self.sealed.views.is_empty() {
            self.sealed.memory = Some(Arc::new(self.engine.memory()));
        }
        self.sealed.users = batch.changes_users().then(|| self.engine.policies().clone());
        let is_empty = !batch.sync && batch.writes() == 0;
        if batch.sync {
            self.sync_due = None;
        } else if !is_empty {
            self.sync_due.get_or_insert_with(|| Instant::now() + LAZY_SYNC_DELAY);
        }
        if is_empty || self.committer.start(batch)? {
            self.release();
        }
        Ok(())
    }

    /// Sends what waited for the sealed batch. A client that has gone is not an error.
    fn release(&mut self) {
        self.sealed.users.take().map(|users| self.users.send_replace(users));
        for message in self.sealed.messages.drain(..) {
            match message {
                Message::Reply(to, reply) => drop(to.send(reply)),
                Message::Event(client, event) => {
                    if let Some(mailbox) = self.mailboxes.get(&client) {
                        let _ = mailbox.send(event);
                    }
                }
            }
        }
        if let Some(memory) = self.sealed.memory.take() {
            let view = View { memory, snapshot: self.reader.snapshot() };
            self.sealed.views.drain(..).for_each(|to| drop(to.send(view.clone())));
        }
        self.engine.committed(now());
    }
}
