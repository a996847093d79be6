//! What clients ask of the engine, and what it tells them.
//!
//! Each [`Command`] gets one [`Reply`]: at once, or as an [`Event`] if it has to wait. All of these
//! are plain data, as a cluster sends them between nodes.

use super::{Edit, FlowFault, Settlement};
use crate::queue::job::{
    AuditRow, BlobField, IdSet, Job, JobId, JobRow, QueueName, Receipt, Spec, Tenure, Timestamp,
    UniqueKey, Version,
};
use crate::queue::policy::{Policy, PolicyKey};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// One request of one client.
#[derive(Clone, Debug)]
pub enum Command {
    Commit(Commit),
    /// Stores a piece of the client's next commit, in place of any that has the same place.
    Stage(Piece),
    /// Gives up the pieces of a commit that has not happened.
    Unstage,
    /// Reads jobs ahead of a large commit that has to be made in one step, which shortens that step.
    Pin(Vec<JobId>),
    /// Sets this many ids aside, for a transaction that shows its jobs before it commits.
    ReserveIds(usize),
    Take(Take),
    /// Lends the job, even if it is not due, is dead, or is in a paused queue.
    Borrow(JobId),
    /// The job's row once it has finished. There is none if it does not exist, or is deleted first.
    AwaitResult {
        id: JobId,
        wait: bool,
    },
    /// Waits until no other transaction has any of the keys.
    ReserveKeys(Reservation),
    /// Refuses as a commit would, if another transaction has locked any of these jobs.
    CheckLocks(IdSet),
    /// Frees all but this many of the client's keys, keeping the earliest.
    ReleaseKeys(usize),
    /// Ends what the client is waiting for, if it still waits.
    StopWaiting,
    /// Those of the jobs that exist, with these long fields loaded.
    Read(Vec<JobId>, Vec<BlobField>),
    /// The receipts of the jobs that were pushed to the client, or that end with its connection.
    Holdings,
    Workers,
    /// Whether a client of the database, on any node, has this number.
    Knows(i32),
    /// Whether the database has a client on any node.
    IsInUse,
    /// Whether the flow has the step, or with its `@`, the signal.
    HasStep {
        flow: Arc<str>,
        step: Arc<str>,
        /// How many of the flow's jobs the client's commit will delete first.
        deleted: u64,
    },
    /// For each queue, the earliest `run_at` of a ready job.
    OldestReady,
    /// How many ready jobs are urgent, in this queue or in each.
    CountUrgent(Option<QueueName>),
    /// Keeps these jobs from workers, in place of any that the client withheld before, so that an
    /// edit of a busy queue can be checked again without more of its jobs being taken meanwhile.
    Withhold(IdSet),
    /// A client's first command, and again whenever it changes.
    Subscribe(Subscription),
    /// Pushed jobs of this weight have left for the client, which makes room for more.
    Sent(usize),
    /// Counts a loss for each job that the client's connection holds.
    LoseHeld,
    /// Does a slice of a disconnect's work ahead of it. The reply says whether more is left.
    LoseSome,
    Disconnect,
}

impl Command {
    /// Whether it has to wait until a starting server has indexed its jobs.
    pub fn needs_index(&self) -> bool {
        match self {
            Self::Stage(_) | Self::Commit(Commit { pieces: 1.., .. }) => true,
            Self::Commit(commit) => !commit.writes.iter().all(|write| {
                matches!(write, Write::Insert(_) | Write::Audit { .. }) && !write.concerns_flow()
            }),
            Self::Take(_) | Self::Borrow(_) | Self::Read(..) | Self::AwaitResult { .. } => true,
            _ => false,
        }
    }

    /// The jobs that it reads, changes or locks by their ids.
    pub(super) fn named_jobs(&self) -> Vec<JobId> {
        match self {
            Self::Commit(commit) => commit.writes.iter().filter_map(Write::job_id).collect(),
            Self::Read(ids, _) | Self::ReserveKeys(Reservation { jobs: ids, .. }) => ids.clone(),
            Self::Borrow(id) | Self::AwaitResult { id, .. } => vec![*id],
            _ => Vec::new(),
        }
    }
}

/// The unique keys that a transaction is about to write, and the jobs that it locks.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub keys: Vec<UniqueKey>,
    /// Whether a key that a job holds is left free, since nothing will be written under it.
    pub skips_held: bool,
    pub jobs: Vec<JobId>,
}

