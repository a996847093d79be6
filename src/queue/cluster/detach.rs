//! Takes a store out of a cluster that has lost its majority.

use super::raft::{IDENTITY, RaftLog};
use super::replica::{Instruction, ReplicaConfig};
use super::rollback::RollbackGuard;
use super::start::Parts;
use crate::queue::store::{Log, Opened, files};
use anyhow::{Context, Result, ensure};
use openraft::storage::RaftLogReader;
use std::time::Duration;

/// Applies the whole log first, as a write can be confirmed before this node hears that it is.
/// It can be run again if it is cut short.
pub async fn detach(mut store: Opened) -> Result<()> {
    let (folder, identity) = (store.directory.log(), store.directory.log().join(IDENTITY));
    if !identity.try_exists()? {
        store.writer.become_single()?;
        return Ok(store.writer.close()?);
    }
    let log = Log::open(&store.directory).and_then(|log| {
        if RollbackGuard::load(&log)
            .is_ok_and(|(rollback_guard, _)| rollback_guard.owed().is_some())
        {
            tracing::warn!("this is an older copy of the node, and lacks confirmed writes");
        }
        RaftLog::new(log, store.reader.clone(), store.directory.clone())
    });
    let mut log =
        log.with_context(|| format!("to do without the log, delete {}", identity.display()))?;
    let (parts, replica) = Parts::new(0, Duration::ZERO, store, ReplicaConfig::idle())?;
    let machine = parts.machine.clone();
    let mut next = machine.applied.borrow().last.map_or(0, |last| last.index + 1);
    let apply = async {
        loop {
            let entries = log.limited_get_log_entries(next, u64::MAX).await?;
            let Some(last) = entries.last() else { break };
            next = last.log_id.index + 1;
            for entry in entries {
                machine.ask(|done| Instruction::Apply(entry, done)).await?;
            }
        }
        // From here on it can do without the log, and can never be a member again.
        drop(machine.ask(Instruction::Capture).await?);
        ensure!(machine.store.checkpoint()?, "the disk has no room for a checkpoint");
        std::fs::remove_file(&identity)?;
        files::sync_folder(&folder)?;
        let _ = machine.instructions.send(Instruction::Detach);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        stopped = replica => Ok(stopped.map(drop)?),
        failed = apply => failed,
    }
}
