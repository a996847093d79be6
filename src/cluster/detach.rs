//! Takes a store out of a cluster that has lost its majority.

use super::raft::RaftLog;
use super::replica::{Order, Tuning};
use super::start::Parts;
use crate::store::{Log, Opened};
use anyhow::{Context, Result};
use futures::TryStreamExt;
use openraft::storage::RaftLogReader;
use std::time::Duration;

/// Applies the whole log first, as a write can be confirmed before this node hears that it is.
/// It can be run again if it is cut short.
pub async fn detach(mut store: Opened) -> Result<()> {
    let (folder, identity) = (store.directory.log(), store.directory.log().join("NODE"));
    if !identity.try_exists()? {
        store.writer.forget_applied();
        return Ok(store.writer.close()?);
    }
    let log = Log::open(&folder).and_then(|log| RaftLog::new(log, store.reader.clone()));
    let mut log =
        log.with_context(|| format!("to do without the log, delete {}", identity.display()))?;
    let (parts, replica) = Parts::new(0, Duration::ZERO, store, Tuning::idle())?;
    let machine = &parts.machine;
    let next = machine.applied.borrow().last.map_or(0, |last| last.index + 1);
    let apply = async {
        let entries = log.entries_stream(next..).await;
        entries.try_for_each(|entry| machine.ask(|done| Order::Apply(entry, done))).await?;
        drop(machine.ask(|to| Order::Capture(true, to)).await?);
        std::fs::remove_file(&identity)?;
        std::fs::File::open(&folder)?.sync_all()?;
        let _ = machine.orders.send(Order::Detach);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        stopped = replica => Ok(stopped.map(drop)?),
        failed = apply => failed,
    }
}
