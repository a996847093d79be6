//! What the task that owns the engine is asked to do.

use super::Meters;
use crate::queue::engine::{Command, CommittedView, Event, Reply, ViewRequest};
use crate::queue::job::{ClientId, DatabaseId, Job};
use crate::queue::store::Fault;
use tokio::sync::{mpsc, oneshot};

/// Stops a client of another node, or its request.
#[derive(Clone, Copy)]
pub struct Signal {
    pub client_number: i32,
    /// The client's own. An admin needs none.
    pub secret: Option<i32>,
    /// Whether the client is ended, and not just its request.
    pub ends_it: bool,
}

/// An entry of the engine's inbox.
pub enum Request {
    /// Says where a new client's events go.
    Attach(ClientId, mpsc::UnboundedSender<Vec<Event>>),
    /// With where its reply goes, if one is wanted.
    Command(DatabaseId, ClientId, Command, Option<oneshot::Sender<Reply>>),
    /// Asks for a database as of a commit that includes every earlier request.
    View(ViewRequest, oneshot::Sender<CommittedView>),
    Meters(oneshot::Sender<Meters>),
    Signal(Signal),
    /// Unfinished jobs that a starting server has read from disk, and where to say that they are in.
    Restore(DatabaseId, Vec<Job>, oneshot::Sender<()>),
    /// The last of those jobs has been sent.
    Restored,
    /// Another thread has met a fault.
    Fail(Fault),
    Stop,
}

impl Request {
    /// Says that it has had no effect. To drop it instead says that its outcome is unknown.
    pub fn dismiss(self) {
        if let Self::Command(.., Some(to)) = self {
            let _ = to.send(Reply::Dismissed);
        }
    }
}
