//! Answers other nodes.
//!
//! Raft sees a call only if it is meant for this disk, and only once the node has been checked for a
//! rollback. Votes, entries and copies then each pass a check of their own, from `rollback`.

use super::connection::{BUSY_PERIOD, CONNECT_TIMEOUT, Frames, MIXED_FORMATS};
use super::socket::{TcpListener, TcpStream};
use super::{Call, Envelope, Heartbeat, copy};
use crate::queue::cluster::liveness::Health;
use crate::queue::cluster::raft::{Snapshot, SnapshotMeta, StoreCopy, Types, Vote};
use crate::queue::cluster::replica::Instruction;
use crate::queue::cluster::{Node, NodeId, Report};
use crate::queue::format::{self, Stored};
use crate::queue::store::WriteClass;
use anyhow::{Result, bail, ensure};
use openraft::raft::{AppendEntriesRequest, AppendResult};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

const MAX_CONNECTIONS: usize = 200;
/// A caller connects again when it has to.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Accepts connections, and answers each on a task of its own.
pub async fn serve(listener: TcpListener, node: Arc<Node>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((socket, _)) => {
                connections.spawn(converse(socket, node.clone()));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(socket: TcpStream, node: Arc<Node>) -> Result<()> {
    let greet = async { Frames::greet(node.network.security.accept(socket).await?).await };
    let mut frames = timeout(CONNECT_TIMEOUT, greet).await??;
    if frames.is_outdated {
        node.warn_once(format!("a caller was turned away: {MIXED_FORMATS}"));
        return timeout(CONNECT_TIMEOUT, frames.turn_away()).await?;
    }
    loop {
        let frame = timeout(IDLE_TIMEOUT, frames.receive()).await??;
        match read_call(&node, &frame).await {
            Ok(Call::Snapshot { vote, meta, bytes }) => {
                return accept_copy(&node, &mut frames, vote, meta, bytes).await;
            }
            Ok(call) => reply(&mut frames, answer(&node, call, frame.len() as u64)).await?,
            Err(refusal) => reply(&mut frames, async { Err(refusal) }).await?,
        }
    }
}

/// Gives the call, if this node may act on it.
async fn read_call(node: &Node, frame: &[u8]) -> Result<Call> {
    let (Envelope { disk, acknowledged }, rest) = format::decode_first(frame)?;
    let call = format::decode(rest)?;
    if matches!(call, Call::Hello | Call::ChangeMembers(_)) {
        return Ok(call);
    }
    if disk != Some(node.disk) {
        node.is_mistaken.store(true, Ordering::Relaxed);
        bail!("this is node {}, with another disk than the member had", node.id);
    }
    node.rollback_guard.vetted().await;
    node.compare_log_with(acknowledged)?;
    Ok(call)
}

/// Sends the answer, or the cause of its failure, and empty frames until there is one.
async fn reply(frames: &mut Frames, answer: impl Future<Output = Result<Vec<u8>>>) -> Result<()> {
    let mut answer = pin!(answer);
    let answer = loop {
        match timeout(BUSY_PERIOD, &mut answer).await {
            Ok(answer) => break answer,
            // A call is carried out whole, even if its caller has gone.
            Err(_) => {
                let _ = frames.send(&[]).await;
            }
        }
    };
    let refusal = |cause| format::encode(&Err::<(), _>(format!("{cause:#}")));
    frames.send(&answer.unwrap_or_else(refusal)).await
}

fn pack(answer: impl Stored) -> Vec<u8> {
    format::encode(&Ok::<_, String>(answer))
}

async fn answer(node: &Node, call: Call, call_bytes: u64) -> Result<Vec<u8>> {
    let raft = &node.raft;
    Ok(match call {
        Call::Hello => pack(node.report()),
        Call::ChangeMembers(change) => pack(node.change_members(change).await?),
        Call::Heartbeat(from, health) => pack(heartbeat(node, from, health)),
        Call::RequestBatch(batch) => {
            let is_taken = node.machine.ask(|to| Instruction::RequestBatch(batch, to)).await?;
            ensure!(is_taken, "it does not lead");
            pack(())
        }
        Call::Append(request) => pack(append(node, request, call_bytes).await?),
        Call::PreVote(request) => {
            node.check_ballot(request.vote.leader_id.node_id, request.last_log_id)?;
            pack(raft.pre_vote(request).await?)
        }
        Call::Vote(request) => {
            node.check_ballot(request.vote.leader_id.node_id, request.last_log_id)?;
            pack(raft.vote(request).await?)
        }
        Call::Transfer(request) => {
            node.check_own_vote()?;
            pack(raft.handle_transfer_leader(request).await?)
        }
        Call::Snapshot { .. } => bail!("a copy takes more than one answer"),
    })
}

fn heartbeat(node: &Node, from: NodeId, health: Health) -> Heartbeat {
    if node.machine.applied.borrow().has_removed(from) {
        return Heartbeat::Removed;
    }
    node.liveness.healths.lock().insert(from, health);
    // It can call, but it gets no log, and so no answers for its clients.
    if !node.is_following(from) {
        return Heartbeat::NotLeading;
    }
    node.liveness.note_heartbeat(from);
    if !node.leads_majority() {
        return Heartbeat::NotLeading;
    }
    let Report { nodes, acknowledged, .. } = node.report();
    Heartbeat::Leading { nodes, headroom: node.cluster_headroom(), acknowledged }
}

async fn append(
    node: &Node,
    request: AppendEntriesRequest<Types>,
    bytes: u64,
) -> Result<AppendResult<Types>> {
    // A node that has rolled back may have forgotten its vote for a later leader.
    ensure!(
        node.rollback_guard.owed().is_none_or(|owed| request.vote.leader_id >= owed.leader_id),
        "it has followed a later leader"
    );
    let offered = request.entries.iter().map(|entry| entry.log_id);
    node.check_lineage(request.vote, offered.chain(request.prev_log_id))?;
    if !request.entries.is_empty() {
        // Once in the log, and twice in the checkpoint that follows.
        let has_room = node.directory.disk.admit(WriteClass::Deletion, 3 * bytes);
        note_room(node, has_room, "more of the log");
        ensure!(has_room, "its disk has no room for more of the log");
    }
    let leader = request.vote;
    let committed = request.leader_commit;
    node.pace.lock().note_committed(committed.map_or(0, |last| last.index), Instant::now());
    if node.is_behind() {
        node.fell_behind.notify_one();
    }
    let appended = node.raft.append_entries(request).await?;
    if let Ok(matched) = appended {
        node.note_matched(leader, matched, committed)?;
    }
    Ok(appended)
}

fn note_room(node: &Node, has_room: bool, what: &str) {
    node.is_refusing.store(!has_room, Ordering::Relaxed);
    if !has_room {
        node.warn_once(format!(
            "the disk has no room for {what}, so this node is behind; enlarge the disk, or replace \
             the node with an empty one"
        ));
    }
}

/// Answers twice: whether there is room for the copy, and then how its installation went.
async fn accept_copy(
    node: &Node,
    frames: &mut Frames,
    vote: Vote,
    meta: SnapshotMeta,
    bytes: u64,
) -> Result<()> {
    let store = &node.machine.store;
    node.check_lineage(vote, meta.last_log_id.into_iter())?;
    let room = store.check_room_for_copy(bytes);
    note_room(node, room.is_ok(), "a copy of the leader's store");
    if let Err(fault) = room {
        return reply(frames, async { Err(fault.into()) }).await;
    }
    frames.send(&pack(())).await?;
    tracing::info!("copying the leader's store");
    let warn = |cause: &_| tracing::warn!("cannot copy the leader's store: {cause:#}");
    let written = copy::receive(store, frames).await.inspect_err(warn)?;
    let install = async {
        let snapshot = StoreCopy::Received(written.await.inspect_err(warn)?);
        Ok(pack(node.raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await?))
    };
    reply(frames, install).await
}
