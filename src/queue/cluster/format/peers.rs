//! The calls between nodes, and their answers.

use crate::queue::cluster::liveness::Health;
use crate::queue::cluster::members::{MemberChange, Report};
use crate::queue::cluster::peers::{Call, Envelope, Heartbeat};
use crate::queue::cluster::raft::{LogId, SnapshotMeta, Types, Vote};
use crate::queue::cluster::rollback::{Acknowledged, Rollback};
use crate::queue::cluster::round::{NodeId, RequestBatch};
use crate::queue::format::{Record, Stored, fields, records, variants, wraps};
use crate::queue::job::Timestamp;
use crate::queue::runtime::NodeStatus;
use crate::queue::store::Headroom;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use std::collections::BTreeMap;

records!(Envelope = 1, Call = 1, Acknowledged = 1, Rollback = 1);

/// An answer, or why the call was refused.
impl<T: Stored> Record for Result<T, String> {
    const VERSION: u8 = 1;
}

fields!(Envelope { disk: Option<u64>, acknowledged: Option<LogId> });

variants!(Call {
    0 Hello,
    1 ChangeMembers(change: MemberChange),
    2 Heartbeat(from: NodeId, health: Health),
    3 RequestBatch(batch: RequestBatch),
    4 Append(request: AppendEntriesRequest<Types>),
    5 PreVote(request: VoteRequest<Types>),
    6 Vote(request: VoteRequest<Types>),
    7 Transfer(request: TransferLeaderRequest<Types>),
    8 Snapshot { vote: Vote, meta: SnapshotMeta, bytes: u64 },
});

variants!(MemberChange {
    0 Add(id: NodeId, address: String),
    1 Promote(id: NodeId),
    2 Remove(id: NodeId),
    3 SetAddress(id: NodeId, address: String),
});

variants!(Heartbeat {
    0 Leading { nodes: Vec<NodeStatus>, headroom: Headroom, acknowledged: Acknowledged },
    1 NotLeading,
    2 Removed,
});

fields!(Report {
    id: NodeId,
    disk: u64,
    version: u32,
    is_blank: bool,
    leader: Option<NodeId>,
    log_end: (u64, u64),
    nodes: Vec<NodeStatus>,
    acknowledged: Acknowledged,
});

fields!(NodeStatus {
    id: u64,
    address: String,
    disk: u64,
    role: String,
    progress: Option<(u64, bool)>,
    version: Option<u32>,
    is_voting: Option<bool>,
    rolled_back_at: Option<Timestamp>,
});

fields!(Health { version: u32, headroom: Headroom, is_loading: bool, rollback: Option<Rollback>, is_refusing: bool, is_behind: bool });
fields!(Rollback { found_at: Timestamp, owed: Option<LogId> });
wraps!(Headroom([u64; 4]), Acknowledged(BTreeMap<NodeId, LogId>));
