//! Passes a command's output on, with the job's id before each line, as jobs run side by side.
//!
//! The writes are made on other threads. So a slow reader holds up only the commands that write.

use std::collections::VecDeque;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

const TAIL_BYTES: usize = 4096;
/// A longer line is broken here.
const MAX_LINE_BYTES: usize = 64 << 10;
/// The most that a pipe holds. More than that comes from a process that the command has left behind.
const MAX_LATE_BYTES: usize = 1 << 20;

/// One of a command's two streams. Only whole lines are written, so those of two jobs never mix.
pub struct Output<W> {
    to: W,
    prefix: String,
    unwritten: Vec<u8>,
}

impl<W: AsyncWrite + Unpin> Output<W> {
    pub fn new(to: W, job_id: i64) -> Self {
        Self { to, prefix: format!("[{job_id}] "), unwritten: Vec::new() }
    }

    /// Gives the last 4 KiB, as text that the server accepts. Once it `is_late`, it reads only what
    /// is in the pipe already.
    pub async fn relay(
        mut self,
        mut pipe: impl AsyncRead + Unpin,
        is_late: &CancellationToken,
    ) -> String {
        let (mut buffer, mut tail, mut late_bytes) = ([0; TAIL_BYTES], VecDeque::<u8>::new(), 0);
        while late_bytes < MAX_LATE_BYTES {
            let count = tokio::select! {
                biased;
                count = pipe.read(&mut buffer) => count.unwrap_or(0),
                () = is_late.cancelled() => 0,
            };
            if count == 0 {
                break;
            }
            if is_late.is_cancelled() {
                late_bytes += count;
            }
            let read = &buffer[..count];
            tail.extend(read);
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
            let (lines, rest) =
                read.split_at(read.iter().rposition(|&it| it == b'\n').map_or(0, |end| end + 1));
            self.unwritten.extend(lines);
            if !lines.is_empty() || self.unwritten.len() >= MAX_LINE_BYTES {
                self.write_out().await;
            }
            self.unwritten.extend(rest);
        }
        if !self.unwritten.is_empty() {
            self.write_out().await;
        }
        String::from_utf8_lossy(tail.make_contiguous()).replace('\0', "\u{fffd}")
    }

    async fn write_out(&mut self) {
        let mut text = Vec::new();
        for line in self.unwritten.split_inclusive(|&byte| byte == b'\n') {
            text.extend(
                [self.prefix.as_bytes(), line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat(),
            );
        }
        self.unwritten.clear();
        // A reader that has gone is no fault of the job's.
        let _ = self.to.write_all(&text).await;
        let _ = self.to.flush().await;
    }
}
