//! Unique keys: reserving them, and finding who holds them.
//!
//! A transaction reserves a key with the engine before it writes it, and waits if a rival has it.
//! The reply names the committed jobs that hold the key, and none can join them until the
//! transaction ends.

use super::{Client, View};
use crate::queue::engine::{Command, CommittedView, Conflict, Reply, Reservation};
use crate::queue::job::{Job, JobId, JobRow, UniqueKey};
use crate::queue::{Error, Result};
use itertools::Itertools;
use tokio::time::Instant;

/// The key that an edit makes a job hold, by writing it or by reviving the job.
pub(super) fn newly_held(before: &Job, after: &Job) -> Option<UniqueKey> {
    let rule = |job: &Job| (job.spec.key(), job.spec.unique_while);
    let is_revived = before.finished().is_some() && after.finished().is_none();
    let is_claimed = is_revived || rule(before) != rule(after);
    after.held_key().filter(|key| is_claimed && before.held_key().as_ref() != Some(key))
}

impl Client {
    /// Waits for rivals. Gives each key's committed holders, which must be as any `snapshot` has them.
    pub(super) async fn reserve_keys(
        &mut self,
        keys: Vec<UniqueKey>,
        skips_held: bool,
        snapshot: Option<CommittedView>,
    ) -> Result<Vec<Vec<JobRow>>> {
        let wanted = Reservation { keys, skips_held, jobs: Vec::new() };
        let mut holders = self.reserve(wanted, self.lock_deadline()).await?;
        if let Some(snapshot) = snapshot {
            self.check_visible(snapshot, &holders).await?;
        }
        for holder in holders.iter_mut().flatten() {
            self.note_asked_for(holder);
        }
        Ok(holders)
    }

    /// Waits for rivals, no longer than `until`.
    pub(super) async fn reserve(
        &mut self,
        wanted: Reservation,
        until: Option<Instant>,
    ) -> Result<Vec<Vec<JobRow>>> {
        let before = self.transaction.reserved_keys;
        // A wait that fails may leave some of them reserved.
        self.transaction.reserved_keys += wanted.keys.len() + wanted.jobs.len();
        match self.wait_for(Command::ReserveKeys(wanted), until).await? {
            (Reply::Reserved { holders, reserved }, _) => {
                // A cluster's new leader knows of none from before, but their release must be sent.
                self.transaction.reserved_keys = reserved.max(before.min(1));
                Ok(holders)
            }
            (Reply::Conflict(Conflict::Deadlock), _) => Err(Error::Deadlock),
            (Reply::Done, Some(interruption)) => Err(interruption),
            (Reply::Done, None) if self.interrupt().is_gone() => Err(Error::ClientGone),
            (Reply::Done, None) => Err(Error::LockTimedOut),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    /// Asking for a job calls off its late ack. That is a write, but not one that conflicts with the
    /// transaction that asked.
    fn note_asked_for(&mut self, holder: &mut JobRow) {
        let progress = &mut holder.job.progress;
        if progress.awaits_late_ack(self.queue.engine.epoch) {
            let revision = progress.revision;
            (progress.lapsed, progress.revision) = (None, revision + 1);
            self.note_own_change(revision, holder.clone());
        }
    }

    /// A repeatable transaction cannot skip or merge into a job that its snapshot does not have as
    /// it now is.
    pub(super) async fn check_visible(
        &self,
        snapshot: CommittedView,
        holders: &[Vec<JobRow>],
    ) -> Result<()> {
        let is_own = |row: &&JobRow| self.transaction.draft.shadow().jobs.contains_key(&row.job.id);
        let others = holders.iter().flatten().filter(|row| !is_own(row));
        let versions = others.map(|row| (row.job.id, row.version())).collect_vec();
        if versions.is_empty() {
            return Ok(());
        }
        let view = View::committed(snapshot, &self.queue.engine);
        super::off_loop(move || {
            for (id, version) in versions {
                if view.job(id, &[])?.is_none_or(|seen| seen.version() != version) {
                    return Err(Error::ConcurrentUpdate);
                }
            }
            Ok(())
        })
        .await
    }

    /// Those who hold a key as the transaction sees them, in order of id.
    pub(super) fn holders(&self, key: &UniqueKey, committed: Vec<JobRow>) -> Vec<JobRow> {
        let (draft, shadow) = (&self.transaction.draft, self.transaction.draft.shadow());
        let holds = |job: &Job| job.held_key().as_ref() == Some(key);
        // The transaction's own row decides, unless a rival has since given the key or taken it.
        let held_before = |id| draft.base(id).is_some_and(holds);
        let is_lost = |id| held_before(id) && committed.iter().all(|row| row.job.id != id);
        let ids = shadow.keys.range((key.clone(), JobId(0))..=(key.clone(), JobId(JobId::LIMIT)));
        let own =
            ids.filter(|&&(_, id)| !is_lost(id)).filter_map(|(_, id)| shadow.jobs.get(id)?.clone());
        let mut holders = own.filter(|row| holds(&row.job)).collect_vec();
        holders.extend(committed.into_iter().filter(|row| !held_before(row.job.id)));
        holders.sort_by_key(|row| row.job.id);
        holders
    }
}
