//! Blocking loopback sockets, and a way to interrupt the threads that wait on them.

use crate::Result;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::time::Duration;

/// Large enough that one read fetches a worker's whole prefetch.
const READ_BUFFER_BYTES: usize = 256 << 10;
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSED: &str = "the server closed the connection";

/// Opens sockets to one port, and keeps a second handle to each.
pub struct Sockets {
    port: u16,
    handles: Vec<TcpStream>,
}

impl Sockets {
    pub fn new(port: u16) -> Self {
        Self { port, handles: Vec::new() }
    }

    /// Its reads time out, so that a silent server cannot hang the setup.
    pub fn open(&mut self) -> Result<Socket> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(SETUP_TIMEOUT))?;
        self.handles.push(stream.try_clone()?);
        Ok(Socket(BufReader::with_capacity(READ_BUFFER_BYTES, stream)))
    }

    /// Under load a worker may wait for any time, and the round has a deadline of its own.
    pub fn clear_timeouts(&self) -> Result<()> {
        for handle in &self.handles {
            handle.set_read_timeout(None)?;
        }
        Ok(())
    }

    /// Makes every read and write fail, including those under way.
    pub fn shut_down(&self) {
        for handle in &self.handles {
            // It fails only if the connection has already ended.
            let _ = handle.shutdown(Shutdown::Both);
        }
    }
}

pub struct Socket(BufReader<TcpStream>);

impl Socket {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.0.get_mut().write_all(bytes)?)
    }

    pub fn read_exact(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.0.read_exact(bytes).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => CLOSED.into(),
            _ => error.into(),
        })
    }

    /// The next line, without its CRLF.
    pub fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let length = line.strip_suffix("\r\n").ok_or(CLOSED)?.len();
        line.truncate(length);
        Ok(line)
    }

    /// The next `length` bytes, without the CRLF that follows them.
    pub fn read_text(&mut self, length: usize) -> Result<String> {
        let mut bytes = vec![0; length + 2];
        self.read_exact(&mut bytes)?;
        bytes.truncate(length);
        Ok(String::from_utf8(bytes)?)
    }

    pub fn has_buffered_input(&self) -> bool {
        !self.0.buffer().is_empty()
    }
}
