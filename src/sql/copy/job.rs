//! Builds a job from a row's values, and finds the column to blame when that fails.

use super::column_name;
use crate::queue::NewJob;
use crate::queue::job::Timestamp;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::tables::jobs::FIELDS;
use crate::sql::tables::write::new_job;
use crate::sql::value::Value;

/// Why a row is not a job, and the column at fault if that is known.
pub struct Failure {
    pub refusal: Refusal,
    pub column: Option<usize>,
}

/// Each of `cells` is an index into [`FIELDS`], and that column's value or why it is unreadable.
pub fn build(
    mut cells: impl Iterator<Item = (usize, Result<Value>)>,
    now: Timestamp,
) -> std::result::Result<NewJob, Failure> {
    // `new_job` stops at the first bad value, so the last column that it asked for is at fault.
    let mut current: Option<usize> = None;
    let values = std::iter::from_fn(|| {
        let cell = cells.next();
        current = cell.as_ref().map(|cell| cell.0);
        cell.map(|(column, value)| value.map(|value| (column, value)))
    });
    let mut refusal = match new_job(values, now) {
        Ok(job) => return Ok(job),
        Err(refusal) => refusal,
    };
    // The checks that follow the last value name their column only in their message.
    let is_named =
        |&column: &usize| refusal.message.contains(&format!("column \"{}\"", column_name(column)));
    let column = current.or_else(|| (0..FIELDS.len()).find(is_named));
    if refusal.state == SqlState::GENERATED_ALWAYS {
        let hint = "Make it NULL, or copy only the columns that a producer gives, as in \
                    COPY jobs (queue, type, payload, priority, run_at).";
        refusal = refusal.with_hint(hint);
    }
    Err(Failure { refusal, column })
}
