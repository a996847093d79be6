//! A client of beanstalkd's protocol, which shows replies as they are.

use std::io;
use std::net::SocketAddr;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub struct Beanstalk(BufReader<TcpStream>);

impl Beanstalk {
    pub async fn try_connect(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self(BufReader::new(socket)))
    }

    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await
    }

    /// Its first line and any body, with a space between them.
    pub async fn try_reply(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        let line = line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        if !["RESERVED ", "FOUND ", "OK "].iter().any(|word| line.starts_with(word)) {
            return Ok(line.into());
        }
        let (head, size) = line.rsplit_once(' ').unwrap();
        let mut body = vec![0; size.parse::<usize>().unwrap() + 2];
        self.0.read_exact(&mut body).await?;
        Ok(format!("{head} {}", String::from_utf8_lossy(body.strip_suffix(b"\r\n").unwrap())))
    }

    pub async fn try_ask(&mut self, command: &str) -> io::Result<String> {
        self.send(format!("{command}\r\n").as_bytes()).await?;
        self.try_reply().await
    }

    pub async fn reply(&mut self) -> String {
        super::soon(self.try_reply()).await.unwrap()
    }

    pub async fn ask(&mut self, command: &str) -> String {
        super::soon(self.try_ask(command)).await.unwrap()
    }

    /// `numbers` are the priority, the delay and the time to run. Gives the id.
    pub async fn put(&mut self, numbers: &str, body: &str) -> u64 {
        let reply = self.ask(&format!("put {numbers} {}\r\n{body}", body.len())).await;
        reply.strip_prefix("INSERTED ").expect(&reply).parse().unwrap()
    }

    /// The values of some keys in the reply to a `stats` command.
    pub async fn stats(&mut self, command: &str, keys: &str) -> String {
        let reply = self.ask(command).await;
        let value = |key| reply.lines().find_map(|line| line.strip_prefix(&format!("{key}: ")));
        keys.split(' ').map(|key| value(key).expect(&reply)).collect::<Vec<_>>().join(" ")
    }

    /// Polls until they are as expected.
    pub async fn await_stats(&mut self, command: &str, keys: &str, expected: &str) {
        super::soon(async {
            while self.stats(command, keys).await != expected {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        })
        .await;
    }
}
