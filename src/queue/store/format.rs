//! The schemas of the store's own records. See [`crate::queue::format`].

use super::backup::Entry;
use super::header::{Census, Header};
use super::live::Bits;
use super::shards::{Listing, Manifest};
use super::summary::Summary;
use super::{FlowRecord, Kept, Result, Tally};
use crate::queue::format::{self, Decoder, Stored, fields, records, variants, wraps};
use crate::queue::job::{
    Activity, AuditRow, Epoch, FlowState, JobError, JobId, Period, Progress, Spec, StepState,
    Subject, Timestamp,
};
use crate::queue::policy::{Database, Policy};
use bytes::Bytes;
use fjall::Slice;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Sorted ids as the gaps between them, which mostly take one byte each.
pub struct Ids(pub Vec<u64>);

/// A text that is stored apart from its job.
pub struct Text(pub Arc<str>);

/// How many takes are in one bucket of a rate limit's window.
pub struct Takes(pub u32);

/// A time that is a record by itself.
pub struct Moment(pub Timestamp);

/// What a commit adds to rows of `job_history`.
#[derive(Debug, Default)]
pub struct Increment(pub FxHashMap<Period, Activity>);

records!(
    Increment = 1,
    Header = 1,
    Tally = 1,
    Bits = 1,
    Ids = 1,
    Text = 1,
    Takes = 1,
    Moment = 1,
    Summary = 1,
    Manifest = 1,
    Entry = 1,
    FlowRecord = 1
);

variants!(FlowRecord { 0 Flow(flow: FlowState), 1 Step(step: StepState), 2 Link, 3 Chore(due: Timestamp) });

wraps!(Increment(FxHashMap<Period, Activity>));
wraps!(Ids(Vec<u64>), Text(Arc<str>), Takes(u32), Moment(Timestamp), Tally([Kept; 3]));

fields!(Kept { count: u64, oldest: Option<Timestamp> });

fields!(Header {
    epoch: Epoch,
    id_ceiling: u64,
    unfinished: Census,
    history_from: Option<Timestamp>,
    audit_from: Option<Timestamp>,
    last_finish_micros: i64,
    claims: u64,
});

fields!(Census { count: u64, checksum: u64 });

fields!(Manifest { shards: Vec<Listing>, replay_from: Option<u64> });

fields!(Listing {
    volume: u64,
    keyspace: u64,
    first: Slice,
    last: Slice,
    entries: u64,
    written_bytes: u64,
    ingestions: u32,
    changes: u64,
    deletions: u64,
});

variants!(Entry {
    0 Start { epoch: Epoch, id_ceiling: u64, jobs: u64 },
    1 Policy(policy: Policy),
    2 RecentTakes(subject: Subject, at: Timestamp, takes: u32),
    3 Job(id: u64, spec: Arc<Spec>, progress: Progress),
    4 Error(error: JobError),
    5 History(period: Period, sums: Activity),
    6 End,
    7 Flow(name: Arc<str>, flow: FlowState),
    8 Step { flow: Arc<str>, name: Arc<str>, step: StepState },
    9 Reviving { flow: Arc<str>, step: Arc<str> },
    10 Database(database: Database),
    11 Audit(row: AuditRow),
});

/// Its two seconds, and then its entries as bytes, which are read far quicker than as many numbers.
impl Stored for Summary {
    fn write(&self, out: &mut Vec<u8>) {
        let entries: Bytes = self.entries.iter().flat_map(|entry| entry.to_le_bytes()).collect();
        ((self.first_second, self.last_second), entries).write(out);
    }

    fn read(input: &mut Decoder) -> format::Result<Self> {
        let ((first_second, last_second), entries) = <((i64, i64), Bytes)>::read(input)?;
        let entries = entries.as_chunks().0.iter().map(|&entry| u32::from_le_bytes(entry));
        Ok(Self { first_second, last_second, entries: entries.collect() })
    }
}

impl Stored for Slice {
    fn write(&self, out: &mut Vec<u8>) {
        Bytes::copy_from_slice(self).write(out);
    }

    fn read(input: &mut Decoder) -> format::Result<Self> {
        Ok(input.bytes()?.into())
    }
}

impl Ids {
    pub fn of(sorted: impl IntoIterator<Item = JobId>) -> Self {
        let mut last = 0;
        Self(sorted.into_iter().map(|id| id.0 - std::mem::replace(&mut last, id.0)).collect())
    }
}

/// The ids in an [`Ids`] record.
pub fn decode_ids(bytes: &[u8]) -> Result<Vec<JobId>> {
    let mut last = 0_u64;
    let next = |gap| {
        last = last.saturating_add(gap);
        JobId(last)
    };
    Ok(format::decode::<Ids>(bytes)?.0.into_iter().map(next).collect())
}
