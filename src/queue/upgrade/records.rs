//! The records of a store or a backup of format 1. The order of their fields can never change.

use super::postcard::{Old, decode, fields, malformed, read, variants};
use crate::queue::cluster::stored::Applied;
use crate::queue::format::{self, Enqueued, Record};
use crate::queue::job::{
    Activity, Backoff, Blob, ClientId, Delivery, Epoch, Holder, Interval, Job, JobError, JobId,
    Outcome, Period, Phase, Progress, QueueName, Spec, Stamp, Subject, Tenure, Timestamp,
    UniqueWhile,
};
use crate::queue::policy::{
    Cron, Kind, Limits, Matcher, Policy, PolicyKey, QueueSettings, Roles, Schedule, StrandRule,
    User, Verifier,
};
use crate::queue::store::backup::Entry;
use crate::queue::store::format::{Ids, Takes, Text};
use crate::queue::store::live::Bits;
use crate::queue::store::{Census, Header, Kept, Result, Tally, key};

/// The two keys that have since been renamed. They came after all others.
pub const HEADER: [u8; 2] = [b'z', 0];
pub const APPLIED: [u8; 2] = [b'z', 1];

/// Today's key for an old one.
pub fn new_key(old: &[u8]) -> &[u8] {
    match old.try_into() {
        Ok(HEADER) => &key::HEADER,
        Ok(APPLIED) => &key::APPLIED,
        _ => old,
    }
}

/// Today's bytes for the value of an old key.
pub fn new_value(old_key: &[u8], value: &[u8]) -> Result<Vec<u8>> {
    fn rewrite<R: Old + Record>(value: &[u8]) -> Result<Vec<u8>> {
        decode::<R>(value).map(|record| format::encode(&record))
    }
    match old_key {
        [key::BLOB, ..] => rewrite::<Text>(value),
        [key::ERROR, ..] => rewrite::<JobError>(value),
        [key::JOB, .., key::SPEC_PART] => rewrite::<Enqueued>(value),
        [key::JOB, .., key::PROGRESS_PART] => rewrite::<Progress>(value),
        [key::FINISHED | key::UNIQUE, ..] => rewrite::<Ids>(value),
        [key::LIVE, ..] => rewrite::<Bits>(value),
        [key::HISTORY, ..] => rewrite::<Activity>(value),
        [key::POLICY, ..] => rewrite::<Policy>(value),
        [key::TALLY, ..] => rewrite::<Tally>(value),
        [key::RECENT_TAKES, ..] => rewrite::<Takes>(value),
        // The header began with the number of its commit.
        _ if old_key == HEADER => Ok(format::encode(&decode::<(u64, Header)>(value)?.1)),
        _ if old_key == APPLIED => rewrite::<Applied>(value),
        _ => Err(key::malformed(old_key)),
    }
}

fields!(Header { epoch, id_ceiling, last_finish_micros, history_from, unfinished, claims } with { audit_from: None });
fields!(Census { count, checksum });
fields!(Kept { count, oldest });
fields!(Ids { 0 });
fields!(Text { 0 });
fields!(Takes { 0 });

impl Old for Tally {
    fn read(input: &mut &[u8]) -> Result<Self> {
        Ok(Self([read(input)?, read(input)?, read(input)?]))
    }
}

variants!(Entry {
    0 Start { epoch, id_ceiling, jobs },
    1 Policy { 0 },
    2 RecentTakes { 0, 1, 2 },
    3 Job { 0, 1, 2 },
    4 Error { 0 },
    5 History { 0, 1 },
    6 End,
});

fields!(Enqueued { run_at, spec });
fields!(Job { id, spec, progress });

fields!(Spec {
    queue,
    kind,
    priority,
    max_attempts,
    backoff,
    timeout,
    unique_key,
    unique_while,
    strand,
    created_at,
    payload,
} with { meta: None, expires_at: None, member: None, run_if: Default::default(), excess_priority: 0 });

fields!(Progress {
    revision,
    phase,
    run_at,
    attempts,
    losses,
    stage,
    errors,
    checkpoint,
    result,
    last_error,
    taken_at,
    lapsed,
} with { was_singled_out: false, is_delayed: false, deliveries: 0, verdict: None, retention: Default::default(), loans: None });

variants!(Phase { 0 Waiting { retrying }, 1 InFlight { 0 }, 2 Finished { outcome, at } });
fields!(Delivery { stamp, holder, worker, tenure, pushed, taken_at, touched_at } with {
    is_outdated: false,
    has_new_work: false
});
fields!(JobError { job_id, sequence, attempt, error, backtrace, worker, failed_at });
fields!(Period { minute, queue, kind });
fields!(Activity {
    enqueued,
    taken,
    completed,
    failed,
    dead,
    cancelled,
    wait_seconds,
    run_seconds
});
fields!(Backoff { base, exponent, jitter });
fields!(Interval { months, days, micros });
fields!(Stamp { epoch, counter });
fields!(Holder { boot, client });
fields!(JobId { 0 });
fields!(QueueName { 0 });
fields!(Timestamp { 0 });
fields!(Epoch { 0 });
fields!(ClientId { 0 });
variants!(Blob { 0 Inline { 0 }, 1 Apart });
variants!(Outcome { 0 Completed, 1 Dead, 2 Cancelled });
variants!(UniqueWhile { 0 Queued, 1 Active, 2 Exists });
variants!(Tenure { 0 Held, 1 Provisional { 0 }, 2 Leased { 0 } });
variants!(Subject { 0 Queue { 0 }, 1 Strand { 0 } });

variants!(Policy { 0 User { 0 }, 1 Queue { 0 }, 2 StrandRule { 0 }, 3 Cron { 0 } });
variants!(Kind { 0 User, 1 Queue, 2 StrandRule, 3 Cron });
fields!(PolicyKey { kind, name });
fields!(User { name, created_at, verifier, roles } with { grants: Default::default() });
fields!(Verifier { iterations, salt, stored_key, server_key });
fields!(Roles { 0 });
fields!(QueueSettings {
    name,
    is_paused,
    paused_until,
    limits,
    is_fair,
    keep_completed,
    keep_dead
});
fields!(StrandRule { pattern, matcher, limits, position } with { is_ordered: false, halts_on_dead: false });
fields!(Limits { max_in_flight, rate_limit, rate_period });
fields!(Schedule { fields, time_zone });

fields!(Cron {
    name,
    schedule,
    queue,
    kind,
    payload,
    priority,
    strand,
    unique_key,
    timeout,
    max_attempts,
    next_run_at,
    last_run_at,
} with { meta: None, expires_after: None });

impl Old for Matcher {
    fn read(input: &mut &[u8]) -> Result<Self> {
        Self::try_from(String::read(input)?).map_err(malformed)
    }
}
