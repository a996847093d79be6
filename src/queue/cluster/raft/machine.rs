//! openraft's state machine, which passes everything on to the replica.
//!
//! The store is the snapshot. To build one is only to checkpoint it, and a node that needs one gets the
//! store as it is then.

use super::{Applied, LogId, Members, Snapshot, SnapshotMeta, Types};
use crate::queue::cluster::replica::Instruction;
use crate::queue::store::{Chunks, Reader, Staged};
use futures::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use std::io;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;

/// How soon a checkpoint that had no room is tried again.
const FULL_DISK_DELAY: Duration = Duration::from_millis(200);

/// The data of a snapshot, on either side of its transfer.
pub enum StoreCopy {
    /// This node's own keys, and about the room that they need.
    Unsent { chunks: Chunks, bytes: u64 },
    /// Another node's keys, written beside this one's and not yet installed.
    Received(Staged),
}

/// The Raft threads' way to the replica.
#[derive(Clone)]
pub struct Machine {
    pub instructions: mpsc::UnboundedSender<Instruction>,
    pub applied: watch::Receiver<Applied>,
    pub store: Reader,
}

impl Machine {
    async fn capture(&self) -> io::Result<Snapshot> {
        let (applied, chunks) = self.ask(Instruction::Capture).await?;
        let snapshot = StoreCopy::Unsent { chunks, bytes: self.store.copy_bytes() };
        let meta = SnapshotMeta { last_log_id: applied.last, last_membership: applied.members };
        Ok(Snapshot { meta, snapshot })
    }

    /// Sends an instruction, and waits until the replica has carried it out.
    pub async fn ask<T>(
        &self,
        instruction: impl FnOnce(oneshot::Sender<T>) -> Instruction,
    ) -> io::Result<T> {
        let (replier, reply) = oneshot::channel();
        let _ = self.instructions.send(instruction(replier));
        reply.await.map_err(|_| io::Error::other("the node is stopping"))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = StoreCopy;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let snapshot = self.capture().await?;
        loop {
            let store = self.store.clone();
            if spawn_blocking(move || store.checkpoint()).await?.map_err(io::Error::other)? {
                return Ok(snapshot);
            }
            tokio::time::sleep(FULL_DISK_DELAY).await;
        }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = StoreCopy;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Members)> {
        let applied = self.applied.borrow();
        Ok((applied.last, applied.members.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.ask(|done| Instruction::Apply(entry, done)).await?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, copy: StoreCopy) -> io::Result<()> {
        let staged = match copy {
            StoreCopy::Received(staged) => staged,
            StoreCopy::Unsent { chunks, .. } => {
                let store = self.store.clone();
                spawn_blocking(move || store.stage(chunks)).await?.map_err(io::Error::other)?
            }
        };
        self.ask(|done| Instruction::Install(staged, done)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        if self.applied.borrow().last.is_none() {
            return Ok(None);
        }
        self.capture().await.map(Some)
    }
}
