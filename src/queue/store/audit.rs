//! Adds rows to `audit_log`, and deletes those that are too old. Nothing else writes these keys.
//!
//! Which row a repeat joins depends only on what is stored, so all nodes of a cluster have the same.

use super::format::Moment;
use super::section_writer::SectionWriter;
use super::{Result, key};
use crate::queue::format::{self, Record};
use crate::queue::job::{AuditRow, Timestamp};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const DELETES_PER_COMMIT: usize = 1000;

impl SectionWriter<'_> {
    pub(super) fn write_audit(&mut self, rows: &[Arc<AuditRow>]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        self.delete_old_audit(first.at)?;
        // Each statement's last row, as this commit leaves it.
        let mut written = FxHashMap::<Vec<u8>, AuditRow>::default();
        for row in rows {
            let last_key = key::last_audit(row);
            let last = match written.remove(&last_key) {
                Some(last) => Some(last),
                None => self.last_like(row)?,
            };
            let row = match last.filter(|last| row.follows(last.at)) {
                Some(last) => AuditRow {
                    statements: last.statements + row.statements,
                    rows: last.rows + row.rows,
                    ..last
                },
                None => AuditRow::clone(row),
            };
            let cursor = &mut self.ledger.header.audit_from;
            *cursor = Some(cursor.map_or(row.at, |from| from.min(row.at)));
            self.edits.put(key::audit(row.at, &row), &row);
            self.edits.put(&last_key, &Moment(row.at));
            written.insert(last_key, row);
        }
        Ok(())
    }

    /// The last stored row of the same statement.
    fn last_like(&self, row: &AuditRow) -> Result<Option<AuditRow>> {
        match self.read(key::last_audit(row))? {
            Some(Moment(at)) => self.read(key::audit(at, row)),
            None => Ok(None),
        }
    }

    fn read<R: Record>(&self, key: Vec<u8>) -> Result<Option<R>> {
        Ok(self.stored.get(key)?.map(|bytes| format::decode(&bytes)).transpose()?)
    }

    /// To be called before any row is added to the commit. It seeks from a cursor, past its own tombstones.
    pub(super) fn delete_old_audit(&mut self, now: Timestamp) -> Result<()> {
        let horizon = AuditRow::horizon(now);
        let Some(from) = self.ledger.header.audit_from.filter(|&from| from < horizon) else {
            return Ok(());
        };
        let old = self.stored.range(key::audit_at(from)..=key::audit_at(horizon));
        for entry in old.take(DELETES_PER_COMMIT) {
            let (key, row) = entry?;
            let row: AuditRow = format::decode(&row)?;
            self.ledger.header.audit_from = Some(row.at);
            let last_key = key::last_audit(&row);
            if self.read(last_key.clone())?.is_some_and(|Moment(at)| at == row.at) {
                self.edits.remove(last_key);
            }
            self.edits.remove(key);
        }
        Ok(())
    }
}
