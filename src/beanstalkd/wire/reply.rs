//! The replies.

use crate::queue::Error;
use crate::queue::job::JobId;
use bytes::BytesMut;
use std::fmt::{Display, Write};

/// A reply that is one word, with its CRLF.
pub type Word = &'static [u8];

pub const BAD_FORMAT: Word = b"BAD_FORMAT\r\n";
pub const BURIED: Word = b"BURIED\r\n";
pub const DEADLINE_SOON: Word = b"DEADLINE_SOON\r\n";
pub const DELETED: Word = b"DELETED\r\n";
pub const DRAINING: Word = b"DRAINING\r\n";
pub const EXPECTED_CRLF: Word = b"EXPECTED_CRLF\r\n";
pub const INTERNAL_ERROR: Word = b"INTERNAL_ERROR\r\n";
pub const JOB_TOO_BIG: Word = b"JOB_TOO_BIG\r\n";
pub const KICKED: Word = b"KICKED\r\n";
pub const NOT_FOUND: Word = b"NOT_FOUND\r\n";
pub const NOT_IGNORED: Word = b"NOT_IGNORED\r\n";
pub const OUT_OF_MEMORY: Word = b"OUT_OF_MEMORY\r\n";
pub const PAUSED: Word = b"PAUSED\r\n";
pub const RELEASED: Word = b"RELEASED\r\n";
pub const TIMED_OUT: Word = b"TIMED_OUT\r\n";
pub const TOUCHED: Word = b"TOUCHED\r\n";
pub const UNKNOWN_COMMAND: Word = b"UNKNOWN_COMMAND\r\n";

/// The reply to a call that failed. It is given back if the connection has to close instead, which is
/// the only way to say that an outcome is unknown.
pub fn refusal(cause: Error) -> Result<Word, Error> {
    match cause {
        Error::Stopped | Error::OutOfTouch | Error::OutcomeUnknown | Error::ClientGone => {
            Err(cause)
        }
        Error::DiskFull { .. }
        | Error::WriteMemoryFull { .. }
        | Error::BuffersFull { .. }
        | Error::TooManyQueues
        | Error::TooManyPolicies { .. } => Ok(OUT_OF_MEMORY),
        _ => {
            tracing::warn!("a beanstalkd command failed: {cause}");
            Ok(INTERNAL_ERROR)
        }
    }
}

/// A word and its arguments.
pub fn line(out: &mut BytesMut, word: &str, arguments: &[&str]) {
    out.extend_from_slice(word.as_bytes());
    for argument in arguments {
        out.extend_from_slice(b" ");
        out.extend_from_slice(argument.as_bytes());
    }
    out.extend_from_slice(b"\r\n");
}

pub fn number(out: &mut BytesMut, word: &str, number: u64) {
    line(out, word, &[itoa::Buffer::new().format(number)]);
}

pub fn job(out: &mut BytesMut, word: &str, id: JobId, body: &[u8]) {
    let [mut id_text, mut size_text] = [itoa::Buffer::new(); 2];
    line(out, word, &[id_text.format(id.0), size_text.format(body.len())]);
    out.extend_from_slice(body);
    out.extend_from_slice(b"\r\n");
}

/// A YAML list or mapping. Nothing in it is quoted, so it must be given no text but tubes' names.
pub struct Yaml(String);

impl Default for Yaml {
    fn default() -> Self {
        Self("---\n".into())
    }
}

impl Yaml {
    pub fn item(&mut self, name: &str) {
        self.0.extend(["- ", name, "\n"]);
    }

    pub fn pair(&mut self, key: impl Display, value: impl Display) -> &mut Self {
        // A write to a `String` cannot fail.
        let _ = writeln!(self.0, "{key}: {value}");
        self
    }

    pub fn send(&self, out: &mut BytesMut) {
        number(out, "OK", self.0.len() as u64);
        out.extend_from_slice(self.0.as_bytes());
        out.extend_from_slice(b"\r\n");
    }
}
