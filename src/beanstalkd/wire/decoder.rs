//! Cuts a client's bytes into requests. The result does not depend on how the bytes arrive.

use super::command::{self, Command, Counter, Line, Put, Request};
use super::reply::{BAD_FORMAT, EXPECTED_CRLF, JOB_TOO_BIG, OUT_OF_MEMORY, Word};
use bytes::{Buf, BytesMut};

/// With its CRLF. A longer line is discarded this much at a time.
const MAX_LINE_BYTES: usize = 224;

/// One connection's place in its input.
pub struct Decoder {
    max_job_bytes: usize,
    next: Expected,
}

#[derive(Clone, Copy)]
enum Expected {
    Line,
    EndOfLongLine,
    /// The size includes its CRLF.
    Body(Put, usize),
    /// What is left of a body that is refused.
    Skipped(usize, Word),
}

/// The length of the first line, without its end. Only a line's first CR can end it.
fn line_length(input: &[u8]) -> Option<usize> {
    let window = &input[..input.len().min(MAX_LINE_BYTES)];
    memchr::memchr(b'\r', window).filter(|at| window.get(at + 1) == Some(&b'\n'))
}

impl Decoder {
    pub fn new(max_job_bytes: usize) -> Self {
        Self { max_job_bytes, next: Expected::Line }
    }

    /// The size of the body that it waits for, or 0.
    pub fn body_bytes(&self) -> usize {
        if let Expected::Body(_, bytes) = self.next { bytes } else { 0 }
    }

    /// Has the body that it waits for discarded, as there is no memory for it.
    pub fn refuse_body(&mut self) {
        if let Expected::Body(_, bytes) = self.next {
            self.next = Expected::Skipped(bytes, OUT_OF_MEMORY);
        }
    }

    /// Takes the next request out of `input`. `None` if more has to arrive.
    pub fn decode(&mut self, input: &mut BytesMut) -> Option<Request> {
        match self.next {
            Expected::Line | Expected::EndOfLongLine => self.line(input),
            Expected::Body(_, bytes) if input.len() < bytes => None,
            Expected::Body(put, bytes) => {
                self.next = Expected::Line;
                let mut body = input.split_to(bytes);
                if !body.ends_with(b"\r\n") {
                    return Some(Request::refused(EXPECTED_CRLF));
                }
                body.truncate(bytes - 2);
                Some(Request { command: Command::Put(put, body.freeze()), counter: None })
            }
            Expected::Skipped(bytes, word) if input.len() < bytes => {
                self.next = Expected::Skipped(bytes - input.len(), word);
                input.clear();
                None
            }
            Expected::Skipped(bytes, word) => {
                self.next = Expected::Line;
                input.advance(bytes);
                Some(Request::refused(word))
            }
        }
    }

    fn line(&mut self, input: &mut BytesMut) -> Option<Request> {
        let length = loop {
            match line_length(input) {
                Some(length) => break length,
                None if input.len() < MAX_LINE_BYTES => return None,
                None => {
                    input.advance(MAX_LINE_BYTES);
                    self.next = Expected::EndOfLongLine;
                }
            }
        };
        let line = match std::mem::replace(&mut self.next, Expected::Line) {
            Expected::EndOfLongLine => Line::Whole(Request::refused(BAD_FORMAT)),
            _ => command::parse(&input[..length]),
        };
        input.advance(length + 2);
        Some(match line {
            Line::Whole(request) => request,
            Line::Put { put, body_bytes, is_clean } => Request {
                command: self.begin_put(put, body_bytes as usize, is_clean),
                counter: Some(Counter::PUT),
            },
        })
    }

    fn begin_put(&mut self, put: Put, body_bytes: usize, is_clean: bool) -> Command {
        if body_bytes > self.max_job_bytes {
            self.next = Expected::Skipped(body_bytes.saturating_add(2), JOB_TOO_BIG);
            Command::BeginPut { is_accepted: false }
        } else if is_clean {
            self.next = Expected::Body(put, body_bytes + 2);
            Command::BeginPut { is_accepted: true }
        } else {
            Command::Refused(BAD_FORMAT)
        }
    }
}
