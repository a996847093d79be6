//! One connection between nodes.

use super::tls::Stream;
use super::{Call, Envelope, Security};
use crate::format::{self, Stored};
use anyhow::{Context, Result, anyhow, ensure};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout, timeout_at};

const TITLE: &str = "jobwire peer protocol ";
/// Of the greeting and the frames. What the frames may hold goes by the cluster's active version.
const PROTOCOL: u32 = 2;
/// Both sides show it, so it is short enough for the length that protocol 1 puts in one byte.
pub const MIXED_FORMATS: &str = "nodes of format 1 and of a later one cannot form a cluster; stop all, replace the binary, and start all";
/// Room for the largest parcel.
const MAX_FRAME_BYTES: u32 = 1 << 30;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A node that is working on a call sends an empty frame this often, so that a long call can be
/// told from a dead connection.
pub const BUSY_PERIOD: Duration = Duration::from_millis(500);
const MAX_SILENCE: Duration = Duration::from_secs(3);

pub struct Frames {
    stream: BufReader<Box<dyn Stream>>,
    /// Whether the other side speaks only protocol 1. A later one speaks this one too.
    pub is_outdated: bool,
}

impl Frames {
    pub async fn greet(stream: Box<dyn Stream>) -> Result<Self> {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        stream.write_all(format!("{TITLE}{PROTOCOL}\n").as_bytes()).await?;
        stream.flush().await?;
        (&mut stream).take(64).read_until(b'\n', &mut line).await?;
        let protocol: Option<u32> = str::from_utf8(&line)
            .ok()
            .and_then(|it| it.strip_prefix(TITLE)?.trim_end().parse().ok());
        let protocol = protocol
            .filter(|&protocol| protocol > 0)
            .context("it is not a --peer-listen address, or only one side uses peer TLS")?;
        Ok(Self { stream, is_outdated: protocol < PROTOCOL })
    }

    /// Refuses a call of protocol 1 in the bytes that its caller logs: a version, the tag of an
    /// error, and a text.
    pub async fn turn_away(&mut self) -> Result<()> {
        self.receive().await?;
        self.send(&[&[1, 1, MIXED_FORMATS.len() as u8], MIXED_FORMATS.as_bytes()].concat()).await
    }

    pub async fn send(&mut self, frame: &[u8]) -> Result<()> {
        let length = u32::try_from(frame.len())?.to_be_bytes();
        self.stream.write_all_buf(&mut bytes::Buf::chain(&length[..], frame)).await?;
        Ok(self.stream.flush().await?)
    }

    pub async fn receive(&mut self) -> Result<Vec<u8>> {
        let length = self.stream.read_u32().await?;
        ensure!(length <= MAX_FRAME_BYTES, "a frame of {length} bytes is too long");
        let mut frame = Vec::with_capacity(length.min(4 << 20) as usize);
        while frame.len() < length as usize {
            let left = u64::from(length) - frame.len() as u64;
            ensure!(
                (&mut self.stream).take(left).read_buf(&mut frame).await? > 0,
                "a frame is cut short"
            );
        }
        Ok(frame)
    }

    /// The next frame that is not empty.
    pub async fn receive_answer(&mut self) -> Result<Vec<u8>> {
        loop {
            let frame =
                timeout(MAX_SILENCE, self.receive()).await.context("it has gone silent")??;
            if !frame.is_empty() {
                return Ok(frame);
            }
        }
    }
}

pub fn decode_answer<T: Stored>(frame: &[u8]) -> Result<T> {
    format::decode::<Result<T, String>>(frame)?.map_err(|refusal| anyhow!(refusal))
}

/// A call on its way, which gives back the connection with the answer.
struct Exchange {
    began: Instant,
    /// The lock is only to make a line `Sync`.
    future: Mutex<BoxFuture<'static, Result<Answered>>>,
}

type Answered = (Frames, Vec<u8>);

/// The calling side. It connects when it has to, and again after any failure.
///
/// A call that is given up keeps its connection, or its half-made handshake, for the next. Or one
/// late answer would cost a handshake, which a slow link might never fit into a caller's patience.
pub struct Line {
    security: Security,
    pub address: String,
    pub envelope: Envelope,
    frames: Option<Frames>,
    exchange: Option<Exchange>,
}

impl Line {
    /// Only the node with this disk may act on its calls.
    pub fn new(security: &Security, address: &str, disk: Option<u64>) -> Self {
        Self {
            security: security.clone(),
            address: address.into(),
            envelope: Envelope { disk, acknowledged: None },
            frames: None,
            exchange: None,
        }
    }

    pub async fn call<T: Stored>(&mut self, call: &Call, patience: Duration) -> Result<T> {
        let answer = timeout(patience, self.exchange(call)).await;
        decode_answer(&answer.with_context(|| format!("{} does not answer", self.address))??)
    }

    /// The connection of the last call, if that was answered.
    pub fn into_frames(self) -> Option<Frames> {
        self.frames
    }

    async fn exchange(&mut self, call: &Call) -> Result<Vec<u8>> {
        if let Some(Exchange { began, future }) = &mut self.exchange {
            let ended = timeout_at(*began + MAX_SILENCE, future.get_mut()).await;
            self.frames = ended.ok().and_then(Result::ok).map(|(frames, _)| frames);
        }
        let mut request = format::encode(&self.envelope);
        format::encode_onto(&mut request, call);
        let (open, security, address) =
            (self.frames.take(), self.security.clone(), self.address.clone());
        let future: BoxFuture<_> = Box::pin(async move {
            let mut frames = match open {
                Some(frames) => frames,
                None => connect(&security, &address)
                    .await
                    .with_context(|| format!("cannot reach {address}"))?,
            };
            frames.send(&request).await?;
            let answer = frames.receive_answer().await;
            Ok((frames, answer.with_context(|| format!("{address} does not answer"))?))
        });
        let exchange =
            self.exchange.insert(Exchange { began: Instant::now(), future: future.into() });
        let ended = exchange.future.get_mut().await;
        self.exchange = None;
        let (frames, answer) = ended?;
        self.frames = Some(frames);
        Ok(answer)
    }
}

async fn connect(security: &Security, address: &str) -> Result<Frames> {
    let greet = async { Frames::greet(security.connect(address).await?).await };
    let frames = timeout(CONNECT_TIMEOUT, greet).await??;
    ensure!(!frames.is_outdated, MIXED_FORMATS);
    Ok(frames)
}
