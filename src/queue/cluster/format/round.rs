//! Rounds, which the log holds, and the requests that they answer.

use crate::queue::cluster::output::{Logged, Output};
use crate::queue::cluster::round::{
    Forwarded, NodeId, NodeSession, Proposal, RequestBatch, Round, RoundOutput, SessionState,
    SessionTable,
};
use crate::queue::engine::{Change, Command, Event, Reply};
use crate::queue::format::{fields, records, variants, wraps};
use crate::queue::job::{ClientId, DatabaseId, Epoch, Timestamp};
use crate::queue::runtime::Signal;
use bytes::Bytes;
use std::collections::BTreeMap;

records!(Round = 1);

variants!(Proposal {
    0 Claim { node: NodeId, nonce: u64, stamps: Epoch },
    1 Piece { leadership: u64, round: u64, place: usize, is_last: bool, bytes: Bytes },
    2 Activate(version: u32),
});

fields!(Round { now: Timestamp, output: RoundOutput<Logged>, changes: Vec<Change> });
fields!(RoundOutput<Logged> { table: SessionTable, outputs: Vec<(ClientId, Logged)>, signals: Vec<Signal> });

fields!(SessionTable {
    leadership: u64,
    leader: NodeId,
    stamps: Epoch,
    rounds: u64,
    last_session: NodeSession,
    sessions: BTreeMap<NodeSession, SessionState>,
});

wraps!(NodeSession(u64));
fields!(SessionState { node: NodeId, nonce: u64, handled: u64 });
fields!(Signal { client_number: i32, ends_it: bool, secret: Option<i32> });

variants!(Logged {
    0 Whole(output: Output),
    1 Pushed(job: u64),
    2 Taken(request: Option<u64>, jobs: Vec<u64>),
});

variants!(Output { 0 Reply(request: u64, reply: Option<Reply>), 1 Event(event: Event) });

variants!(RequestBatch {
    0 Join { node: NodeId, nonce: u64 },
    1 Requests { leadership: u64, session: NodeSession, first: u64, requests: Vec<Forwarded> },
});

variants!(Forwarded {
    0 Command { database: DatabaseId, client: ClientId, command: Command, wants_reply: bool },
    1 Barrier,
    2 Signal(signal: Signal),
    3 Leave,
});
