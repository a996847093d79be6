//! What openraft is given: its types, its log and its state machine.

mod log;
mod machine;
#[cfg(test)]
mod tests;

pub use log::RaftLog;
pub use machine::Machine;

use super::round::{NodeId, Proposal, Roster};
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

openraft::declare_raft_types!(pub Types: D = Proposal, R = (), Node = Member);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Members = alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, crate::store::Chunks>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub address: String,
    /// Drawn when its directory was made. A node with another has forgotten its votes.
    pub disk: u64,
}

/// How far the log has been applied. It is stored in the same commit as what that changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    pub last: Option<LogId>,
    pub members: Members,
    /// Every node that has ever been a member.
    pub known: BTreeSet<NodeId>,
    pub roster: Roster,
}

impl Applied {
    pub fn set_members(&mut self, at: LogId, members: openraft::Membership<NodeId, Member>) {
        self.known.extend(members.nodes().map(|(&id, _)| id));
        self.members = Members::new(Some(at), members);
    }

    pub fn has_removed(&self, node: NodeId) -> bool {
        self.known.contains(&node) && self.members.get_node(&node).is_none()
    }
}
