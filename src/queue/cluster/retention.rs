//! How much of its log a node keeps. It keeps all since its last checkpoint, and beyond that, what
//! spares another node a copy of the store, as far as its disk has room.

use super::Node;
use super::raft::segment_bytes;
use crate::queue::store::WriteClass;
use anyhow::Result;

/// A node that has missed less than this catches up without a copy of the store.
const MAX_KEPT_BYTES: u64 = if cfg!(test) { 32 << 10 } else { 256 << 20 };
/// The most that is kept for a node that is answering, but behind.
const MAX_LOG_BYTES: u64 = 8 << 30;
/// Bounds what a start has to apply again.
const MAX_UNCHECKPOINTED_BYTES: u64 = 64 << 20;

/// Asks for a checkpoint if one is due, and drops the part of the log that need not be kept.
pub async fn purge(node: &Node) -> Result<()> {
    let metrics = node.metrics();
    let spare_bytes = node.space.own_headroom().of(WriteClass::Enqueue);
    if node.log.surplus(MAX_UNCHECKPOINTED_BYTES) > metrics.snapshot.map(|last| last.index) {
        node.raft.trigger().snapshot().await?;
    }
    let least_bytes = segment_bytes(&node.directory);
    let kept_bytes =
        (node.directory.disk.size_bytes / 16).min(spare_bytes).max(least_bytes).min(MAX_KEPT_BYTES);
    let Some(surplus) = node.log.surplus(kept_bytes) else { return Ok(()) };

    let listening = metrics.replication.iter().flatten().filter(|(id, _)| node.has_heard(**id));
    let needed = listening.map(|(_, matched)| matched.map_or(0, |it| it.index)).min();
    // A node that is installing a snapshot answers nothing, and will need all that follows it.
    let needed = if node.network.is_copying() { Some(0) } else { needed };
    let most_bytes = (kept_bytes + least_bytes + spare_bytes).min(MAX_LOG_BYTES);
    // It keeps what a node that answers still needs, but never more than `most_bytes`.
    let last =
        surplus.min(needed.unwrap_or(surplus)).max(node.log.surplus(most_bytes).unwrap_or(0));
    if last > metrics.purged.map_or(0, |purged| purged.index) {
        node.purge_to(last).await?;
    }
    Ok(())
}
