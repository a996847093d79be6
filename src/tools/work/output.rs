//! Passes a command's output on, with the job's id before each line, as jobs run side by side.

use std::collections::VecDeque;
use std::io::Write;
use tokio::io::{AsyncRead, AsyncReadExt};

const TAIL_BYTES: usize = 4096;
/// A longer line is broken here.
const MAX_LINE_BYTES: usize = 64 << 10;

/// One of a command's two streams. Only whole lines are written, so those of two jobs never mix.
pub struct Output<W: Write> {
    to: W,
    prefix: String,
    unwritten: Vec<u8>,
    tail: VecDeque<u8>,
}

impl<W: Write> Output<W> {
    pub fn new(to: W, job_id: i64) -> Self {
        Self { to, prefix: format!("[{job_id}] "), unwritten: Vec::new(), tail: VecDeque::new() }
    }

    pub async fn relay(&mut self, mut pipe: impl AsyncRead + Unpin) {
        let mut buffer = [0; TAIL_BYTES];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            let read = &buffer[..count];
            self.tail.extend(read);
            self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
            let (lines, rest) =
                read.split_at(read.iter().rposition(|&it| it == b'\n').map_or(0, |end| end + 1));
            self.unwritten.extend(lines);
            if !lines.is_empty() || self.unwritten.len() >= MAX_LINE_BYTES {
                self.write_out();
            }
            self.unwritten.extend(rest);
        }
    }

    fn write_out(&mut self) {
        let mut text = Vec::new();
        for line in self.unwritten.split_inclusive(|&byte| byte == b'\n') {
            text.extend(
                [self.prefix.as_bytes(), line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat(),
            );
        }
        self.unwritten.clear();
        // A reader that has gone is no fault of the job's.
        let _ = self.to.write_all(&text);
    }

    /// Writes a last line that lacks its end, and gives the last 4 KiB as text that the server accepts.
    pub fn finish(mut self) -> String {
        self.write_out();
        String::from_utf8_lossy(self.tail.make_contiguous()).replace('\0', "\u{fffd}")
    }
}
