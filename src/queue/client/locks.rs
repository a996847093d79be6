//! Locks on jobs, which a transaction takes only if it asks. Until it ends, other clients' edits and
//! locks of those jobs wait, and no worker is given them. A worker that has one can still settle it.

use super::{Client, JOBS_PER_COMMAND};
use crate::queue::engine::{Command, Conflict, Reply, Reservation};
use crate::queue::job::{IdSet, JobId};
use crate::queue::policy::Role;
use crate::queue::{Error, Result};
use tokio::time::Instant;

/// Each lock costs the engine about 60 bytes, and each call takes time for all that are held.
pub const MAX_LOCKED_JOBS: usize = 100_000;

impl Client {
    /// The jobs may have changed by the time that it returns, so read them again. A repeatable
    /// transaction cannot, and fails if they have. Unless it `may_wait`, a rival's lock is an error.
    pub async fn lock_jobs(&mut self, ids: &[JobId], may_wait: bool) -> Result<()> {
        self.require_to_write(Role::Operator)?;
        if ids.len() > MAX_LOCKED_JOBS {
            return Err(Error::TooManyLocks);
        }
        self.wait_for_restore().await?;
        self.begin();
        self.reserve_jobs(ids, if may_wait { self.lock_deadline() } else { Some(Instant::now()) })
            .await?;
        if self.transaction.reserved_keys > MAX_LOCKED_JOBS {
            return Err(Error::TooManyLocks);
        }
        if let Some(snapshot) = self.transaction.view.clone() {
            for some in ids.chunks(JOBS_PER_COMMAND) {
                let latest = self.read_latest(some.to_vec(), Vec::new()).await?;
                let added = some.iter().filter(|&&id| self.transaction.draft.has_added(id));
                if latest.len() + added.count() < some.len() {
                    return Err(Error::ConcurrentUpdate);
                }
                self.check_visible(snapshot.clone(), &[latest]).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn reserve_jobs(
        &mut self,
        ids: &[JobId],
        until: Option<Instant>,
    ) -> Result<()> {
        let wanted = Reservation { keys: Vec::new(), skips_held: false, jobs: ids.to_vec() };
        self.reserve(wanted, until).await.map(drop)
    }

    /// Those of the jobs that other transactions have locked.
    pub(super) async fn locked_among(&self, ids: IdSet) -> Result<Vec<JobId>> {
        match self.attachment.ask(Command::CheckLocks(ids)).await? {
            Reply::Conflict(Conflict::Locked(ids)) => Ok(ids),
            _ => Ok(Vec::new()),
        }
    }
}
