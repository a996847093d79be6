//! Every way in which the queue's state can move. The engine decides these, then applies them.

use crate::queue::job::{
    Activity, AuditRow, DatabaseId, Delivery, Job, JobError, JobId, Outcome, Period, Progress,
    QueueName, Subject, Timestamp,
};
use crate::queue::policy::{Policy, PolicyKey};
use crate::queue::store::{FlowChange, PieceKey};
use bytes::Bytes;
use std::sync::Arc;

/// A fact, not a request: applying it involves no choice, so a replica can do it too.
#[derive(Clone, Debug)]
pub enum Change {
    /// The changes that follow are this database's. Those before the first are the default one's.
    Enter(DatabaseId),
    Insert(Job),
    /// A ready job goes to a worker.
    Take(JobId, Arc<Delivery>),
    /// Only the job's progress differs.
    Advance(JobId, Progress),
    /// A user has changed what the job is.
    Edit(Job),
    Delete(JobId),
    LogError(JobError),
    /// Adds to a minute of `job_history`.
    Count(Period, Activity),
    Audit(Arc<AuditRow>),
    /// `None` deletes it.
    SetPolicy(PolicyKey, Option<Policy>),
    /// This many takes, none later than this time, count against a rate limit.
    RecentTakes(Subject, Timestamp, u32),
    /// With the name of the flow.
    Flow(Arc<str>, FlowChange),
    /// Stores a piece of a large commit, or its mark. `None` deletes it.
    Piece(PieceKey, Option<Bytes>),
    /// Ids below this may be handed out.
    ReserveIds(u64),
    /// The retention of no kept job of this queue and outcome starts before `oldest`.
    Sweep {
        queue: QueueName,
        outcome: Outcome,
        oldest: Timestamp,
    },
}
