//! Several nodes that look like one server. `docs/cluster.md` says how.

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
