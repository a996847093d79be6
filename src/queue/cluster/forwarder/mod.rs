//! The side of a node that faces its own clients. It forwards their requests to the leader, and gives
//! each exactly one reply, through any change of leader.
//!
//! The node numbers its requests from 1, and keeps each until it is *handled*. Every round in the log
//! says how many of each node's requests have been handled, and holds their replies. So a request has
//! taken effect if and only if the count in the log covers it:
//!
//! | What happens | What the node does |
//! |---|---|
//! | A batch is lost, or arrives twice | The transport sends it again. The leader handles only the next number. |
//! | The leader stops before its round is committed | The count does not cover the request, so it goes to the next leader. |
//! | The leader stops after that | The count covers it, and the reply is in the log. |
//! | The leader ends this node's session | The last round answers some. The rest are dismissed: they had no effect. |
//! | The node loses touch, or installs a copy of the store | It will not see the log, so every outcome is unknown. |
//!
//! Subscriptions, waiting commands and reserved keys are not in the log, and go with the leader. The
//! node sends the first two again, and fails a transaction that relied on the third.

#[cfg(test)]
mod tests;

use super::output::Output;
use super::round::{
    Forwarded, NodeId, NodeSession, REQUESTS_PER_BATCH, RequestBatch, SessionTable,
};
use crate::queue::engine::{
    Command, CommittedView, Conflict, Event, IndexStates, Reply, Subscription, ViewRequest,
};
use crate::queue::job::{ClientId, DatabaseId};
use crate::queue::runtime::{Answers, Router};
use crate::queue::store::Snapshot;
use itertools::Itertools;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

/// A join is repeated, as a stale one that arrives later can undo it unseen.
const JOIN_PERIOD: Duration = Duration::from_secs(1);
const CROWDED_REQUESTS: usize = 10_000;

/// A request that the log does not yet show as handled.
struct Pending {
    request: Forwarded,
    replier: Replier,
}

/// To drop one says that the request's outcome is unknown.
enum Replier {
    None,
    Reply(oneshot::Sender<Reply>),
    View(ViewRequest, oneshot::Sender<CommittedView>),
}

/// What the leader knows of a client, and a new one would have to be told again.
#[derive(Default)]
struct ClientState {
    subscription: Option<(DatabaseId, Subscription)>,
    /// Its last command that was left waiting. The router knows whether it still is.
    waiting: Option<Forwarded>,
    keys: Keys,
}

/// Whether a client's transaction has reserved unique keys.
#[derive(Clone, Copy, Default, PartialEq)]
enum Keys {
    #[default]
    None,
    Reserved,
    /// The leader that reserved them has gone, so a rival may have written one.
    Lost,
}

/// One node session's clients and requests.
pub struct Forwarder {
    node: NodeId,
    /// Tells this attempt to join from any other.
    pub nonce: u64,
    /// `None` until the log has its join.
    session: Option<NodeSession>,
    pub is_serving: watch::Sender<bool>,
    /// The leadership that requests go to.
    leadership: Option<u64>,
    router: Router,
    clients: BTreeMap<ClientId, ClientState>,
    /// The first has the number `handled + 1`. Each connection limits what it has under way.
    unhandled: VecDeque<Pending>,
    handled: u64,
    /// How many of the unhandled have been sent.
    sent: usize,
    join_sent_at: Option<Instant>,
}

impl Forwarder {
    pub fn new(node: NodeId, is_serving: watch::Sender<bool>) -> Self {
        Self {
            node,
            nonce: fastrand::u64(..),
            session: None,
            is_serving,
            leadership: None,
            router: Router::default(),
            clients: BTreeMap::new(),
            unhandled: VecDeque::new(),
            handled: 0,
            sent: 0,
            join_sent_at: None,
        }
    }

    pub fn has_joined(&self) -> bool {
        self.session.is_some()
    }

    /// `client` is the leader's name for it.
    pub fn serves(&self, client: ClientId) -> bool {
        self.session == Some(NodeSession::of(client).0)
    }

    pub fn is_crowded(&self) -> bool {
        self.unhandled.len() > CROWDED_REQUESTS
    }

    pub fn wanted_views(&self) -> impl Iterator<Item = &ViewRequest> + Clone {
        self.unhandled.iter().filter_map(|pending| match &pending.replier {
            Replier::View(wanted, _) => Some(wanted),
            _ => None,
        })
    }

    /// Ends every client, and asks for a new node session.
    pub fn close(&mut self) {
        self.is_serving.send_replace(false);
        *self = Self::new(self.node, self.is_serving.clone());
    }

