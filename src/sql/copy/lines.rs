//! Cuts text and CSV data into rows. Each byte is looked at once, however the chunks fall.

use super::MAX_ROW_BYTES;
use super::advice::{self, bad_format};
use super::fields::{Scanner, Syntax};
use crate::sql::refusal::Result;

const BOM: &[u8] = "\u{FEFF}".as_bytes();

/// Gathers one row at a time. A line break that is quoted or escaped does not end it.
pub struct Lines {
    scanner: Scanner,
    row: Vec<u8>,
    /// The line on which the row begins, counted as an editor does.
    number: u64,
    /// Line breaks inside the row's values.
    breaks: u64,
    /// The next byte tells CR from CRLF.
    is_after_cr: bool,
    /// Whether rows end in CR alone, once one has ended.
    uses_cr: Option<bool>,
}

impl Lines {
    pub fn new(syntax: Syntax) -> Self {
        Self {
            scanner: Scanner::new(syntax),
            row: Vec::new(),
            number: 1,
            breaks: 0,
            is_after_cr: false,
            uses_cr: None,
        }
    }

    /// Takes bytes up to the end of a row, and says whether it got there.
    pub fn read(&mut self, bytes: &mut &[u8]) -> Result<bool> {
        while let [byte, rest @ ..] = *bytes {
            let byte = *byte;
            if std::mem::take(&mut self.is_after_cr) {
                if byte == b'\n' {
                    *bytes = rest;
                }
                return self.end_row(byte != b'\n');
            }
            *bytes = rest;
            match (byte, self.scanner.is_bare(byte)) {
                (b'\n', true) => return self.end_row(false),
                (b'\r', true) => self.is_after_cr = true,
                _ if self.row.len() >= MAX_ROW_BYTES => {
                    return Err(advice::row_too_large().with_context(advice::line(self.number)));
                }
                _ => {
                    self.breaks += u64::from(byte == b'\n');
                    self.row.push(byte);
                }
            }
        }
        Ok(false)
    }

    /// A stray CR among LFs is part of a value, and ending a row there would make two jobs of one.
    fn end_row(&mut self, is_cr: bool) -> Result<bool> {
        if *self.uses_cr.get_or_insert(is_cr) == is_cr {
            return Ok(true);
        }
        let what = if is_cr { "carriage return" } else { "newline" };
        let hint = "End every line the same way. Put a value with a line break in quotes in CSV, \
                    and write the break as \\r or \\n in the text format.";
        Err(bad_format(format!("literal {what} found in data"), hint)
            .with_context(advice::line(self.number)))
    }

    /// Refuses data that ends inside quotes.
    pub fn check_end(&self) -> Result<()> {
        if !self.scanner.is_quoted() {
            return Ok(());
        }
        let hint = "A quote in this row is never closed. Put a value that holds a quote in quotes, \
                    and write the inner one twice.";
        Err(bad_format("unterminated CSV quoted field", hint)
            .with_context(advice::line(self.number)))
    }

    /// The row so far, without its line ending or the file's byte order mark.
    pub fn row(&self) -> &[u8] {
        let row = self.row.as_slice();
        if self.number == 1 { row.strip_prefix(BOM).unwrap_or(row) } else { row }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// Starts the next row.
    pub fn advance(&mut self) {
        self.row.clear();
        self.number += 1 + std::mem::take(&mut self.breaks);
    }
}
