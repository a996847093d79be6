//! `WITH RECURSIVE`. Each round runs only when its rows are asked for, so a LIMIT ends it.

use crate::sql::exec::encoding::group_key;
use crate::sql::exec::{Rows, Runner, row_bytes, rows_from};
use crate::sql::expr::{Expr, Row, Slot, eval_all};
use crate::sql::plan::Relation;
use crate::sql::refusal::Result;
use std::collections::HashSet;

impl Runner {
    pub(super) fn recurse(
        &self,
        relation: &Relation,
        id: usize,
        outputs: Vec<Expr>,
        is_distinct: bool,
        outer: &Row,
    ) -> Result<Rows> {
        let wanted = outputs.iter().filter_map(Expr::slot).collect();
        let (mut runner, step, outer) = (self.clone(), relation.inputs[1].clone(), outer.clone());
        let mut round = self.run(&relation.inputs[0], &outer, &wanted)?;
        let (mut seen, seen_memory) = (HashSet::new(), self.memory());
        // That of this round's rows, and of the last round's, which are still being read.
        let (mut found, mut memory) = (Vec::new(), [self.memory(), self.memory()]);
        let next = move || loop {
            let Some(row) = round.next().transpose()? else {
                if found.is_empty() {
                    return Ok(None);
                }
                runner.recent.insert(id, std::mem::take(&mut found).into());
                memory[1] = std::mem::replace(&mut memory[0], runner.memory());
                round = runner.run(&step, &outer, &wanted)?;
                continue;
            };
            if is_distinct {
                let key = group_key(&outputs, &runner.context, &row)?;
                let bytes = key.capacity() + 48;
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

    pub(super) fn recent(&self, id: usize, slots: Vec<Slot>, outer: &Row) -> Rows {
        let (found, outer) = (self.recent.get(&id).cloned().unwrap_or_default(), outer.clone());
        Box::new((0..found.len()).map(move |index| {
            let mut row = outer.clone();
            slots.iter().zip(&found[index]).for_each(|(&slot, value)| row[slot] = value.clone());
            Ok(row)
        }))
    }
}
