//! GROUP BY, with grouping sets.
//!
//! Rows are summed in a hash table of groups. When it is full it is written out as a run, in order
//! of key, and starts again empty. At the end the runs are merged, which brings the pieces of each
//! group together.

mod spilled;
mod table;

use super::aggregate::State;
use crate::sql::exec::spill::{Memory, Runs, Sorted};
use crate::sql::exec::{Rows, Runner, row_bytes};
use crate::sql::expr::{Expr, Row, Slot, Slots};
use crate::sql::plan::{Grouping, Operation, Relation};
use crate::sql::refusal::Result;
use crate::sql::value::Value;
use std::sync::Arc;
use table::Table;

/// A scan is summed in parts only if each has few groups. Otherwise the parts would hold most
/// groups many times over, and merging them would cost what the threads had saved.
const MAX_GROUPS_IN_A_PART: usize = 1024;

/// What all the groups of one GROUP BY have in common.
struct Grouper {
    runner: Runner,
    grouping: Arc<Grouping>,
    outer: Row,
    /// Where a row says how many jobs it stands for.
    count_slot: Option<Slot>,
}

struct Group {
    /// The value of each key, and then the number of the grouping set.
    keys: Row,
    /// One for each call.
    states: Vec<State>,
}

impl Runner {
    pub(super) fn group(
        &self,
        input: &Relation,
        grouping: &Arc<Grouping>,
        outer: &Row,
    ) -> Result<Rows> {
        let count_slot = input.as_scan().and_then(|index| self.layout().scans[index].count_slot);
        let grouper = Grouper {
            runner: self.clone(),
            grouping: grouping.clone(),
            outer: outer.clone(),
            count_slot,
        };
        let calls = grouping.calls.iter().flat_map(|(_, call)| call.exprs()).flat_map(Expr::slots);
        let needed: Slots =
            calls.chain(grouping.keys.iter().map(|&(slot, _)| slot)).chain(count_slot).collect();
        let computed: Vec<_> =
            grouping.keys.iter().filter(|(slot, key)| key.slot() != Some(*slot)).cloned().collect();
        let keyed = if computed.is_empty() {
            input.clone()
        } else {
            input.clone().then(Operation::Compute(computed))
        };

        let memory = self.memory();
        let sum_part =
            |runner: &Self| grouper.sum_part(runner.run(&keyed, outer, &needed)?, &memory);
        match self.in_parts(input, sum_part)? {
            Some(parts) => {
                let mut table = Table::with_totals(&grouper);
                for part in parts {
                    table.merge(&grouper, part)?;
                }
                Ok(grouper.rows_of(table, memory))
            }
            None => {
                memory.release();
                grouper.sum(self.run(&keyed, outer, &needed)?, memory)
            }
        }
    }
}

impl Grouper {
    /// `None` if the scan is better summed whole, which can spill.
    fn sum_part(&self, rows: Rows, memory: &Memory) -> Result<Option<Table>> {
        let mut table = Table::default();
        for row in rows {
            let row = row?;
            for set in 0..self.grouping.sets.len() {
                table.add(self, set, &row)?;
                if table.len() > MAX_GROUPS_IN_A_PART || !table.fits_in(memory)? {
                    return Ok(None);
                }
            }
        }
        Ok(Some(table))
    }

    fn sum(self, rows: Rows, memory: Memory) -> Result<Rows> {
        let mut table = Table::with_totals(&self);
        let mut runs = Runs::new(self.runner.execution.spill_dir.clone());
        for row in rows {
            let row = row?;
            for set in 0..self.grouping.sets.len() {
                table.add(&self, set, &row)?;
                if !table.fits_in(&memory)? {
                    self.write_run(std::mem::take(&mut table), &mut runs)?;
                    memory.release();
                }
            }
        }
        if runs.is_empty() {
            return Ok(self.rows_of(table, memory));
        }
        self.write_run(table, &mut runs)?;
        memory.release();
        self.merged_rows(&Sorted::from_runs(runs, memory))
    }

    /// A row for each group, in the order that they first appeared.
    fn rows_of(self, table: Table, memory: Memory) -> Rows {
        Box::new(table.into_groups().map(move |(_, Group { keys, mut states })| {
            let _held_until_the_last_row = &memory;
            let mut row = self.row_with(keys);
            for (state, (slot, call)) in states.iter_mut().zip(&self.grouping.calls) {
                row[*slot] = state.result(call, &self.runner)?;
            }
            Ok(row)
        }))
    }

    /// A group's row, without the results of its calls.
    fn row_with(&self, keys: Row) -> Row {
        let mut row = self.outer.clone();
        let slots = self.grouping.keys.iter().map(|&(slot, _)| slot).chain(self.grouping.set_slot);
        for (slot, value) in slots.zip(keys) {
            row[slot] = value;
        }
        row
    }

    /// Writes what tells the row's group from all others. No such key is the start of another.
    fn write_key(&self, set: usize, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        out.extend((set as u16).to_be_bytes());
        for &place in &self.grouping.sets[set] {
            let (slot, key) = &self.grouping.keys[place];
            row[*slot].write_key(key.ty, out)?;
        }
        Ok(())
    }

    /// The group of `row` in a grouping set. Keys outside the set are NULL.
    fn new_group(&self, set: usize, row: &Row) -> Group {
        let mut keys = vec![Value::Null; self.grouping.keys.len() + 1];
        for &place in &self.grouping.sets[set] {
            keys[place] = row[self.grouping.keys[place].0].clone();
        }
        keys[self.grouping.keys.len()] = Value::Int(set as i64 + 1);
        Group { keys, states: self.grouping.calls.iter().map(|_| State::default()).collect() }
    }
}

impl Group {
    fn heap_bytes(&self) -> usize {
        let states = self.states.iter().map(|state| size_of::<State>() + state.heap_bytes());
        row_bytes(&self.keys) + states.sum::<usize>()
    }
}