    pub fn attach(&mut self, client: ClientId, mailbox: mpsc::UnboundedSender<Vec<Event>>) {
        if self.has_joined() {
            self.router.attach(client, mailbox);
            self.clients.insert(client, ClientState::default());
        }
    }

    pub fn command(
        &mut self,
        database: DatabaseId,
        client: ClientId,
        command: Command,
        to: Option<oneshot::Sender<Reply>>,
    ) {
        let request = Forwarded::Command { database, client, command, wants_reply: to.is_some() };
        let pending = Pending { request, replier: to.map_or(Replier::None, Replier::Reply) };
        if self.clients.contains_key(&client) || client == ClientId::SERVER {
            self.push(pending);
        } else {
            // It belongs to a node session that has ended.
            pending.answer(Reply::Dismissed);
        }
    }

    pub fn view(&mut self, wanted: ViewRequest, to: oneshot::Sender<CommittedView>) {
        self.push(Pending { request: Forwarded::Barrier, replier: Replier::View(wanted, to) });
    }

    pub fn tell(&mut self, request: Forwarded) {
        self.push(Pending { request, replier: Replier::None });
    }

    fn push(&mut self, pending: Pending) {
        if let Forwarded::Command { client, command, wants_reply, .. } = &pending.request
            && let Some(state) = self.clients.get_mut(client)
            && state.keys == Keys::Lost
        {
            match command {
                Command::Commit(commit) if *wants_reply && commit.changes_rows() => {
                    return pending.answer(Reply::Conflict(Conflict::KeyTaken));
                }
                // The transaction has ended.
                Command::ReleaseKeys(0) => state.keys = Keys::None,
                _ => {}
            }
        }
        if self.has_joined() {
            self.unhandled.push_back(pending);
        }
    }

    /// What is to be sent to the leader next.
    pub fn next_batch(&mut self, table: &SessionTable) -> Option<RequestBatch> {
        if self.leadership != Some(table.leadership) {
            self.leadership = Some(table.leadership);
            self.start_again();
        }
        let Some(session) = self.session else {
            if self.join_sent_at.is_some_and(|at| at.elapsed() <= JOIN_PERIOD) {
                return None;
            }
            self.join_sent_at = Some(Instant::now());
            return Some(RequestBatch::Join { node: self.node, nonce: self.nonce });
        };
        let unsent = self.unhandled.range(self.sent..).take(REQUESTS_PER_BATCH);
        let requests =
            unsent.map(|it| it.request.clone()).take_while_inclusive(|it| !it.is_large());
        let requests = requests.collect_vec();
        let first = self.handled + self.sent as u64 + 1;
        self.sent += requests.len();
        (!requests.is_empty()).then_some(RequestBatch::Requests {
            leadership: table.leadership,
            session,
            first,
            requests,
        })
    }

    /// A new leader's claim is in the log, so nothing that the last one left unhandled can happen now.
    /// That frees the numbers, and what the new one must first be told goes in front.
    fn start_again(&mut self) {
        self.sent = 0;
        self.join_sent_at = None;
        let mut again = Vec::new();
        for (&client, state) in &mut self.clients {
            if let Some((database, subscription)) = state.subscription.clone() {
                let command = Command::Subscribe(subscription);
                let request = Forwarded::Command { database, client, command, wants_reply: false };
                again.push(Pending { request, replier: Replier::None });
            }
            if let (Some(request), Some(to)) =
                (state.waiting.take(), self.router.take_waiting(client))
            {
                again.push(Pending { request, replier: Replier::Reply(to) });
            }
            if state.keys == Keys::Reserved {
                state.keys = Keys::Lost;
            }
        }
        again.extend(std::mem::take(&mut self.unhandled));
        for pending in again {
            self.push(pending);
        }
    }

    /// Passes on what a round that is now committed says to this node's clients. `views` are as of it.
    pub fn receive(
        &mut self,
        table: &SessionTable,
        outputs: Vec<(ClientId, Output)>,
        views: Option<(IndexStates, Snapshot)>,
    ) {
        let Some(session) = self.session else { return self.note_join(table) };
        let own = outputs.into_iter().filter_map(|(client, output)| {
            let (its_session, local) = NodeSession::of(client);
            (its_session == session).then_some((local, output))
        });
        match table.sessions.get(&session).filter(|it| it.nonce == self.nonce) {
            Some(session) => self.answer(session.handled, own, views),
            None => self.answer_for_the_last_time(own),
        }
    }

