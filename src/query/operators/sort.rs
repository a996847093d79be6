//! ORDER BY, LIMIT and OFFSET.

use crate::expr::{Context, Expr, Row, Slots};
use crate::plan::{Operation, Relation, SortKey};
use crate::query::bridge::{self, Operator, column, group_key, pack, sort_key};
use crate::query::{Rows, Runner};
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::Value;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::sorts::sort::SortExec;
use std::sync::Arc;

/// A sort keeps only the rows within a limit this small. That cannot spill, and a full sort can.
const MAX_TOP_ROWS: usize = 10_000;

/// The value of a LIMIT or OFFSET, where NULL is none.
pub fn row_count(
    clause: &str,
    count: Option<&Expr>,
    context: &Context,
    row: &[Value],
) -> Result<Option<usize>> {
    let Some(Value::Int(count)) = count.map(|count| count.eval(context, row)).transpose()? else {
        return Ok(None);
    };
    let state = if clause == "OFFSET" { SqlState::INVALID_OFFSET } else { SqlState::INVALID_LIMIT };
    usize::try_from(count).map(Some).map_err(|_| {
        Refusal::new(state, format!("{clause} must not be negative"), "Give 0 or more.")
    })
}

impl Runner {
    pub(super) fn sort(
        &self,
        rows: Rows,
        keys: Vec<SortKey>,
        top: Option<usize>,
        outer: &Row,
        wanted: &Slots,
    ) -> Result<Rows> {
        let (context, wanted) = (self.context.clone(), wanted.clone());
        let input = bridge::input(rows.map(move |row| {
            let row = row?;
            Ok([Some(sort_key(&keys, &context, &row)?), Some(pack(&row, &wanted)?)])
        }))?;
        let sort: Operator = Arc::new(
            SortExec::new([PhysicalSortExpr::new_default(column(0))].into(), input).with_fetch(top),
        );
        self.unpacked(&sort, &[1], outer)
    }

    pub(super) fn limit(
        &self,
        input: &Relation,
        [count, offset]: [Option<Expr>; 2],
        ties: Vec<Expr>,
        outer: &Row,
        wanted: &Slots,
    ) -> Result<Rows> {
        let context = self.context.clone();
        let offset = row_count("OFFSET", offset.as_ref(), &context, outer)?.unwrap_or(0);
        let count = row_count("LIMIT", count.as_ref(), &context, outer)?.unwrap_or(usize::MAX);
        let end = offset.saturating_add(count);
        let rows = match &input.operation {
            _ if count == 0 => return Ok(Box::new(std::iter::empty())),
            Operation::Sort(keys) if ties.is_empty() && end <= MAX_TOP_ROWS => {
                let needed = keys
                    .iter()
                    .flat_map(|key| key.expr.slots())
                    .chain(wanted.iter().copied())
                    .collect();
                self.sort(
                    self.run(&input.inputs[0], outer, &needed)?,
                    keys.clone(),
                    Some(end),
                    outer,
                    wanted,
                )?
            }
            _ => self.run(input, outer, wanted)?,
        };
        let rows = rows.take(if ties.is_empty() { end } else { usize::MAX }).enumerate();
        let mut last = None;
        let mut within = move |index: usize, row: Row| {
            let key = (index + 1 >= end).then(|| group_key(&ties, &context, &row)).transpose()?;
            Ok((index < end || key == last).then(|| {
                last = key;
                row
            }))
        };
        let rows = rows.map_while(move |(index, row)| {
            Some((index, row.and_then(|row| within(index, row)).transpose()?))
        });
        Ok(Box::new(
            rows.filter(move |(index, row)| *index >= offset || row.is_err()).map(|(_, row)| row),
        ))
    }
}
