//! Redis and Valkey, where the queue is a stream and its workers are a consumer group.
//!
//! A stream's entry is less work than a job, since it has no priority, schedule or retries.

use super::{OnJob, Producer, Socket, Worker};
use crate::Result;
use std::fmt::Write;

// The short names are part of the load: they travel with every request.
const STREAM: &str = "bench";
const GROUP: &str = "g";
const CONSUMER: &str = "c";
const PAYLOAD_FIELD: &str = "p";

pub fn create_stream(mut socket: Socket) -> Result<()> {
    let mut request = String::new();
    push_command(&mut request, &["XGROUP", "CREATE", STREAM, GROUP, "0", "MKSTREAM"], &[])?;
    socket.write(request.as_bytes())?;
    skip_replies(&mut socket, 1)
}

pub struct StreamWriter(pub Socket);

impl Producer for StreamWriter {
    fn enqueue(&mut self, payloads: &[String]) -> Result<()> {
        let mut request = String::new();
        for payload in payloads {
            push_command(&mut request, &["XADD", STREAM, "*", PAYLOAD_FIELD], &[payload])?;
        }
        self.0.write(request.as_bytes())?;
        skip_replies(&mut self.0, payloads.len())
    }
}

/// Acknowledges its entries, deletes them and asks for the next, in one round trip.
pub struct GroupReader {
    socket: Socket,
    prefetch: String,
    has_started: bool,
}

impl GroupReader {
    pub fn new(socket: Socket, prefetch: usize) -> Self {
        Self { socket, prefetch: prefetch.to_string(), has_started: false }
    }

    /// Sends `request`, and behind it a read that waits for new entries.
    fn send_with_read(&mut self, mut request: String) -> Result<()> {
        let read = ["XREADGROUP", "GROUP", GROUP, CONSUMER, "COUNT", &self.prefetch, "BLOCK", "0"];
        push_command(&mut request, &read, &["STREAMS", STREAM, ">"])?;
        self.socket.write(request.as_bytes())
    }
}

impl Worker for GroupReader {
    fn take_and_ack(&mut self, on_job: OnJob) -> Result<()> {
        if !self.has_started {
            self.send_with_read(String::new())?;
            self.has_started = true;
        }
        let mut strings = Vec::new();
        read_reply(&mut self.socket, &mut strings)?;
        let (_stream, entries) = strings.split_first().ok_or("XREADGROUP returned nothing")?;
        let mut ids = Vec::new();
        for [id, _field, payload] in entries.as_chunks().0 {
            on_job(payload)?;
            ids.push(id.as_str());
        }
        let mut request = String::new();
        push_command(&mut request, &["XACK", STREAM, GROUP], &ids)?;
        push_command(&mut request, &["XDEL", STREAM], &ids)?;
        self.send_with_read(request)?;
        skip_replies(&mut self.socket, 2)
    }
}

/// Appends the words of `head` and `tail` as one command.
fn push_command(request: &mut String, head: &[&str], tail: &[&str]) -> Result<()> {
    write!(request, "*{}\r\n", head.len() + tail.len())?;
    for word in head.iter().chain(tail) {
        write!(request, "${}\r\n{word}\r\n", word.len())?;
    }
    Ok(())
}

/// Reads one reply, and appends its bulk strings to `strings`, however deeply they are nested.
fn read_reply(socket: &mut Socket, strings: &mut Vec<String>) -> Result<()> {
    let line = socket.read_line()?;
    match line.split_at_checked(1) {
        Some(("+" | ":", _)) => {}
        Some(("$", length)) => strings.push(socket.read_text(length.parse()?)?),
        Some(("*", count)) => {
            for _ in 0..count.parse::<i64>()? {
                read_reply(socket, strings)?;
            }
        }
        _ => return Err(format!("the server answered {line}").into()),
    }
    Ok(())
}

fn skip_replies(socket: &mut Socket, count: usize) -> Result<()> {
    let mut ignored = Vec::new();
    for _ in 0..count {
        read_reply(socket, &mut ignored)?;
        ignored.clear();
    }
    Ok(())
}
