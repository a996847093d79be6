//! Answers other nodes.

use super::line::{BUSY_PERIOD, CONNECT_TIMEOUT, Frames};
use super::socket::{TcpListener, TcpStream};
use super::{Call, Pulse};
use crate::cluster::Node;
use crate::cluster::raft::Snapshot;
use crate::cluster::replica::Order;
use crate::store::{Chunks, Fault, record};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::io::{BufReader, Read, Seek, Write};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

const MAX_CONNECTIONS: usize = 200;
/// A caller connects again when it has to.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn serve(listener: TcpListener, node: Arc<Node>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((socket, _)) => drop(connections.spawn(converse(socket, node.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(socket: TcpStream, node: Arc<Node>) -> Result<()> {
    let greet = async { Frames::greet(node.network.security.accept(socket).await?).await };
    let mut frames = timeout(CONNECT_TIMEOUT, greet).await??;
    loop {
        let (disk, call): (Option<u64>, Call) =
            record::decode(&timeout(IDLE_TIMEOUT, frames.receive()).await??)?;
        let is_meant = disk == Some(node.disk) || matches!(call, Call::Hello | Call::Amend(_));
        node.is_mistaken.fetch_or(!is_meant, Ordering::Relaxed);
        let warn = |cause: &_| tracing::warn!("cannot copy the leader's store: {cause:#}");
        let chunks = match call {
            Call::Snapshot(..) if is_meant => {
                Some(spool(&node, &mut frames).await.inspect_err(warn)?)
            }
            _ => None,
        };
        let mut answering = pin!(async {
            ensure!(is_meant, "this is node {}, with another disk than the member had", node.id);
            answer(&node, call, chunks).await
        });
        let answer = loop {
            match timeout(BUSY_PERIOD, &mut answering).await {
                Ok(answer) => break answer,
                // A call is carried out whole, even if its caller has gone.
                Err(_) => drop(frames.send(&[]).await),
            }
        };
        let refusal = |cause| record::encode(&Err::<(), _>(format!("{cause:#}")));
        frames.send(&answer.or_else(refusal)?).await?;
    }
}

fn pack(answer: impl Serialize) -> Result<Vec<u8>> {
    Ok(record::encode(&Ok::<_, String>(answer))?)
}

async fn answer(node: &Node, call: Call, chunks: Option<Chunks>) -> Result<Vec<u8>> {
    let raft = &node.raft;
    match call {
        Call::Hello => pack(node.report()),
        Call::Amend(amendment) => pack(node.amend(amendment).await?),
        Call::Pulse(from, _) if node.machine.applied.borrow().has_removed(from) => {
            pack(Pulse::Removed)
        }
        // It can call, but it gets no log, and so no answers for its clients.
        Call::Pulse(from, _) if !node.has_heard(from) => pack(Pulse::NotLeading),
        Call::Pulse(from, health) => {
            node.touch.healths.lock().insert(from, health);
            node.touch.note_pulse(from);
            pack(if node.leads_majority() {
                Pulse::Leading(node.report().standings, node.least_spare_bytes())
            } else {
                Pulse::NotLeading
            })
        }
        Call::Parcel(parcel) => {
            ensure!(node.machine.ask(|to| Order::Parcel(parcel, to)).await?, "it does not lead");
            pack(())
        }
        Call::Append(request) => pack(raft.append_entries(request).await?),
        Call::PreVote(request) => pack(raft.pre_vote(request).await?),
        Call::Vote(request) => pack(raft.vote(request).await?),
        Call::Transfer(request) => pack(raft.handle_transfer_leader(request).await?),
        Call::Snapshot(vote, meta) => {
            let snapshot = Snapshot { meta, snapshot: chunks.context("it has no chunks")? };
            pack(raft.install_full_snapshot(vote, snapshot).await?)
        }
    }
}

/// Keeps the chunks in a file without a name, so that the store is touched only once all are here.
async fn spool(node: &Node, frames: &mut Frames) -> Result<Chunks> {
    tracing::info!("copying the leader's store");
    let (mut file, mut lengths) = (tempfile::tempfile_in(node.directory.log())?, Vec::new());
    loop {
        let chunk = timeout(IDLE_TIMEOUT, frames.receive()).await??;
        if chunk.is_empty() {
            break;
        }
        lengths.push(chunk.len());
        file = spawn_blocking(move || file.write_all(&chunk).map(|()| file)).await??;
    }
    file.rewind()?;
    let mut input = BufReader::new(file);
    Ok(Box::new(lengths.into_iter().map(move |length| {
        let mut chunk = vec![0; length];
        input.read_exact(&mut chunk).map_err(|cause| Fault::Store(cause.to_string()))?;
        Ok(chunk)
    })))
}
