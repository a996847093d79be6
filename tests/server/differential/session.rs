//! A client that keeps replies as they came. Drivers hide tags, and choose the formats themselves.

use super::answer::{Answer, Format};
use crate::support::PATIENCE;
use bytes::{Buf, BufMut};
use std::io::{BufReader, Read, Result, Write};
use std::net::TcpStream;

pub struct Session(BufReader<TcpStream>);

fn message(tag: &[u8], body: &[u8]) -> Vec<u8> {
    [tag, &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

fn bind(parameters: &[Option<String>], format: Format) -> Vec<u8> {
    // The unnamed portal and statement, and no parameter formats, which means text.
    let mut body = vec![0_u8; 4];
    body.put_u16(parameters.len() as u16);
    for parameter in parameters {
        body.put_i32(parameter.as_ref().map_or(-1, |text| text.len() as i32));
        body.put_slice(parameter.as_deref().unwrap_or("").as_bytes());
    }
    body.put_u16(1);
    body.put_u16(format as u16);
    message(b"B", &body)
}

fn string(body: &mut &[u8]) -> String {
    let length = body.iter().position(|&byte| byte == 0).unwrap();
    let text = String::from_utf8_lossy(&body[..length]).into_owned();
    body.advance(length + 1);
    text
}

fn column(body: &mut &[u8]) -> (String, u32) {
    let name = string(body);
    body.advance(6);
    let oid = body.get_u32();
    body.advance(8);
    (name, oid)
}

fn value(body: &mut &[u8]) -> Option<Vec<u8>> {
    let length = usize::try_from(body.get_i32()).ok()?;
    Some(body.copy_to_bytes(length).to_vec())
}

fn list<T>(mut body: &[u8], item: fn(&mut &[u8]) -> T) -> Vec<T> {
    let count = body.get_u16();
    (0..count).map(|_| item(&mut body)).collect()
}

fn error(body: &[u8]) -> (String, String) {
    let text = String::from_utf8_lossy(body);
    let field = |code: char| text.split('\0').find_map(|field| field.strip_prefix(code));
    (field('C').unwrap().to_owned(), field('M').unwrap().to_owned())
}

impl Session {
    pub fn open(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut session = Self(BufReader::new(socket));
        let startup = message(b"", b"\0\x03\0\0user\0test\0database\0postgres\0\0");
        assert_eq!(session.exchange(&startup, Format::Text).unwrap().error, None);
        session
    }

    /// Uses the simple protocol where that is enough, so that both protocols are compared.
    pub fn ask(
        &mut self,
        sql: &str,
        parameters: &[Option<String>],
        format: Format,
    ) -> Result<Answer> {
        if parameters.is_empty() && format == Format::Text {
            return self.exchange(&message(b"Q", format!("{sql}\0").as_bytes()), format);
        }
        let messages = [
            message(b"P", format!("\0{sql}\0\0\0").as_bytes()),
            message(b"D", b"S\0"),
            bind(parameters, format),
            message(b"E", &[0; 5]),
            message(b"S", b""),
        ];
        self.exchange(&messages.concat(), format)
    }

    fn exchange(&mut self, request: &[u8], format: Format) -> Result<Answer> {
        self.0.get_mut().write_all(request)?;
        let mut answer = Answer { format, ..Answer::default() };
        loop {
            let mut header = [0_u8; 5];
            self.0.read_exact(&mut header)?;
            let [tag, length @ ..] = header;
            let mut body = vec![0_u8; u32::from_be_bytes(length) as usize - 4];
            self.0.read_exact(&mut body)?;
            match tag {
                b't' => answer.parameter_types = list(&body, |body| body.get_u32()),
                b'T' => answer.columns = list(&body, column),
                b'D' => answer.rows.push(list(&body, value)),
                b'C' => answer.tag = string(&mut body.as_slice()),
                b'E' => answer.error = Some(error(&body)),
                b'Z' => return Ok(answer),
                _ => {}
            }
        }
    }
}
