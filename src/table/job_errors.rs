//! The columns of `job_errors`.

use super::{Field, field};
use crate::job::JobError;
use crate::value::{Type, Value};

pub static FIELDS: &[Field<JobError>] = &[
    field("job_id", Type::INT8, |row| Value::Int(row.job_id as i64), ()),
    field("attempt", Type::INT4, |row| row.attempt.into(), ()),
    field("error", Type::TEXT, |row| row.error.clone().into(), ()),
    field("backtrace", Type::TEXT, |row| row.backtrace.clone().into(), ()),
    field("worker", Type::TEXT, |row| row.worker.clone().into(), ()),
    field("failed_at", Type::TIMESTAMPTZ, |row| row.failed_at.into(), ()),
];
