//! Writes the data of `COPY ... TO STDOUT`, byte for byte as PostgreSQL does.

use super::binary::{SIGNATURE, TRAILER};
use super::{Format, Header, Options};
use crate::sql::refusal::Result;
use crate::sql::value::text::Shown;
use crate::sql::value::{Style, Type, Value};
use bytes::{BufMut, BytesMut};
use std::sync::atomic::{AtomicBool, Ordering};

/// Encodes the rows of one run of one statement. The bytes of each call are one CopyData message.
pub struct Encoder {
    options: Options,
    names: Vec<String>,
    types: Vec<Type>,
    /// For each column, whether FORCE_QUOTE names it.
    is_forced: Vec<bool>,
    style: Style,
    has_written_signature: AtomicBool,
}

impl Encoder {
    pub fn new(
        options: &Options,
        names: Vec<String>,
        types: Vec<Type>,
        style: Style,
    ) -> Result<Self> {
        options.check_output(&names)?;
        let is_forced = names.iter().map(|name| options.force_quote.contains(name)).collect();
        let has_written_signature = AtomicBool::new(false);
        Ok(Self { options: options.clone(), names, types, is_forced, style, has_written_signature })
    }

    /// The line of names, if one was asked for.
    pub fn header(&self, out: &mut BytesMut) {
        if self.options.header == Header::Absent {
            return;
        }
        for (at, name) in self.names.iter().enumerate() {
            if at > 0 {
                out.put_u8(self.options.delimiter);
            }
            self.field(name, false, out);
        }
        out.put_u8(b'\n');
    }

    pub fn row(&self, row: &[Value], out: &mut BytesMut) {
        if self.options.is_binary() {
            self.write_signature(out);
            out.put_i16(self.types.len() as i16);
            for (value, &ty) in row.iter().zip(&self.types) {
                value.write_field(ty, None, out);
            }
            return;
        }
        for (at, (value, &ty)) in row.iter().zip(&self.types).enumerate() {
            if at > 0 {
                out.put_u8(self.options.delimiter);
            }
            let is_forced = self.is_forced.get(at) == Some(&true);
            match value {
                Value::Null => out.put_slice(self.options.null.as_bytes()),
                Value::Text(text) => self.field(text, is_forced, out),
                _ => {
                    self.field(&Shown { value, ty, style: &self.style }.to_string(), is_forced, out)
                }
            }
        }
        out.put_u8(b'\n');
    }

    pub fn trailer(&self, out: &mut BytesMut) {
        if self.options.is_binary() {
            self.write_signature(out);
            out.put_i16(TRAILER);
        }
    }

    /// Drivers expect the binary header in the same message as what follows it.
    fn write_signature(&self, out: &mut BytesMut) {
        if !self.has_written_signature.swap(true, Ordering::Relaxed) {
            out.put_slice(SIGNATURE);
            // No flags, and no extension.
            out.put_u64(0);
        }
    }

    fn field(&self, text: &str, is_forced: bool, out: &mut BytesMut) {
        if self.options.format == Format::Csv {
            self.quote(text, is_forced, out);
        } else {
            self.escape(text, out);
        }
    }

    fn escape(&self, text: &str, out: &mut BytesMut) {
        for byte in text.bytes() {
            let letter = match byte {
                0x08 => b'b',
                0x0b => b'v',
                0x0c => b'f',
                b'\n' => b'n',
                b'\r' => b'r',
                b'\t' => b't',
                _ if byte == b'\\' || byte == self.options.delimiter => byte,
                _ => {
                    out.put_u8(byte);
                    continue;
                }
            };
            out.put_slice(&[b'\\', letter]);
        }
    }

    fn quote(&self, text: &str, is_forced: bool, out: &mut BytesMut) {
        let Options { delimiter, quote, escape, .. } = self.options;
        let needs_quotes = is_forced
            || text == self.options.null.as_str()
            || (text == "\\." && self.types.len() == 1)
            || text.bytes().any(|byte| [delimiter, quote, b'\n', b'\r'].contains(&byte));
        if !needs_quotes {
            out.put_slice(text.as_bytes());
            return;
        }
        out.put_u8(quote);
        for byte in text.bytes() {
            if byte == quote || byte == escape {
                out.put_u8(escape);
            }
            out.put_u8(byte);
        }
        out.put_u8(quote);
    }
}
