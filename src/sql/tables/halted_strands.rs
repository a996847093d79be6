//! The columns of `halted_strands`.

use super::{Field, field};
use crate::queue::job::JobId;
use crate::sql::value::{Type, Value};
use std::sync::Arc;

#[rustfmt::skip]
pub static FIELDS: &[Field<(JobId, Arc<str>)>] = &[
    field("strand", Type::TEXT, "An ordered strand whose rule has halt_on_dead.", |row| row.1.clone().into(), ()),
    field("job_id", Type::INT8, "The dead job to revive, cancel or delete.", |row| Value::Int(row.0.0.cast_signed()), ()),
];
