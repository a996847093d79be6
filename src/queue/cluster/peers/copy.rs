//! Sends the whole store to a node that is too far behind for the log.
//!
//! The leader offers it, with its size, and the node accepts if it has room. Chunks follow, and
//! then an empty frame, so that a part never passes for the whole. The node writes them into new
//! shards beside its own, which stay as they are until Raft has the copy installed.
//!
//! So if either side crashes before that, the node still has its old store, and a leader begins a
//! new copy. `replica::apply` has the installation, which is one step.

use super::connection::Frames;
use super::{Call, PeerConnection};
use crate::queue::cluster::raft::{Snapshot, StoreCopy, Types, Vote};
use crate::queue::store::{Fault, Reader, Staged};
use anyhow::{Context, Result, anyhow, bail};
use openraft::raft::SnapshotResponse;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// For one chunk to be read, cross the network and reach a disk.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Offers the copy, sends it, and waits until the node has installed it.
pub async fn send(
    mut connection: PeerConnection,
    vote: Vote,
    copy: Snapshot,
) -> Result<SnapshotResponse<Types>> {
    let StoreCopy::Unsent { chunks, bytes } = copy.snapshot else {
        bail!("only a node's own store can be sent");
    };
    connection.call::<()>(&Call::Snapshot { vote, meta: copy.meta, bytes }, TIMEOUT).await?;
    let mut frames = connection.into_frames().context("the connection is lost")?;
    let mut chunks = chunks.chain([Ok(Vec::new())]);
    while let (Some(chunk), rest) = spawn_blocking(move || (chunks.next(), chunks)).await? {
        timeout(TIMEOUT, frames.send(&chunk?)).await??;
        chunks = rest;
    }
    super::connection::decode_answer(&frames.receive_answer().await?)
}

/// Gives a future of the copy, once all of it has arrived. Until then, it may still be written.
pub async fn receive(
    store: &Reader,
    frames: &mut Frames,
) -> Result<impl Future<Output = Result<Staged>> + use<>> {
    let (sender, mut arrived) = mpsc::channel::<Vec<u8>>(2);
    let chunks = std::iter::from_fn(move || match arrived.blocking_recv() {
        Some(chunk) => (!chunk.is_empty()).then_some(Ok(chunk)),
        None => Some(Err(Fault::Store("the copy was cut short".into()))),
    });
    let store = store.clone();
    let writer = std::thread::spawn(move || store.stage(Box::new(chunks.fuse())));
    let written = async move {
        let ended = spawn_blocking(|| writer.join()).await?;
        Ok(ended.map_err(|_| anyhow!("the copy is not in order"))??)
    };
    loop {
        let chunk = timeout(TIMEOUT, frames.receive()).await??;
        let is_last = chunk.is_empty();
        // If the writer has failed, the future says why.
        if sender.send(chunk.into()).await.is_err() || is_last {
            return Ok(written);
        }
    }
}
