//! The schemas of writes, which a large commit stores, and which a cluster sends to its leader.

use super::{Edit, FlowSignal, Loss, NewJob, Placing, Reset, Settlement, Write};
use crate::queue::format::{fields, records, variants, wraps};
use crate::queue::job::{AuditRow, Awaited, JobId, Receipt, Spec, Stamp, Status, Timestamp};
use crate::queue::policy::{Policy, PolicyKey};
use std::sync::Arc;
use std::time::Duration;

/// A piece of a large commit, as it is stored.
pub struct Writes(pub Vec<Write>);

records!(Writes = 1);
wraps!(Writes(Vec<Write>));

variants!(Write {
    0 Insert(job: NewJob),
    1 Settle(receipt: Receipt, how: Settlement),
    2 Edit(id: JobId, edit: Edit),
    3 Delete(id: JobId),
    4 SetPolicy(key: PolicyKey, policy: Option<Policy>),
    5 Signal(signal: FlowSignal),
    6 Audit { row: Arc<AuditRow>, is_server_wide: bool },
});

fields!(NewJob { spec: Arc<Spec>, run_at: Timestamp, id: Option<JobId>, placing: Placing });

variants!(Placing { 0 ByRunAt, 1 AtCommit { delay_seconds: u32 }, 2 AsMessage } default);

fields!(Edit {
    status: Option<Status>,
    run_at: Option<Timestamp>,
    spec: Option<Arc<Spec>>,
    resets: Vec<Reset>,
    is_new_work: bool,
    is_kick: bool,
});

variants!(Reset { 0 Attempts, 1 Losses, 2 Stage, 3 Checkpoint, 4 Result, 5 LastError });

variants!(Status {
    0 Scheduled,
    1 Ready,
    2 InFlight,
    3 Retrying,
    4 Completed,
    5 Dead,
    6 Cancelled,
    7 Pending,
});

variants!(Settlement {
    0 Ack { result: Option<Arc<str>> },
    1 Fail { error: Option<Arc<str>>, backtrace: Option<Arc<str>>, retry_at: Option<Timestamp> },
    2 Bury { error: Option<Arc<str>>, backtrace: Option<Arc<str>> },
    3 Release { delay: Duration },
    4 Touch { checkpoint: Option<Arc<str>> },
    5 Yield { delay: Duration, checkpoint: Option<Arc<str>>, after: Option<Awaited> },
    6 Confirm,
    7 Unsent,
    8 Lose(why: Loss),
    9 TimeOut,
    10 GiveBack { priority: u32, delay_seconds: u32 },
    11 SetAside { priority: u32 },
    12 Conclude { reason: Option<Arc<str>> },
    13 Postpone { until: Timestamp },
});

variants!(Loss { 0 Lease, 1 Rollback, 2 Discard, 3 Disconnect });

fields!(Receipt { id: JobId, stamp: Stamp });

fields!(FlowSignal { flow: Arc<str>, step: Arc<str>, result: Option<Arc<str>> });
