//! Reads COPY's binary format. A row is decoded once all of it has come.
//!
//! The data is a signature, flags and a header extension, and then the rows. A row is a 16-bit
//! count of fields, and each field a 32-bit length, -1 for NULL, and that many bytes.

use super::MAX_ROW_BYTES;
use super::advice::{self, bad_format};
use super::job::{self, Failure};
use crate::queue::NewJob;
use crate::queue::job::Timestamp;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::jobs::FIELDS;
use crate::sql::value::{Value, read_binary};
use bytes::Buf;

pub const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// In place of a count of fields, it ends the data.
pub const TRAILER: i16 = -1;

const DRIVER_HINT: &str = "Check the program that wrote the data, and that all of it was sent.";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Header,
    Rows,
    Ended,
}

/// Decodes binary rows into jobs.
pub struct Tuples {
    columns: Vec<usize>,
    now: Timestamp,
    /// The start of a row. Each chunk reads its lengths again, but none of its values.
    pending: Vec<u8>,
    stage: Stage,
    /// That of the row being read, from 1. Errors call it a line.
    number: u64,
}

impl Tuples {
    pub fn new(columns: Vec<usize>, now: Timestamp) -> Self {
        Self { columns, now, pending: Vec::new(), stage: Stage::Header, number: 1 }
    }

    pub fn feed(&mut self, bytes: &[u8], out: &mut Vec<(u64, NewJob)>) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        let mut used = 0;
        while used < pending.len() {
            let step = match self.stage {
                Stage::Header => self.header(&pending[used..]),
                Stage::Rows => self.row(&pending[used..], out),
                Stage::Ended => Err(bad_format("received copy data after EOF marker", DRIVER_HINT)),
            };
            let Some(size) = step.map_err(|refusal| self.with_line(refusal))? else { break };
            used += size;
        }
        if used > 0 {
            pending.drain(..used);
        }
        self.pending = pending;
        Ok(())
    }

    /// The trailer is optional, as pgx sends none.
    pub fn finish(&self) -> Result<()> {
        if self.stage != Stage::Header && self.pending.is_empty() {
            return Ok(());
        }
        Err(self.with_line(bad_format("unexpected EOF in COPY data", DRIVER_HINT)))
    }

    fn with_line(&self, refusal: Refusal) -> Refusal {
        if refusal.context.is_some() {
            return refusal;
        }
        refusal.with_context(advice::line(self.number))
    }

    /// Gives the header's size, or `None` until all of it has come.
    fn header(&mut self, bytes: &[u8]) -> Result<Option<usize>> {
        if bytes.iter().zip(SIGNATURE).any(|(got, expected)| got != expected) {
            let hint = "The data is not in COPY's binary format. Give FORMAT csv or FORMAT text.";
            return Err(bad_format("COPY file signature not recognized", hint));
        }
        let Some(mut rest) = bytes.get(SIGNATURE.len()..) else { return Ok(None) };
        let (Ok(flags), Ok(extension)) = (rest.try_get_u32(), rest.try_get_u32()) else {
            return Ok(None);
        };
        if flags >> 16 != 0 {
            return Err(bad_format("unrecognized critical flags in COPY file header", DRIVER_HINT));
        }
        if extension as usize > MAX_ROW_BYTES {
            return Err(bad_format("invalid COPY file header (wrong length)", DRIVER_HINT));
        }
        let Some(rest) = rest.get(extension as usize..) else { return Ok(None) };
        self.stage = Stage::Rows;
        Ok(Some(bytes.len() - rest.len()))
    }

    /// Gives the row's size, or `None` until all of it has come.
    fn row(&mut self, bytes: &[u8], out: &mut Vec<(u64, NewJob)>) -> Result<Option<usize>> {
        let mut rest = bytes;
        let Ok(count) = rest.try_get_i16() else { return Ok(None) };
        if count == TRAILER {
            self.stage = Stage::Ended;
            return Ok(Some(bytes.len() - rest.len()));
        }
        let expected = self.columns.len();
        if usize::try_from(count).ok() != Some(expected) {
            let hint = "List the columns that each row holds, as in COPY jobs (type, payload).";
            let message = format!("row field count is {count}, expected {expected}");
            return Err(bad_format(message, hint));
        }
        let mut fields: Vec<Option<&[u8]>> = Vec::with_capacity(expected);
        for &column in &self.columns {
            let Ok(length) = rest.try_get_i32() else { return Ok(None) };
            if length == -1 {
                fields.push(None);
                continue;
            }
            let with_cell =
                |refusal: Refusal| refusal.with_context(advice::cell(self.number, column));
            let size = usize::try_from(length)
                .map_err(|_| with_cell(bad_format("invalid field size", DRIVER_HINT)))?;
            if bytes.len() - rest.len() + size > MAX_ROW_BYTES {
                return Err(with_cell(advice::row_too_large()));
            }
            let Some((field, after)) = rest.split_at_checked(size) else { return Ok(None) };
            fields.push(Some(field));
            rest = after;
        }
        out.push((self.number, self.build(&fields)?));
        self.number += 1;
        Ok(Some(bytes.len() - rest.len()))
    }

    fn build(&self, fields: &[Option<&[u8]>]) -> Result<NewJob> {
        let cells = self.columns.iter().zip(fields).map(|(&column, &field)| {
            let ty = FIELDS[column].column.ty;
            (column, field.map_or(Ok(Value::Null), |bytes| read_binary(bytes, ty)))
        });
        job::build(cells, self.now).map_err(|Failure { refusal, column }| match column {
            Some(column) => refusal.with_context(advice::cell(self.number, column)),
            None => refusal,
        })
    }
}
