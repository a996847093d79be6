//! Cuts a row of text or CSV into fields, and undoes their quotes and escapes.

use super::advice::bad_format;
use super::{Format, Options};
use crate::sql::refusal::Result;
use crate::sql::value::text;
use std::borrow::Cow;

/// What spreadsheets put between cells.
pub const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// As wide as a spreadsheet gets. It bounds the memory that a row of separators takes.
const MAX_FIELDS: usize = 16_384;

/// The characters that give a row its shape. `quote` and `escape` count only in CSV.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syntax {
    pub is_csv: bool,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
}

/// Follows quotes and escapes through a row.
pub struct Scanner {
    syntax: Syntax,
    is_quoted: bool,
    is_escaped: bool,
}

/// One field of a row.
pub struct Field<'a> {
    /// As it was written, which is what the NULL marker is compared with.
    pub raw: &'a str,
    /// Without its quotes and escapes.
    pub text: Cow<'a, str>,
}

impl Field<'_> {
    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }
}

impl Scanner {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, is_quoted: false, is_escaped: false }
    }

    /// Passes a byte, and says whether it is neither in quotes nor escaped.
    pub fn is_bare(&mut self, byte: u8) -> bool {
        if std::mem::take(&mut self.is_escaped) {
            return false;
        }
        if self.is_quoted {
            // A doubled quote closes the value and opens it again.
            self.is_quoted = byte != self.syntax.quote;
            self.is_escaped = self.is_quoted && byte == self.syntax.escape;
            return false;
        }
        if self.syntax.is_csv {
            self.is_quoted = byte == self.syntax.quote;
        } else {
            self.is_escaped = byte == b'\\';
        }
        true
    }

    pub fn is_quoted(&self) -> bool {
        self.is_quoted
    }
}

impl Syntax {
    pub fn of(options: &Options) -> Self {
        let (delimiter, quote, escape) = (options.delimiter, options.quote, options.escape);
        Self { is_csv: options.format == Format::Csv, delimiter, quote, escape }
    }

    /// The same with each other separator that the row holds.
    pub fn alternatives(self, row: &str) -> Vec<Self> {
        let is_other = |byte: &u8| *byte != self.delimiter && row.as_bytes().contains(byte);
        let separators = SEPARATORS.into_iter().filter(is_other);
        separators.map(|delimiter| Self { delimiter, ..self }).collect()
    }

    /// A field that is written as `null`, such as `\N`, is not unescaped.
    pub fn split<'a>(self, row: &'a str, null: &str) -> Result<Vec<Field<'a>>> {
        let mut scanner = Scanner::new(self);
        let mut fields = Vec::new();
        let mut start = 0;
        for (at, byte) in row.bytes().enumerate() {
            if scanner.is_bare(byte) && byte == self.delimiter {
                fields.push(self.field(&row[start..at], null)?);
                start = at + 1;
                if fields.len() >= MAX_FIELDS {
                    let message = format!("the row has more than {MAX_FIELDS} fields");
                    return Err(bad_format(message, "Put each job on a line of its own."));
                }
            }
        }
        fields.push(self.field(&row[start..], null)?);
        Ok(fields)
    }

    fn field<'a>(self, raw: &'a str, null: &str) -> Result<Field<'a>> {
        let special = if self.is_csv { self.quote } else { b'\\' };
        let text = if raw == null || !raw.as_bytes().contains(&special) {
            Cow::Borrowed(raw)
        } else if self.is_csv {
            Cow::Owned(unquote(raw, char::from(self.quote), char::from(self.escape)))
        } else {
            Cow::Owned(unescape(raw.as_bytes())?)
        };
        Ok(Field { raw, text })
    }
}

fn unquote(raw: &str, quote: char, escape: char) -> String {
    let mut text = String::with_capacity(raw.len());
    let mut is_quoted = false;
    let mut characters = raw.chars().peekable();
    while let Some(character) = characters.next() {
        if is_quoted
            && character == escape
            && let Some(escaped) = characters.next_if(|&next| next == quote || next == escape)
        {
            text.push(escaped);
        } else if character == quote {
            is_quoted = !is_quoted;
        } else {
            text.push(character);
        }
    }
    text
}

/// Undoes the text format's backslashes. `\101` and `\x41` are both `A`.
fn unescape(mut rest: &[u8]) -> Result<String> {
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        if byte != b'\\' {
            bytes.push(byte);
        } else if let Some(code) = digits(&mut rest, 8, 3) {
            bytes.push(code);
        } else if let Some(&letter) = rest.split_off_first() {
            bytes.push(match letter {
                b'x' => digits(&mut rest, 16, 2).unwrap_or(b'x'),
                b'b' => 0x08,
                b'f' => 0x0c,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'v' => 0x0b,
                b'.' => {
                    let hint = "Write a backslash twice. \\. ends the data, on a line of its own.";
                    return Err(bad_format("end-of-copy marker corrupt", hint));
                }
                other => other,
            });
        }
    }
    text::decode(&bytes).map(String::from)
}

/// Takes up to `most` digits from the front, as the code of a byte.
fn digits(rest: &mut &[u8], radix: u32, most: usize) -> Option<u8> {
    let values = rest.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (count, code) =
        values.fold((0_usize, 0_u32), |(count, code), digit| (count + 1, code * radix + digit));
    *rest = &rest[count..];
    (count > 0).then_some(code as u8)
}
