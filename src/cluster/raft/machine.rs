//! openraft's state machine, which passes everything on to the replica.
//!
//! The store is the snapshot. To build one is only to sync it, and a node that needs one gets the
//! store as it is then.

use super::{Applied, LogId, Members, Snapshot, SnapshotMeta, Types};
use crate::cluster::replica::Order;
use crate::store::Chunks;
use futures::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use std::io;
use tokio::sync::{mpsc, oneshot, watch};

#[derive(Clone)]
pub struct Machine {
    pub orders: mpsc::UnboundedSender<Order>,
    pub applied: watch::Receiver<Applied>,
}

impl Machine {
    async fn capture(&self, sync: bool) -> io::Result<Snapshot> {
        let (applied, snapshot) = self.ask(|to| Order::Capture(sync, to)).await?;
        let meta = SnapshotMeta { last_log_id: applied.last, last_membership: applied.members };
        Ok(Snapshot { meta, snapshot })
    }

    pub async fn ask<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> io::Result<T> {
        let (replier, reply) = oneshot::channel();
        let _ = self.orders.send(order(replier));
        reply.await.map_err(|_| io::Error::other("the node is stopping"))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Chunks;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.capture(true).await
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Chunks;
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
            self.ask(|done| Order::Apply(entry, done)).await?;
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, chunks: Chunks) -> io::Result<()> {
        self.ask(|done| Order::Install(chunks, done)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        if self.applied.borrow().last.is_none() {
            return Ok(None);
        }
        self.capture(false).await.map(Some)
    }
}
