//! The data formats of COPY: bytes to new jobs, and rows to bytes. Nothing here does I/O.

mod advice;
mod binary;
mod encoder;
mod fields;
mod header;
mod job;
mod lines;
mod options;
mod rows;
#[cfg(test)]
mod tests;

pub use advice::line;
pub use encoder::Encoder;
pub use options::{Columns, Format, Header, Options};

use crate::queue::NewJob;
use crate::queue::job::Timestamp;
use crate::sql::refusal::Result;
use crate::sql::tables::jobs::FIELDS;
use crate::sql::value::Zone;
use binary::Tuples;
use fields::Syntax;
use lines::Lines;
use rows::Rows;

/// A row is held whole until it ends.
const MAX_ROW_BYTES: usize = 64 << 20;

/// Reads the data of `COPY jobs FROM STDIN`. It is of no use after a refusal.
pub struct Decoder {
    /// Options that do not fit the columns are refused by the first call that can fail.
    reader: Result<Reader>,
}

enum Reader {
    Text(Lines, Box<Rows>),
    Binary(Tuples),
}

impl Decoder {
    /// `columns` are indexes into [`FIELDS`], and `None` when the statement lists none.
    pub fn new(options: &Options, columns: Option<Vec<usize>>, zone: Zone, now: Timestamp) -> Self {
        let is_listed = columns.is_some();
        let columns = columns.unwrap_or_else(|| (0..FIELDS.len()).collect());
        let reader = options.check_input(&columns).map(|()| {
            if options.is_binary() {
                return Reader::Binary(Tuples::new(columns, now));
            }
            let rows = Rows::new(options.clone(), &columns, is_listed, zone, now);
            Reader::Text(Lines::new(Syntax::of(options)), Box::new(rows))
        });
        Self { reader }
    }

    /// Adds the jobs whose rows end in this chunk, each with its line. Chunks may be split anywhere.
    pub fn feed(&mut self, mut bytes: &[u8], out: &mut Vec<(u64, NewJob)>) -> Result<()> {
        match self.reader.as_mut().map_err(|refusal| refusal.clone())? {
            Reader::Binary(tuples) => tuples.feed(bytes, out),
            Reader::Text(lines, rows) => {
                while lines.read(&mut bytes)? {
                    out.extend(
                        rows.read(lines.row(), lines.number())?.map(|job| (lines.number(), job)),
                    );
                    lines.advance();
                }
                Ok(())
            }
        }
    }

    /// Adds a last row that has no line break, and refuses data that stops inside a row.
    pub fn finish(&mut self, out: &mut Vec<(u64, NewJob)>) -> Result<()> {
        match self.reader.as_mut().map_err(|refusal| refusal.clone())? {
            Reader::Binary(tuples) => tuples.finish(),
            Reader::Text(lines, rows) => {
                lines.check_end()?;
                out.extend(
                    rows.read(lines.row(), lines.number())?.map(|job| (lines.number(), job)),
                );
                lines.advance();
                Ok(())
            }
        }
    }
}

fn column_name(column: usize) -> &'static str {
    FIELDS[column].column.name
}
