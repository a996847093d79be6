//! The task that owns the engine. It drains the inbox, commits one batch, and only then replies.
//!
//! No timer holds a batch back. While one commits the next gathers, so they grow with the load.

use super::committer::Committer;
use super::{Clock, Request, Rounds, Space};
use crate::queue::job::Timestamp;
use crate::queue::store::{Batch, Reader, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::Instant;

/// The clock can be set forward during a sleep, so none is longer than this.
pub(super) const MAX_SLEEP: Duration = Duration::from_secs(1);
/// How soon it looks again at a store, or a node, that work is waiting for.
pub const LAG_POLL_PERIOD: Duration = Duration::from_millis(5);
pub const MAX_REQUESTS_PER_TURN: usize = 1024;
/// Freeing a batch of more jobs than this would hold up the event loop.
const MAX_FREED_INLINE: usize = 5000;

/// A single server's loop, which gives its rounds a clock and a disk.
pub struct Driver {
    clock: Clock,
    rounds: Rounds<Reader>,
    committer: Committer,
    reader: Reader,
    space: Arc<Space>,
    /// The batch that is committing, if it is to be freed on another thread.
    large_batch: Option<Arc<Batch>>,
}

impl Driver {
    pub fn new(
        clock: Clock,
        rounds: Rounds<Reader>,
        committer: Committer,
        reader: Reader,
        space: Arc<Space>,
    ) -> Self {
        Self { clock, rounds, committer, reader, space, large_batch: None }
    }

    /// After a stop, it commits what has been handled, and dismisses what is left in the inbox.
    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Request>) -> Result<()> {
        let mut requests = Vec::new();
        let mut alarm = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        while !self.rounds.stopping || self.committer.is_busy() {
            let is_lagging = self.reader.is_lagging();
            self.rounds.set_store_lagging(is_lagging);
            let longest = if is_lagging { LAG_POLL_PERIOD } else { MAX_SLEEP };
            let until_tick =
                self.rounds.next_tick().map_or(longest, |tick| tick.since(self.clock.now()));
            if until_tick.is_zero() {
                // In a burst the last commit is always done by now, so nothing below would wait.
                tokio::task::yield_now().await;
            }
            let wake_at = Instant::now() + until_tick.min(longest);
            // Resetting the timer costs more than waking early for nothing.
            if alarm.is_elapsed() || wake_at < alarm.deadline() {
                alarm.as_mut().reset(wake_at);
            }
            tokio::select! {
                biased;
                committed = self.committer.finished() => {
                    committed?;
                    self.release();
                }
                _ = inbox.recv_many(&mut requests, MAX_REQUESTS_PER_TURN), if !self.rounds.stopping => {}
                () = &mut alarm => {}
            }
            let (now, step) = self.clock.take_step();
            if let Some(step) = step {
                self.rounds.step_clock(now, step)?;
            }
            self.rounds.set_headroom(now, self.space.headroom())?;
            self.rounds.turn(now, &mut requests)?;
            if !self.committer.is_busy() {
                self.commit(now)?;
            }
        }
        inbox.close();
        // These are dismissed, but a fault among them is still reported.
        requests.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
        self.rounds.turn(self.clock.now(), &mut requests)?;
        self.committer.close()
    }

    /// Seals the open round, and starts its commit. No other may be running.
    fn commit(&mut self, now: Timestamp) -> Result<()> {
        let batch = self.rounds.seal(now);
        let is_wanted = self.committer.wants_commit() && !self.rounds.stopping;
        let is_empty = !batch.sync && batch.writes() == 0 && !is_wanted;
        self.large_batch = (batch.jobs() > MAX_FREED_INLINE).then(|| batch.clone());
        if is_empty || self.committer.start(batch)? {
            self.release();
        }
        Ok(())
    }

    fn release(&mut self) {
        self.rounds.release(self.clock.now(), || self.reader.snapshot());
        if let Some(batch) = self.large_batch.take() {
            tokio::task::spawn_blocking(|| drop(batch));
        }
        if let Some(remains) = self.rounds.take_remains() {
            tokio::task::spawn_blocking(|| drop(remains));
        }
    }
}
