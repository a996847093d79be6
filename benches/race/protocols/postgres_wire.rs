//! As much of the Postgres wire protocol as the race needs, with all values as text.
//!
//! A message is a tag byte, a 32-bit length that counts itself, and a body.

use super::Socket;
use crate::Result;
use crate::options::on_or_off;

const VERSION_3_0: [u8; 4] = [0, 3, 0, 0];
/// The 16-bit count of an empty list. A list of no formats means text.
const EMPTY_LIST: &[u8] = &[0, 0];

// From the client.
const QUERY: u8 = b'Q';
const PARSE: u8 = b'P';
const BIND: u8 = b'B';
const EXECUTE: u8 = b'E';
const SYNC: u8 = b'S';

// From the server.
const DATA_ROW: u8 = b'D';
const ERROR: u8 = b'E';
const NOTIFICATION: u8 = b'A';
const READY_FOR_QUERY: u8 = b'Z';

pub struct Connection {
    socket: Socket,
    /// The payloads of notifications, which may arrive in the middle of any reply.
    notifications: Vec<String>,
}

impl Connection {
    /// Logs in without a password. `sync` is whether commits wait for the disk.
    pub fn start(mut socket: Socket, sync: bool) -> Result<Self> {
        let mut startup = Vec::new();
        push_body(&mut startup, &[&VERSION_3_0, b"user\0postgres\0", b"database\0postgres\0\0"]);
        socket.write(&startup)?;
        let mut connection = Self { socket, notifications: Vec::new() };
        connection.read_reply()?;
        connection.run(&format!("SET synchronous_commit = {}", on_or_off(sync)))?;
        Ok(connection)
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        let mut request = vec![QUERY];
        push_body(&mut request, &[sql.as_bytes(), b"\0"]);
        self.socket.write(&request)?;
        self.read_reply()?;
        Ok(())
    }

    pub fn prepare(&mut self, name: &str, sql: &str) -> Result<()> {
        let mut request = vec![PARSE];
        push_body(&mut request, &[name.as_bytes(), b"\0", sql.as_bytes(), b"\0", EMPTY_LIST]);
        self.send_with_sync(request)?;
        Ok(())
    }

    /// Runs a prepared statement, in one round trip and a transaction of its own.
    pub fn execute(&mut self, name: &str, parameters: &[String]) -> Result<Vec<Row>> {
        const UNNAMED_PORTAL: &[u8] = b"\0";
        const NO_ROW_LIMIT: &[u8] = &[0; 4];
        let mut values = Vec::from(u16::try_from(parameters.len())?.to_be_bytes());
        for parameter in parameters {
            values.extend(u32::try_from(parameter.len())?.to_be_bytes());
            values.extend(parameter.as_bytes());
        }
        let mut request = vec![BIND];
        let name = name.as_bytes();
        push_body(&mut request, &[UNNAMED_PORTAL, name, b"\0", EMPTY_LIST, &values, EMPTY_LIST]);
        request.push(EXECUTE);
        push_body(&mut request, &[UNNAMED_PORTAL, NO_ROW_LIMIT]);
        self.send_with_sync(request)
    }

    /// Waits for one notification, and returns it with all the others that have been received.
    pub fn await_notifications(&mut self) -> Result<Vec<String>> {
        while self.notifications.is_empty() || self.socket.has_buffered_input() {
            self.read_message()?;
        }
        Ok(std::mem::take(&mut self.notifications))
    }

    fn send_with_sync(&mut self, mut request: Vec<u8>) -> Result<Vec<Row>> {
        request.push(SYNC);
        push_body(&mut request, &[]);
        self.socket.write(&request)?;
        self.read_reply()
    }

    fn read_reply(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        loop {
            match self.read_message()? {
                (READY_FOR_QUERY, _) => return Ok(rows),
                (DATA_ROW, body) => rows.push(Row(body)),
                _ => {}
            }
        }
    }

    /// Returns the tag and the body. It also keeps a notification, and fails on an error.
    fn read_message(&mut self) -> Result<(u8, Vec<u8>)> {
        let mut header = [0; 5];
        self.socket.read_exact(&mut header)?;
        let [tag, length @ ..] = header;
        let mut body = vec![0; u32::from_be_bytes(length).saturating_sub(4) as usize];
        self.socket.read_exact(&mut body)?;
        if tag == ERROR {
            let fields = String::from_utf8_lossy(&body);
            let message = fields.split('\0').find_map(|field| field.strip_prefix('M'));
            return Err(format!("the server answered: {}", message.unwrap_or(&fields)).into());
        }
        if tag == NOTIFICATION {
            // The sender's 32-bit process id, then the channel and the payload.
            let strings = str::from_utf8(body.get(4..).unwrap_or_default())?;
            let payload = strings.split('\0').nth(1).ok_or("a notification has no payload")?;
            self.notifications.push(payload.into());
        }
        Ok((tag, body))
    }
}

/// A 16-bit count of columns, then each one's 32-bit length and its text.
pub struct Row(Vec<u8>);

impl Row {
    /// The first `N` columns, none of which may be NULL.
    pub fn columns<const N: usize>(&self) -> Result<[&str; N]> {
        const SHORT: &str = "a row lacks a column";
        let (mut columns, mut rest) = ([""; N], self.0.get(2..).ok_or(SHORT)?);
        for column in &mut columns {
            let (length, after_length) = rest.split_first_chunk().ok_or(SHORT)?;
            let length = u32::from_be_bytes(*length) as usize;
            let (text, after_text) = after_length.split_at_checked(length).ok_or(SHORT)?;
            (*column, rest) = (str::from_utf8(text)?, after_text);
        }
        Ok(columns)
    }
}

/// Appends a message's length and the `parts` of its body.
fn push_body(request: &mut Vec<u8>, parts: &[&[u8]]) {
    let length = 4 + parts.iter().map(|part| part.len()).sum::<usize>();
    request.extend((length as u32).to_be_bytes());
    for part in parts {
        request.extend_from_slice(part);
    }
}
