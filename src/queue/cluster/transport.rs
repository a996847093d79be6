//! Carries what the replica has to say: its rounds to the log, and its batches to the leader.
//!
//! Both keep the replica's order. A batch may arrive twice, which the leader tells by its numbers.

use super::Node;
use super::peers::{Call, PeerConnection};
use super::raft::Types;
use super::replica::{Instruction, Outgoing, ToPropose};
use super::round::{NodeId, Proposal, RequestBatch, Round};
use crate::queue::format;
use anyhow::Result;
use bytes::Bytes;
use openraft::impls::ProgressResponder;
use openraft::raft::ClientWriteResult;
use openraft::type_config::alias::OneshotReceiverOf;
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
    let mut pipeline = Pipeline { node, unconfirmed: VecDeque::new() };
    loop {
        let (nonce, proposal) = tokio::select! {
            is_applied = pipeline.first_outcome() => {
                pipeline.settle_first(is_applied).await;
                continue;
            }
            next = proposals.recv() => match next {
                Some(next) => next,
                None => return,
            },
        };
        let mut entries = match proposal {
            ToPropose::Claim(claim) => vec![claim],
            ToPropose::Round(round) => match pieces_of(round).await {
                Ok(pieces) => pieces,
                Err(_) => {
                    let _ = pipeline.node.machine.instructions.send(Instruction::Refused(nonce));
                    continue;
                }
            },
        };
        match entries.pop_if(|last| matches!(last, Proposal::Piece { place: 0, .. })) {
            Some(whole_round) => pipeline.submit(nonce, whole_round).await,
            None => pipeline.write_alone(nonce, entries).await,
        }
    }
}

/// The rounds that Raft has been given, without waiting for those before them.
struct Pipeline {
    node: Arc<Node>,
    /// Oldest first. The replica proposes only a few at a time.
    unconfirmed: VecDeque<Submitted>,
}

struct Submitted {
    /// That of the claim that it was made under.
    nonce: u64,
    entry: Proposal,
    outcome: OneshotReceiverOf<Types, ClientWriteResult<Types>>,
}

impl Pipeline {
    async fn submit(&mut self, nonce: u64, entry: Proposal) {
        let (responder, outcome) = ProgressResponder::complete_only();
        // If Raft has stopped, the outcome says so too.
        let _ = self.node.raft.client_write_ff(entry.clone(), Some(responder)).await;
        self.unconfirmed.push_back(Submitted { nonce, entry, outcome });
    }

    /// Whether the oldest has been applied. It never returns while there is none. Safe to cancel.
    async fn first_outcome(&mut self) -> bool {
        match self.unconfirmed.front_mut() {
            Some(first) => matches!((&mut first.outcome).await, Ok(Ok(_))),
            None => std::future::pending().await,
        }
    }

    /// Rounds that have overtaken one that was refused are passed over, so all are written again.
    async fn settle_first(&mut self, is_applied: bool) {
        if is_applied {
            self.unconfirmed.pop_front();
            return;
        }
        for Submitted { nonce, entry, .. } in std::mem::take(&mut self.unconfirmed) {
            self.write_in_turn(nonce, vec![entry]).await;
        }
    }

    /// For a claim, or the pieces of a large round, between which no other entry may come.
    async fn write_alone(&mut self, nonce: u64, entries: Vec<Proposal>) {
        while !self.unconfirmed.is_empty() {
            let is_applied = self.first_outcome().await;
            self.settle_first(is_applied).await;
        }
        let _unbroken =
            if entries.len() > 1 { Some(self.node.proposing.lock().await) } else { None };
        self.write_in_turn(nonce, entries).await;
    }

    /// Writes each once the last has been applied.
    async fn write_in_turn(&self, nonce: u64, entries: Vec<Proposal>) {
        for entry in entries {
            if write(&self.node, entry).await.is_err() {
                tokio::time::sleep(RETRY_DELAY).await;
                let _ = self.node.machine.instructions.send(Instruction::Refused(nonce));
                return;
            }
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

/// Cuts the round into entries.
async fn pieces_of(whole: Round) -> Result<Vec<Proposal>> {
    let leadership = whole.output.table.leadership;
    let round = whole.output.table.rounds;
    let is_large = whole.changes.len() > MAX_INLINE_CHANGES;
    let encode = move || Bytes::from(format::encode(&whole));
    let bytes = if is_large { tokio::task::spawn_blocking(encode).await? } else { encode() };
    let count = bytes.len().div_ceil(PIECE_BYTES);
    let piece = |(place, part)| {
        let (is_last, bytes) = (place + 1 == count, bytes.slice_ref(part));
        Proposal::Piece { leadership, round, place, is_last, bytes }
    };
    Ok(bytes.chunks(PIECE_BYTES).enumerate().map(piece).collect())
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
