//! Deleting finished jobs once they have been kept long enough.
//!
//! For each queue and outcome, the index knows only a time that no kept job finished before. A
//! *sweep* reads the store's list of finished jobs from there, deletes those that have expired, and
//! moves that time up to the first job that stays.

use super::{Change, Engine};
use crate::queue::job::{Outcome, Phase, Progress, QueueName, Timestamp};
use crate::queue::store::{Fault, Records, Result};

/// Clients are served between ticks, so this bounds how long they wait behind a sweep.
const DELETES_PER_TICK: usize = 500;
/// Deletions that ran far ahead of the disk would make the next commit, and so every reply, slow.
const DELETES_PER_BATCH: usize = 4000;

impl<R: Records> Engine<R> {
    /// False for a job that has finished in a way that is not kept at all.
    pub(super) fn is_kept(&self, queue: &QueueName, progress: &Progress) -> bool {
        match progress.phase {
            Phase::Finished { outcome, .. } => {
                self.index.keep(queue, outcome).is_none_or(|k| !k.is_zero())
            }
            _ => true,
        }
    }

    pub(super) fn next_expiry(&self) -> Option<Timestamp> {
        self.index.next_expiry().filter(|_| self.unsealed_expiries < DELETES_PER_BATCH)
    }

    pub(super) fn delete_expired(&mut self, now: Timestamp) -> Result<()> {
        let mut budget = DELETES_PER_TICK;
        while budget > 0
            && self.next_expiry().is_some()
            && let Some((queue, outcome, oldest)) = self.index.first_expired(now)
        {
            let work = self.sweep(now, queue, outcome, oldest)?;
            budget = budget.saturating_sub(work);
            self.unsealed_expiries += work;
        }
        Ok(())
    }

    /// Deletes the oldest kept jobs of one queue and outcome, and returns how much work that was.
    fn sweep(
        &mut self,
        now: Timestamp,
        queue: QueueName,
        outcome: Outcome,
        from: Timestamp,
    ) -> Result<usize> {
        let keep = self.index.keep(&queue, outcome).unwrap_or(std::time::Duration::MAX);
        // Entries of jobs whose deletion is not committed yet come first, so look past them.
        let mut limit = DELETES_PER_TICK;
        let mut deleted = 0;
        loop {
            let entries = self.records.finished(&queue, outcome, from, limit)?;
            let is_all = entries.len() < limit;
            for (at, id) in entries {
                let job = self.records.get(id)?;
                if !job.is_some_and(|job| {
                    job.finished() == Some((outcome, at)) && job.spec.queue == queue
                }) {
                    continue;
                }
                if at.after(keep) > now || deleted == DELETES_PER_TICK {
                    self.apply(now, Change::Sweep { queue, outcome, oldest: at })?;
                    return Ok(deleted.max(1));
                }
                self.apply(now, Change::Delete(id))?;
                deleted += 1;
            }
            match self.index.tally(&queue)[outcome].count {
                0 => return Ok(deleted.max(1)),
                count if is_all => {
                    let queue = queue.as_str();
                    return Err(Fault::Damaged(format!(
                        "{count} finished jobs of queue {queue:?} are missing"
                    )));
                }
                _ => limit *= 2,
            }
        }
    }
}
