//! The columns of `jobs`.

use super::write::{self as check, Access, Access::*};
use super::{Field, field};
use crate::engine::Reset;
use crate::job::{Blob, BlobField, JobRow, QueueName};
use crate::value::{Type, Value};

#[rustfmt::skip]
pub static FIELDS: &[Field<JobRow, Access>] = &[
    field("id", Type::INT8, "Rises with creation, and is never used again.",
        |row: &JobRow| Value::Int(row.job.id.0 as i64), Assigned),
    field("queue", Type::TEXT, "Exists as soon as it is named.",
        |row: &JobRow| row.job.spec.queue.0.clone().into(),
        Required(|spec, value| check::name(value).map(|name| spec.queue = QueueName(name)))).default("'default'::text"),
    field("type", Type::TEXT, "What to run.",
        |row: &JobRow| row.job.spec.kind.clone().into(),
        Required(|spec, value| check::name(value).map(|name| spec.kind = name))),
    field("payload", Type::JSONB, "The job's input. It is returned exactly as it was written.",
        |row: &JobRow| blob(row, BlobField::Payload),
        Required(|spec, value| check::document(value).map(|json| spec.payload = Blob::Inline(json)))).default("'{}'::jsonb"),
    field("priority", Type::INT4, "Lower runs first. Ties go by run_at, then id.",
        |row: &JobRow| row.job.spec.priority.into(),
        Required(|spec, value| check::integer(value).map(|number| spec.priority = number))).default("0"),
    field("status", Type::TEXT, "scheduled, ready, in_flight, retrying, completed, dead or cancelled.",
        |row: &JobRow| row.status.name().into(), Status),
    field("run_at", Type::TIMESTAMPTZ, "The job is not delivered before this.",
        |row: &JobRow| row.job.progress.run_at.into(), RunAt).default("now()"),
    field("attempts", Type::INT4, "Failed runs so far.",
        |row: &JobRow| row.job.progress.attempts.into(), Counted(Reset::Attempts)).default("0"),
    field("max_attempts", Type::INT4, "The failure that reaches this makes the job dead.",
        |row: &JobRow| row.job.spec.max_attempts.into(),
        Required(|spec, value| check::at_least_one(value).map(|count| spec.max_attempts = count))).default("25"),
    field("backoff_base", Type::INTERVAL, "A retry waits base + attempts^exponent seconds + attempts * a random part of jitter.",
        |row: &JobRow| row.job.spec.backoff.base.into(),
        Required(|spec, value| check::span(value).map(|span| spec.backoff.base = span))).default("'00:00:15'::interval"),
    field("backoff_exponent", Type::FLOAT8, "See backoff_base.",
        |row: &JobRow| row.job.spec.backoff.exponent.into(),
        Required(|spec, value| check::exponent(value).map(|power| spec.backoff.exponent = power))).default("4"),
    field("backoff_jitter", Type::INTERVAL, "See backoff_base.",
        |row: &JobRow| row.job.spec.backoff.jitter.into(),
        Required(|spec, value| check::span(value).map(|span| spec.backoff.jitter = span))).default("'00:00:30'::interval"),
    field("timeout", Type::INTERVAL, "A delivery that is not settled or touched within this fails.",
        |row: &JobRow| row.job.spec.timeout.into(),
        Optional(|spec, value| value.map(check::timeout).transpose().map(|span| spec.timeout = span))).nullable(),
    field("losses", Type::INT4, "Deliveries that ended in silence. Each after the first is also a failure.",
        |row: &JobRow| row.job.progress.losses.into(), Counted(Reset::Losses)).default("0"),
    field("unique_key", Type::TEXT, "Cannot be set.",
        |row: &JobRow| row.job.spec.unique_key.clone().into(),
        Optional(|spec, value| value.map(check::unique_key).transpose().map(|key| spec.unique_key = key))).nullable(),
    field("unique_while", Type::TEXT, "queued, active or exists. It has no effect without unique_key.",
        |row: &JobRow| row.job.spec.unique_while.name().into(),
        Required(|spec, value| check::unique_while(value).map(|rule| spec.unique_while = rule))).default("'active'::text"),
    field("strand", Type::TEXT, "A label for related jobs, which is passed on to the worker.",
        |row: &JobRow| row.job.spec.strand.clone().into(),
        Optional(|spec, value| value.map(check::name).transpose().map(|name| spec.strand = name))).nullable(),
    field("stage", Type::INT4, "How far the job has come.",
        |row: &JobRow| row.job.progress.stage.into(), Counted(Reset::Stage)).default("0"),
    field("checkpoint", Type::JSONB, "Progress that touch has saved.",
        |row: &JobRow| blob(row, BlobField::Checkpoint), Counted(Reset::Checkpoint)).nullable(),
    field("result", Type::JSONB, "What ack has saved.",
        |row: &JobRow| blob(row, BlobField::Result), Counted(Reset::Result)).nullable(),
    field("receipt", Type::TEXT, "Names the delivery while the job is in flight. Settling takes it.",
        |row: &JobRow| row.job.receipt().map(|receipt| receipt.to_string()).into(), Assigned).nullable(),
    field("worker", Type::TEXT, "The application_name and pid of whoever has the job.",
        |row: &JobRow| row.job.delivery().map(|delivery| delivery.worker.clone()).into(), Assigned).nullable(),
    field("last_error", Type::TEXT, "The error of the latest failure. job_errors has them all.",
        |row: &JobRow| blob(row, BlobField::LastError), Counted(Reset::LastError)).nullable(),
    field("created_at", Type::TIMESTAMPTZ, "When the job was enqueued.",
        |row: &JobRow| row.job.spec.created_at.into(), Assigned),
    field("taken_at", Type::TIMESTAMPTZ, "When it was last delivered.",
        |row: &JobRow| row.job.progress.taken_at.into(), Assigned).nullable(),
    field("finished_at", Type::TIMESTAMPTZ, "When it was completed, died or was cancelled.",
        |row: &JobRow| row.job.finished().map(|(_, at)| at).into(), Assigned).nullable(),
];

fn blob(row: &JobRow, field: BlobField) -> Value {
    row.job.blob(field).and_then(Blob::text).cloned().into()
}

/// The long fields that must be loaded before these columns are read.
pub fn blob_fields(columns: impl Iterator<Item = usize>) -> Vec<BlobField> {
    let field = |column: usize| match FIELDS[column].column.name {
        "payload" => Some(BlobField::Payload),
        "checkpoint" => Some(BlobField::Checkpoint),
        "result" => Some(BlobField::Result),
        "last_error" => Some(BlobField::LastError),
        _ => None,
    };
    columns.filter_map(field).collect()
}

/// Puts a job's columns in their slots.
pub fn fill(row: &mut [Value], columns: &[(usize, usize)], job: &JobRow) {
    columns.iter().for_each(|&(column, slot)| row[slot] = (FIELDS[column].read)(job));
}