    fn note_join(&mut self, table: &SessionTable) {
        if let Some((&session, _)) = table.sessions.iter().find(|(_, it)| it.nonce == self.nonce) {
            self.session = Some(session);
            self.is_serving.send_replace(true);
        }
    }

    fn answer(
        &mut self,
        handled: u64,
        outputs: impl Iterator<Item = (ClientId, Output)>,
        views: Option<(IndexStates, Snapshot)>,
    ) {
        let mut done = self.take_handled(handled);
        let mut answers = Answers::default();
        let disconnected = self.note_effects(done.values());
        for (client, output) in outputs {
            self.route(client, output, &mut done, &mut answers);
        }
        self.router.send(&mut answers);
        for pending in done.into_values() {
            let (Replier::View(wanted, to), Some((index_states, snapshot))) =
                (pending.replier, &views)
            else {
                continue;
            };
            if index_states.is_early_for(&wanted) {
                self.view(wanted, to);
            } else if let Some(view) = index_states.view(wanted.database, snapshot) {
                let _ = to.send(view);
            }
        }
        for client in disconnected {
            self.router.detach(client);
            self.clients.remove(&client);
        }
    }

    /// The round has ended this node's session, and no longer counts its requests. But each that was
    /// handled and wants a reply has one in the round, so the rest have had no effect.
    fn answer_for_the_last_time(&mut self, outputs: impl Iterator<Item = (ClientId, Output)>) {
        let mut done = self.take_handled(self.handled + self.sent as u64);
        let mut answers = Answers::default();
        for (client, output) in outputs {
            match output {
                // The end has undone all deliveries but the leases, so a take's outcome is unknown.
                Output::Reply(number, Some(Reply::Taken(_))) => drop(done.remove(&number)),
                Output::Event(Event::Taken(jobs)) if !jobs.is_empty() => {
                    drop(self.router.take_waiting(client));
                }
                Output::Event(_) => {}
                reply => self.route(client, reply, &mut done, &mut answers),
            }
        }
        self.router.dismiss_waiting(&mut answers);
        self.router.send(&mut answers);
        for pending in done.into_values().chain(self.unhandled.drain(..)) {
            pending.answer(Reply::Dismissed);
        }
        self.close();
    }

    /// Removes the requests up to the number `last`, and gives them by number.
    fn take_handled(&mut self, last: u64) -> BTreeMap<u64, Pending> {
        let numbers = self.handled + 1..=last;
        let count = (last - self.handled) as usize;
        self.handled = last;
        self.sent -= count;
        numbers.zip(self.unhandled.drain(..count)).collect()
    }

    /// Notes what handled requests have told the leader. Gives the clients that have disconnected.
    fn note_effects<'a>(&mut self, done: impl Iterator<Item = &'a Pending>) -> Vec<ClientId> {
        let mut disconnected = Vec::new();
        for pending in done {
            let Forwarded::Command { database, client, command, .. } = &pending.request else {
                continue;
            };
            let Some(state) = self.clients.get_mut(client) else { continue };
            match command {
                Command::Subscribe(subscription) => {
                    state.subscription = Some((*database, subscription.clone()))
                }
                Command::ReleaseKeys(0) if state.keys == Keys::Reserved => state.keys = Keys::None,
                Command::Disconnect => disconnected.push(*client),
                _ => {}
            }
        }
        disconnected
    }

    fn route(
        &mut self,
        client: ClientId,
        output: Output,
        done: &mut BTreeMap<u64, Pending>,
        answers: &mut Answers,
    ) {
        // The server's own commands have no state, and never wait.
        let mut none = ClientState::default();
        let state = self.clients.get_mut(&client).unwrap_or(&mut none);
        if let Output::Reply(_, Some(reply)) | Output::Event(Event::Answered(reply)) = &output
            && matches!(reply, Reply::Reserved { reserved: 1.., .. })
            && state.keys == Keys::None
        {
            state.keys = Keys::Reserved;
        }
        match output {
            Output::Reply(number, reply) => {
                let Some(Pending { request, replier: Replier::Reply(to) }) = done.remove(&number)
                else {
                    return;
                };
                if reply.is_none() {
                    state.waiting = Some(request);
                }
                self.router.route_reply(client, to, reply, answers);
            }
            // A new leader tells every holder, until it has heard who wants to know.
            Output::Event(Event::Revoked(..))
                if !state.subscription.as_ref().is_some_and(|(_, it)| it.revocations) => {}
            Output::Event(event) => self.router.route_event(client, event, answers),
        }
    }
}

impl Pending {
    fn answer(self, reply: Reply) {
        if let Replier::Reply(to) = self.replier {
            let _ = to.send(reply);
        }
    }
}
