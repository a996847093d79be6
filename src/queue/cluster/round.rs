//! What the nodes agree on through the log, and the requests that they send to the leader.
//!
//! A round is one group commit: the leader's changes, and also all that it has to tell clients.
//! So a request has happened if and only if its outcome is in the log, and a node that finds none
//! there when a new leader begins can safely send it again.

use super::output::{Logged, Output};
use crate::queue::engine::{Change, Command, Commit, Piece};
use crate::queue::job::{ClientId, DatabaseId, Epoch, Timestamp};
use crate::queue::runtime::Signal;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::fmt;

/// A node's number. No cluster uses one twice.
pub type NodeId = u64;

/// The low bits of a client's id are its node's own number for it.
const CLIENT_BITS: u32 = 40;
/// A batch with this many requests is given no more.
pub const REQUESTS_PER_BATCH: usize = 256;
const LARGE_REQUEST_BYTES: usize = 1 << 20;

/// One spell of a node's serving clients. It ends when the node stops or loses touch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeSession(pub u64);

impl NodeSession {
    pub fn next(self) -> Self {
        Self((self.0 + 1) % (1 << (u64::BITS - CLIENT_BITS)))
    }

    /// The leader's name for a client, which no client of another node session has.
    pub fn client(self, local: ClientId) -> ClientId {
        ClientId(self.0 << CLIENT_BITS | local.0)
    }

    /// The inverse of [`Self::client`].
    pub fn of(client: ClientId) -> (Self, ClientId) {
        (Self(client.0 >> CLIENT_BITS), ClientId(client.0 % (1 << CLIENT_BITS)))
    }
}

/// Who decides, and who serves.
#[derive(Clone, Debug, Default)]
pub struct SessionTable {
    /// The index in the log of the leader's claim, which names its leadership.
    pub leadership: u64,
    pub leader: NodeId,
    /// The epoch in the stamps of this leadership's deliveries. It is later than any before.
    pub stamps: Epoch,
    /// How many rounds the leadership has had.
    pub rounds: u64,
    /// The one that began last, whether or not it has ended.
    pub last_session: NodeSession,
    pub sessions: BTreeMap<NodeSession, SessionState>,
}

/// A node session's row in the [`SessionTable`].
#[derive(Clone, Debug)]
pub struct SessionState {
    pub node: NodeId,
    /// Drawn by the node as it asked to join, so that it knows the node session for its own.
    pub nonce: u64,
    /// How many of its requests have been handled.
    pub handled: u64,
}

/// One group commit of the leader's engine, as the log holds it.
pub struct Round {
    /// The leader's clock as it closed the round.
    pub now: Timestamp,
    pub changes: Vec<Change>,
    pub output: RoundOutput<Logged>,
}

/// All of a round but its changes.
pub struct RoundOutput<O = Output> {
    /// As it is after the round.
    pub table: SessionTable,
    pub outputs: Vec<(ClientId, O)>,
    pub signals: Vec<Signal>,
}

/// An entry of the log.
#[derive(Clone, Debug)]
pub enum Proposal {
    /// Begins a leadership, and voids any round of an earlier one that follows.
    Claim { node: NodeId, nonce: u64, stamps: Epoch },
    /// A large round is cut up, so that no entry holds up heartbeats. It is applied at the last.
    Piece { leadership: u64, round: u64, place: usize, is_last: bool, bytes: Bytes },
    /// Every member can read this version of the formats, so from here on it may be written.
    Activate(u32),
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim { node, .. } => write!(f, "the claim of node {node}"),
            Self::Piece { round, place, .. } => write!(f, "piece {place} of round {round}"),
            Self::Activate(version) => write!(f, "the activation of version {version}"),
        }
    }
}

/// What a node sends to the leader's engine.
#[derive(Clone)]
pub enum RequestBatch {
    /// Asks for a node session, and ends any earlier one of the same node.
    Join { node: NodeId, nonce: u64 },
    /// `first` numbers the first of them, so that one that arrives twice is handled once.
    Requests { leadership: u64, session: NodeSession, first: u64, requests: Vec<Forwarded> },
}

/// One request of a node session.
#[derive(Clone)]
pub enum Forwarded {
    Command {
        database: DatabaseId,
        client: ClientId,
        command: Command,
        wants_reply: bool,
    },
    /// Does nothing. Once it is handled, the node has all that was confirmed before it.
    Barrier,
    Signal(Signal),
    /// Ends the node session, as its node is stopping.
    Leave,
}

impl Forwarded {
    /// Such a one ends its batch, which bounds the batch's size.
    pub fn is_large(&self) -> bool {
        let Self::Command { command, .. } = self else { return false };
        let (Command::Commit(Commit { writes, .. }) | Command::Stage(Piece { writes, .. })) =
            command
        else {
            return false;
        };
        let mut weight_bytes = 0;
        writes.iter().any(|write| {
            weight_bytes += write.weight_bytes();
            weight_bytes > LARGE_REQUEST_BYTES
        })
    }
}

impl RequestBatch {
    /// Whether `next` may be sent as part of this batch. A join always goes alone.
    pub fn has_room_for(&self, next: &Self) -> bool {
        let (Self::Requests { requests, .. }, Self::Requests { .. }) = (self, next) else {
            return false;
        };
        requests.len() < REQUESTS_PER_BATCH && !requests.last().is_some_and(Forwarded::is_large)
    }

    /// `next` must follow it directly.
    pub fn absorb(&mut self, next: Self) {
        if let (Self::Requests { requests, .. }, Self::Requests { requests: more, .. }) =
            (self, next)
        {
            requests.extend(more);
        }
    }
}
