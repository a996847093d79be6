//! Decides where a commit runs: on the event loop when that is quicker, or else on a thread.

use crate::queue::store::{Batch, Fault, Result, Writer};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinHandle;

/// A smaller commit costs less than a hand-off to another thread. A larger one overlaps the
/// engine's work on the next batch.
const MAX_INLINE_WRITES: usize = 63;
/// A batch this large shows that there are other clients to serve while the disk syncs.
const MAX_INLINE_SYNCED_WRITES: usize = 8;
/// A commit that took longer would have held up every connection.
const QUICK: Duration = Duration::from_millis(1);
/// After a slow commit, this many must be quick before one runs on the event loop again.
const PROBATION_COMMITS: u32 = 4;

/// Owns the store's writer, and runs one commit at a time.
pub struct Committer {
    /// Away while a commit is running.
    writer: Option<Writer>,
    running: Option<JoinHandle<(Writer, Result<Duration>)>>,
    probation: Probation,
    /// Whether the commit that was started last asked for a sync.
    running_sync: bool,
}

/// How many more quick commits are needed before one runs on the event loop.
struct Probation {
    without_sync: u32,
    with_sync: u32,
}

impl Probation {
    fn of(&mut self, sync: bool) -> &mut u32 {
        if sync { &mut self.with_sync } else { &mut self.without_sync }
    }
}

impl Committer {
    pub fn new(writer: Writer) -> Self {
        // Nothing is known yet of how long this disk takes to sync.
        let probation = Probation { without_sync: 0, with_sync: 1 };
        Self { writer: Some(writer), running: None, probation, running_sync: false }
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    /// Whether even an empty batch should be committed. Never, while a commit is running.
    pub fn wants_commit(&self) -> bool {
        self.writer.as_ref().is_some_and(Writer::wants_commit)
    }

    /// Returns true if the batch is committed already. If not, await [`Self::finished`].
    pub fn start(&mut self, batch: Arc<Batch>) -> Result<bool> {
        let Some(mut writer) = self.writer.take() else { unreachable!("two commits at once") };
        self.running_sync = batch.sync;
        let max_writes = if batch.sync { MAX_INLINE_SYNCED_WRITES } else { MAX_INLINE_WRITES };
        // A sync with nothing to write is of what earlier commits left, which may be a lot.
        let is_small = (1..=max_writes).contains(&batch.writes());
        if is_small && *self.probation.of(batch.sync) == 0 && !writer.may_be_slow(&batch) {
            let took = writer.commit(&batch)?;
            self.note_finished(writer, took);
            return Ok(true);
        }
        self.running = Some(tokio::task::spawn_blocking(move || {
            let took = writer.commit(&batch);
            (writer, took)
        }));
        Ok(false)
    }

    /// Never returns while no commit is running. Safe to cancel.
    pub async fn finished(&mut self) -> Result<()> {
        let Some(running) = &mut self.running else { return std::future::pending().await };
        let joined = running.await;
        self.running = None;
        let (writer, took) = joined.map_err(|cause| Fault::Store(cause.to_string()))?;
        self.note_finished(writer, took?);
        Ok(())
    }

    fn note_finished(&mut self, writer: Writer, took: Duration) {
        self.writer = Some(writer);
        let probation = self.probation.of(self.running_sync);
        *probation = if took > QUICK { PROBATION_COMMITS } else { probation.saturating_sub(1) };
    }

    /// No commit may be running.
    pub fn writer(&mut self) -> &mut Writer {
        self.writer.as_mut().unwrap_or_else(|| unreachable!("a commit is running"))
    }

    /// Does slow work with the writer on another thread.
    pub async fn run(
        &mut self,
        work: impl FnOnce(&mut Writer) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let Some(mut writer) = self.writer.take() else { unreachable!("a commit is running") };
        self.running = Some(tokio::task::spawn_blocking(move || {
            let done = work(&mut writer).map(|()| Duration::ZERO);
            (writer, done)
        }));
        self.finished().await
    }

    pub fn close(self) -> Result<()> {
        self.writer.map_or(Ok(()), Writer::close)
    }
}
