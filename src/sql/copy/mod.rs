//! The data formats of COPY: bytes to new jobs, and rows to bytes. Nothing here does I/O.
//!
//! [`Decoder`] takes data in chunks that may be split anywhere. Text and CSV pass through three
//! steps: `lines` finds where each row ends, `fields` cuts it up, and `rows` decides whether it is
//! a header or a job. `binary` does all three for its format. Both end in `job`, which builds the
//! job from its values. [`Encoder`] goes the other way.
//!
//! Files are often saved from a spreadsheet, so input is not read quite as PostgreSQL reads it.
//! Blank rows are skipped, and a header can choose the columns (`header`). A file that seems to be
//! misread, as with the wrong delimiter, is refused with the fix (`advice`).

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
use crate::sql::value::Style;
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
    pub fn new(
        options: &Options,
        columns: Option<Vec<usize>>,
        style: Style,
        now: Timestamp,
    ) -> Self {
        let is_listed = columns.is_some();
        let columns = columns.unwrap_or_else(|| (0..FIELDS.len()).collect());
        let reader = options.check_input(&columns).map(|()| {
            if options.is_binary() {
                return Reader::Binary(Tuples::new(columns, now));
            }
            let rows = Rows::new(options.clone(), &columns, is_listed, style, now);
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
                    finish_row(lines, rows, out)?;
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
                finish_row(lines, rows, out)
            }
        }
    }
}

/// Adds the job in the row that `lines` holds, if it is one, and moves on to the next row.
fn finish_row(lines: &mut Lines, rows: &mut Rows, out: &mut Vec<(u64, NewJob)>) -> Result<()> {
    if let Some(job) = rows.read(lines.row(), lines.number())? {
        out.push((lines.number(), job));
    }
    lines.advance();
    Ok(())
}

fn column_name(column: usize) -> &'static str {
    FIELDS[column].column.name
}
