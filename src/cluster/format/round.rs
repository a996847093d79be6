//! Rounds, which the log holds, and the requests that they answer.

use crate::cluster::outcome::{Logged, Outcome};
use crate::cluster::round::{
    Ask, Attendance, News, NodeId, Parcel, Proposal, Roster, Round, Shift,
};
use crate::engine::{Change, Command, Event, Reply};
use crate::format::{fields, records, variants, wraps};
use crate::job::{ClientId, Epoch, Timestamp};
use crate::runtime::Signal;
use bytes::Bytes;
use std::collections::BTreeMap;

records!(Round = 1);

variants!(Proposal {
    0 Claim { node: NodeId, nonce: u64, stamps: Epoch },
    1 Piece { reign: u64, round: u64, place: usize, is_last: bool, bytes: Bytes },
    2 Activate(version: u32),
});

fields!(Round { now: Timestamp, news: News<Logged>, changes: Vec<Change> });
fields!(News<Logged> { roster: Roster, outcomes: Vec<(ClientId, Logged)>, signals: Vec<Signal> });

fields!(Roster {
    reign: u64,
    leader: NodeId,
    stamps: Epoch,
    rounds: u64,
    last_shift: Shift,
    shifts: BTreeMap<Shift, Attendance>,
});

wraps!(Shift(u64));
fields!(Attendance { node: NodeId, nonce: u64, handled: u64 });
fields!(Signal { pid: i32, ends_it: bool, secret: Option<i32> });

variants!(Logged {
    0 Whole(outcome: Outcome),
    1 Pushed { job: u64, by_name: bool },
    2 Taken(request: Option<u64>, jobs: Vec<u64>),
});

variants!(Outcome { 0 Reply(request: u64, reply: Option<Reply>), 1 Event(event: Event) });

variants!(Parcel {
    0 Join { node: NodeId, nonce: u64 },
    1 Asks { reign: u64, shift: Shift, first: u64, asks: Vec<Ask> },
});

variants!(Ask {
    0 Command { client: ClientId, command: Command, wants_reply: bool },
    1 Barrier,
    2 Signal(signal: Signal),
    3 Leave,
});
