//! How the rest of the server talks to the engine: through its inbox, from any thread.

use super::{Meters, Request, Space, Standing};
use crate::engine::{Command, Event, Reply, View};
use crate::job::{ClientId, Epoch};
use crate::policy::Policies;
use crate::refusal::{Refusal, Result, SqlState};
use crate::store::Fault;
use futures::FutureExt;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use tokio::sync::mpsc::error::SendError;
use tokio::sync::{mpsc, oneshot, watch};

/// What the engine pushes to one client, a commit at a time. The engine limits how much can be in it.
/// It closes when the engine stops.
pub type Mailbox = mpsc::UnboundedReceiver<Vec<Event>>;

#[derive(Clone)]
pub struct Handle {
    /// Bounded by its senders: each connection limits what it has under way.
    pub(super) inbox: mpsc::UnboundedSender<Request>,
    pub(super) is_restored: watch::Receiver<bool>,
    /// As of the last commit that changed a user. Only the users in it are up to date.
    pub users: watch::Receiver<Policies>,
    pub epoch: Epoch,
    pub space: Arc<Space>,
    /// As the leader last told of them. A single server has none.
    pub nodes: Arc<Mutex<Vec<Standing>>>,
    /// The newest version of the formats that every node can read, and so that may be written.
    pub version: Arc<AtomicU32>,
}

impl Handle {
    /// Commits what has been asked so far, and ignores the rest: a stop is nobody's loss.
    pub fn stop(&self) {
        self.post(Request::Stop);
    }

    /// Stops the server over a fault met while reading, and gives the client something to hear.
    pub fn fail(&self, fault: Fault) -> Refusal {
        self.post(Request::Fail(fault));
        Refusal::shutting_down()
    }

    pub fn is_restored(&self) -> bool {
        *self.is_restored.borrow()
    }

    pub fn is_clustered(&self) -> bool {
        self.epoch == Epoch::CLUSTER
    }

    /// A node that is not in touch with its cluster may not even know the users.
    pub fn check_open(&self) -> Result<()> {
        if !self.is_clustered() || self.is_restored() { Ok(()) } else { Err(out_of_touch()) }
    }

    /// Returns once this node knows of every user that has been created or dropped.
    pub async fn await_users(&self) -> Result<()> {
        self.check_open()?;
        if self.is_clustered() {
            self.view().await.map_err(|_| out_of_touch())?;
        }
        Ok(())
    }

    /// Returns once a starting server has indexed its jobs.
    pub async fn restored(&self) -> Result<()> {
        self.check_open()?;
        let mut is_restored = self.is_restored.clone();
        is_restored.wait_for(|&done| done).await.map(drop).map_err(|_| Refusal::shutting_down())
    }

    /// The queue as of a commit that includes everything asked before now.
    pub async fn view(&self) -> Result<View> {
        let (replier, view) = oneshot::channel();
        self.post(Request::View(replier));
        view.await.map_err(|_| Refusal::shutting_down())
    }

    pub async fn meters(&self) -> Result<Meters> {
        let (replier, meters) = oneshot::channel();
        self.post(Request::Meters(replier));
        meters.await.map_err(|_| Refusal::shutting_down())
    }

    pub fn post(&self, request: Request) {
        if let Err(SendError(request)) = self.inbox.send(request) {
            request.dismiss();
        }
    }
}

/// Its SQLSTATE has libpq try the next host.
fn out_of_touch() -> Refusal {
    Refusal::new(
        SqlState::CANNOT_CONNECT_NOW,
        "this node is not in touch with a majority of its cluster, or is catching up",
        "Connect to another node, and see `jobwire cluster status`.",
    )
}

fn unknown_outcome() -> Refusal {
    Refusal::new(
        SqlState::OUTCOME_UNKNOWN,
        "the server has stopped or lost touch with its cluster, so the statement's outcome is unknown",
        "Connect again. A unique_key makes an enqueue safe to repeat.",
    )
}

/// One connection's way in. Its commands run in the order in which they are sent.
#[derive(Clone)]
pub struct Client {
    pub id: ClientId,
    pub engine: Handle,
}

impl Client {
    /// To be called once, before its first command.
    pub fn attach(&self) -> Mailbox {
        let (sender, mailbox) = mpsc::unbounded_channel();
        self.engine.post(Request::Attach(self.id, sender));
        mailbox
    }

    /// Sends the command at once. The reply comes when all that it depends on is committed.
    pub fn ask(
        &self,
        command: Command,
    ) -> impl Future<Output = Result<Reply>> + Send + Unpin + use<> {
        let (replier, reply) = oneshot::channel();
        self.engine.post(Request::Command(self.id, command, Some(replier)));
        reply.map(|reply| match reply {
            Err(_) => Err(unknown_outcome()),
            Ok(Reply::Dismissed) => Err(Refusal::shutting_down()),
            Ok(reply) => Ok(reply),
        })
    }

    pub fn tell(&self, command: Command) {
        self.engine.post(Request::Command(self.id, command, None));
    }
}
