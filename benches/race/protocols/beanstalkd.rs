//! beanstalkd's protocol. It has no batches, so a batch is a pipeline of single commands.

use super::{OnJob, Producer, Socket, Worker};
use crate::Result;
use std::fmt::Write;

pub struct Putter(pub Socket);

impl Producer for Putter {
    fn enqueue(&mut self, payloads: &[String]) -> Result<()> {
        let mut request = String::new();
        for payload in payloads {
            // The most urgent priority, no delay, and 600 seconds to run.
            write!(request, "put 0 0 600 {}\r\n{payload}\r\n", payload.len())?;
        }
        self.0.write(request.as_bytes())?;
        expect_replies(&mut self.0, "INSERTED", payloads.len())
    }
}

/// Sends the reserves for its next jobs behind the deletes of its last, in one round trip.
pub struct Reserver {
    socket: Socket,
    prefetch: usize,
    /// One reserve that waits for a job, then others that take only what is ready.
    reserves: String,
    has_started: bool,
}

impl Reserver {
    pub fn new(socket: Socket, prefetch: usize) -> Self {
        let reserves =
            "reserve\r\n".to_owned() + &"reserve-with-timeout 0\r\n".repeat(prefetch - 1);
        Self { socket, prefetch, reserves, has_started: false }
    }
}

impl Worker for Reserver {
    fn take_and_ack(&mut self, on_job: OnJob) -> Result<()> {
        if !self.has_started {
            self.socket.write(self.reserves.as_bytes())?;
            self.has_started = true;
        }
        let (mut request, mut reserved) = (String::new(), 0);
        for _ in 0..self.prefetch {
            let reply = self.socket.read_line()?;
            if reply == "TIMED_OUT" {
                continue;
            }
            let header = reply.strip_prefix("RESERVED ").and_then(|rest| rest.split_once(' '));
            let (id, length) = header.ok_or_else(|| format!("expected RESERVED, not {reply}"))?;
            on_job(&self.socket.read_text(length.parse()?)?)?;
            write!(request, "delete {id}\r\n")?;
            reserved += 1;
        }
        request += &self.reserves;
        self.socket.write(request.as_bytes())?;
        expect_replies(&mut self.socket, "DELETED", reserved)
    }
}

fn expect_replies(socket: &mut Socket, word: &str, count: usize) -> Result<()> {
    for _ in 0..count {
        let reply = socket.read_line()?;
        if !reply.starts_with(word) {
            return Err(format!("expected {word}, not {reply}").into());
        }
    }
    Ok(())
}
