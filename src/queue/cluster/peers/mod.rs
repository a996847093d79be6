//! How nodes talk to each other, and how the operator's tool talks to them.
//!
//! A connection opens with a *greeting* from each side: a line of text that names the protocol. Then
//! come *frames*, each a length and that many bytes. The caller sends a [`Call`] behind an
//! [`Envelope`], and waits for its answer, or the reason for its refusal, before it sends another.
//!
//! `connection` has the frames and the calling side, and `server` the answering side. `network`
//! makes openraft's calls, `copy` sends a whole store, and `tls` says who may connect.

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
    /// A node with another disk refuses all calls but the operator's two, `Hello` and `ChangeMembers`.
    pub disk: Option<u64>,
    /// The last committed entry that the node is known to have had.
    pub acknowledged: Option<LogId>,
}

/// What one node can ask of another.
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

/// The answer to a heartbeat.
pub enum Heartbeat {
    /// From a leader that a majority follows.
    Leading { nodes: Vec<NodeStatus>, headroom: Headroom, acknowledged: Acknowledged },
    /// From any other node, or from a leader whose entries do not reach the caller.
    NotLeading,
    /// The caller is no longer a member.
    Removed,
}
