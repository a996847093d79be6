//! The columns of `jobs`.

use super::write::{self as check, Access, Access::*};
use super::{Field, field};
use crate::engine::Reset;
use crate::job::{Blob, BlobField, JobRow, QueueName};
use crate::value::{Type, Value};

#[rustfmt::skip]
pub static FIELDS: &[Field<JobRow, Access>] = &[
    field("id", Type::INT8, |row| Value::Int(row.job.id.0 as i64), Assigned),
    field("queue", Type::TEXT, |row| row.job.spec.queue.0.clone().into(),
        Required(|spec, value| check::name(value).map(|name| spec.queue = QueueName(name)))),
    field("type", Type::TEXT, |row| row.job.spec.kind.clone().into(),
        Required(|spec, value| check::name(value).map(|name| spec.kind = name))),
    field("payload", Type::JSONB, |row| blob(row, BlobField::Payload),
        Required(|spec, value| check::document(value).map(|json| spec.payload = Blob::Inline(json)))),
    field("priority", Type::INT4, |row| row.job.spec.priority.into(),
        Required(|spec, value| check::integer(value).map(|number| spec.priority = number))),
    field("status", Type::TEXT, |row| row.status.name().into(), Status),
    field("run_at", Type::TIMESTAMPTZ, |row| row.job.progress.run_at.into(), RunAt),
    field("attempts", Type::INT4, |row| row.job.progress.attempts.into(), Counted(Reset::Attempts)),
    field("max_attempts", Type::INT4, |row| row.job.spec.max_attempts.into(),
        Required(|spec, value| check::at_least_one(value).map(|count| spec.max_attempts = count))),
    field("backoff_base", Type::INTERVAL, |row| row.job.spec.backoff.base.into(),
        Required(|spec, value| check::span(value).map(|span| spec.backoff.base = span))),
    field("backoff_exponent", Type::FLOAT8, |row| row.job.spec.backoff.exponent.into(),
        Required(|spec, value| check::exponent(value).map(|power| spec.backoff.exponent = power))),
    field("backoff_jitter", Type::INTERVAL, |row| row.job.spec.backoff.jitter.into(),
        Required(|spec, value| check::span(value).map(|span| spec.backoff.jitter = span))),
    field("timeout", Type::INTERVAL, |row| row.job.spec.timeout.into(),
        Optional(|spec, value| value.map(check::timeout).transpose().map(|span| spec.timeout = span))),
    field("losses", Type::INT4, |row| row.job.progress.losses.into(), Counted(Reset::Losses)),
    field("unique_key", Type::TEXT, |row| row.job.spec.unique_key.clone().into(),
        Optional(|spec, value| value.map(check::unique_key).transpose().map(|key| spec.unique_key = key))),
    field("unique_while", Type::TEXT, |row| row.job.spec.unique_while.name().into(),
        Required(|spec, value| check::unique_while(value).map(|rule| spec.unique_while = rule))),
    field("strand", Type::TEXT, |row| row.job.spec.strand.clone().into(),
        Optional(|spec, value| value.map(check::name).transpose().map(|name| spec.strand = name))),
    field("stage", Type::INT4, |row| row.job.progress.stage.into(), Counted(Reset::Stage)),
    field("checkpoint", Type::JSONB, |row| blob(row, BlobField::Checkpoint), Counted(Reset::Checkpoint)),
    field("result", Type::JSONB, |row| blob(row, BlobField::Result), Counted(Reset::Result)),
    field("receipt", Type::TEXT, |row| row.job.receipt().map(|receipt| receipt.to_string()).into(), Assigned),
    field("worker", Type::TEXT, |row| row.job.delivery().map(|delivery| delivery.worker.clone()).into(), Assigned),
    field("last_error", Type::TEXT, |row| blob(row, BlobField::LastError), Counted(Reset::LastError)),
    field("created_at", Type::TIMESTAMPTZ, |row| row.job.spec.created_at.into(), Assigned),
    field("taken_at", Type::TIMESTAMPTZ, |row| row.job.progress.taken_at.into(), Assigned),
    field("finished_at", Type::TIMESTAMPTZ, |row| row.job.finished().map(|(_, at)| at).into(), Assigned),
];

fn blob(row: &JobRow, field: BlobField) -> Value {
    row.job.blob(field).and_then(Blob::text).cloned().into()
}

/// The long fields that must be loaded before these columns are read.
pub fn blob_fields(columns: &[usize]) -> Vec<BlobField> {
    let field = |&column: &usize| match FIELDS[column].column.name {
        "payload" => Some(BlobField::Payload),
        "checkpoint" => Some(BlobField::Checkpoint),
        "result" => Some(BlobField::Result),
        "last_error" => Some(BlobField::LastError),
        _ => None,
    };
    columns.iter().filter_map(field).collect()
}

pub fn values(row: &JobRow, columns: &[usize]) -> Vec<Value> {
    columns.iter().map(|&column| (FIELDS[column].read)(row)).collect()
}
