//! Unique keys: reserving them, and finding who holds them.
//!
//! A transaction reserves a key with the engine before it writes it, and waits if a rival has it.
//! The reply names the committed jobs that hold the key, and none can join them until the
//! transaction ends.

use super::Client;
use crate::queue::engine::{Command, Conflict, Reply, Reservation};
use crate::queue::job::{Job, JobId, JobRow, UniqueKey};
use crate::queue::{Error, Result};
use itertools::Itertools;

/// The key that an edit makes a job hold, if a user has written it. A revival writes none.
pub(super) fn newly_held(before: &Job, after: &Job) -> Option<UniqueKey> {
    let rule = |job: &Job| (job.spec.key(), job.spec.unique_while);
    after
        .held_key()
        .filter(|key| rule(before) != rule(after) && before.held_key().as_ref() != Some(key))
}

impl Client {
    /// Waits for rivals. Gives each key's committed holders.
    pub(super) async fn reserve_keys(
        &mut self,
        keys: Vec<UniqueKey>,
        skips_held: bool,
    ) -> Result<Vec<Vec<JobRow>>> {
        let before = self.transaction.reserved_keys;
        // A wait that fails may leave some of them reserved.
        self.transaction.reserved_keys += keys.len();
        match self.wait_for(Command::ReserveKeys(Reservation { keys, skips_held }), None).await? {
            (Reply::Reserved { holders, reserved }, _) => {
                // A cluster's new leader knows of none from before, but their release must be sent.
                self.transaction.reserved_keys = reserved.max(before.min(1));
                Ok(holders)
            }
            (Reply::Conflict(Conflict::Deadlock), _) => Err(Error::Deadlock),
            (Reply::Done, interruption) => Err(interruption.unwrap_or(Error::ClientGone)),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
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
