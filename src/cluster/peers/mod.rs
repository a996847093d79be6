//! How nodes talk: a line that names the protocol, and then calls and answers in frames.

mod line;
mod network;
mod server;
#[cfg_attr(test, path = "../simulation/socket.rs")]
mod socket;
mod tls;

pub use line::Line;
pub use network::Network;
pub use server::serve;
pub use socket::TcpListener;
pub use tls::{PeerFiles, Security};

use super::members::Amendment;
use super::raft::{SnapshotMeta, Types, Vote};
use super::round::{NodeId, Parcel};
use super::touch::Health;
use crate::runtime::Standing;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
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
    /// Its chunks follow, and then an empty frame.
    Snapshot(Vote, SnapshotMeta),
}

#[derive(Serialize, Deserialize)]
pub enum Pulse {
    /// From a leader that a majority follows, with the least spare space of any voter.
    Leading(Vec<Standing>, u64),
    NotLeading,
    Removed,
}
