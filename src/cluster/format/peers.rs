//! The calls between nodes, and their answers.

use crate::cluster::members::{Amendment, Report};
use crate::cluster::peers::{Call, Envelope, Pulse};
use crate::cluster::raft::{LogId, SnapshotMeta, Types, Vote};
use crate::cluster::rollback::{Acknowledged, Rollback};
use crate::cluster::round::{NodeId, Parcel};
use crate::cluster::touch::Health;
use crate::format::{Record, Stored, fields, records, variants, wraps};
use crate::job::Timestamp;
use crate::runtime::Standing;
use crate::store::Headroom;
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
    1 Amend(amendment: Amendment),
    2 Pulse(from: NodeId, health: Health),
    3 Parcel(parcel: Parcel),
    4 Append(request: AppendEntriesRequest<Types>),
    5 PreVote(request: VoteRequest<Types>),
    6 Vote(request: VoteRequest<Types>),
    7 Transfer(request: TransferLeaderRequest<Types>),
    8 Snapshot { vote: Vote, meta: SnapshotMeta, bytes: u64 },
});

variants!(Amendment {
    0 Add(id: NodeId, address: String),
    1 Promote(id: NodeId),
    2 Remove(id: NodeId),
    3 SetAddress(id: NodeId, address: String),
});

variants!(Pulse {
    0 Leading { standings: Vec<Standing>, headroom: Headroom, acknowledged: Acknowledged },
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
    standings: Vec<Standing>,
    acknowledged: Acknowledged,
});

fields!(Standing {
    id: u64,
    address: String,
    disk: u64,
    role: String,
    progress: Option<(u64, bool)>,
    version: Option<u32>,
    is_voting: Option<bool>,
    rolled_back_at: Option<Timestamp>,
});

fields!(Health { version: u32, headroom: Headroom, is_loading: bool, rollback: Option<Rollback>, is_refusing: bool });
fields!(Rollback { found_at: Timestamp, owed: Option<LogId> });
wraps!(Headroom([u64; 4]), Acknowledged(BTreeMap<NodeId, LogId>));
