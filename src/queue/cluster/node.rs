//! What a node's Raft threads share, and what they can tell of the other nodes.
//!
//! `members` and `rollback` add the methods of their own protocols.

use super::liveness::{Health, Liveness};
use super::pace::Pace;
use super::peers::{Network, PeerConnection};
use super::raft::{Machine, Raft, RaftLog, Types};
use super::rollback::RollbackGuard;
use super::round::NodeId;
use crate::queue::runtime::Space;
use crate::queue::store::{Directory, Headroom, WriteClass};
use anyhow::Result;
use itertools::Itertools;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A node that has not answered a heartbeat for this long does not count as there.
const SILENCE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);

/// The half of a node that runs on the Raft threads. It reaches the replica through `machine`.
pub struct Node {
    pub id: NodeId,
    /// The random number that names its data directory.
    pub(super) disk: u64,
    /// The newest version of the formats that it can read.
    pub(super) version: u32,
    pub(super) rollback_guard: RollbackGuard,
    /// Whether its store was empty when the process started.
    pub(super) began_blank: bool,
    pub(super) raft: Raft,
    pub(super) log: RaftLog,
    pub(super) machine: Machine,
    pub(super) liveness: Arc<Liveness>,
    pub(super) network: Network,
    pub(super) directory: Arc<Directory>,
    pub(super) space: Arc<Space>,
    /// Whether it has been called as the member that had another disk.
    pub(super) is_mistaken: AtomicBool,
    /// See [`Health::is_refusing`].
    pub(super) is_refusing: AtomicBool,
    pub(super) pace: parking_lot::Mutex<Pace>,
    /// Is told when this node is found to be behind, so that the next heartbeat goes at once.
    pub(super) fell_behind: tokio::sync::Notify,
    /// What it last warned of its callers, who try again and again.
    pub(super) last_warning: parking_lot::Mutex<String>,
    /// Allows one change of members, or of the active version, at a time.
    pub(super) changing_members: tokio::sync::Mutex<()>,
    /// Keeps a change of members from coming between the pieces of a round, which would void it.
    pub(super) proposing: tokio::sync::Mutex<()>,
}

impl Node {
    pub(super) fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    /// Whether it leads, and a majority has lately answered it.
    pub(super) fn leads_majority(&self) -> bool {
        let Ok(leader) = self.raft.as_leader() else { return false };
        // A lone voter is its own majority, and hears from nobody.
        let members = self.raft.metrics().borrow_watched().membership_config.clone();
        members.voter_ids().eq([self.id])
            || leader.last_quorum_acked().is_some_and(|at| at.elapsed() < SILENCE)
    }

    pub(super) fn own_health(&self) -> Health {
        Health {
            version: self.version,
            headroom: self.space.own_headroom(),
            is_loading: self.liveness.is_loading(),
            rollback: self.rollback_guard.rollback(),
            is_refusing: self.is_refusing.load(Ordering::Relaxed),
            is_behind: self.is_behind(),
        }
    }

    pub(super) fn is_behind(&self) -> bool {
        let applied = self.machine.applied.borrow().last.map_or(0, |last| last.index);
        let is_store_lagging = self.machine.store.is_lagging();
        self.pace.lock().is_behind(applied, is_store_lagging, tokio::time::Instant::now())
    }

    /// As the node last told it. Only the leader knows that of another.
    pub(super) fn health(&self, id: NodeId) -> Option<Health> {
        if id == self.id {
            Some(self.own_health())
        } else {
            self.liveness.healths.lock().get(&id).copied()
        }
    }

    /// Logs the warning, unless it is the same as the last.
    pub(super) fn warn_once(&self, warning: String) {
        let mut last = self.last_warning.lock();
        if *last != warning {
            tracing::warn!("{warning}");
            *last = warning;
        }
    }

    /// Whether it answers, and takes what it is sent. Only the leader can tell.
    pub(super) fn is_following(&self, id: NodeId) -> bool {
        id == self.id || (self.has_heard(id) && self.health(id).is_none_or(|it| !it.is_refusing))
    }

