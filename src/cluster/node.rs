//! What a node's Raft threads share.

use super::peers::{Line, Network};
use super::raft::{Machine, Raft, RaftLog, Types};
use super::round::NodeId;
use super::touch::Touch;
use crate::runtime::Space;
use crate::store::Directory;
use anyhow::Result;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// A node that has not answered a heartbeat for this long does not count as there.
const SILENCE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Node {
    pub id: NodeId,
    pub(super) disk: u64,
    pub(super) began_blank: bool,
    pub(super) raft: Raft,
    pub(super) log: RaftLog,
    pub(super) machine: Machine,
    pub(super) touch: Arc<Touch>,
    pub(super) network: Network,
    pub(super) directory: Arc<Directory>,
    pub(super) space: Arc<Space>,
    /// Whether it has been called as the member that had another disk.
    pub(super) is_mistaken: AtomicBool,
    pub(super) amending: tokio::sync::Mutex<()>,
    /// Keeps a change of members from coming between the pieces of a round, which would void it.
    pub(super) proposing: tokio::sync::Mutex<()>,
}

impl Node {
    pub(super) fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    pub(super) fn leads_majority(&self) -> bool {
        let acked = self.raft.as_leader().ok().and_then(|leader| leader.last_quorum_acked());
        acked.is_some_and(|at| at.elapsed() < SILENCE)
    }

    /// Only the leader can tell.
    pub(super) fn has_heard(&self, id: NodeId) -> bool {
        let metrics = self.raft.metrics();
        let heard = metrics.borrow_watched().heartbeat.as_ref().and_then(|all| *all.get(&id)?);
        id == self.id || heard.is_some_and(|at| at.elapsed() < SILENCE)
    }

    /// Of the voters that answer, as every job takes room on each. Only the leader can tell.
    pub(super) fn least_spare_bytes(&self) -> u64 {
        let members = self.raft.metrics().borrow_watched().membership_config.clone();
        let others = members.voter_ids().filter(|&id| id != self.id && self.has_heard(id));
        let spare = others.filter_map(|id| Some(self.touch.healths.lock().get(&id)?.spare_bytes));
        spare.fold(self.space.spare_bytes(), u64::min)
    }

    /// Reuses `line` if it still leads there.
    pub(super) fn line_to<'a>(
        &self,
        id: NodeId,
        line: &'a mut Option<Line>,
    ) -> Option<&'a mut Line> {
        let members = self.raft.metrics().borrow_watched().membership_config.clone();
        let member = members.get_node(&id)?;
        line.take_if(|line| line.address != member.address || line.disk != Some(member.disk));
        Some(line.get_or_insert_with(|| {
            Line::new(&self.network.security, &member.address, Some(member.disk))
        }))
    }

    /// It stops short at what has been applied and synced.
    pub(super) async fn purge_to(&self, last: u64) -> Result<()> {
        let covers =
            |it: &RaftMetrics<Types>| it.snapshot.is_some_and(|synced| synced.index >= last);
        if !covers(&self.metrics()) {
            self.raft.trigger().snapshot().await?;
            let _ = self.raft.wait(Some(PATIENCE)).metrics(covers, "a sync").await;
        }
        Ok(self.raft.trigger().purge_log(last).await?)
    }

    /// Spares the others an election's wait.
    pub(super) async fn hand_over(&self) {
        let report = self.report();
        let is_loading = |id| self.touch.healths.lock().get(&id).is_some_and(|it| it.is_loading);
        let followers =
            report.standings.iter().filter(|it| it.role == "follower" && !is_loading(it.id));
        let heir = followers.filter_map(|it| Some((it.progress.filter(|it| it.1)?.0, it.id))).min();
        if let Some((_, heir)) = heir
            && self.raft.trigger().transfer_leader(heir).await.is_ok()
        {
            let has_gone =
                |it: &RaftMetrics<Types>| it.current_leader.is_some_and(|id| id != self.id);
            let _ = self.raft.wait(Some(PATIENCE)).metrics(has_gone, "a new leader").await;
        }
    }
}
