//! The columns of `job_types`.

use super::{RowValues, check};
use crate::queue::policy::TypeSettings as Row;
use crate::sql::refusal::Result;
use crate::sql::tables::{Field, field};
use crate::sql::value::Type;

#[rustfmt::skip]
pub static FIELDS: &[Field<Row>] = &[
    field("name", Type::TEXT, "A type that has unfinished jobs or settings. UPDATE ... WHERE name = x adds its row.",
        |row: &Row| row.name.clone().into(), ()),
    field("paused", Type::BOOL, "No queue hands out a job of this type until this is false again.",
        |row: &Row| row.is_paused.into(), ()).default("false"),
    field("paused_until", Type::TIMESTAMPTZ, "None is handed out before this, whatever paused says.",
        |row: &Row| row.paused_until.into(), ()).nullable(),
    field("max_in_flight", Type::INT4, "The most jobs of this type that run at once.",
        |row: &Row| row.limits.max_in_flight.into(), ()).nullable()
        .check("max_in_flight >= 0"),
    field("rate_limit", Type::INT4, "The most jobs of this type that are handed out in any rate_period.",
        |row: &Row| row.limits.rate_limit.into(), ()).nullable()
        .check("rate_limit >= 0"),
    field("rate_period", Type::INTERVAL, "See rate_limit.",
        |row: &Row| row.limits.rate_period.into(), ()).default("'00:00:01'::interval")
        .check("rate_period > '00:00:00'::interval"),
];

pub fn build(input: &RowValues) -> Result<Row> {
    Ok(Row {
        name: input.required("name", check::name)?,
        is_paused: input.flag("paused")?,
        paused_until: input.optional("paused_until", check::time)?,
        limits: input.limits()?,
    })
}
