//! The tasks that run for as long as a node does. Each returns only with a reason for it to stop.
//!
//! The heartbeat here is not Raft's, which goes from the leader to the followers. This one goes the
//! other way: it keeps the sender's node session alive, and its answer shows that a majority is there.

use super::liveness::Health;
use super::peers::{Call, Heartbeat};
use super::{Node, NodeId, retention};
use crate::queue::runtime::NodeStatus;
use crate::queue::store::WriteClass;
use anyhow::{Result, bail};
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const HEARTBEAT_PERIOD: Duration = Duration::from_millis(200);
/// While the leader waits for this node to catch up.
const QUICK_PERIOD: Duration = Duration::from_millis(20);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(700);
/// The seconds between two saves of what the nodes have acknowledged.
const SAVE_PERIOD: u64 = 5;

/// Returns `Ok` once the node has been removed. It keeps the members' statuses in `shown`.
pub async fn run(
    node: &Node,
    founders: &BTreeMap<NodeId, String>,
    shown: &Mutex<Vec<NodeStatus>>,
) -> Result<()> {
    let member = async {
        node.vet().await?;
        node.found(founders).await?;
        tidy(node).await
    };
    tokio::select! {
        failed = member => failed,
        failed = watch_core(node) => failed,
        removed = heartbeat(node, shown) => removed,
    }
}

/// openraft's core can die while the process lives on.
async fn watch_core(node: &Node) -> Result<()> {
    let mut metrics = node.raft.server_metrics();
    loop {
        node.liveness.set_leading(metrics.borrow_watched().state == ServerState::Leader);
        if metrics.changed().await.is_err()
            || metrics.borrow_watched().state == ServerState::Shutdown
        {
            node.raft.metrics().borrow_watched().running_state.clone()?;
            bail!("Raft has stopped");
        }
    }
}

/// Tells the leader that this node is there, and learns whether it has a majority.
async fn heartbeat(node: &Node, shown: &Mutex<Vec<NodeStatus>>) -> Result<()> {
    let mut connection = None;
    let mut skips_leader = false;
    let mut is_behind = false;
    loop {
        sleep(QUICK_PERIOD).await;
        if !is_behind {
            let _ = timeout(HEARTBEAT_PERIOD - QUICK_PERIOD, node.fell_behind.notified()).await;
        }
        if let Some(cause) = node.rollback_guard.divergence.get() {
            bail!("{cause}");
        }
        refresh(node, shown);
        let is_stuck = node.liveness.is_stuck();
        let health = node.own_health();
        is_behind = health.is_behind;
        node.raft
            .runtime_config()
            .elect(!is_stuck && !health.is_loading && node.rollback_guard.may_vote());
        if node.leads_majority() {
            keep_or_pass_lead(node, is_stuck, health).await;
            continue;
        }
        // Its silence has the leader give its clients' jobs to others.
        if is_stuck {
            continue;
        }
        let asked = whom_to_ask(node, skips_leader);
        let Some(connection) = asked.and_then(|asked| node.connection_to(asked, &mut connection))
        else {
            continue;
        };
        let answer =
            connection.call(&Call::Heartbeat(node.id, health), HEARTBEAT_TIMEOUT).await.ok();
        // While no leader answers, every other call goes to a member at random.
        skips_leader = !matches!(answer, Some(Heartbeat::Leading { .. })) && !skips_leader;
        match answer {
            Some(Heartbeat::Leading { nodes, headroom, acknowledged }) => {
                node.space.set_cluster_headroom(headroom);
                for (id, entry) in acknowledged.0 {
                    node.network.acknowledged.lock().raise(id, entry);
                }
                node.liveness.note_majority();
                *shown.lock() = nodes;
            }
            Some(Heartbeat::Removed) => return Ok(()),
            _ => {}
        }
    }
}

/// Copies out of Raft's metrics what the rest of the node goes by.
fn refresh(node: &Node, shown: &Mutex<Vec<NodeStatus>>) {
    let members = node.metrics().membership_config;
    *node.network.addresses.lock() =
        members.nodes().map(|(_, it)| (it.disk, it.address.clone())).collect();
    node.note_acknowledgements();
    // A follower that is in touch shows the leader's report instead.
    if node.leads_majority() || !node.liveness.has_majority() {
        *shown.lock() = node.report().nodes;
    }
}

/// What a leader does in place of a heartbeat.
async fn keep_or_pass_lead(node: &Node, is_stuck: bool, health: Health) {
    node.liveness.note_majority();
    node.space.set_cluster_headroom(node.cluster_headroom());
    if is_stuck {
        tracing::warn!("the engine or the disk is stuck, so this node is giving up the lead");
    }
    // A leader has to log every take and settlement, but a follower may fall behind.
    if is_stuck || health.headroom.of(WriteClass::Drain) == 0 {
        node.hand_over().await;
    }
}

/// The leader, or else any other member. A node that has been removed is told of no new leader, so
/// it has to ask around.
fn whom_to_ask(node: &Node, skips_leader: bool) -> Option<NodeId> {
    let metrics = node.metrics();
    let others = metrics.membership_config.nodes().map(|(&id, _)| id).filter(|&id| id != node.id);
    let anyone = fastrand::choice(others.collect::<Vec<_>>());
    metrics.current_leader.filter(|&id| id != node.id && !skips_leader).or(anyone)
}

/// The chores that can wait a second.
async fn tidy(node: &Node) -> Result<()> {
    let mut saved = node.network.acknowledged.lock().clone();
    for second in 0_u64.. {
        sleep(Duration::from_secs(1)).await;
        node.finish_member_change().await;
        node.activate_version().await;
        retention::purge(node).await?;
        if second.is_multiple_of(SAVE_PERIOD) {
            node.save_acknowledgements(&mut saved)?;
        }
    }
    Ok(())
}
