//! What openraft is given: its types, its log and its state machine.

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

pub type Raft = openraft::Raft<Types, Machine>;
pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = alias::MembershipOf<Types>;
pub type Members = alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, StoreCopy>;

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
