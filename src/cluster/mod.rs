//! Several nodes that look like one server. `docs/cluster.md` says how.

mod courier;
mod desk;
mod detach;
mod format;
mod members;
mod node;
mod outcome;
mod peers;
mod raft;
mod reign;
mod replica;
mod retention;
mod rollback;
mod round;
#[cfg(test)]
mod simulation;
mod start;
mod touch;
mod upkeep;

pub use detach::detach;
pub use members::{Amendment, Report};
pub use peers::{Call, Line, PeerFiles, Security};
pub use replica::Tuning;
pub use round::NodeId;
pub use start::{Config, start};

use node::Node;

/// What a node's directory holds, for the upgrade that writes one.
pub mod stored {
    pub use super::raft::{
        Applied, Entry, IDENTITY, Identity, LogId, Member, Members, Membership, PURGED, Types,
        VOTE, Vote,
    };
    pub use super::round::{Attendance, News, Proposal, Roster, Round, Shift};
}
