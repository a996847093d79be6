//! The columns of `jobs`, which the view `failed_jobs` shares.

use super::check;
use super::write::{Access, Access::*};
use super::{Field, field};
use crate::queue::job::{Awaited, Blob, BlobField, Blocker, JobId, JobRow, Member, QueueName};
use crate::queue::policy::{Role, Roles};
use crate::queue::{Heading, Reset};
use crate::sql::value::{Type, Value};
use std::sync::Arc;

#[rustfmt::skip]
pub static FIELDS: &[Field<JobRow, Access>] = &[
    field("id", Type::INT8, "Rises with creation, and is never used again.",
        |row: &JobRow| Value::Int(row.job.id.0 as i64), Assigned)
        // There is no such sequence, but this is how ORMs know that the server gives the id.
        .default("nextval('jobs_id_seq'::regclass)"),
    field("queue", Type::TEXT, "Exists as soon as it is named.",
        |row: &JobRow| row.job.spec.queue.0.clone().into(),
        Required(|spec, value| check::name(value).map(|name| spec.queue = QueueName(name)))).default("'default'::text"),
    field("type", Type::TEXT, "What to run.",
        |row: &JobRow| row.job.spec.kind.clone().into(),
        Required(|spec, value| check::name(value).map(|name| spec.kind = name))),
    field("payload", Type::JSONB, "The job's input. It is returned exactly as it was written.",
        |row: &JobRow| blob(row, BlobField::Payload),
        Required(|spec, value| check::document(value).map(|json| spec.payload = Blob::Inline(json)))).default("'{}'::jsonb"),
    field("priority", Type::INT4, "Lower runs first. Ties go by run_at, then id, unless a job keeps its place.",
        |row: &JobRow| row.job.spec.priority.into(),
        Required(|spec, value| check::integer(value).map(|number| spec.priority = number))).default("0"),
    field("status", Type::TEXT, "pending, scheduled, ready, in_flight, retrying, completed, dead or cancelled.",
        |row: &JobRow| row.status.name().into(), Status),
    field("run_at", Type::TIMESTAMPTZ, "The job is not delivered before this.",
        |row: &JobRow| row.job.progress.run_at.into(), RunAt).default("now()"),
    field("attempts", Type::INT4, "Failed runs so far.",
        |row: &JobRow| row.job.progress.attempts.into(), Counted(Reset::Attempts)).default("0"),
    field("max_attempts", Type::INT4, "The failure that reaches this makes the job dead.",
        |row: &JobRow| row.job.spec.max_attempts.into(),
        Required(|spec, value| check::at_least_one(value).map(|count| spec.max_attempts = count))).default("25")
        .check("max_attempts >= 1"),
    field("backoff_base", Type::INTERVAL, "A retry waits base + attempts^exponent seconds + attempts * a random part of jitter.",
        |row: &JobRow| row.job.spec.backoff.base.into(),
        Required(|spec, value| check::span(value).map(|span| spec.backoff.base = span))).default("'00:00:15'::interval")
        .check("backoff_base >= '00:00:00'::interval"),
    field("backoff_exponent", Type::FLOAT8, "See backoff_base.",
        |row: &JobRow| row.job.spec.backoff.exponent.into(),
        Required(|spec, value| check::exponent(value).map(|power| spec.backoff.exponent = power))).default("4")
        .check("backoff_exponent >= 0 AND backoff_exponent < 'Infinity'::double precision"),
    field("backoff_jitter", Type::INTERVAL, "See backoff_base.",
        |row: &JobRow| row.job.spec.backoff.jitter.into(),
        Required(|spec, value| check::span(value).map(|span| spec.backoff.jitter = span))).default("'00:00:30'::interval")
        .check("backoff_jitter >= '00:00:00'::interval"),
    field("timeout", Type::INTERVAL, "A delivery that is not settled or touched within this fails.",
        |row: &JobRow| row.job.spec.timeout.into(),
        Optional(|spec, value| value.map(check::timeout).transpose().map(|span| spec.timeout = span))).nullable()
        .check("timeout > '00:00:00'::interval"),
    field("losses", Type::INT4, "Deliveries that ended in silence. Repeated ones are also failures.",
        |row: &JobRow| row.job.progress.losses.into(), Counted(Reset::Losses)).default("0"),
    field("unique_key", Type::TEXT, "No two jobs of a queue hold the same key. INSERT ... ON CONFLICT skips or merges a duplicate.",
        |row: &JobRow| row.job.spec.unique_key.clone().into(),
        Optional(|spec, value| value.map(check::name).transpose().map(|key| spec.unique_key = key))).nullable(),
    field("unique_while", Type::TEXT, "How long the job holds its key: queued (while it waits), active (until it finishes) or exists.",
        |row: &JobRow| row.job.spec.unique_while.name().into(),
        Required(|spec, value| check::unique_while(value).map(|rule| spec.unique_while = rule))).default("'active'::text")
        .check("unique_while IN ('queued', 'active', 'exists')"),
    field("strand", Type::TEXT, "A label for related jobs, which strand_rules can limit and a fair queue serves in turn.",
        |row: &JobRow| row.job.spec.strand.clone().into(),
        Optional(|spec, value| value.map(check::name).transpose().map(|name| spec.strand = name))).nullable(),
    field("stage", Type::INT4, "How many times the job has yielded.",
        |row: &JobRow| row.job.progress.stage.into(), Counted(Reset::Stage)).default("0"),
    field("checkpoint", Type::JSONB, "Progress that yield or touch has saved.",
        |row: &JobRow| blob(row, BlobField::Checkpoint), Counted(Reset::Checkpoint)).nullable(),
    field("result", Type::JSONB, "What ack has saved.",
        |row: &JobRow| blob(row, BlobField::Result), Counted(Reset::Result)).nullable(),
    field("receipt", Type::TEXT, "Names the delivery while the job is in flight. Settling takes it. Only workers and admins see it.",
        |row: &JobRow| row.job.receipt().map(|receipt| receipt.to_string()).into(), Assigned).nullable(),
    field("worker", Type::TEXT, "The application_name and pid of whoever has the job.",
        |row: &JobRow| row.job.delivery().map(|delivery| delivery.worker.clone()).into(), Assigned).nullable(),
    field("last_error", Type::TEXT, "The error of the latest failure. job_errors has them all.",
        |row: &JobRow| blob(row, BlobField::LastError), Counted(Reset::LastError)).nullable(),
    field("created_at", Type::TIMESTAMPTZ, "When the job was enqueued.",
        |row: &JobRow| row.job.spec.created_at.into(), CreatedAt),
    field("taken_at", Type::TIMESTAMPTZ, "When it was last delivered.",
        |row: &JobRow| row.job.progress.taken_at.into(), Assigned).nullable(),
    field("finished_at", Type::TIMESTAMPTZ, "When it was completed, died or was cancelled.",
        |row: &JobRow| row.job.finished().map(|(_, at)| at).into(), Assigned).nullable(),
    field("blocked_by", Type::TEXT, "Why a job is not handed out: paused, queue_limit, type_paused, type_limit, rate_limit, strand_limit or strand_order if it is ready, and step or signal if it is pending.",
        |row: &JobRow| row.blocked_by.map(Blocker::name).into(), Assigned).nullable(),
    field("meta", Type::JSONB, "What is about the job and not its input, such as tags or a traceparent.",
        |row: &JobRow| row.job.spec.meta.clone().into(),
        Optional(|spec, value| value.map(check::meta).transpose().map(|json| spec.meta = json))).nullable(),
    field("expires_at", Type::TIMESTAMPTZ, "No delivery starts after this. A job that still waits is then cancelled.",
        |row: &JobRow| row.job.spec.expires_at.into(),
        Optional(|spec, value| value.map(check::time).transpose().map(|at| spec.expires_at = at))).nullable(),
    field("deliveries", Type::INT4, "Deliveries begun, however they ended.",
        |row: &JobRow| row.job.progress.deliveries.into(), Assigned).default("0"),
    field("flow", Type::TEXT, "Names one run of a workflow, or one batch. It spans queues.",
        |row: &JobRow| member(row).map(|member| member.flow.clone()).into(),
        InFlow(|place, value| check::name(value).map(|name| place.flow = Some(name)))).nullable(),
    field("step", Type::TEXT, "What other jobs of the flow wait for it by. Without one, that is its type.",
        |row: &JobRow| member(row).map(|member| member.step.clone()).into(),
        InFlow(|place, value| check::name(value).map(|name| place.step = Some(name)))).nullable(),
    field("after", Type::TEXT.array(), "The steps of its flow, and the signals as @name, that it waits for.",
        |row: &JobRow| row.job.spec.after().map_or(Value::Null, names),
        InFlow(|place, value| check::awaited(value).map(|names| place.after = Some(names)))).nullable(),
    field("run_if", Type::TEXT, "How those steps must end for it to run: completed, failed or finished.",
        |row: &JobRow| row.job.spec.run_if.name().into(),
        Required(|spec, value| check::run_if(value).map(|rule| spec.run_if = rule))).default("'completed'::text")
        .check("run_if IN ('completed', 'failed', 'finished')"),
];

