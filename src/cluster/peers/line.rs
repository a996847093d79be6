//! One connection between nodes.

use super::tls::Stream;
use super::{Call, Security};
use crate::store::record;
use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

const TITLE: &str = "jobwire peer protocol ";
/// Raise it with any change to a message, or to what a round holds. Two nodes speak the lower of
/// their versions, so it is the newer one that has to adapt, or hang up.
const VERSION: u32 = 1;
/// Room for the largest parcel.
const MAX_FRAME_BYTES: u32 = 1 << 30;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A node that is working on a call sends an empty frame this often, so that a long call can be
/// told from a dead connection.
pub const BUSY_PERIOD: Duration = Duration::from_millis(500);
const MAX_SILENCE: Duration = Duration::from_secs(3);

pub struct Frames(BufReader<Box<dyn Stream>>);

impl Frames {
    pub async fn greet(stream: Box<dyn Stream>) -> Result<Self> {
        let (mut frames, mut line) = (Self(BufReader::new(stream)), Vec::new());
        frames.0.write_all(format!("{TITLE}{VERSION}\n").as_bytes()).await?;
        frames.0.flush().await?;
        (&mut frames.0).take(64).read_until(b'\n', &mut line).await?;
        let version = str::from_utf8(&line)
            .ok()
            .and_then(|it| it.strip_prefix(TITLE)?.trim_end().parse().ok());
        ensure!(
            matches!(version, Some(VERSION..)),
            "it is not a --peer-listen address, or only one side uses peer TLS"
        );
        Ok(frames)
    }

    pub async fn send(&mut self, frame: &[u8]) -> Result<()> {
        let length = u32::try_from(frame.len())?.to_be_bytes();
        self.0.write_all_buf(&mut bytes::Buf::chain(&length[..], frame)).await?;
        Ok(self.0.flush().await?)
    }

    pub async fn receive(&mut self) -> Result<Vec<u8>> {
        let length = self.0.read_u32().await?;
        ensure!(length <= MAX_FRAME_BYTES, "a frame of {length} bytes is too long");
        let mut frame = Vec::with_capacity(length.min(4 << 20) as usize);
        while frame.len() < length as usize {
            let left = u64::from(length) - frame.len() as u64;
            ensure!(
                (&mut self.0).take(left).read_buf(&mut frame).await? > 0,
                "a frame is cut short"
            );
        }
        Ok(frame)
    }
}

/// The calling side. It connects when it has to, and again after any failure.
pub struct Line {
    security: Security,
    pub address: String,
    /// Only the node with this disk may act on its calls.
    pub disk: Option<u64>,
    frames: Option<Frames>,
}

impl Line {
    pub fn new(security: &Security, address: &str, disk: Option<u64>) -> Self {
        Self { security: security.clone(), address: address.into(), disk, frames: None }
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        call: &Call,
        patience: Duration,
    ) -> Result<T> {
        let exchange = async {
            let frames = self.begin(call).await?;
            self.finish(frames).await
        };
        let answer = timeout(patience, exchange).await;
        answer.with_context(|| format!("{} does not answer", self.address))?
    }

    /// Takes the connection, so that a call that is dropped leaves no answer for the next to read.
    pub async fn begin(&mut self, call: &Call) -> Result<Frames> {
        let mut frames = match self.frames.take() {
            Some(frames) => frames,
            None => {
                let connect =
                    async { Frames::greet(self.security.connect(&self.address).await?).await };
                let connected =
                    timeout(CONNECT_TIMEOUT, connect).await.map_err(Into::into).flatten();
                connected.with_context(|| format!("cannot reach {}", self.address))?
            }
        };
        frames.send(&record::encode(&(self.disk, call))?).await?;
        Ok(frames)
    }

    pub async fn finish<T: DeserializeOwned>(&mut self, mut frames: Frames) -> Result<T> {
        let mut frame = Vec::new();
        while frame.is_empty() {
            let next = timeout(MAX_SILENCE, frames.receive()).await;
            frame = next.with_context(|| format!("{} does not answer", self.address))??;
        }
        let answer: Result<T, String> = record::decode(&frame)?;
        self.frames = Some(frames);
        answer.map_err(|refusal| anyhow!(refusal))
    }
}
