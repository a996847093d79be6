//! The columns of `crons`.

use super::{RowValues, check};
use crate::queue::job::{QueueName, Spec, Timestamp};
use crate::queue::policy::{Cron as Row, Schedule, ScheduleError};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::tables::{Field, field};
use crate::sql::value::Type;

#[rustfmt::skip]
pub static FIELDS: &[Field<Row>] = &[
    field("name", Type::TEXT, "Names the cron.",
        |row: &Row| row.name.clone().into(), ()),
    field("schedule", Type::TEXT, "[second] minute hour day-of-month month day-of-week, as in '30 9 * * MON-FRI'.",
        |row: &Row| row.schedule.fields.clone().into(), ()),
    field("time_zone", Type::TEXT, "The zone of the schedule, such as 'Europe/Paris'.",
        |row: &Row| row.schedule.time_zone.clone().into(), ()).default("'UTC'::text"),
    field("queue", Type::TEXT, "The queue of each tick's job.",
        |row: &Row| row.queue.0.clone().into(), ()).default("'default'::text"),
    field("type", Type::TEXT, "Its type.",
        |row: &Row| row.kind.clone().into(), ()),
    field("payload", Type::JSONB, "Its payload.",
        |row: &Row| row.payload.clone().into(), ()).default("'{}'::jsonb"),
    field("priority", Type::INT4, "Its priority.",
        |row: &Row| row.priority.into(), ()).default("0"),
    field("strand", Type::TEXT, "Its strand.",
        |row: &Row| row.strand.clone().into(), ()).nullable(),
    field("unique_key", Type::TEXT, "Its unique key. A tick is skipped while a job holds it, so runs cannot overlap.",
        |row: &Row| row.unique_key.clone().into(), ()).nullable(),
    field("timeout", Type::INTERVAL, "Its timeout.",
        |row: &Row| row.timeout.into(), ()).nullable()
        .check("timeout > '00:00:00'::interval"),
    field("max_attempts", Type::INT4, "Its max_attempts.",
        |row: &Row| row.max_attempts.into(), ()).default("25")
        .check("max_attempts >= 1"),
    field("paused", Type::BOOL, "Skips every tick, with no run to catch up afterwards.",
        |row: &Row| row.next_run_at.is_none().into(), ()).default("false"),
    field("next_run_at", Type::TIMESTAMPTZ, "The next tick, which becomes its job's run_at. now() runs it at once. NULL while it is paused.",
        |row: &Row| row.next_run_at.into(), ()).nullable(),
    field("last_run_at", Type::TIMESTAMPTZ, "When it last enqueued a job.",
        |row: &Row| row.last_run_at.into(), ()).nullable(),
    field("meta", Type::JSONB, "The meta of each tick's job.",
        |row: &Row| row.meta.clone().into(), ()).nullable(),
    field("expires_after", Type::INTERVAL, "Each job expires this long after its tick.",
        |row: &Row| row.expires_after.into(), ()).nullable()
        .check("expires_after > '00:00:00'::interval"),
];

pub fn build(input: &RowValues, old: Option<&Row>, now: Timestamp) -> Result<Row> {
    let time = |name| input.optional(name, check::time);
    let (next_run_at, last_run_at) = (time("next_run_at")?, time("last_run_at")?);
    if last_run_at.is_some() && last_run_at != old.and_then(|old| old.last_run_at) {
        return Err(crate::sql::tables::write::assigned_by_server("last_run_at"));
    }
    let schedule = Schedule {
        fields: input.required("schedule", check::name)?,
        time_zone: input.optional("time_zone", check::name)?.unwrap_or_else(|| "UTC".into()),
    };
    // Counting from the last run too keeps a clock that was set back from repeating a tick.
    let first = schedule
        .next_after(now.max(last_run_at.unwrap_or(now)))
        .map_err(|cause| refusal(&schedule, &cause))?;
    let is_outdated =
        old.is_some_and(|old| old.schedule != schedule && old.next_run_at == next_run_at);
    let next_run_at = next_run_at.filter(|_| !is_outdated).unwrap_or(first);
    let defaults = Spec::new(now);
    Ok(Row {
        name: input.required("name", check::name)?,
        schedule,
        queue: input.optional("queue", check::name)?.map_or(defaults.queue, QueueName),
        kind: input.required("type", check::name)?,
        payload: input.optional("payload", check::document)?.unwrap_or_else(|| "{}".into()),
        priority: input.optional("priority", check::integer)?.unwrap_or(defaults.priority),
        strand: input.optional("strand", check::name)?,
        unique_key: input.optional("unique_key", check::name)?,
        timeout: input.optional("timeout", check::timeout)?,
        max_attempts: input
            .optional("max_attempts", check::at_least_one)?
            .unwrap_or(defaults.max_attempts),
        next_run_at: (!input.flag("paused")?).then_some(next_run_at),
        last_run_at,
        meta: input.optional("meta", check::meta)?,
        expires_after: input.optional("expires_after", check::timeout)?,
    })
}

fn refusal(schedule: &Schedule, cause: &ScheduleError) -> Refusal {
    let (message, hint) = match cause {
        ScheduleError::Zone => (
            format!("time zone {} not recognized", quoted(&schedule.time_zone)),
            "Give an IANA name, such as 'UTC' or 'Europe/Paris'.",
        ),
        _ => (
            format!(
                "invalid schedule {}: {}",
                quoted(&schedule.fields),
                cause.to_string().trim_end_matches('.')
            ),
            "Write [second] minute hour day-of-month month day-of-week, as in '30 9 * * MON-FRI'. Split a range that wraps: 22-23,0-2.",
        ),
    };
    Refusal::new(SqlState::INVALID_PARAMETER, message, hint)
}
