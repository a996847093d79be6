//! The columns of `job_history`.

use super::{Field, field};
use crate::queue::job::{Activity, Period};
use crate::sql::value::{Type, Value};

fn count(number: u64) -> Value {
    Value::Int(number.cast_signed())
}

pub static FIELDS: &[Field<(Period, Activity)>] = &[
    field("minute", Type::TIMESTAMPTZ, "When the minute began.", |row| row.0.minute.into(), ()),
    field("queue", Type::TEXT, "The jobs' queue.", |row| row.0.queue.0.clone().into(), ()),
    field("type", Type::TEXT, "The jobs' type.", |row| row.0.kind.clone().into(), ()),
    field("enqueued", Type::INT8, "Jobs inserted.", |row| count(row.1.enqueued), ()),
    field("taken", Type::INT8, "Deliveries begun.", |row| count(row.1.taken), ()),
    field("completed", Type::INT8, "Jobs acked.", |row| count(row.1.completed), ()),
    field(
        "failed",
        Type::INT8,
        "Failed attempts, the last of a dead job included.",
        |row| count(row.1.failed),
        (),
    ),
    field("dead", Type::INT8, "Jobs that died.", |row| count(row.1.dead), ()),
    field("cancelled", Type::INT8, "Jobs cancelled.", |row| count(row.1.cancelled), ()),
    field(
        "wait_seconds",
        Type::FLOAT8,
        "The sum of taken_at - run_at over the deliveries begun.",
        |row| row.1.wait_seconds.into(),
        (),
    ),
    field(
        "run_seconds",
        Type::FLOAT8,
        "The total length of the deliveries that ended.",
        |row| row.1.run_seconds.into(),
        (),
    ),
];
