//! Joins.
//!
//! The smaller input is the *build* side, which is read first and held. The other is the *probe*
//! side. Rows meet by a key, made of the condition's equalities, and the rest of the condition is
//! tried on each pair. With no equality every key is empty, so each row meets every other.
//!
//! If the build side fits in memory, it is hashed. If not, both sides are sorted and merged.

mod hash;
mod merge;

use crate::sql::exec::encoding::{pack, unpack};
use crate::sql::exec::spill::{Record, Sorter};
use crate::sql::exec::{Rows, Runner, rows_from};
use crate::sql::expr::{Expr, Row, Slots};
use crate::sql::plan::{Operation, Relation, Source};
use crate::sql::refusal::{Refusal, Result};
use hash::HashJoin;
use itertools::{Either, Itertools};
use merge::MergeJoin;

/// What either way of joining needs to know.
struct Join {
    runner: Runner,
    outer: Row,
    build: Side,
    probe: Side,
    /// The conditions that the key does not cover.
    rest: Vec<Expr>,
}

struct Side {
    keys: Vec<Expr>,
    /// The key of a row with a NULL among its keys. No row of the other side has it.
    null_key: u8,
    /// Whether a row that matches nothing is returned too.
    keeps_unmatched: bool,
}

impl Runner {
    pub(super) fn join(
        &self,
        relation: &Relation,
        keeps: [bool; 2],
        outer: &Row,
        needed: &Slots,
    ) -> Result<Rows> {
        if relation.is_lateral(self.layout()) {
            return self.join_laterally(relation, keeps[0], outer, needed);
        }
        let (keys, rest) = relation.join_keys(self.layout());
        let inputs = &relation.inputs;
        let is_left_smaller = self.size_class(&inputs[0]) < self.size_class(&inputs[1]);
        let (build, probe) = if is_left_smaller { (0, 1) } else { (1, 0) };
        // The key of a value starts with 1.
        let side = |input: usize, null_key| Side {
            keys: keys.iter().map(|pair| pair[input].clone()).collect(),
            null_key,
            keeps_unmatched: keeps[input],
        };
        let join = Join {
            runner: self.clone(),
            outer: outer.clone(),
            build: side(build, 2),
            probe: side(probe, 3),
            rest,
        };

        let built = join.hold(&join.build, self.run(&inputs[build], outer, needed)?, needed)?;
        match built.try_into_records(hash::BYTES_PER_ROW)? {
            Either::Left((records, _)) if records.len() == 0 && !join.probe.keeps_unmatched => {
                Ok(Box::new(std::iter::empty()))
            }
            Either::Left((records, memory)) => {
                let probe_rows = self.run(&inputs[probe], outer, needed)?;
                let mut join = HashJoin::new(join, records, memory, probe_rows);
                Ok(rows_from(move || join.next()))
            }
            Either::Right(built) => {
                let probe_rows = self.run(&inputs[probe], outer, needed)?;
                let probed = join.hold(&join.probe, probe_rows, needed)?;
                let mut join = MergeJoin::new(join, &built.finish(), &probed.finish())?;
                Ok(rows_from(move || join.next()))
            }
        }
    }

    /// A guess at how many rows it has, good only for comparing.
    fn size_class(&self, relation: &Relation) -> u8 {
        match &relation.operation {
            Operation::Scan { index, filters } => match &self.layout().scans[*index] {
                scan if scan.has_jobs() => 6 - filters.len().min(3) as u8,
                scan if matches!(scan.source, Source::Queue(_)) => 4,
                _ => 1,
            },
            Operation::Limit { .. } => 1,
            Operation::Group(_) => 2,
            _ => relation.inputs.iter().map(|input| self.size_class(input)).max().unwrap_or(0),
        }
    }

    /// Runs the right input again for each row of the left one.
    fn join_laterally(
        &self,
        join: &Relation,
        keeps_left: bool,
        outer: &Row,
        needed: &Slots,
    ) -> Result<Rows> {
        let (runner, right) = (self.clone(), join.inputs[1].clone());
        let on = join.operation.exprs().into_iter().cloned().collect_vec();
        let mut needed = needed.clone();
        needed.extend(right.outer_columns(&[], self.layout()).iter().filter_map(Expr::slot));
        let pairs = self.run(&join.inputs[0], outer, &needed)?.map(move |left| {
            let left = left?;
            let mut matches =
                runner.filter(runner.run(&right, &left, &needed)?, on.clone()).peekable();
            let is_alone = keeps_left && matches.peek().is_none();
            Ok::<_, Refusal>(matches.chain(is_alone.then_some(Ok(left))))
        });
        Ok(Box::new(pairs.flatten_ok().map(|row| row?)))
    }
}

impl Join {
    /// Puts the row's key in `out`. `false` if it can match nothing, because of a NULL.
    fn write_key(&self, side: &Side, row: &Row, out: &mut Vec<u8>) -> Result<bool> {
        out.clear();
        for key in &side.keys {
            let value = key.eval(&self.runner.context, row)?;
            if value.is_null() {
                out.clear();
                out.push(side.null_key);
                return Ok(false);
            }
            value.write_key(key.ty, out)?;
        }
        Ok(true)
    }

    /// Reads a whole side, under its keys.
    fn hold(&self, side: &Side, rows: Rows, needed: &Slots) -> Result<Sorter> {
        let mut sorter = self.runner.sorter();
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for row in rows {
            let row = row?;
            if self.write_key(side, &row, &mut key)? || side.keeps_unmatched {
                value.clear();
                pack(&row, needed, &mut value)?;
                sorter.push(Record { key: &key, value: &value })?;
            }
        }
        Ok(sorter)
    }

    /// The joined row of two whose keys are equal, if it meets the rest of the condition.
    fn pair(&self, probe_row: &Row, build_row: Record<'_>) -> Result<Option<Row>> {
        self.runner.check_alive()?;
        let row = unpack(build_row.value, probe_row)?;
        Ok(self.runner.all_hold(&self.rest, &row)?.then_some(row))
    }
}
