//! The engine's commands, which go to the leader, and its changes and replies, which are logged.

use crate::queue::engine::{
    Change, Command, Commit, Conflict, Event, FlowFault, Piece, Reply, Reservation, Revocation,
    Scope, Subscription, Take, Worker, Write,
};
use crate::queue::format::{Decoder, Error, Result, Stored, fields, variants};
use crate::queue::job::{
    Activity, AuditRow, BlobField, Blocker, DatabaseId, Delivery, IdSet, Job, JobError, JobId,
    JobRow, Outcome, Period, Progress, QueueName, Receipt, Status, Subject, Tenure, Timestamp,
    UniqueKey, Version,
};
use crate::queue::policy::{Policy, PolicyKey};
use crate::queue::store::{FlowChange, PieceKey};
use bytes::Bytes;
use roaring::RoaringTreemap;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

variants!(Change {
    0 Insert(job: Job),
    1 Take(id: JobId, delivery: Arc<Delivery>),
    2 Advance(id: JobId, progress: Progress),
    3 Edit(job: Job),
    4 Delete(id: JobId),
    5 LogError(error: JobError),
    6 Count(period: Period, sums: Activity),
    7 SetPolicy(key: PolicyKey, policy: Option<Policy>),
    8 RecentTakes(subject: Subject, at: Timestamp, takes: u32),
    9 ReserveIds(ceiling: u64),
    10 Sweep { queue: QueueName, outcome: Outcome, oldest: Timestamp },
    11 Flow(name: Arc<str>, change: FlowChange),
    12 Enter(database: DatabaseId),
    13 Audit(row: Arc<AuditRow>),
    14 Piece(key: PieceKey, bytes: Option<Bytes>),
});

fields!(PieceKey { commit: u64, place: u32 });

variants!(FlowChange {
    0 Signal { step: Arc<str>, at: Timestamp, result: Option<Arc<str>> },
    1 Decided(step: Arc<str>),
    2 Revived(step: Arc<str>),
    3 DropStep(step: Arc<str>),
    4 Drop,
});

variants!(FlowFault {
    0 NoSuchStep { flow: Arc<str>, step: Arc<str> },
    1 Cycle { flow: Arc<str>, step: Arc<str> },
    2 TooLate { flow: Arc<str>, step: Arc<str> },
    3 NoFlow(id: JobId),
});

variants!(Command {
    0 Commit(commit: Commit),
    1 Pin(ids: Vec<JobId>),
    2 ReserveIds(count: usize),
    4 Take(take: Take),
    5 AwaitResult { id: JobId, wait: bool },
    6 ReserveKeys(wanted: Reservation),
    7 ReleaseKeys(kept: usize),
    8 StopWaiting,
    9 Read(ids: Vec<JobId>, long_fields: Vec<BlobField>),
    10 Holdings,
    11 Workers,
    12 OldestReady,
    13 Withhold(ids: IdSet),
    14 Subscribe(subscription: Subscription),
    15 Sent(bytes: usize),
    16 LoseHeld,
    18 Disconnect,
    19 Knows(number: i32),
    20 HasStep { flow: Arc<str>, step: Arc<str>, deleted: u64 },
    21 IsInUse,
    22 Borrow(id: JobId),
    23 CountUrgent(queue: Option<QueueName>),
    24 CheckLocks(ids: IdSet),
    25 Stage(piece: Piece),
    26 Unstage,
    27 LoseSome,
});

fields!(Piece { place: u32, writes: Vec<Write>, expected: Vec<(JobId, Version)> });

fields!(Commit {
    writes: Vec<Write>,
    durable: bool,
    expected: Vec<(JobId, Version)>,
    expected_policies: Vec<(PolicyKey, Option<Policy>)>,
    pieces: usize,
});

fields!(Take {
    scope: Scope,
    limit: usize,
    tenure: Tenure,
    durable: bool,
    wait: bool,
    expected: BTreeMap<JobId, Version>,
    room_bytes: usize,
});

fields!(Scope { queues: Option<BTreeSet<QueueName>>, ids: Option<BTreeSet<JobId>> });
fields!(Reservation { keys: Vec<UniqueKey>, skips_held: bool, jobs: Vec<JobId> });

fields!(Subscription {
    worker: Arc<str>,
    description: Bytes,
    is_listening: bool,
    tenure: Tenure,
    durable: bool,
    prefetch: u32,
    all_queues: bool,
    queues: BTreeSet<QueueName>,
    revocations: bool,
    number: i32,
});

variants!(Reply {
    0 Done,
    1 Committed { first_id: JobId, settled: Vec<bool> },
    2 Conflict(cause: Conflict),
    3 FirstId(id: JobId),
    5 Reserved { holders: Vec<Vec<JobRow>>, reserved: usize },
    6 Taken(jobs: Vec<Job>),
    7 Rows(rows: Vec<JobRow>),
    8 Receipts(receipts: Vec<Receipt>),
    9 Workers(workers: Vec<Worker>),
    10 OldestReady(times: BTreeMap<QueueName, Timestamp>),
    11 Dismissed,
    12 Known(is_known: bool),
    13 Counts(by_queue: BTreeMap<QueueName, u64>),
    14 Busy,
});

variants!(Conflict {
    0 Changed(ids: Vec<JobId>),
    1 Stale(receipt: Receipt),
    2 PolicyChanged,
    3 KeyTaken,
    4 Deadlock,
    5 Flow(fault: FlowFault),
    6 Locked(ids: Vec<JobId>),
    7 Unstaged,
});

variants!(Event {
    0 Taken(jobs: Vec<Job>),
    1 Answered(reply: Reply),
    2 Pushed(job: Box<Job>),
    3 Revoked(receipt: Receipt, why: Revocation),
});

variants!(Revocation { 0 Cancelled, 1 Killed, 2 Deleted, 3 TimedOut, 4 LeaseExpired });
variants!(BlobField { 0 Payload, 1 Checkpoint, 2 Result, 3 LastError });
variants!(Blocker { 0 Paused, 1 QueueLimit, 2 RateLimit, 3 StrandLimit, 4 TypePaused, 5 TypeLimit, 6 StrandOrder, 7 Step, 8 Signal });

fields!(Worker { description: Bytes, prefetch: u32, in_flight: i64 });
fields!(JobRow { job: Job, status: Status, blocked_by: Option<Blocker> });
fields!(Version { revision: u64, is_in_flight: bool });
fields!(UniqueKey { queue: QueueName, key: Arc<str> });

/// Its text.
impl Stored for IpAddr {
    fn write(&self, out: &mut Vec<u8>) {
        self.to_string().write(out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        input.str()?.parse().map_err(|_| Error::Malformed("an address is not one".into()))
    }
}

/// The bytes of Roaring's portable format.
impl Stored for IdSet {
    fn write(&self, out: &mut Vec<u8>) {
        let mut bytes = Vec::with_capacity(self.bits().serialized_size());
        // A write to a `Vec` cannot fail.
        let _ = self.bits().serialize_into(&mut bytes);
        Bytes::from(bytes).write(out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        let bits = RoaringTreemap::deserialize_from(input.bytes()?);
        Ok(Self(bits.map_err(|cause| Error::Malformed(cause.to_string()))?.into()))
    }
}
