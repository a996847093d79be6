//! What openraft is given: its types, its log and its state machine.
//!
//! openraft elects the leader and replicates entries, and knows nothing of jobs. Its log is the
//! store's own, with a few small files beside the entries, called *notes*. Its state machine is the
//! replica, and its snapshot is the store itself.

mod log;
mod machine;
#[cfg(test)]
mod tests;

pub use log::{IDENTITY, Identity, PURGED, RaftLog, VOTE, segment_bytes};
pub use machine::{Machine, StoreCopy};

use super::round::{NodeId, Proposal, SessionTable};
use crate::queue::format::FIRST_CLUSTER_VERSION;
use openraft::type_config::alias;
use std::collections::BTreeSet;

openraft::declare_raft_types!(pub Types: D = Proposal, R = (), Node = Member);

/// A running Raft node.
pub type Raft = openraft::Raft<Types, Machine>;
/// An entry of the log: a proposal, a set of members, or a new leader's blank.
pub type Entry = alias::EntryOf<Types>;
/// Names an entry by its leader and its index, and orders entries in that way.
pub type LogId = alias::LogIdOf<Types>;
/// A term, and whom the node has chosen in it.
pub type Vote = alias::VoteOf<Types>;
/// The voters and the learners.
pub type Membership = alias::MembershipOf<Types>;
/// A [`Membership`], with the entry that set it.
pub type Members = alias::StoredMembershipOf<Types>;
/// The last entry that a copy of the store has, and the members as of it.
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
/// A copy of the store, with its [`SnapshotMeta`].
pub type Snapshot = alias::SnapshotOf<Types, StoreCopy>;

/// Where a member is, and which data directory it must have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub address: String,
    /// Drawn when its directory was made. A node with another has forgotten its votes.
    pub disk: u64,
}

/// How far the log has been applied. It is stored in the same commit as what that changed.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    pub last: Option<LogId>,
    pub members: Members,
    /// Every node that has ever been a member.
    pub known: BTreeSet<NodeId>,
    pub table: SessionTable,
    /// The last version of the formats that was activated, if any has been.
    pub activated: Option<u32>,
}

impl Applied {
    pub fn set_members(&mut self, at: LogId, members: Membership) {
        self.known.extend(members.nodes().map(|(&id, _)| id));
        self.members = Members::new(Some(at), members);
    }

    /// The newest version of the formats that may be written.
    pub fn version(&self) -> u32 {
        self.activated.unwrap_or(FIRST_CLUSTER_VERSION)
    }

    pub fn has_removed(&self, node: NodeId) -> bool {
        self.known.contains(&node) && self.members.get_node(&node).is_none()
    }
}
