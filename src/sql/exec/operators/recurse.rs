//! `WITH RECURSIVE`.
//!
//! The first round is the non-recursive term. Each later round runs the recursive term over the
//! working table, which holds the rows of the round before, and the first round to find nothing
//! is the last. A round runs only when its rows are asked for, so a LIMIT ends an endless query.

use crate::sql::exec::encoding::group_key;
use crate::sql::exec::{Rows, Runner, row_bytes, rows_from};
use crate::sql::expr::{Expr, Row, Slot, eval_all};
use crate::sql::plan::Relation;
use crate::sql::refusal::Result;
use std::collections::HashSet;

/// Roughly what an entry of a hash set takes, besides its key's bytes.
const ENTRY_BYTES: usize = 48;

impl Runner {
    /// With `is_distinct`, as for UNION without ALL, a row that was found before is dropped.
    pub(super) fn recurse(
        &self,
        relation: &Relation,
        id: usize,
        outputs: Vec<Expr>,
        is_distinct: bool,
        outer: &Row,
    ) -> Result<Rows> {
        let wanted = outputs.iter().filter_map(Expr::slot).collect();
        let mut runner = self.clone();
        let recursive_term = relation.inputs[1].clone();
        let outer = outer.clone();
        let mut round = self.run(&relation.inputs[0], &outer, &wanted)?;
        let mut seen = HashSet::new();
        let seen_memory = self.memory();
        let mut found = Vec::new();
        // That of this round's rows, and that of the working table, which is still being read.
        let mut memory = [self.memory(), self.memory()];
        let next = move || loop {
            let Some(row) = round.next().transpose()? else {
                if found.is_empty() {
                    return Ok(None);
                }
                runner.recent.insert(id, std::mem::take(&mut found).into());
                memory[1] = std::mem::replace(&mut memory[0], runner.memory());
                round = runner.run(&recursive_term, &outer, &wanted)?;
                continue;
            };
            if is_distinct {
                let key = group_key(&outputs, &runner.context, &row)?;
                let bytes = key.capacity() + ENTRY_BYTES;
                if !seen.insert(key) {
                    continue;
                }
                seen_memory.grow(bytes)?;
            }
            let values = eval_all(&outputs, &runner.context, &row)?;
            memory[0].grow(row_bytes(&values))?;
            found.push(values);
            return Ok(Some(row));
        };
        Ok(rows_from(next))
    }

    /// Scans the working table of the recursive query `id`.
    pub(super) fn recent(&self, id: usize, slots: Vec<Slot>, outer: &Row) -> Rows {
        let found = self.recent.get(&id).cloned().unwrap_or_default();
        let outer = outer.clone();
        Box::new((0..found.len()).map(move |index| {
            let mut row = outer.clone();
            for (&slot, value) in slots.iter().zip(&found[index]) {
                row[slot] = value.clone();
            }
            Ok(row)
        }))
    }
}
