//! The refusals of data that is laid out wrongly. Each names the cause and the fix.

use super::fields::Syntax;
use super::{Header, MAX_ROW_BYTES, column_name};
use crate::sql::refusal::{Refusal, SqlState};
use std::borrow::Cow;

/// The hint for a first line that seems to be a spreadsheet's title.
pub const TITLE: &str = "If this line is a title, delete it: only a header, with the HEADER \
                         option, may come before the rows. Otherwise give it a value for each \
                         column, and check the column list, FORMAT and DELIMITER.";

/// An error's context, for a whole row.
pub fn line(number: u64) -> String {
    format!("COPY jobs, line {number}")
}

/// An error's context, for one field.
pub fn cell(number: u64, column: usize) -> String {
    format!("{}, column {}", line(number), column_name(column))
}

pub fn bad_format(message: impl Into<String>, hint: impl Into<Cow<'static, str>>) -> Refusal {
    Refusal::new(SqlState::BAD_COPY_FORMAT, message, hint)
}

pub fn unclear_header() -> Refusal {
    bad_format(
        "the first line is blank, and the next one does not look like a header",
        "Delete the blank line. If the file has no header, leave out the HEADER option too.",
    )
}

pub fn row_too_large() -> Refusal {
    Refusal::new(
        SqlState::LIMIT_EXCEEDED,
        format!("a row of COPY can be at most {MAX_ROW_BYTES} bytes"),
        "Keep large data elsewhere, and give the job a reference to it. In CSV, look for a quote \
         that is never closed.",
    )
}

/// `is_chosen` if a column list or a header has said which columns a row has.
pub fn missing_data(column: usize, is_chosen: bool) -> Refusal {
    let hint = if is_chosen {
        "Give each row a field for every column, even an empty one. Check FORMAT and DELIMITER."
    } else {
        "Without a column list, a row has every column of jobs. List the file's columns, as in \
         COPY jobs (type, payload), or name them in its first line and give HEADER."
    };
    bad_format(format!("missing data for column \"{}\"", column_name(column)), hint)
}

/// `at` counts from 0.
pub fn extra_data(at: usize, width: usize) -> Refusal {
    let message = if at < width {
        "data in a column that the header does not name"
    } else {
        "extra data after last expected column"
    };
    let hint = format!(
        "Field {} has no column. Name one for it, or remove it. A value that holds the delimiter \
         needs quotes in CSV, and a backslash in the text format.",
        at + 1
    );
    bad_format(message, hint)
}

/// For a row that makes no sense in the `given` syntax, but does in the `fitting` one.
pub fn other_separator(given: Syntax, fitting: Syntax) -> Refusal {
    let format = if given.is_csv { "" } else { "FORMAT csv, " };
    let hint = format!(
        "Give the options ({format}DELIMITER {}). If that character is part of a value, {}.",
        literal(fitting.delimiter),
        if given.is_csv { "put the value in quotes" } else { "put a backslash before it" }
    );
    let (found, expected) = (described(fitting.delimiter), described(given.delimiter));
    bad_format(format!("the fields seem to be separated by {found}, not by {expected}"), hint)
}

fn described(separator: u8) -> String {
    match separator {
        b',' => "commas".into(),
        b';' => "semicolons".into(),
        b'\t' => "tabs".into(),
        other => format!("\"{}\"", char::from(other)),
    }
}

fn literal(separator: u8) -> String {
    if separator == b'\t' { "E'\\t'".into() } else { format!("'{}'", char::from(separator)) }
}

pub fn misplaced_header(option: Header, has_header: bool, is_first: bool) -> Refusal {
    let hint = match option {
        _ if has_header => "The file has its header twice. Delete this line.",
        Header::Absent if is_first => "Give the HEADER option, or delete this line.",
        Header::Absent => {
            "Delete the title or other lines above the header, and give the HEADER option."
        }
        _ => "HEADER takes the first line, which seems to be a title. Delete the lines above this.",
    };
    bad_format("this row looks like a header, not like a job", hint)
}

pub fn after_the_end() -> Refusal {
    let hint = "A line of only \\. ends the data. Delete it, or in CSV put it in quotes.";
    bad_format("received copy data after end-of-copy marker", hint)
}
