//! How nodes talk: a line that names the protocol, and then calls and answers in frames.

mod copy;
mod line;
mod network;
mod server;
#[cfg_attr(test, path = "../simulation/socket.rs")]
mod socket;
mod tls;

#[cfg(test)]
pub use line::Frames;
pub use line::Line;
pub use network::Network;
pub use server::serve;
pub use socket::TcpListener;
pub use tls::{PeerFiles, Security};

use super::members::Amendment;
use super::raft::{LogId, SnapshotMeta, Types, Vote};
use super::rollback::Acknowledged;
use super::round::{NodeId, Parcel};
use super::touch::Health;
use crate::runtime::Standing;
use crate::store::Headroom;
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
    Amend(Amendment),
    /// Gives a `Pulse`.
    Pulse(NodeId, Health),
    Parcel(Parcel),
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

pub enum Pulse {
    /// From a leader that a majority follows.
    Leading {
        standings: Vec<Standing>,
        headroom: Headroom,
        acknowledged: Acknowledged,
    },
    NotLeading,
    Removed,
}
