//! How the rest of the server talks to the engine: through its inbox, from any thread.
//!
//! A command ends in one of three ways. It is answered. Or it is *dismissed*, and has had no effect.
//! Or its reply channel is dropped, and its outcome is unknown.

use super::{Meters, NodeStatus, Request, Space};
use crate::queue::engine::{Command, CommittedView, Event, Reply, ViewRequest, ViewUse};
use crate::queue::job::{ClientId, DatabaseId, Epoch};
use crate::queue::policy::Policies;
use crate::queue::store::Fault;
use crate::queue::{Error, Result};
use futures::FutureExt;
use parking_lot::Mutex;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::sync::mpsc::error::SendError;
use tokio::sync::{mpsc, oneshot, watch};

const BUSY_DELAY: Duration = Duration::from_millis(10);

/// What the engine pushes to one client, a commit at a time. The engine limits how much can be in it.
/// It closes when the engine stops.
pub type Events = mpsc::UnboundedReceiver<Vec<Event>>;

/// The way to a running engine, or to the node that forwards to one.
#[derive(Clone)]
pub struct Handle {
    /// Bounded by its senders: each connection limits what it has under way.
    pub(super) inbox: mpsc::UnboundedSender<Request>,
    /// Whether a single server has indexed its jobs, or a node is in a node session.
    pub(super) is_restored: watch::Receiver<bool>,
    /// As of the last commit that changed a user or a database. Only those are up to date in it.
    pub users: watch::Receiver<Policies>,
    pub epoch: Epoch,
    pub space: Arc<Space>,
    /// As the leader last told of them. A single server has none.
    pub nodes: Arc<Mutex<Vec<NodeStatus>>>,
    /// The newest version of the formats that every node can read, and so that may be written.
    pub version: Arc<AtomicU32>,
}

impl Handle {
    /// Commits what has been asked so far, and ignores the rest: a stop is nobody's loss.
    pub fn stop(&self) {
        self.post(Request::Stop);
    }

    /// Stops the server over a fault met while reading, and gives the client something to hear.
    pub fn fail(&self, fault: Fault) -> Error {
        self.post(Request::Fail(fault));
        Error::Stopped
    }

    pub fn is_restored(&self) -> bool {
        *self.is_restored.borrow()
    }

    pub fn is_clustered(&self) -> bool {
        self.epoch == Epoch::CLUSTER
    }

    /// A node that is not in touch with its cluster may not even know the users.
    pub fn check_open(&self) -> Result<()> {
        if !self.is_clustered() || self.is_restored() { Ok(()) } else { Err(Error::OutOfTouch) }
    }

    /// Returns once this node knows of every user and database that has been created or dropped.
    pub async fn await_users(&self) -> Result<()> {
        self.check_open()?;
        if self.is_clustered() {
            self.await_commit().await.map_err(|_| Error::OutOfTouch)?;
        }
        Ok(())
    }

    /// Returns once a commit that includes everything asked before now has finished.
    pub async fn await_commit(&self) -> Result<()> {
        self.view(ViewRequest::new(DatabaseId::DEFAULT, ViewUse::Policies)).await.map(drop)
    }

    /// Returns once a starting server has indexed its jobs.
    pub async fn restored(&self) -> Result<()> {
        self.check_open()?;
        let mut is_restored = self.is_restored.clone();
        is_restored.wait_for(|&done| done).await.map_err(|_| Error::Stopped)?;
        Ok(())
    }

    /// A database as of a commit that includes everything asked before now.
    pub async fn view(&self, request: impl Into<ViewRequest>) -> Result<CommittedView> {
        let (replier, view) = oneshot::channel();
        self.post(Request::View(request.into(), replier));
        view.await.map_err(|_| Error::Stopped)
    }

    pub async fn meters(&self) -> Result<Meters> {
        let (replier, meters) = oneshot::channel();
        self.post(Request::Meters(replier));
        meters.await.map_err(|_| Error::Stopped)
    }

    /// Dismisses the request if the engine has stopped.
    pub fn post(&self, request: Request) {
        if let Err(SendError(request)) = self.inbox.send(request) {
            request.dismiss();
        }
    }
}

/// Sends one client's commands, which run in the order that they are sent.
#[derive(Clone)]
pub struct Sender {
    pub id: ClientId,
    /// The only one that its commands can reach.
    pub database: DatabaseId,
    pub engine: Handle,
}

impl Sender {
    /// For what the server itself asks.
    pub fn of_server(engine: &Handle, database: DatabaseId) -> Self {
        Self { id: ClientId::SERVER, database, engine: engine.clone() }
    }

    /// To be called once, before its first command.
    pub fn attach(&self) -> Events {
        let (sender, events) = mpsc::unbounded_channel();
        self.engine.post(Request::Attach(self.id, sender));
        events
    }

    /// Sends the command at once, whether or not the reply is awaited.
    pub fn ask(&self, command: Command) -> PendingReply {
        let (replier, reply) = oneshot::channel();
        self.engine.post(Request::Command(self.database, self.id, command, Some(replier)));
        PendingReply(reply)
    }

    /// Sends the command again for as long as the engine is too busy for it.
    pub async fn ask_patiently(&self, command: Command) -> Result<Reply> {
        loop {
            match self.ask(command.clone()).await? {
                Reply::Busy => tokio::time::sleep(BUSY_DELAY).await,
                reply => return Ok(reply),
            }
        }
    }

    pub fn tell(&self, command: Command) {
        self.engine.post(Request::Command(self.database, self.id, command, None));
    }
}

/// The reply to a command, which comes when all that it depends on is committed.
pub struct PendingReply(oneshot::Receiver<Reply>);

impl Future for PendingReply {
    type Output = Result<Reply>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Reply>> {
        self.0.poll_unpin(cx).map(|reply| match reply {
            Err(_) => Err(Error::OutcomeUnknown),
            Ok(Reply::Dismissed) => Err(Error::Stopped),
            Ok(reply) => Ok(reply),
        })
    }
}
