//! How nodes talk: a line that names the protocol, and then calls and answers in frames.

mod connection;
mod copy;
mod network;
mod server;
#[cfg_attr(test, path = "../simulation/socket.rs")]
mod socket;
mod tls;

#[cfg(test)]
pub use connection::Frames;
pub use connection::PeerConnection;
pub use network::Network;
pub use server::serve;
pub use socket::TcpListener;
pub use tls::{PeerFiles, Security};

use super::liveness::Health;
use super::members::MemberChange;
use super::raft::{LogId, SnapshotMeta, Types, Vote};
use super::rollback::Acknowledged;
use super::round::{NodeId, RequestBatch};
use crate::queue::runtime::NodeStatus;
use crate::queue::store::Headroom;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};

/// What goes in front of each call: whom the caller takes the other node for.
#[derive(Clone, Copy)]
pub struct Envelope {
    pub disk: Option<u64>,
    /// The last committed entry that the node is known to have had.
    pub acknowledged: Option<LogId>,
}

pub enum Call {
    /// Gives a `Report`.
    Hello,
    ChangeMembers(MemberChange),
    /// Gives a `Heartbeat`.
    Heartbeat(NodeId, Health),
    RequestBatch(RequestBatch),
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    /// Offers a copy of the store, of about this size. See [`copy`].
    Snapshot {
        vote: Vote,
        meta: SnapshotMeta,
        bytes: u64,
    },
}

pub enum Heartbeat {
    /// From a leader that a majority follows.
    Leading {
        nodes: Vec<NodeStatus>,
        headroom: Headroom,
        acknowledged: Acknowledged,
    },
    NotLeading,
    Removed,
}