/// Writes that happen together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub writes: Vec<Write>,
    /// The jobs that the edits and deletes were based on. They must not have changed.
    pub expected: Vec<(JobId, Version)>,
    pub expected_policies: Vec<(PolicyKey, Option<Policy>)>,
    /// Whether the reply waits for the disk.
    pub durable: bool,
    /// How many pieces the client has staged, which happen with it.
    pub pieces: usize,
}

/// Some of a large commit's inserts, edits and deletes. It has all of the writes of its jobs, and
/// each new job has its id.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    pub place: u32,
    pub writes: Vec<Write>,
    pub expected: Vec<(JobId, Version)>,
}

impl Commit {
    pub fn changes_rows(&self) -> bool {
        self.pieces > 0 || self.writes.iter().any(Write::changes_rows)
    }

    pub fn settlements(&self) -> usize {
        self.writes.iter().filter(|write| matches!(write, Write::Settle(..))).count()
    }

    /// How many of its new jobs have no id yet.
    pub fn ids_needed(&self) -> usize {
        let needs_id = |write: &&Write| matches!(write, Write::Insert(NewJob { id: None, .. }));
        self.writes.iter().filter(needs_id).count()
    }
}

/// One part of a [`Commit`].
#[derive(Clone, Debug)]
pub enum Write {
    Insert(NewJob),
    Settle(Receipt, Settlement),
    Edit(JobId, Edit),
    Delete(JobId),
    /// `None` deletes it.
    SetPolicy(PolicyKey, Option<Policy>),
    Signal(FlowSignal),
    /// The commit gives the row its time.
    Audit {
        row: Arc<AuditRow>,
        is_server_wide: bool,
    },
}

/// A signal for a flow. The commit is refused if the flow has had it already.
#[derive(Clone, Debug)]
pub struct FlowSignal {
    pub flow: Arc<str>,
    /// Its name, with the `@`.
    pub step: Arc<str>,
    pub result: Option<Arc<str>>,
}

impl FlowSignal {
    pub fn text_bytes(&self) -> usize {
        self.flow.len() + self.step.len() + self.result.as_ref().map_or(0, |result| result.len())
    }
}

impl Write {
    /// A transaction with one of these fails if a receipt that it settles is stale.
    pub fn changes_rows(&self) -> bool {
        !matches!(self, Self::Settle(..) | Self::Audit { .. })
    }

    /// Whether it is written in the default database, whichever its client is in.
    pub fn is_server_wide(&self) -> bool {
        match self {
            Self::SetPolicy(key, _) => key.kind.is_server_wide(),
            other => matches!(other, Self::Audit { is_server_wide: true, .. }),
        }
    }

    /// Whether it adds a job, a wait or a signal to a flow.
    pub fn concerns_flow(&self) -> bool {
        match self {
            Self::Insert(job) => job.spec.member.is_some(),
            Self::Settle(_, Settlement::Yield { after, .. }) => after.is_some(),
            other => matches!(other, Self::Signal(_)),
        }
    }

    /// `None` for a new job that has no id yet.
    pub fn job_id(&self) -> Option<JobId> {
        match self {
            Self::Insert(job) => job.id,
            Self::SetPolicy(..) | Self::Signal(_) | Self::Audit { .. } => None,
            Self::Settle(Receipt { id, .. }, _) | Self::Edit(id, _) | Self::Delete(id) => Some(*id),
        }
    }

    /// Roughly the memory that it holds.
    pub fn weight_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Insert(NewJob { spec, .. })
                | Self::Edit(_, Edit { spec: Some(spec), .. }) => spec.text_bytes(),
                Self::Settle(_, how) => how.text_bytes(),
                Self::Signal(signal) => signal.text_bytes(),
                Self::Audit { row, .. } => row.text_bytes(),
                Self::SetPolicy(_, Some(policy)) => policy.weight_bytes(),
                Self::Edit(..) | Self::Delete(_) | Self::SetPolicy(..) => 0,
            }
    }
}

/// A job to enqueue.
#[derive(Clone, Debug)]
pub struct NewJob {
    /// From [`Command::ReserveIds`]. The commit gives one to a job without.
    pub id: Option<JobId>,
    pub spec: Arc<Spec>,
    pub run_at: Timestamp,
    pub placing: Placing,
}

/// Where a new job goes among those of its priority.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Placing {
    #[default]
    ByRunAt,
    /// It keeps its place. The commit gives it its `created_at`, so that those rise with the ids,
    /// and a `run_at` that is this much later.
    AtCommit { delay_seconds: u32 },
    /// It keeps its place, and is counted in its message queue. It is dropped if that has been.
    AsMessage,
}

