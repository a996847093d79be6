//! Deleting finished jobs once they have been kept long enough.
//!
//! For each queue and outcome, the index knows only a time that no kept job finished before. A
//! *sweep* reads the store's list of finished jobs from there, deletes those that are due, and
//! moves that time up to the first job that stays.
//!
//! A flow's jobs are kept from when the flow ends. Most flows end long before a sweep comes, so their
//! jobs are listed like any others. One that a sweep meets too soon is listed again, as of that end,
//! or else is *held* until then.

use super::{Change, Engine};
use crate::queue::job::{Job, Outcome, Progress, QueueName, Retention, Spec, Timestamp};
use crate::queue::store::{Fault, Records, Result, Store};
use std::sync::Arc;

/// Clients are served between ticks, so this bounds how long they wait behind a sweep.
const DELETES_PER_TICK: usize = 500;
/// Deletions that ran far ahead of the disk would make the next commit, and so every reply, slow.
const DELETES_PER_BATCH: usize = 4000;

impl<R: Store> Engine<R> {
    /// How a job that finishes in this way is kept. `None` if it is not kept at all.
    pub(super) fn retention_of(
        &self,
        spec: &Spec,
        outcome: Outcome,
        may_halt: bool,
    ) -> Option<Retention> {
        let halts = |strand: &Arc<str>| self.db.index.halts_on_dead(strand);
        if may_halt && outcome == Outcome::Dead && spec.strand.as_ref().is_some_and(halts) {
            Some(Retention::Halting)
        } else if self.db.index.keep(&spec.queue, outcome).is_none_or(|keep| !keep.is_zero()) {
            Some(Retention::FromFinish)
        } else {
            spec.member.as_ref().map(|_| Retention::AfterFlow)
        }
    }

    /// Deletes a job that is due or held, unless its flow has not been over for long enough.
    pub(super) fn retire(&mut self, now: Timestamp, job: &Job) -> Result<()> {
        let (Some(member), Some((outcome, _))) = (&job.spec.member, job.finished()) else {
            return self.apply(now, Change::Delete(job.id));
        };
        let ended_at = self.db.records.flow(&member.flow)?.and_then(|flow| flow.finished_at());
        let keep = self.db.index.keep(&job.spec.queue, outcome);
        let retention = match ended_at.filter(|_| !self.db.records.chores.is_reviving(&member.flow))
        {
            Some(at) if keep.is_some_and(|keep| keep.is_zero() || at.after(keep) <= now) => {
                return self.apply(now, Change::Delete(job.id));
            }
            Some(at) => Retention::From(at),
            None => Retention::AfterFlow,
        };
        self.apply(now, Change::Advance(job.id, Progress { retention, ..job.progress.clone() }))
    }

    /// Gives back to retention some of the dead jobs whose strands no longer halt.
    pub(super) fn lift_halts(&mut self, now: Timestamp) -> Result<()> {
        for _ in 0..DELETES_PER_TICK {
            let Some(id) = self.db.index.halts.lifted.pop_first() else { break };
            let progress =
                Progress { retention: Retention::FromFinish, ..self.stored(id)?.progress.clone() };
            self.apply(now, Change::Advance(id, progress))?;
        }
        Ok(())
    }

    pub(super) fn has_room_to_sweep(&self) -> bool {
        self.unsealed_deletes < DELETES_PER_BATCH
    }

    pub(super) fn run_sweeps(&mut self, now: Timestamp) -> Result<()> {
        let mut budget = DELETES_PER_TICK;
        while budget > 0
            && self.has_room_to_sweep()
            && !self.db.stagings.is_applying()
            && let Some((queue, outcome, oldest)) = self.db.index.first_sweep(now)
        {
            let work = self.sweep(now, queue, outcome, oldest)?;
            budget = budget.saturating_sub(work);
            self.unsealed_deletes += work;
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
        let keep = self.db.index.keep(&queue, outcome).unwrap_or(std::time::Duration::MAX);
        // Entries of jobs whose deletion is not committed yet come first, so look past them.
        let mut limit = DELETES_PER_TICK;
        let mut retired = 0;
        // A job that is listed again may come before those that were read.
        let mut earliest_relisted = Timestamp::INFINITY;
        loop {
            let entries = self.db.records.finished(&queue, outcome, from, limit)?;
            let is_all = entries.len() < limit;
            for (at, id) in entries {
                let is_listed = |job: &Arc<Job>| {
                    job.kept_from() == Some((outcome, at)) && job.spec.queue == queue
                };
                let Some(job) = self.db.records.get(id)?.filter(is_listed) else { continue };
                if at.after(keep) > now || retired == DELETES_PER_TICK {
                    let oldest = at.min(earliest_relisted);
                    self.apply(now, Change::Sweep { queue, outcome, oldest })?;
                    return Ok(retired.max(1));
                }
                self.retire(now, &job)?;
                retired += 1;
                if job.spec.member.is_some()
                    && let Some((_, at)) = self.db.records.get(id)?.and_then(|job| job.kept_from())
                {
                    earliest_relisted = earliest_relisted.min(at);
                }
            }
            match self.db.index.tally(&queue)[outcome].count {
                0 => return Ok(retired.max(1)),
                _ if is_all && earliest_relisted.is_finite() => {
                    self.apply(now, Change::Sweep { queue, outcome, oldest: earliest_relisted })?;
                    return Ok(retired);
                }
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
