//! The columns of `strand_rules`.

use super::{Means, RowValues, check};
use crate::queue::policy::StrandRule as Row;
use crate::sql::refusal::Result;
use crate::sql::tables::{Field, field};
use crate::sql::value::Type;

#[rustfmt::skip]
pub static FIELDS: &[Field<Row>] = &[
    field("pattern", Type::TEXT, "A regular expression that must match a job's whole strand.",
        |row: &Row| row.pattern.clone().into(), ()),
    field("max_in_flight", Type::INT4, "The most jobs of each matching strand that run at once. 0 pauses them.",
        |row: &Row| row.limits.max_in_flight.into(), ()).nullable()
        .check("max_in_flight >= 0"),
    field("rate_limit", Type::INT4, "The most jobs of each matching strand that are handed out in any rate_period.",
        |row: &Row| row.limits.rate_limit.into(), ()).nullable()
        .check("rate_limit >= 0"),
    field("rate_period", Type::INTERVAL, "See rate_limit.",
        |row: &Row| row.limits.rate_period.into(), ()).default("'00:00:01'::interval")
        .check("rate_period > '00:00:00'::interval"),
    field("position", Type::INT4, "Only the first rule that matches counts, by position and then pattern.",
        |row: &Row| row.position.into(), ()).default("0"),
    field("ordered", Type::BOOL, "Each matching strand runs one job at a time, in order of id.",
        |row: &Row| row.is_ordered.into(), ()).default("false"),
    field("halt_on_dead", Type::BOOL, "A job of an ordered strand that dies holds up the rest, until it is revived, cancelled or deleted.",
        |row: &Row| row.halts_on_dead.into(), ()).default("false"),
];

pub fn build(input: &RowValues, means: Means) -> Result<Row> {
    let pattern = input.required("pattern", check::name)?;
    Ok(Row {
        matcher: (means.compile)(&pattern)?,
        pattern,
        limits: input.limits()?,
        position: input.optional("position", check::integer)?.unwrap_or(0),
        is_ordered: input.flag("ordered")?,
        halts_on_dead: input.flag("halt_on_dead")?,
    })
}
