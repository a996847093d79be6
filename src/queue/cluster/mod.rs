//! Several nodes that look like one server. `docs/cluster.md` is the operator's view.
//!
//! Every node has an engine and a store, but only the leader's engine decides. Each of its group
//! commits is a *round*: the engine's changes, with every reply and event that follows from them.
//! Rounds go through a Raft log. Each node applies their changes, and gives its own clients their
//! part. So a request has taken effect if and only if its outcome is in the log.
//!
//! A node that Raft elects first logs a *claim*. Its *leadership* runs from that entry to the next
//! claim, and rounds of any other are void. A node serves clients within a *node session*, which
//! begins when the leader logs its join, and ends when the node stops or loses touch. The *session
//! table* names the leadership and the node sessions, and every round carries it.
//!
//! A node has two halves, so that a busy engine delays no heartbeat. The *replica* is one task on
//! the event loop, and owns the engine and the store's writer. The *Raft threads* run openraft and
//! the network, and share a `Node`. The two trade messages, which `replica::setup` lists.
//!
//! | Part | Modules |
//! |---|---|
//! | What is agreed, and its bytes | `round`, `output`, `format` |
//! | On the event loop | `replica`, with a `forwarder` for its own clients, and a `leadership` while it leads |
//! | On the Raft threads | `node`, `raft`, `peers`, `transport`, `maintenance`, `members`, `pace`, `retention`, `rollback` |
//! | Shared by both | `liveness` |
//! | Entry points | `start`, `admin`, `detach` |

mod admin;
mod detach;
mod format;
mod forwarder;
mod leadership;
mod liveness;
mod maintenance;
mod members;
mod node;
mod output;
mod pace;
mod peers;
mod raft;
mod replica;
mod retention;
mod rollback;
mod round;
#[cfg(test)]
mod simulation;
mod start;
mod transport;

pub use admin::administer;
pub use detach::detach;
pub use members::{MemberChange, Report};
#[cfg(any(test, feature = "fuzz"))]
pub use peers::Call;
pub use peers::{PeerFiles, Security};
pub use replica::ReplicaConfig;
pub use round::NodeId;
pub use start::{Config, start};

use node::Node;

/// What a node's directory holds, for the upgrade that writes one.
pub mod stored {
    pub use super::raft::{
        Applied, Entry, IDENTITY, Identity, LogId, Member, Members, Membership, PURGED, Types,
        VOTE, Vote,
    };
    pub use super::round::{NodeSession, Proposal, Round, RoundOutput, SessionState, SessionTable};
}