impl NewJob {
    pub fn new(spec: Arc<Spec>, run_at: Timestamp) -> Self {
        Self { id: None, spec, run_at, placing: Placing::ByRunAt }
    }

    pub fn into_job(self, id: JobId) -> Job {
        Job::new(id, self.spec, self.run_at)
    }
}

/// A request for up to `limit` ready jobs, the most urgent first.
#[derive(Clone, Debug)]
pub struct Take {
    pub scope: Scope,
    /// Of the jobs that `scope` names, those listed here are taken only as they were when read.
    pub expected: BTreeMap<JobId, Version>,
    pub limit: usize,
    /// Once all takes of a batch have had this much, it gets only one job.
    pub room_bytes: usize,
    pub tenure: Tenure,
    /// Whether to join the wait lists when no job is ready.
    pub wait: bool,
    pub durable: bool,
}

/// The jobs that a worker accepts. `None` is any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub queues: Option<BTreeSet<QueueName>>,
    pub ids: Option<BTreeSet<JobId>>,
}

/// Who a client is, and what it wants pushed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    pub worker: Arc<str>,
    /// What [`Command::Workers`] says of it. The engine does not read it.
    pub description: Bytes,
    /// How people name it, in [`Command::Knows`].
    pub number: i32,
    /// Whether it counts as a worker even while it asks for no job.
    pub is_listening: bool,
    pub all_queues: bool,
    pub queues: BTreeSet<QueueName>,
    pub prefetch: u32,
    pub tenure: Tenure,
    pub durable: bool,
    pub revocations: bool,
}

/// A client that listens, waits for jobs or has some.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worker {
    pub description: Bytes,
    pub prefetch: u32,
    pub in_flight: i64,
}

impl Default for Subscription {
    fn default() -> Self {
        Self {
            worker: "".into(),
            description: Bytes::new(),
            number: 0,
            is_listening: false,
            all_queues: false,
            queues: BTreeSet::new(),
            prefetch: 0,
            tenure: Tenure::Held,
            durable: false,
            revocations: false,
        }
    }
}

/// The answer to a [`Command`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    Committed {
        /// The jobs that came without an id have consecutive ones from here.
        first_id: JobId,
        /// For each settlement in turn, whether its receipt was good.
        settled: Vec<bool>,
    },
    /// Nothing was written.
    Conflict(Conflict),
    FirstId(JobId),
    Reserved {
        /// For each key in turn, the committed jobs that hold it, without their long fields.
        holders: Vec<Vec<JobRow>>,
        /// How many keys the client now has.
        reserved: usize,
    },
    Taken(Vec<Job>),
    Rows(Vec<JobRow>),
    Receipts(Vec<Receipt>),
    Workers(Vec<Worker>),
    Known(bool),
    OldestReady(BTreeMap<QueueName, Timestamp>),
    Counts(BTreeMap<QueueName, u64>),
    /// The store is behind with its writes, or a large commit is being applied. The command has had
    /// no effect, and may be sent again soon.
    Busy,
    /// The client has been disconnected or its database dropped, and the command has had no effect.
    Dismissed,
}

/// Why a commit or a reservation was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// These jobs are no longer at the versions that were expected.
    Changed(Vec<JobId>),
    /// The delivery has ended, and the commit has other writes that depend on settling it.
    Stale(Receipt),
    /// Other transactions have locked these of the jobs that it would change.
    Locked(Vec<JobId>),
    PolicyChanged,
    /// A unique key that was not reserved is held, or is reserved by another.
    KeyTaken,
    /// Waiting for the keys would close a cycle.
    Deadlock,
    Flow(FlowFault),
    /// Not all of the pieces are staged, as a cluster has a new leader.
    Unstaged,
}

/// What a client is told other than straight after its command.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The reply to a take that waited.
    Taken(Vec<Job>),
    /// The reply to any other command that waited.
    Answered(Reply),
    Pushed(Box<Job>),
    Revoked(Receipt, Revocation),
}

impl Event {
    /// Gives the event back if it answers no command.
    pub fn into_reply(self) -> Result<Reply, Self> {
        match self {
            Self::Taken(jobs) => Ok(Reply::Taken(jobs)),
            Self::Answered(reply) => Ok(reply),
            event => Err(event),
        }
    }
}

/// Why a worker should stop running a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revocation {
    Cancelled,
    Killed,
    Deleted,
    TimedOut,
    LeaseExpired,
}
