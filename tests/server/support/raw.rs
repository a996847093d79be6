//! A client that sends exactly the messages that it is given, right or wrong.

use super::soon;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub struct Raw {
    socket: BufReader<TcpStream>,
    unsent: Vec<u8>,
}

impl Raw {
    pub async fn open(port: u16) -> Self {
        Self {
            socket: BufReader::new(TcpStream::connect(("127.0.0.1", port)).await.unwrap()),
            unsent: Vec::new(),
        }
    }

    pub async fn log_in(port: u16) -> Self {
        let mut raw = Self::open(port).await;
        assert!(raw.startup(b"\0\x03\0\0user\0test\0\0").replies().await.ends_with("K Z:I"));
        raw
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.unsent.extend(bytes);
        self
    }

    pub fn startup(&mut self, body: &[u8]) -> &mut Self {
        self.bytes(&(body.len() as u32 + 4).to_be_bytes()).bytes(body)
    }

    pub fn message(&mut self, tag: u8, body: &[u8]) -> &mut Self {
        self.bytes(&[tag]).startup(body)
    }

    pub fn query(&mut self, sql: &str) -> &mut Self {
        self.message(b'Q', format!("{sql}\0").as_bytes())
    }

    pub fn parse(&mut self, sql: &str) -> &mut Self {
        self.message(b'P', format!("\0{sql}\0\0\0").as_bytes())
    }

    /// Binds the unnamed statement to the unnamed portal, with text values.
    pub fn bind(&mut self, values: &[&[u8]]) -> &mut Self {
        let mut body = [&[0; 4][..], &(values.len() as u16).to_be_bytes()].concat();
        for value in values {
            body.extend((value.len() as u32).to_be_bytes());
            body.extend(*value);
        }
        body.extend([0, 0]);
        self.message(b'B', &body)
    }

    pub fn execute(&mut self, max_rows: u32) -> &mut Self {
        self.message(b'E', &[&[0][..], &max_rows.to_be_bytes()].concat())
    }

    pub fn run(&mut self, sql: &str) -> &mut Self {
        self.parse(sql).bind(&[]).execute(0)
    }

    pub fn sync(&mut self) -> &mut Self {
        self.message(b'S', b"")
    }

    pub fn flush(&mut self) -> &mut Self {
        self.message(b'H', b"")
    }

    pub async fn send(&mut self) {
        self.socket.write_all(&std::mem::take(&mut self.unsent)).await.unwrap();
    }

    /// The next message as its tag, and after a colon what matters most in it.
    pub async fn reply(&mut self) -> String {
        self.send().await;
        let Ok(tag) = soon(self.socket.read_u8()).await else { return "closed".into() };
        let mut body = vec![0; self.socket.read_u32().await.unwrap() as usize - 4];
        self.socket.read_exact(&mut body).await.unwrap();
        let text = String::from_utf8_lossy(if tag == b'D' { &body[6..] } else { &body });
        let detail = match tag {
            b'E' | b'N' => text.split('\0').find_map(|field| field.strip_prefix('C')),
            b'C' | b'Z' | b'D' | b'S' => text.split('\0').next(),
            _ => None,
        };
        detail.map_or(char::from(tag).into(), |detail| format!("{}:{detail}", char::from(tag)))
    }

    pub async fn replies_through(&mut self, last: &str) -> String {
        let mut replies = vec![self.reply().await];
        while !replies.last().is_some_and(|reply| reply.starts_with(last) || reply == "closed") {
            replies.push(self.reply().await);
        }
        replies.join(" ")
    }

    /// Up to ReadyForQuery, or until the server closes the connection.
    pub async fn replies(&mut self) -> String {
        self.replies_through("Z").await
    }
}
