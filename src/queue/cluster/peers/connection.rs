//! One connection between nodes: its frames, and the side that calls.

use super::tls::Stream;
use super::{Call, Envelope, Security};
use crate::queue::format::{self, Stored};
use anyhow::{Context, Result, anyhow, ensure};
use bytes::BytesMut;
use futures::StreamExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

const TITLE: &str = "jobwire peer protocol ";
/// Of the greeting and the frames. What the frames may hold goes by the cluster's active version.
const PROTOCOL: u32 = 2;
/// Both sides show it, so it is short enough for the length that protocol 1 puts in one byte.
pub const MIXED_FORMATS: &str = "nodes of format 1 and of a later one cannot form a cluster; stop all, replace the binary, and start all";
/// Room for the largest batch.
const MAX_FRAME_BYTES: usize = 1 << 30;
const MAX_KEPT_BUFFER_BYTES: usize = 4 << 20;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A node that is working on a call sends an empty frame this often, so that a long call can be
/// told from a dead connection.
pub const BUSY_PERIOD: Duration = Duration::from_millis(500);
const MAX_SILENCE: Duration = Duration::from_secs(3);

/// A connection after its greeting. A frame is a length of 32 bits, and then that many bytes.
pub struct Frames {
    stream: FramedRead<BufReader<Box<dyn Stream>>, LengthDelimitedCodec>,
    /// Whether the other side speaks only protocol 1. A later one speaks this one too.
    pub is_outdated: bool,
}

impl Frames {
    pub async fn greet(stream: Box<dyn Stream>) -> Result<Self> {
        let mut stream = BufReader::new(stream);
        stream.write_all(format!("{TITLE}{PROTOCOL}\n").as_bytes()).await?;
        stream.flush().await?;
        let mut line = Vec::new();
        (&mut stream).take(64).read_until(b'\n', &mut line).await?;
        let protocol: Option<u32> = str::from_utf8(&line)
            .ok()
            .and_then(|it| it.strip_prefix(TITLE)?.trim_end().parse().ok());
        let protocol = protocol
            .filter(|&protocol| protocol > 0)
            .context("it is not a --peer-listen address, or only one side uses peer TLS")?;
        let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
        Ok(Self { stream: FramedRead::new(stream, codec), is_outdated: protocol < PROTOCOL })
    }

    /// Refuses a call of protocol 1 in the bytes that its caller logs: a version, the tag of an
    /// error, and a text.
    pub async fn turn_away(&mut self) -> Result<()> {
        self.receive().await?;
        self.send(&[&[1, 1, MIXED_FORMATS.len() as u8], MIXED_FORMATS.as_bytes()].concat()).await
    }

    /// It does without the codec, which would copy the frame.
    pub async fn send(&mut self, frame: &[u8]) -> Result<()> {
        let length = u32::try_from(frame.len())?.to_be_bytes();
        let stream = self.stream.get_mut();
        stream.write_all_buf(&mut bytes::Buf::chain(&length[..], frame)).await?;
        Ok(stream.flush().await?)
    }

    pub async fn receive(&mut self) -> Result<BytesMut> {
        let frame = self.stream.next().await.context("the connection has closed")??;
        if frame.len() > MAX_KEPT_BUFFER_BYTES {
            // What is left shares the frame's allocation, and would keep it for good.
            *self.stream.read_buffer_mut() = self.stream.read_buffer()[..].into();
        }
        Ok(frame)
    }

    /// The next frame that is not empty.
    pub async fn receive_answer(&mut self) -> Result<BytesMut> {
        loop {
            let frame =
                timeout(MAX_SILENCE, self.receive()).await.context("it has gone silent")??;
            if !frame.is_empty() {
                return Ok(frame);
            }
        }
    }
}

/// A refusal becomes an error with its text.
pub fn decode_answer<T: Stored>(frame: &[u8]) -> Result<T> {
    format::decode::<Result<T, String>>(frame)?.map_err(|refusal| anyhow!(refusal))
}

/// A call on its way, which gives back the connection with the answer.
struct Exchange {
    began: Instant,
    /// The lock is only to make a [`PeerConnection`] `Sync`.
    future: Mutex<BoxFuture<'static, Result<Answered>>>,
}

type Answered = (Frames, BytesMut);

/// The calling side. It connects when it has to, and again after any failure.
///
/// A call that is given up keeps its connection, or its half-made handshake, for the next. Or one
/// late answer would cost a handshake, which a slow link might never fit into a caller's patience.
pub struct PeerConnection {
    security: Security,
    pub address: String,
    pub envelope: Envelope,
    frames: Option<Frames>,
    exchange: Option<Exchange>,
}

impl PeerConnection {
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

    pub async fn call<T: Stored>(&mut self, call: &Call, time_limit: Duration) -> Result<T> {
        let answer = timeout(time_limit, self.exchange(call)).await;
        decode_answer(&answer.with_context(|| format!("{} does not answer", self.address))??)
    }

    /// The connection of the last call, if that was answered.
    pub fn into_frames(self) -> Option<Frames> {
        self.frames
    }

    async fn exchange(&mut self, call: &Call) -> Result<BytesMut> {
        // The answer to a call that was given up must not pass for this one's.
        if let Some(Exchange { began, future }) = &mut self.exchange {
            let ended = timeout_at(*began + MAX_SILENCE, future.get_mut()).await;
            self.frames = ended.ok().and_then(Result::ok).map(|(frames, _)| frames);
        }
        let mut request = format::encode(&self.envelope);
        format::encode_onto(&mut request, call);
        let open = self.frames.take();
        let security = self.security.clone();
        let address = self.address.clone();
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
