//! Turns the conditions on a scan into what its indexes take.
//!
//! Conditions are joined by AND, so each can only narrow the filter. One is dropped only when the
//! filter means exactly the same: `queue = 'a'` is, but `id > 5` stays, as a range includes its
//! bounds.

use crate::queue::JobFilter;
use crate::queue::job::{JobId, QueueName, Status, Timestamp};
use crate::sql::expr::{Context, Expr};
use crate::sql::plan::{Layout, Lookup, Scan};
use crate::sql::refusal::Result;
use crate::sql::tables::Table;
use crate::sql::value::Value;
use std::collections::BTreeSet;

/// The filter for `conditions`, and those of them that must still be checked on each row.
pub fn job_filter(
    scan: &Scan,
    conditions: &[Expr],
    context: &Context,
    outer: &[Value],
) -> Result<(JobFilter, Vec<Expr>)> {
    let mut filter = JobFilter::default();
    let mut rest = Vec::new();
    if scan.source.is(Table::FailedJobs) {
        filter.statuses = Some([Status::Retrying, Status::Dead].into());
    }
    for condition in conditions {
        match scan.lookup(condition) {
            Some(Lookup::Equal { column, to }) => {
                let value = to.eval(context, outer)?;
                let values = if let Value::Array(items) = &value {
                    &items[..]
                } else {
                    std::slice::from_ref(&value)
                };
                let values = values.iter().filter_map(Value::non_null);
                let texts = values.clone().filter_map(|value| value.text().ok().cloned());
                match column {
                    "flow" => narrow(&mut filter.flows, texts),
                    "strand" => narrow(&mut filter.strands, texts),
                    "unique_key" => narrow(&mut filter.unique_keys, texts),
                    "step" => narrow(&mut filter.steps, texts),
                    "name" if scan.source.is(Table::JobTypes) => narrow(&mut filter.kinds, texts),
                    "queue" | "name" => narrow(&mut filter.queues, texts.map(QueueName)),
                    "type" => narrow(&mut filter.kinds, texts),
                    _ => narrow(
                        &mut filter.ids,
                        values.filter_map(|value| JobId::from_i64(value.int().ok()?)),
                    ),
                }
            }
            Some(Lookup::Bound { column: "id", is_lower, value }) => {
                if let Value::Int(bound) = value.eval(context, outer)? {
                    let bound = JobId(bound.max(0).cast_unsigned());
                    let (first, last) = filter.id_range.clone().into_inner();
                    filter.id_range =
                        if is_lower { first.max(bound)..=last } else { first..=last.min(bound) };
                }
                rest.push(condition.clone());
            }
            Some(Lookup::Bound { column: "created_at", is_lower, value }) => {
                if let Value::Time(bound) = value.eval(context, outer)? {
                    let (first, last) = filter.created.clone().into_inner();
                    filter.created =
                        if is_lower { first.max(bound)..=last } else { first..=last.min(bound) };
                }
                rest.push(condition.clone());
            }
            // It may fail for a status that no job has, which only the rows can tell.
            Some(Lookup::Status)
                if let Ok(statuses) = statuses_allowed(scan, condition, context, outer) =>
            {
                narrow(&mut filter.statuses, statuses.into_iter());
            }
            _ => rest.push(condition.clone()),
        }
    }
    Ok((filter, rest))
}

/// What the indexes know, before the query runs, of the jobs that a scan can find. It evaluates
/// only the conditions that are cheap.
pub fn implied_filter(
    layout: &Layout,
    scan: &Scan,
    conditions: &[Expr],
    context: &Context,
) -> Result<JobFilter> {
    let light: Vec<_> = conditions.iter().filter(|it| it.is_light()).cloned().collect();
    Ok(job_filter(scan, &light, context, &vec![Value::Null; layout.width])?.0)
}

/// Where a scan of `job_history`, `job_errors` or `audit_log` starts. No earlier row meets the conditions.
pub fn earliest(
    scan: &Scan,
    conditions: &[Expr],
    context: &Context,
    outer: &[Value],
) -> Result<Timestamp> {
    let mut first = Timestamp::NEGATIVE_INFINITY;
    for lookup in conditions.iter().filter_map(|condition| scan.lookup(condition)) {
        if let Lookup::Bound { is_lower: true, value, .. } = lookup
            && let Value::Time(bound) = value.eval(context, outer)?
        {
            first = first.max(bound);
        }
    }
    Ok(first)
}

/// Intersects `set` with `allowed`. A set of `None` allows everything.
fn narrow<T: Ord>(set: &mut Option<BTreeSet<T>>, allowed: impl Iterator<Item = T>) {
    *set = Some(allowed.filter(|item| set.as_ref().is_none_or(|set| set.contains(item))).collect());
}

/// Tries the condition on a made-up row for each status. Besides the status, such a condition
/// reads only whether the job has finished, so any time will do for one that has.
fn statuses_allowed(
    scan: &Scan,
    condition: &Expr,
    context: &Context,
    outer: &[Value],
) -> Result<Vec<Status>> {
    let mut row = outer.to_vec();
    let mut allowed = Vec::new();
    for status in Status::ALL {
        for slot in condition.slots() {
            match scan.column_in(slot) {
                Some("status") => row[slot] = status.name().into(),
                Some(_) => row[slot] = status.outcome().map(|_| Timestamp(0)).into(),
                None => {}
            }
        }
        if condition.holds(context, &row)? {
            allowed.push(status);
        }
    }
    Ok(allowed)
}