fn member(row: &JobRow) -> Option<&Member> {
    row.job.spec.member.as_deref()
}

fn names(names: &Awaited) -> Value {
    names.iter().cloned().map(Value::from).collect::<Vec<_>>().into()
}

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

/// Reads a column from a job's id and heading.
pub type HeadingReader = fn(JobId, &Heading<&Arc<str>>) -> Value;

/// `None` if the column takes more of a job than that.
pub fn heading_reader(column: usize) -> Option<HeadingReader> {
    Some(match FIELDS[column].column.name {
        "id" => |id, _| Value::Int(id.0 as i64),
        "queue" => |_, heading| heading.queue.clone().into(),
        "type" => |_, heading| heading.kind.clone().into(),
        "created_at" => |_, heading| heading.created_at.into(),
        "payload" => |_, heading| heading.payload.cloned().into(),
        _ => return None,
    })
}

/// Puts a job's columns in their slots, as someone with these roles may see them.
pub fn fill(row: &mut [Value], columns: &[(usize, usize)], job: &JobRow, roles: Roles) {
    let sees_receipts = roles.allows(Role::Worker);
    for &(column, slot) in columns {
        let field = &FIELDS[column];
        let is_shown = sees_receipts || field.column.name != "receipt";
        row[slot] = if is_shown { (field.read)(job) } else { Value::Null };
    }
}
