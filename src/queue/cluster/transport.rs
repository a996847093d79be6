//! Carries what the replica has to say: its rounds to the log, and its batches to the leader.

use super::Node;
use super::peers::{Call, PeerConnection};
use super::replica::{Instruction, Outgoing, ToPropose};
use super::round::{Proposal, RequestBatch, Round};
use crate::queue::format;
use anyhow::Result;
use bytes::Bytes;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::UnboundedReceiver;

/// Small in the simulation, so that it cuts rounds up.
const PIECE_BYTES: usize = if cfg!(test) { 2 << 10 } else { 1 << 20 };
const RETRY_DELAY: Duration = Duration::from_millis(20);
/// The leader's engine may be busy with a very large transaction.
const TIMEOUT: Duration = Duration::from_secs(30);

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

async fn propose_round(node: &Node, whole: Round) -> Result<()> {
    let (leadership, round) = (whole.output.table.leadership, whole.output.table.rounds);
    let mut rest = Bytes::from(if whole.changes.len() > 10_000 {
        tokio::task::spawn_blocking(move || format::encode(&whole)).await?
    } else {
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

/// Sends each batch in order until it is taken, or one of a later leadership or node session makes it void.
pub async fn deliver(node: Arc<Node>, mut outgoing: UnboundedReceiver<Outgoing>) -> Option<()> {
    let (mut queue, mut connection) = (VecDeque::<Outgoing>::new(), None);
    loop {
        let (mut batch, leader, lot) = match queue.pop_front() {
            Some(next) => next,
            None => outgoing.recv().await?,
        };
        queue.extend(std::iter::from_fn(|| outgoing.try_recv().ok()));
        if queue.back().is_some_and(|newest| newest.2 != lot) {
            continue;
        }
        while let Some((next, ..)) = queue.pop_front_if(|next| batch.has_room_for(&next.0)) {
            batch.absorb(next);
        }
        let call = Call::RequestBatch(batch);
        let sending = async {
            while send(&node, &mut connection, leader, &call).await.is_none() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
        };
        let superseded = async {
            while queue.back().is_none_or(|newest| newest.2 == lot) {
                queue.pop_back_if(|last| matches!(last.0, RequestBatch::Join { .. }));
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

async fn send(
    node: &Node,
    connection: &mut Option<PeerConnection>,
    leader: u64,
    call: &Call,
) -> Option<()> {
    node.connection_to(leader, connection)?.call(call, TIMEOUT).await.ok()
}
