//! Groups on disk. A run has these records for each group:
//!
//! | Key | Value |
//! |---|---|
//! | the group's key | the values of its keys, and each call's summary |
//! | the group's key, a call's number, a row's sort key | the arguments that the call kept |
//!
//! So a merge gives a group's summaries from every run, and then each call's rows in order. No group
//! has to fit in memory.

use super::{Grouper, Table};
use crate::sql::exec::encoding::{decode, encode};
use crate::sql::exec::operators::aggregate::Summary;
use crate::sql::exec::spill::{Cursor, Record, Runs, Sorted};
use crate::sql::exec::{Rows, rows_from};
use crate::sql::expr::Row;
use crate::sql::refusal::Result;

impl Grouper {
    pub(super) fn write_run(&self, mut table: Table, runs: &mut Runs) -> Result<()> {
        table.sort();
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for (group_key, mut group) in table.into_groups() {
            self.runner.check_alive()?;
            value.clear();
            encode(&group.keys, &mut value)?;
            for state in &group.states {
                encode(&state.summary, &mut value)?;
            }
            runs.push(Record { key: &group_key, value: &value })?;
            for (number, (_, call)) in self.grouping.calls.iter().enumerate() {
                write_call_prefix(&group_key, number, &mut key);
                let prefix_len = key.len();
                for row in group.states[number].sorted_rows(call) {
                    key.truncate(prefix_len);
                    key.extend_from_slice(row.key);
                    runs.push(Record { key: &key, value: row.value })?;
                }
            }
        }
        runs.finish_run()
    }

    /// A row for each group, in order of key.
    pub(super) fn merged_rows(self, sorted: &Sorted) -> Result<Rows> {
        let mut cursor = sorted.cursor()?;
        Ok(rows_from(move || self.next_group(&mut cursor)))
    }

    fn next_group(&self, cursor: &mut Cursor) -> Result<Option<Row>> {
        let Some(mut first) = cursor.record() else { return Ok(None) };
        let group_key = first.key.to_vec();
        let mut row = self.row_with(decode(&mut first.value)?);

        let calls = &self.grouping.calls;
        let mut summaries = vec![Summary::default(); calls.len()];
        while let Some(Record { key, mut value }) = cursor.record()
            && key == group_key
        {
            let _keys: Row = decode(&mut value)?;
            for (summary, (_, call)) in summaries.iter_mut().zip(calls) {
                summary.merge(call, decode(&mut value)?)?;
            }
            cursor.advance()?;
        }

        let mut kept =
            KeptRows { cursor, prefix: Vec::new(), last_key: Vec::new(), is_distinct: false };
        for (number, (summary, (slot, call))) in summaries.into_iter().zip(calls).enumerate() {
            write_call_prefix(&group_key, number, &mut kept.prefix);
            kept.is_distinct = call.is_distinct;
            let mut rows = std::iter::from_fn(|| kept.next().transpose());
            row[*slot] = summary.result(call, &self.runner, &mut rows)?;
            // A percentile stops reading once it has its value.
            kept.skip_rest()?;
        }
        Ok(Some(row))
    }
}

fn write_call_prefix(group_key: &[u8], call: usize, out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(group_key);
    out.extend((call as u16).to_be_bytes());
}

/// The rows that one call kept for one group.
struct KeptRows<'a> {
    cursor: &'a mut Cursor,
    prefix: Vec<u8>,
    is_distinct: bool,
    /// A run has no repeats, but two runs may have the same row.
    last_key: Vec<u8>,
}

impl KeptRows<'_> {
    fn next(&mut self) -> Result<Option<Row>> {
        while let Some(Record { key, mut value }) = self.cursor.record()
            && key.starts_with(&self.prefix)
        {
            if self.is_distinct {
                if key == self.last_key {
                    self.cursor.advance()?;
                    continue;
                }
                key.clone_into(&mut self.last_key);
            }
            let arguments = decode(&mut value)?;
            self.cursor.advance()?;
            return Ok(Some(arguments));
        }
        Ok(None)
    }

    fn skip_rest(&mut self) -> Result<()> {
        while self.cursor.record().is_some_and(|record| record.key.starts_with(&self.prefix)) {
            self.cursor.advance()?;
        }
        Ok(())
    }
}
