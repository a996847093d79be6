//! The values that a statement writes, and the rows that it returns.

use super::Run;
use crate::postgres::session::Row;
use crate::queue::MAX_TRANSACTION_BYTES;
use crate::queue::job::JobRow;
use crate::sql::exec::row_bytes;
use crate::sql::expr::{Context, Expr};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::{Assignments, Insert, OnConflict, Projection, Statement};
use crate::sql::tables::jobs;
use crate::sql::tables::write::Access;
use crate::sql::value::Value;

impl Run {
    pub(super) fn project(&self, projection: &Projection, job: &JobRow) -> Result<Row> {
        let mut row = vec![Value::Null; self.plan.layout.width];
        jobs::fill(
            &mut row,
            &self.plan.layout.scans[projection.scan].columns,
            job,
            self.context.login.roles,
        );
        output_row(&projection.outputs, &self.context, &row)
    }

    /// The columns that an UPDATE sets, and whose old values it compares with the new.
    pub(super) fn checked_columns(&self) -> Vec<usize> {
        let assignments = match &self.plan.statement {
            Statement::Modify(modify) => &modify.assignments,
            Statement::Insert(Insert { on_conflict: OnConflict::Update(merge), .. }) => {
                &merge.assignments
            }
            _ => return Vec::new(),
        };
        let columns = assignments.iter().map(|&(column, _)| column);
        columns.filter(|&column| matches!(jobs::FIELDS[column].write, Access::Counted(_))).collect()
    }
}

/// The values that `SET` gives. `default` is what `DEFAULT` means for a column.
pub(super) fn assigned(
    assignments: &Assignments,
    context: &Context,
    row: &[Value],
    default: impl Fn(usize) -> Value,
) -> Result<Vec<(usize, Value)>> {
    let value = |(column, value): &(usize, Option<Expr>)| {
        Ok((
            *column,
            value
                .as_ref()
                .map_or_else(|| Ok(default(*column)), |value| value.eval(context, row))?,
        ))
    };
    assignments.iter().map(value).collect()
}

/// A row is sent as one message, and naming a large column many times could make it any size.
pub(super) fn output_row(outputs: &[Expr], context: &Context, row: &[Value]) -> Result<Row> {
    const MAX_ROW_BYTES: usize = 64 << 20;
    let (mut values, mut bytes) = (Vec::with_capacity(outputs.len()), 0);
    for output in outputs {
        let value = output.eval(context, row)?;
        bytes += value.weight_bytes();
        if bytes > MAX_ROW_BYTES {
            return Err(Refusal::too_large("a row", bytes, MAX_ROW_BYTES));
        }
        values.push(value);
    }
    Ok(values)
}

/// The rows of a statement that writes, which are all held until it has succeeded.
pub(super) fn held_rows(rows: impl Iterator<Item = Result<Row>>) -> Result<Vec<Row>> {
    let (mut bytes, limit_bytes) = (0, MAX_TRANSACTION_BYTES);
    let weighed = |row: Result<Row>| {
        bytes += row.as_ref().map_or(0, row_bytes);
        if bytes > limit_bytes {
            Err(Refusal::too_large("what the statement returns", bytes, limit_bytes))
        } else {
            row
        }
    };
    rows.map(weighed).collect()
}
