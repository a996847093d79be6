//! A blocking connection that costs far less than a driver, so that the server sets the pace.

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use std::io::{self, Read, Write};
use std::net::TcpStream;

pub struct Line {
    pub socket: TcpStream,
    input: BytesMut,
    buffer: Vec<u8>,
    output: BytesMut,
    /// Of the jobs that have been pushed.
    pub receipts: Vec<String>,
}

impl Line {
    pub fn open(port: u16, setup: &str) -> io::Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        let (input, output, receipts) = Default::default();
        let mut line = Self { socket, input, buffer: vec![0; 128 << 10], output, receipts };
        frontend::startup_message([("user", "bench")], &mut line.output)?;
        line.exchange()?;
        frontend::query(setup, &mut line.output)?;
        line.exchange().map(|()| line)
    }

    /// Replaces the statement that [`Self::execute`] runs.
    pub fn prepare(&mut self, sql: &str) -> io::Result<()> {
        frontend::parse("", sql, [], &mut self.output)?;
        frontend::sync(&mut self.output);
        self.exchange()
    }

    pub fn execute<'a>(&mut self, values: impl Iterator<Item = &'a str>) -> io::Result<()> {
        let write = |value: &str, out: &mut BytesMut| {
            out.extend_from_slice(value.as_bytes());
            Ok(IsNull::No)
        };
        assert!(frontend::bind("", "", [], values, write, [], &mut self.output).is_ok());
        frontend::execute("", 0, &mut self.output)?;
        frontend::sync(&mut self.output);
        self.exchange()
    }

    /// Waits for a job, and takes in all that came with it.
    pub fn await_jobs(&mut self) -> io::Result<()> {
        while self.receipts.is_empty() || !self.input.is_empty() {
            self.receive()?;
        }
        Ok(())
    }

    fn exchange(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.output)?;
        self.output.clear();
        while !matches!(self.receive()?, Message::ReadyForQuery(_)) {}
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Message> {
        loop {
            match Message::parse(&mut self.input)? {
                // The one warning that a load can get is of a stale receipt.
                Some(Message::ErrorResponse(_) | Message::NoticeResponse(_)) => {
                    panic!("the server refused a request")
                }
                Some(message) => {
                    if let Message::NotificationResponse(job) = &message {
                        self.receipts.extend(job.message()?.split('"').nth(5).map(String::from));
                    }
                    return Ok(message);
                }
                None => match self.socket.read(&mut self.buffer)? {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    count => self.input.extend_from_slice(&self.buffer[..count]),
                },
            }
        }
    }
}
