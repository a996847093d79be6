//! The columns of `job_errors`.

use super::{Field, field};
use crate::queue::job::JobError;
use crate::sql::value::{Type, Value};

pub static FIELDS: &[Field<JobError>] = &[
    field("job_id", Type::INT8, "The job that failed.", |row| Value::Int(row.job_id as i64), ()),
    field(
        "attempt",
        Type::INT4,
        "Which attempt it was. Reviving a job counts from 1 again.",
        |row| row.attempt.into(),
        (),
    ),
    field(
        "error",
        Type::TEXT,
        "What the worker reported, up to 64 KiB.",
        |row: &JobError| row.error.clone().into(),
        (),
    )
    .nullable(),
    field(
        "backtrace",
        Type::TEXT,
        "Where it happened, up to 64 KiB.",
        |row: &JobError| row.backtrace.clone().into(),
        (),
    )
    .nullable(),
    field("worker", Type::TEXT, "Who had the job.", |row| row.worker.clone().into(), ()),
    field(
        "failed_at",
        Type::TIMESTAMPTZ,
        "When the failure was recorded.",
        |row| row.failed_at.into(),
        (),
    ),
];