    /// Whether it has lately answered Raft's heartbeat. Only the leader can tell.
    pub(super) fn has_heard(&self, id: NodeId) -> bool {
        let metrics = self.raft.metrics();
        let heard = metrics.borrow_watched().heartbeat.as_ref().and_then(|all| *all.get(&id)?);
        id == self.id || heard.is_some_and(|at| at.elapsed() < SILENCE)
    }

    /// The room of the voters that answer. Only the leader can tell.
    ///
    /// The store may grow only while it fits on each of them. But it may drain while a majority has
    /// room, so that one full disk does not stop the work. That node then falls behind, and counts as
    /// stopped: it gets no deletions, so to wait for its room could be to wait for ever.
    pub(super) fn cluster_headroom(&self) -> Headroom {
        let members = self.raft.metrics().borrow_watched().membership_config.clone();
        let answering = members.voter_ids().filter(|&id| self.is_following(id));
        let rooms = answering.filter_map(|id| Some(self.health(id)?.headroom)).collect_vec();
        let majority = members.voter_ids().count() / 2 + 1;
        let room = |class| {
            let needed = if class >= WriteClass::Drain { majority } else { rooms.len() };
            let largest = rooms.iter().map(|room| room.of(class)).k_largest(needed);
            largest.min().unwrap_or(u64::MAX)
        };
        Headroom(WriteClass::ALL.map(room)).min(self.space.own_headroom())
    }

    /// Reuses `connection` if it still goes to that member. `None` if there is no such member.
    pub(super) fn connection_to<'a>(
        &self,
        id: NodeId,
        connection: &'a mut Option<PeerConnection>,
    ) -> Option<&'a mut PeerConnection> {
        let members = self.raft.metrics().borrow_watched().membership_config.clone();
        let member = members.get_node(&id)?;
        if connection.as_ref().is_some_and(|open| {
            open.address != member.address || open.envelope.disk != Some(member.disk)
        }) {
            *connection = None;
        }
        Some(connection.get_or_insert_with(|| {
            PeerConnection::new(&self.network.security, &member.address, Some(member.disk))
        }))
    }

    /// Drops the log up to `last`, but stops short at what has been applied and checkpointed.
    pub(super) async fn purge_to(&self, last: u64) -> Result<()> {
        let covers =
            |it: &RaftMetrics<Types>| it.snapshot.is_some_and(|synced| synced.index >= last);
        if !covers(&self.metrics()) {
            self.raft.trigger().snapshot().await?;
            let _ = self.raft.wait(Some(TIMEOUT)).metrics(covers, "a checkpoint").await;
        }
        Ok(self.raft.trigger().purge_log(last).await?)
    }

    /// Passes the lead to the fit follower that lags least, which spares the others an election's
    /// wait. It does nothing if there is none, or if this node does not lead.
    pub(super) async fn hand_over(&self) {
        let report = self.report();
        // Nodes that are all full would pass the lead around, before each had heard from the others.
        let has_room = self.space.own_headroom().of(WriteClass::Drain) > 0;
        let is_fit = |id| {
            self.health(id).map_or(has_room, |it| {
                !it.is_loading && it.may_vote() && it.headroom.of(WriteClass::Drain) > 0
            })
        };
        let followers = report.nodes.iter().filter(|it| it.role == "follower" && is_fit(it.id));
        let lags = followers.filter_map(|it| match it.progress {
            Some((lag, true)) => Some((lag, it.id)),
            _ => None,
        });
        if let Some((_, successor)) = lags.min()
            && self.raft.trigger().transfer_leader(successor).await.is_ok()
        {
            let has_gone =
                |it: &RaftMetrics<Types>| it.current_leader.is_some_and(|id| id != self.id);
            let _ = self.raft.wait(Some(TIMEOUT)).metrics(has_gone, "a new leader").await;
        }
    }
}
