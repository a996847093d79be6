//! Raft's entries, votes and calls. openraft's own encoding is never used, so that a new version
//! of it changes no byte.

use crate::queue::cluster::raft::{
    Applied, Entry, Identity, LogId, Member, Members, Membership, SnapshotMeta, Types, Vote,
};
use crate::queue::cluster::round::{NodeId, Proposal, SessionTable};
use crate::queue::format::{Decoder, Error, Result, Stored, fields, records, variants, write_pair};
use openraft::raft::{
    AppendEntriesRequest, AppendError, ConflictHint, SnapshotResponse, TransferLeaderError,
    TransferLeaderRequest, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{EntryPayloadOf, LeaderIdOf};
use std::collections::{BTreeMap, BTreeSet};

records!(Entry = 1, Vote = 1, LogId = 1, Identity = 1, Applied = 1);

fields!(Entry { log_id: LogId, payload: EntryPayloadOf<Types> });

variants!(EntryPayloadOf<Types> {
    0 Blank,
    1 Normal(proposal: Proposal),
    2 Membership(members: Membership),
});

fields!(LogId { leader_id: LeaderIdOf<Types>, index: u64 });
fields!(LeaderIdOf<Types> { term: u64, node_id: NodeId });
fields!(Vote { leader_id: LeaderIdOf<Types>, committed: bool });
fields!(Member { address: String, disk: u64 });
fields!(Identity { node: NodeId, disk: u64 });

fields!(Applied {
    last: Option<LogId>,
    members: Members,
    known: BTreeSet<NodeId>,
    table: SessionTable,
    activated: Option<u32>,
});

fields!(AppendEntriesRequest<Types> {
    vote: Vote,
    prev_log_id: Option<LogId>,
    leader_commit: Option<LogId>,
    entries: Vec<Entry>,
});

variants!(AppendError<Types> {
    0 Conflict { log_id: LogId, hint: Option<ConflictHint<Types>> },
    1 HigherVote(vote: Vote),
});

/// The ids of its entries.
impl Stored for ConflictHint<Types> {
    fn write(&self, out: &mut Vec<u8>) {
        self.log_ids.write(out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        Vec::read(input).map(Self::new)
    }
}

fields!(VoteRequest<Types> {
    vote: Vote,
    last_log_id: Option<LogId>,
    leadership_transfer_from: Option<Vote>,
});

fields!(VoteResponse<Types> { vote: Vote, vote_granted: bool, last_log_id: Option<LogId> });
fields!(SnapshotMeta { last_log_id: Option<LogId>, last_membership: Members });
fields!(SnapshotResponse<Types> { vote: Vote });

variants!(TransferLeaderError<Types> {
    0 VoteChanged { expected: Vote, actual: Vote },
    1 LogNotFlushed { expected: Option<LogId>, actual: Option<LogId> },
});

/// The sets of voters, of which there are two during a change, and all the members.
impl Stored for Membership {
    fn write(&self, out: &mut Vec<u8>) {
        let nodes = self.nodes().map(|(&id, member)| (id, member.clone()));
        write_pair(self.get_joint_config(), &nodes.collect::<BTreeMap<_, _>>(), out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        let (voters, nodes): (_, BTreeMap<NodeId, Member>) = Stored::read(input)?;
        Self::new(voters, nodes).map_err(|cause| Error::Malformed(cause.to_string()))
    }
}

/// The entry that set them, and the members.
impl Stored for Members {
    fn write(&self, out: &mut Vec<u8>) {
        write_pair(self.log_id(), self.membership(), out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        let (log_id, membership) = Stored::read(input)?;
        Ok(Self::new(log_id, membership))
    }
}

/// The leader's vote, and a pair of its heir and its last entry.
impl Stored for TransferLeaderRequest<Types> {
    fn write(&self, out: &mut Vec<u8>) {
        write_pair(self.from_leader(), &(*self.to_node_id(), self.last_log_id().copied()), out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        let (vote, (successor, last_log_id)) = Stored::read(input)?;
        Ok(Self::new(vote, successor, last_log_id))
    }
}
