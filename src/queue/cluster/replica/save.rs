//! Writes applied rounds to the store.
//!
//! The log already has them on disk, so a follower gathers several into a commit. Most jobs of a
//! queue that keeps up then come and go without a write.
//!
//! Each commit also stores how far the log has been applied. So whatever a crash leaves of the store
//! is as of some entry, and the log is applied again from the next.

use super::Replica;
use crate::queue::engine::IndexStates;
use crate::queue::policy::Policies;
use crate::queue::store::{Batch, Result, Snapshot};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A follower's clients wait while it commits.
const MAX_UNSAVED_BYTES: usize = 4 << 20;
const MAX_UNSAVED_TIME: Duration = Duration::from_millis(100);

/// A batch, and what is to be shown once it is in the store.
pub struct Sealed {
    batch: Arc<Batch>,
    index_states: IndexStates,
    users: Option<Policies>,
}

impl Sealed {
    pub fn writes(&self) -> usize {
        self.batch.writes()
    }
}

/// The rounds that a follower has applied to its engine alone.
pub struct Unsaved {
    pub bytes: usize,
    since: Instant,
}

impl Unsaved {
    pub fn new() -> Self {
        Self { bytes: 0, since: Instant::now() }
    }

    pub fn is_due(&self) -> bool {
        self.bytes > MAX_UNSAVED_BYTES || self.since.elapsed() > MAX_UNSAVED_TIME
    }
}

impl Replica {
    /// Takes all that the engine has changed since the last seal.
    pub(super) fn seal(&mut self) -> Sealed {
        self.unsaved = None;
        let batch = self.engine.seal(true);
        let index_states = self.engine.index_states(self.forwarder.wanted_views());
        let users = batch.changes_access().then(|| self.engine.server_policies().clone());
        Sealed { batch, index_states, users }
    }

    /// Gives the views as of the batch, if clients wanted any when it was sealed.
    pub(super) async fn save(
        &mut self,
        Sealed { batch, index_states, users }: Sealed,
    ) -> Result<Option<(IndexStates, Snapshot)>> {
        // After a restart, a round that was not written is applied again, to no effect.
        if batch.writes() > 0 {
            self.commit(batch.clone()).await?;
        }
        self.meters.count_batch(&batch);
        if let Some(users) = users {
            self.setup.users.send_replace(users);
        }
        Ok((!index_states.is_empty()).then(|| (index_states, self.setup.reader.snapshot())))
    }

    /// Saves the rounds that only the engine has, if there are any.
    pub(super) async fn save_followed(&mut self) -> Result<()> {
        if self.unsaved.is_some() {
            let sealed = self.seal();
            self.save(sealed).await?;
            self.engine.committed(self.setup.now());
        }
        Ok(())
    }

    /// A commit notes how far the log has been applied, so the store must have all of that.
    pub(super) fn wants_empty_commit(&self) -> bool {
        self.committer.wants_commit() && self.unsaved.is_none() && self.applied.last.is_some()
    }

    pub(super) async fn commit(&mut self, batch: Arc<Batch>) -> Result<()> {
        self.committer.writer().note_applied(&self.applied);
        if self.committer.start(batch)? { Ok(()) } else { self.committer.finished().await }
    }
}
