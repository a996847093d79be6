//! The merge join, for a build side that has spilled. Rows come in order of key.
//!
//! The build rows with one key are a *batch*. It is read again for each probe row with that key,
//! and it can spill too, so a key that most rows share needs no more memory than any other.

use super::Join;
use crate::sql::exec::encoding::unpack;
use crate::sql::exec::spill::{Cursor, Record, Sorted};
use crate::sql::expr::Row;
use crate::sql::refusal::Result;
use roaring::RoaringTreemap;

/// Two sorted sides, each at its first unread row.
pub struct MergeJoin {
    join: Join,
    build: Cursor,
    probe: Cursor,
    batch: Option<Batch>,
}

struct Batch {
    key: Vec<u8>,
    rows: Sorted,
    /// The places of the rows that have matched.
    matched: RoaringTreemap,
    pass: Option<Pass>,
}

/// One reading of a batch.
struct Pass {
    cursor: Cursor,
    place: u64,
    /// `None` in the last pass, which returns the rows that matched nothing.
    probe_row: Option<Row>,
    is_matched: bool,
}

impl MergeJoin {
    pub fn new(join: Join, build: &Sorted, probe: &Sorted) -> Result<Self> {
        Ok(Self { join, build: build.cursor()?, probe: probe.cursor()?, batch: None })
    }

    pub fn next(&mut self) -> Result<Option<Row>> {
        loop {
            self.join.runner.check_alive()?;
            if let Some(batch) = &mut self.batch {
                if let Some(row) = batch.next(&self.join, &mut self.probe)? {
                    return Ok(Some(row));
                }
                self.batch = None;
            }
            // A row with the lesser key has no partner.
            let (cursor, side) = match (self.build.record(), self.probe.record()) {
                (None, None) => return Ok(None),
                (Some(build), Some(probe)) if build.key == probe.key => {
                    let key = build.key.to_vec();
                    self.batch = Some(self.read_batch(key)?);
                    continue;
                }
                (Some(build), probe) if probe.is_none_or(|probe| build.key < probe.key) => {
                    (&mut self.build, &self.join.build)
                }
                _ => (&mut self.probe, &self.join.probe),
            };
            if side.keeps_unmatched {
                return take_row(cursor, &self.join.outer);
            }
            cursor.advance()?;
        }
    }

    fn read_batch(&mut self, key: Vec<u8>) -> Result<Batch> {
        let mut rows = self.join.runner.sorter();
        while let Some(record) = self.build.record()
            && record.key == key
        {
            self.join.runner.check_alive()?;
            rows.push(Record { key: &[], value: record.value })?;
            self.build.advance()?;
        }
        Ok(Batch { key, rows: rows.finish(), matched: RoaringTreemap::new(), pass: None })
    }
}

impl Batch {
    /// `None` once it has met every probe row with its key.
    fn next(&mut self, join: &Join, probe: &mut Cursor) -> Result<Option<Row>> {
        loop {
            let pass = match &mut self.pass {
                Some(pass) => pass,
                None => {
                    let has_probe_row = probe.record().is_some_and(|row| row.key == self.key);
                    if !has_probe_row && !join.build.keeps_unmatched {
                        return Ok(None);
                    }
                    let probe_row =
                        if has_probe_row { take_row(probe, &join.outer)? } else { None };
                    let cursor = self.rows.cursor()?;
                    self.pass.insert(Pass { cursor, place: 0, probe_row, is_matched: false })
                }
            };
            if let Some(row) = pass.next(join, &mut self.matched)? {
                return Ok(Some(row));
            }
            let Some(Pass { probe_row: Some(row), is_matched, .. }) = self.pass.take() else {
                return Ok(None);
            };
            if !is_matched && join.probe.keeps_unmatched {
                return Ok(Some(row));
            }
        }
    }
}

impl Pass {
    fn next(&mut self, join: &Join, matched: &mut RoaringTreemap) -> Result<Option<Row>> {
        while let Some(record) = self.cursor.record() {
            let row = match &self.probe_row {
                Some(probe_row) => join.pair(probe_row, record)?,
                None if matched.contains(self.place) => None,
                None => Some(unpack(record.value, &join.outer)?),
            };
            if row.is_some() && join.build.keeps_unmatched {
                matched.insert(self.place);
            }
            self.cursor.advance()?;
            self.place += 1;
            if row.is_some() {
                self.is_matched = true;
                return Ok(row);
            }
        }
        Ok(None)
    }
}

fn take_row(cursor: &mut Cursor, outer: &Row) -> Result<Option<Row>> {
    let Some(record) = cursor.record() else { return Ok(None) };
    let row = unpack(record.value, outer)?;
    cursor.advance()?;
    Ok(Some(row))
}
