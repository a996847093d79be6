//! Turns each operation of a plan into an iterator over rows.

mod aggregate;
mod expand;
mod group;
mod join;
mod parallel;
mod recurse;
mod sort;
mod window;

pub use sort::row_count;

use super::encoding::group_key;
use super::{Rows, Runner};
use crate::sql::expr::{Expr, Row, Slots};
use crate::sql::plan::{Operation, Relation};
use crate::sql::refusal::Result;
use itertools::Itertools;

impl Runner {
    /// Each row starts as a copy of `outer`. Only the `wanted` slots need survive.
    pub(super) fn run(&self, relation: &Relation, outer: &Row, wanted: &Slots) -> Result<Rows> {
        let needed = &relation
            .operation
            .exprs()
            .into_iter()
            .flat_map(Expr::slots)
            .chain(wanted.iter().copied())
            .collect();
        let input = || self.run(&relation.inputs[0], outer, needed);
        let context = self.context.clone();
        let rows: Rows = match relation.operation.clone() {
            Operation::Scan { index, filters } => {
                let found = self.search_in_parts(relation, &filters, outer)?;
                return found.map_or_else(|| self.scan(index, &filters, outer), Ok);
            }
            Operation::Filter(conditions) => self.filter(input()?, conditions),
            Operation::Values { slots, rows } => {
                let outer = outer.clone();
                Box::new((0..rows.len()).map(move |index| {
                    let mut row = outer.clone();
                    for (&slot, expr) in slots.iter().zip(&rows[index]) {
                        row[slot] = expr.eval(&context, &outer)?;
                    }
                    Ok(row)
                }))
            }
            Operation::Compute(mut values) => {
                values.retain(|(slot, _)| wanted.contains(slot));
                Box::new(input()?.map(move |row| {
                    let mut row = row?;
                    for (slot, expr) in &values {
                        row[*slot] = expr.eval(&context, &row)?;
                    }
                    Ok(row)
                }))
            }
            Operation::Unique(keys) => {
                let mut last = None;
                let is_new = move |row: &Row| {
                    let key = Some(group_key(&keys, &context, row)?);
                    Ok(std::mem::replace(&mut last, key) != last)
                };
                try_filter(input()?, is_new)
            }
            Operation::Append => {
                let (runner, outer, needed) = (self.clone(), outer.clone(), needed.clone());
                let inputs = relation
                    .inputs
                    .clone()
                    .into_iter()
                    .map(move |input| runner.run(&input, &outer, &needed));
                Box::new(inputs.flatten_ok().map(|row| row?))
            }
            Operation::Expand { calls, ordinal } => self.expand(input()?, calls, ordinal),
            Operation::Join { keeps_left, keeps_right, .. } => {
                self.join(relation, [keeps_left, keeps_right], outer, needed)?
            }
            Operation::Group(grouping) => self.group(&relation.inputs[0], &grouping, outer)?,
            Operation::Window(window) => self.window(input()?, &window, outer, needed)?,
            Operation::Sort(keys) => self.sort(input()?, &keys, usize::MAX, outer, wanted)?,
            Operation::Limit { count, offset, ties } => {
                self.limit(&relation.inputs[0], [count, offset], ties, outer, needed)?
            }
            Operation::Recurse { id, outputs, is_distinct } => {
                self.recurse(relation, id, outputs, is_distinct, outer)?
            }
            Operation::Recent { id, slots } => self.recent(id, slots, outer),
        };
        Ok(self.watched(rows))
    }

    /// Ends in an error as soon as the query is abandoned.
    pub(super) fn watched(&self, rows: impl Iterator<Item = Result<Row>> + Send + 'static) -> Rows {
        let runner = self.clone();
        Box::new(rows.map(move |row| runner.check_alive().and(row)))
    }

    pub(super) fn filter(&self, rows: Rows, conditions: Vec<Expr>) -> Rows {
        if conditions.is_empty() {
            return rows;
        }
        let runner = self.clone();
        try_filter(rows, move |row| runner.all_hold(&conditions, row))
    }

    /// An error counts only for a row that no other condition rejects. PostgreSQL reorders
    /// conditions by cost, so a guard may be written on either side of what it guards.
    pub(super) fn all_hold(&self, conditions: &[Expr], row: &Row) -> Result<bool> {
        let mut outcome = Ok(true);
        for condition in conditions {
            match condition.holds(&self.context, row) {
                Ok(false) => return Ok(false),
                held => outcome = outcome.and(held),
            }
        }
        outcome
    }
}

fn try_filter(rows: Rows, mut keeps: impl FnMut(&Row) -> Result<bool> + Send + 'static) -> Rows {
    Box::new(
        rows.filter_map(move |row| row.and_then(|row| Ok(keeps(&row)?.then_some(row))).transpose()),
    )
}
