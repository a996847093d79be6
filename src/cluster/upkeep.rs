//! A node's standing tasks. Each returns only with a reason for the node to stop.

use super::peers::{Call, Pulse};
use super::touch::Health;
use super::{Node, NodeId};
use crate::runtime::Standing;
use anyhow::{Result, bail};
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::time::sleep;

const PULSE_PERIOD: Duration = Duration::from_millis(200);
const PULSE_PATIENCE: Duration = Duration::from_millis(700);
/// A node that has missed less than this catches up without a copy of the store.
const KEPT_LOG_BYTES: u64 = if cfg!(test) { 32 << 10 } else { 256 << 20 };
/// The most that is kept for a node that is answering, but behind.
const MAX_LOG_BYTES: u64 = 8 << 30;

/// Returns `Ok` once the node has been removed.
pub async fn run(
    node: &Node,
    founders: &BTreeMap<NodeId, String>,
    shown: &Mutex<Vec<Standing>>,
) -> Result<()> {
    let member = async {
        node.found(founders).await?;
        tidy(node).await
    };
    tokio::select! {
        failed = member => failed,
        failed = watch_core(node) => failed,
        removed = pulse(node, shown) => removed,
    }
}

/// openraft's core can die while the process lives on.
async fn watch_core(node: &Node) -> Result<()> {
    let mut metrics = node.raft.server_metrics();
    loop {
        node.touch.set_leading(metrics.borrow_watched().state == ServerState::Leader);
        if metrics.changed().await.is_err()
            || metrics.borrow_watched().state == ServerState::Shutdown
        {
            node.raft.metrics().borrow_watched().running_state.clone()?;
            bail!("Raft has stopped");
        }
    }
}

/// Tells the leader that this node is there, and learns whether it has a majority.
async fn pulse(node: &Node, shown: &Mutex<Vec<Standing>>) -> Result<()> {
    let (mut line, mut has_failed) = (None, false);
    loop {
        sleep(PULSE_PERIOD).await;
        let members = node.metrics().membership_config;
        *node.network.addresses.lock() =
            members.nodes().map(|(_, it)| (it.disk, it.address.clone())).collect();
        if node.leads_majority() || !node.touch.has_majority() {
            *shown.lock() = node.report().standings;
        }
        let (is_stuck, is_loading) = (node.touch.is_stuck(), node.touch.is_loading());
        node.raft.runtime_config().elect(!is_stuck && !is_loading);
        if node.leads_majority() {
            node.touch.note_majority();
            node.space.cluster_spare_bytes.store(node.least_spare_bytes(), Ordering::Relaxed);
            if is_stuck {
                tracing::warn!(
                    "the engine or the disk is stuck, so this node is giving up the lead"
                );
                node.hand_over().await;
            }
            continue;
        }
        // Its silence has the leader give its clients' jobs to others.
        if is_stuck {
            continue;
        }
        // A node that has been removed is told of no new leader, so it has to ask around.
        let metrics = node.metrics();
        let others =
            metrics.membership_config.nodes().map(|(&id, _)| id).filter(|&id| id != node.id);
        let anyone = fastrand::choice(others.collect::<Vec<_>>());
        let asked = metrics.current_leader.filter(|&id| id != node.id && !has_failed).or(anyone);
        let Some(line) = asked.and_then(|asked| node.line_to(asked, &mut line)) else { continue };
        let health = Health { spare_bytes: node.space.spare_bytes(), is_loading };
        let answer = line.call(&Call::Pulse(node.id, health), PULSE_PATIENCE).await.ok();
        has_failed = !matches!(answer, Some(Pulse::Leading(..))) && !has_failed;
        match answer {
            Some(Pulse::Leading(standings, spare_bytes)) => {
                node.space.cluster_spare_bytes.store(spare_bytes, Ordering::Relaxed);
                node.touch.note_majority();
                *shown.lock() = standings;
            }
            Some(Pulse::Removed) => return Ok(()),
            _ => {}
        }
    }
}

async fn tidy(node: &Node) -> Result<()> {
    loop {
        sleep(Duration::from_secs(1)).await;
        node.finish_amendment().await;
        purge(node).await?;
    }
}

async fn purge(node: &Node) -> Result<()> {
    let Some(surplus) = node.log.surplus(KEPT_LOG_BYTES) else { return Ok(()) };
    let metrics = node.metrics();
    let listening = metrics.replication.iter().flatten().filter(|(id, _)| node.has_heard(**id));
    let needed = listening.map(|(_, matched)| matched.map_or(0, |it| it.index)).min();
    // A node that is installing a snapshot answers nothing, and will need all that follows it.
    let needed = if node.network.is_copying() { Some(0) } else { needed };
    let last = surplus.min(needed.unwrap_or(surplus)).max(
        node.log
            .surplus(if node.space.spare_bytes() > 0 { MAX_LOG_BYTES } else { KEPT_LOG_BYTES })
            .unwrap_or(0),
    );
    if last > metrics.purged.map_or(0, |purged| purged.index) {
        node.purge_to(last).await?;
    }
    Ok(())
}
