//! Carries what the replica has to say: its rounds to the log, and its batches to the leader.
//!
//! Both keep the replica's order. A batch may arrive twice, which the leader tells by its numbers.

use super::Node;
use super::peers::{Call, PeerConnection};
use super::replica::{Instruction, Outgoing, ToPropose};
use super::round::{NodeId, Proposal, RequestBatch, Round};
use crate::queue::format;
use anyhow::Result;
use bytes::Bytes;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::UnboundedReceiver;

/// Small in the simulation, so that it cuts rounds up.
const PIECE_BYTES: usize = if cfg!(test) { 2 << 10 } else { 1 << 20 };
/// A round with more changes than this is encoded on a blocking thread.
const MAX_INLINE_CHANGES: usize = 10_000;
const RETRY_DELAY: Duration = Duration::from_millis(20);
/// The leader's engine may be busy with a very large transaction.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Writes each proposal to the log, and tells the replica of any that Raft refuses.
pub async fn propose(node: Arc<Node>, mut proposals: UnboundedReceiver<(u64, ToPropose)>) {
    while let Some((nonce, proposal)) = proposals.recv().await {
        let proposed = match proposal {
            ToPropose::Claim(claim) => write(&node, claim).await,
            ToPropose::Round(round) => propose_round(&node, round).await,
        };
        if proposed.is_err() {
            tokio::time::sleep(RETRY_DELAY).await;
            let _ = node.machine.instructions.send(Instruction::Refused(nonce));
        }
    }
}

/// A leader refuses while its lease has lapsed. To give up then would cost it a reload of its jobs.
async fn write(node: &Node, proposal: Proposal) -> Result<()> {
    loop {
        match node.raft.client_write(proposal.clone()).await {
            Err(refusal) if refusal.forward_to_leader().is_some() && node.liveness.is_leading() => {
                tokio::time::sleep(RETRY_DELAY).await;
            }
            written => return Ok(written.map(drop)?),
        }
    }
}

/// Cuts the round into pieces, and writes each once the last has been applied.
async fn propose_round(node: &Node, whole: Round) -> Result<()> {
    let leadership = whole.output.table.leadership;
    let round = whole.output.table.rounds;
    let mut rest = Bytes::from(if whole.changes.len() > MAX_INLINE_CHANGES {
        tokio::task::spawn_blocking(move || format::encode(&whole)).await?
    } else {
        // The braces move the round, so that it is freed before the wait for Raft.
        format::encode(&{ whole })
    });
    let _unbroken = if rest.len() > PIECE_BYTES { Some(node.proposing.lock().await) } else { None };
    for place in 0.. {
        let bytes = rest.split_to(rest.len().min(PIECE_BYTES));
        let is_last = rest.is_empty();
        write(node, Proposal::Piece { leadership, round, place, is_last, bytes }).await?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Sends each batch in order until it is taken, or one of a later generation makes it void.
/// Batches that have gathered meanwhile go as one. It ends when the replica does.
pub async fn deliver(node: Arc<Node>, mut outgoing: UnboundedReceiver<Outgoing>) -> Option<()> {
    let mut queue = VecDeque::<Outgoing>::new();
    let mut connection = None;
    loop {
        let Outgoing { mut batch, leader, generation } = match queue.pop_front() {
            Some(next) => next,
            None => outgoing.recv().await?,
        };
        queue.extend(std::iter::from_fn(|| outgoing.try_recv().ok()));
        if queue.back().is_some_and(|newest| newest.generation != generation) {
            continue;
        }
        while let Some(next) = queue.pop_front_if(|next| batch.has_room_for(&next.batch)) {
            batch.absorb(next.batch);
        }
        let call = Call::RequestBatch(batch);
        let sending = async {
            while send(&node, &mut connection, leader, &call).await.is_none() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
        };
        let superseded = async {
            while queue.back().is_none_or(|newest| newest.generation == generation) {
                // A join is repeated for as long as it is unanswered, and must not pile up.
                queue.pop_back_if(|last| matches!(last.batch, RequestBatch::Join { .. }));
                queue.push_back(outgoing.recv().await?);
            }
            Some(())
        };
        tokio::select! {
            () = sending => {}
            more = superseded => more?,
        }
    }
}

/// `None` unless the leader has taken it.
async fn send(
    node: &Node,
    connection: &mut Option<PeerConnection>,
    leader: NodeId,
    call: &Call,
) -> Option<()> {
    node.connection_to(leader, connection)?.call(call, TIMEOUT).await.ok()
}
