//! Sorts what the engine says by whom it is for. A single server and a cluster's node both use it.
//!
//! A command is answered at once, or else it waits, and an event answers it later. A client has at
//! most one command waiting. All other events go to the client's mailbox.

use crate::queue::engine::{Event, Reply};
use crate::queue::job::ClientId;
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot};

type Replier = oneshot::Sender<Reply>;

/// The clients' mailboxes, and their commands that wait.
#[derive(Default)]
pub struct Router {
    mailboxes: FxHashMap<ClientId, mpsc::UnboundedSender<Vec<Event>>>,
    waiting: FxHashMap<ClientId, Replier>,
}

/// What is to be said once a round is committed.
#[derive(Default)]
pub struct Answers {
    events: FxHashMap<ClientId, Vec<Event>>,
    replies: Vec<(Replier, Reply)>,
}

impl Router {
    pub fn attach(&mut self, client: ClientId, mailbox: mpsc::UnboundedSender<Vec<Event>>) {
        self.mailboxes.insert(client, mailbox);
    }

    pub fn detach(&mut self, client: ClientId) {
        self.mailboxes.remove(&client);
        self.waiting.remove(&client);
    }

    /// `None` means that the command waits.
    pub fn route_reply(
        &mut self,
        client: ClientId,
        to: Replier,
        reply: Option<Reply>,
        out: &mut Answers,
    ) {
        match reply {
            Some(reply) => out.replies.push((to, reply)),
            None => {
                self.waiting.insert(client, to);
            }
        }
    }

    pub fn route_event(&mut self, client: ClientId, event: Event, out: &mut Answers) {
        match event.into_reply() {
            Ok(reply) => {
                if let Some(to) = self.waiting.remove(&client) {
                    out.replies.push((to, reply));
                }
            }
            Err(event) => out.events.entry(client).or_default().push(event),
        }
    }

    /// Where the reply to the client's waiting command was to go. The router forgets it.
    pub fn take_waiting(&mut self, client: ClientId) -> Option<Replier> {
        self.waiting.remove(&client)
    }

    /// Tells each waiting command that it has had no effect.
    pub fn dismiss_waiting(&mut self, out: &mut Answers) {
        out.replies.extend(self.waiting.drain().map(|(_, to)| (to, Reply::Dismissed)));
    }

    /// Events go first, so a reply tells its client that all earlier events are in its mailbox.
    /// A client that has gone is no error.
    pub fn send(&self, out: &mut Answers) {
        for (client, events) in out.events.drain() {
            if let Some(mailbox) = self.mailboxes.get(&client) {
                let _ = mailbox.send(events);
            }
        }
        for (to, reply) in out.replies.drain(..) {
            let _ = to.send(reply);
        }
    }
}
