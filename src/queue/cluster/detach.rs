//! Takes a store out of a cluster that has lost its majority.
//!
//! The store must end up with every confirmed write that its log holds. A write can be confirmed
//! before this node hears that it is, so the whole log is applied, committed or not. A detach that
//! is cut short at any step can be run again:
//!
//! | Step | After a crash |
//! |---|---|
//! | Note that it is detaching. | It cannot start as a node, whose store must hold only what the cluster has committed. |
//! | Apply the rest of the log, and checkpoint. | The log is still there, and the next run goes on from what the store has. |
//! | Remove the note of the node's identity. | It can start neither as a node nor as a single server. The next run skips the log. |
//! | Give the store a log of its own. | It is a single server's once this is done, and until then as above. |

use super::raft::{IDENTITY, Identity, RaftLog};
use super::replica::{Instruction, ReplicaConfig};
use super::rollback::RollbackGuard;
use super::start::Parts;
use crate::queue::store::{self, Log, Opened, files};
use anyhow::{Context, Result, ensure};
use openraft::storage::RaftLogReader;
use std::time::Duration;

/// The name of the note that a detach has begun. It goes with the node's log.
pub const DETACHING: &str = "DETACHING";

/// Makes a stopped node's store a single server's.
pub async fn detach(mut store: Opened) -> Result<()> {
    let folder = store.directory.log();
    let identity = store.directory.log().join(IDENTITY);
    if !identity.try_exists()? {
        store.writer.become_single()?;
        return Ok(store.writer.close()?);
    }
    let mut log = open_log(&store)
        .with_context(|| format!("to do without the log, delete {}", identity.display()))?;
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
        // A capture puts all that has been applied in the store.
        drop(machine.ask(Instruction::Capture).await?);
        ensure!(machine.store.checkpoint()?, "the disk has no room for a checkpoint");
        // From here on it can do without the log.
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

fn open_log(store: &Opened) -> store::Result<RaftLog> {
    let log = Log::open(&store.directory)?;
    if RollbackGuard::load(&log).is_ok_and(|(guard, _)| guard.owed().is_some()) {
        tracing::warn!("this is an older copy of the node, and lacks confirmed writes");
    }
    if let Some(identity) = log.note::<Identity>(IDENTITY)? {
        log.set_note(DETACHING, &identity)?;
    }
    RaftLog::new(log, store.reader.clone(), store.directory.clone())
}
