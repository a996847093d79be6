//! The columns of `queues`.

use super::{RowValues, check};
use crate::queue::job::QueueName;
use crate::queue::policy::QueueSettings as Row;
use crate::sql::refusal::Result;
use crate::sql::tables::{Field, field};
use crate::sql::value::Type;

#[rustfmt::skip]
pub static FIELDS: &[Field<Row>] = &[
    field("name", Type::TEXT, "A queue that has jobs, listeners or settings. UPDATE ... WHERE name = x adds its row.",
        |row: &Row| row.name.0.clone().into(), ()),
    field("paused", Type::BOOL, "Hands out no job until this is false again.",
        |row: &Row| row.is_paused.into(), ()).default("false"),
    field("paused_until", Type::TIMESTAMPTZ, "Hands out no job before this, whatever paused says.",
        |row: &Row| row.paused_until.into(), ()).nullable(),
    field("max_in_flight", Type::INT4, "The most jobs that run at once.",
        |row: &Row| row.limits.max_in_flight.into(), ()).nullable()
        .check("max_in_flight >= 0"),
    field("rate_limit", Type::INT4, "The most jobs that are handed out in any rate_period.",
        |row: &Row| row.limits.rate_limit.into(), ()).nullable()
        .check("rate_limit >= 0"),
    field("rate_period", Type::INTERVAL, "See rate_limit.",
        |row: &Row| row.limits.rate_period.into(), ()).default("'00:00:01'::interval")
        .check("rate_period > '00:00:00'::interval"),
    field("fair", Type::BOOL, "Serves the strands of one priority in turn.",
        |row: &Row| row.is_fair.into(), ()).default("false"),
    field("keep_completed", Type::INTERVAL, "How long completed and cancelled jobs are kept. NULL is the server's --keep-completed.",
        |row: &Row| row.keep_completed.into(), ()).nullable()
        .check("keep_completed >= '00:00:00'::interval"),
    field("keep_dead", Type::INTERVAL, "How long dead jobs are kept. NULL is until they are deleted.",
        |row: &Row| row.keep_dead.into(), ()).nullable()
        .check("keep_dead >= '00:00:00'::interval"),
];

pub fn build(input: &RowValues) -> Result<Row> {
    Ok(Row {
        name: QueueName(input.required("name", check::name)?),
        is_paused: input.flag("paused")?,
        paused_until: input.optional("paused_until", check::time)?,
        limits: input.limits()?,
        is_fair: input.flag("fair")?,
        keep_completed: input.optional("keep_completed", check::span)?,
        keep_dead: input.optional("keep_dead", check::span)?,
    })
}
