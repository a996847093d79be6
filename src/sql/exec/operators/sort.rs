//! ORDER BY, LIMIT and OFFSET.

use crate::sql::exec::encoding::{group_key, pack, unpack, write_sort_key};
use crate::sql::exec::spill::Record;
use crate::sql::exec::{Rows, Runner, row_bytes, rows_from};
use crate::sql::expr::{Context, Expr, Row, Slots};
use crate::sql::plan::{Operation, Relation, SortKey};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;

/// Beyond this, the parts would keep more rows than their threads are worth.
const MAX_FIRST_IN_A_PART: usize = 500;
/// The parts' rows are not counted as the query's memory, and cannot spill.
const MAX_BYTES_OF_A_PART: usize = 128 << 10;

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
    /// Only the first `limit` rows of the result may be read.
    pub(super) fn sort(
        &self,
        rows: Rows,
        keys: &[SortKey],
        limit: usize,
        outer: &Row,
        wanted: &Slots,
    ) -> Result<Rows> {
        let mut sorter = self.sorter().with_limit(limit);
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for row in rows {
            let row = row?;
            key.clear();
            write_sort_key(keys, &self.context, &row, &mut key)?;
            if sorter.wants(&key) {
                value.clear();
                pack(&row, wanted, &mut value)?;
                sorter.push(Record { key: &key, value: &value })?;
            }
        }
        let (mut cursor, outer) = (sorter.finish().cursor()?, outer.clone());
        Ok(rows_from(move || {
            let Some(record) = cursor.record() else { return Ok(None) };
            let row = unpack(record.value, &outer)?;
            cursor.advance()?;
            Ok(Some(row))
        }))
    }

    /// Rows that include the relation's first `count`, which each core picks from its own part.
    fn first_of_parts(
        &self,
        relation: &Relation,
        keys: &[SortKey],
        count: usize,
        outer: &Row,
        wanted: &Slots,
    ) -> Result<Rows> {
        let first = |runner: &Self| {
            let sorted =
                runner.sort(runner.run(relation, outer, wanted)?, keys, count, outer, wanted)?;
            let (mut rows, mut bytes) = (Vec::new(), 0);
            for row in sorted.take(count) {
                let row = row?;
                bytes += row_bytes(&row);
                if bytes > MAX_BYTES_OF_A_PART {
                    return Ok(None);
                }
                rows.push(row);
            }
            Ok(Some(rows))
        };
        let scan = match &relation.operation {
            Operation::Compute(_) => &relation.inputs[0],
            _ => relation,
        };
        // The keys of the rows that are picked are evaluated again.
        if count <= MAX_FIRST_IN_A_PART
            && !keys.iter().any(|key| key.expr.is_volatile())
            && let Some(parts) = self.in_parts(scan, first)?
        {
            return Ok(Box::new(parts.into_iter().flatten().map(Ok)));
        }
        self.run(relation, outer, wanted)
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
        if count == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let mut rows = match &input.operation {
            Operation::Sort(keys) if ties.is_empty() => {
                let key_slots = keys.iter().flat_map(|key| key.expr.slots());
                let needed = key_slots.chain(wanted.iter().copied()).collect();
                let rows = match self.scan_first(&input.inputs[0], end, outer)? {
                    Some(rows) => rows,
                    None => self.first_of_parts(&input.inputs[0], keys, end, outer, &needed)?,
                };
                self.sort(rows, keys, end, outer, wanted)?
            }
            _ => self.run(input, outer, wanted)?,
        };
        let (mut read, mut last_key) = (0, Vec::new());
        Ok(rows_from(move || {
            while read < end || !ties.is_empty() {
                let Some(row) = rows.next().transpose()? else { break };
                read += 1;
                if read == end {
                    last_key = group_key(&ties, &context, &row)?;
                } else if read > end && group_key(&ties, &context, &row)? != last_key {
                    break;
                }
                if read > offset {
                    return Ok(Some(row));
                }
            }
            Ok(None)
        }))
    }
}
