//! A transaction's writes until it commits, and the rows that they would leave.

use super::{JOBS_PER_COMMAND, staging};
use crate::queue::engine::{Circumstances, Commit, Write};
use crate::queue::job::{Epoch, Job, JobError, JobId, JobRow, Receipt, Spec, Timestamp, UniqueKey};
use crate::queue::policy::{Policies, Policy, PolicyKey};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A flow, and a signal of it.
type SignalName = (Arc<str>, Arc<str>);

/// Rows as a transaction has left them, where `None` is deleted. It lies over the committed rows,
/// and is free to clone.
#[derive(Clone, Default)]
pub struct Shadow {
    pub jobs: imbl::OrdMap<JobId, Option<JobRow>>,
    pub errors: imbl::OrdMap<(JobId, u32), JobError>,
    /// Each key that one of `jobs` has had in the transaction, which it may have lost since.
    pub keys: imbl::OrdSet<(UniqueKey, JobId)>,
    pub policies: imbl::OrdMap<PolicyKey, Option<Policy>>,
    /// With their results.
    pub signals: imbl::OrdMap<SignalName, Option<Arc<str>>>,
}

impl Shadow {
    /// The committed policies, with the transaction's changes.
    pub fn over(&self, committed: &Policies) -> Policies {
        let mut policies = committed.clone();
        for (key, policy) in &self.policies {
            policies.set(key.clone(), policy.clone());
        }
        policies
    }
}

/// The writes of an open transaction. A new job gets its id only when something needs to show it,
/// as that takes a trip to the engine.
#[derive(Default)]
pub struct Draft {
    writes: Vec<(Write, Timestamp)>,
    bytes: usize,
    /// The committed rows that writes were based on.
    bases: FxHashMap<JobId, JobRow>,
    policy_bases: imbl::OrdMap<PolicyKey, Option<Policy>>,
    /// It lacks the new jobs from `numbered` on that have no id yet.
    shadow: Shadow,
    numbered: usize,
    /// A receipt that the transaction tried to settle, and found stale.
    pub stale: Option<Receipt>,
}

/// A point that a draft can go back to.
#[derive(Clone)]
pub struct Mark {
    shadow: Shadow,
    policy_bases: imbl::OrdMap<PolicyKey, Option<Policy>>,
    numbered: usize,
    writes: usize,
    bytes: usize,
    stale: Option<Receipt>,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.stale.is_none()
    }

    pub fn shadow(&self) -> &Shadow {
        &self.shadow
    }

    /// `seen` is the row that the write acts on, unless it is an insert.
    pub fn push(&mut self, write: Write, seen: Option<JobRow>, now: Timestamp, epoch: Epoch) {
        self.bytes += write.weight_bytes() + seen.as_ref().map_or(0, |row| row.job.weight_bytes());
        if let Some(row) = seen.filter(|row| !self.shadow.jobs.contains_key(&row.job.id)) {
            self.bases.insert(row.job.id, row);
        }
        self.writes.push((write, now));
        self.cast_shadow(self.writes.len() - 1, epoch);
    }

    /// Makes the commit fail unless the policy is still as the transaction first saw it.
    pub fn depend_on(&mut self, key: &PolicyKey, seen: Option<&Policy>) {
        if !self.shadow.policies.contains_key(key) && !self.policy_bases.contains_key(key) {
            self.policy_bases.insert(key.clone(), seen.cloned());
        }
    }

    pub fn is_large(&self) -> bool {
        staging::is_large(self.writes.len(), self.bytes)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many rows of `job_errors` go with the jobs that it deletes.
    pub fn deleted_errors(&self) -> u64 {
        let deleted = self.writes.iter().filter_map(|(write, _)| match write {
            Write::Delete(id) => self.bases.get(id),
            _ => None,
        });
        deleted.map(|row| u64::from(row.job.progress.errors)).sum()
    }

    /// How many of a flow's jobs it deletes before it adds any. If that is all, the flow starts afresh.
    pub fn deletions_from(&self, flow: &str) -> u64 {
        if self.bases.is_empty() {
            return 0;
        }
        let is_member = |spec: &Spec| spec.member.as_ref().is_some_and(|it| *it.flow == *flow);
        let mut count = 0;
        for (write, _) in &self.writes {
            match write {
                Write::Insert(job) if is_member(&job.spec) => break,
                Write::Delete(id) if self.base(*id).is_some_and(|job| is_member(&job.spec)) => {
                    count += 1
                }
                _ => {}
            }
        }
        count
    }

    /// Whether the job is one that it has enqueued.
    pub fn has_added(&self, id: JobId) -> bool {
        self.shadow.jobs.contains_key(&id) && !self.bases.contains_key(&id)
    }

    /// Whether it has written to any committed job.
    pub fn has_touched_any(&self) -> bool {
        !self.bases.is_empty()
    }

    fn show(&mut self, id: JobId, row: Option<JobRow>) {
        if let Some(key) = row.as_ref().and_then(|row| row.job.claim()) {
            self.shadow.keys.insert((key, id));
        }
        self.shadow.jobs.insert(id, row);
    }

    /// Shows the effect of the write at `index`.
    fn cast_shadow(&mut self, index: usize, epoch: Epoch) {
        let (write, now) = &self.writes[index];
        let current = |id| {
            self.shadow
                .jobs
                .get(&id)
                .map_or(self.bases.get(&id), Option::as_ref)
                .map(|row| &row.job)
        };
        let (id, job) = match *write {
            Write::Insert(ref job) => match job.id {
                Some(id) => (id, Some(job.clone().into_job(id))),
                None => return,
            },
            Write::Edit(id, ref edit) => (id, current(id).map(|job| edit.applied_to(job, *now))),
            Write::Delete(id) => (id, None),
            Write::Audit { .. } => return,
            Write::SetPolicy(ref key, ref policy) => {
                self.shadow.policies.insert(key.clone(), policy.clone());
                return;
            }
            Write::Signal(ref signal) => {
                let key = (signal.flow.clone(), signal.step.clone());
                self.shadow.signals.insert(key, signal.result.clone());
                return;
            }
            Write::Settle(Receipt { id, .. }, ref how) => {
                let Some(job) = current(id) else { return };
                // The commit draws the real jitter.
                let circumstances = Circumstances { now: *now, epoch, chance: 0.5, is_alone: true };
                let (progress, error) = how.outcome(job, circumstances);
                let job = Job { progress, ..job.clone() };
                if let Some(error) = error {
                    self.shadow.errors.insert((id, error.sequence), error);
                }
                (id, Some(job))
            }
        };
        self.show(id, job.map(|job| JobRow::at(job, *now)));
    }

    /// A job that it has touched, as it found it.
    pub fn base(&self, id: JobId) -> Option<&Job> {
        self.bases.get(&id).filter(|_| self.has_touched(id)).map(|row| &row.job)
    }

    /// Whether it has written to a committed job.
    pub fn has_touched(&self, id: JobId) -> bool {
        self.bases.contains_key(&id) && self.shadow.jobs.contains_key(&id)
    }

    /// Notes the transaction's own take or touch, which acts at once and is no rival's change.
    /// `revision` is the job's just before it.
    pub fn rebase(&mut self, revision: u64, row: JobRow, epoch: Epoch) {
        let id = row.job.id;
        let has_touched = self.has_touched(id);
        if has_touched && self.bases[&id].job.progress.revision != revision {
            return;
        }
        self.show(id, Some(row.clone()));
        self.bases.insert(id, row);
        if !has_touched {
            return;
        }
        for index in 0..self.writes.len() {
            if self.writes[index].0.job_id() == Some(id) {
                self.cast_shadow(index, epoch);
            }
        }
    }

    fn is_unnumbered(&self, index: usize) -> bool {
        let (Write::Insert(job), _) = &self.writes[index] else { return false };
        // After a rollback to a savepoint, a job may have its id and be missing from the shadow.
        job.id.is_none_or(|id| !self.shadow.jobs.contains_key(&id))
    }

    /// How many ids the transaction needs before it can read its new jobs.
    pub fn unnumbered(&mut self) -> usize {
        let count =
            (self.numbered..self.writes.len()).filter(|&index| self.is_unnumbered(index)).count();
        if count == 0 {
            self.numbered = self.writes.len();
        }
        count
    }

    /// Gives ids from `next` on to the first jobs that need one. Returns whether that was all.
    pub fn number_some(&mut self, next: &mut JobId, epoch: Epoch) -> bool {
        let end = self.writes.len().min(self.numbered + JOBS_PER_COMMAND);
        for index in std::mem::replace(&mut self.numbered, end)..end {
            if self.is_unnumbered(index)
                && let (Write::Insert(job), _) = &mut self.writes[index]
            {
                job.id.get_or_insert(*next);
                next.0 += 1;
                self.cast_shadow(index, epoch);
            }
        }
        end == self.writes.len()
    }

    pub fn mark(&self) -> Mark {
        let Self { bytes, stale, numbered, .. } = *self;
        Mark {
            shadow: self.shadow.clone(),
            policy_bases: self.policy_bases.clone(),
            numbered,
            writes: self.writes.len(),
            bytes,
            stale,
        }
    }

    pub fn rewind(&mut self, mark: Mark) {
        self.writes.truncate(mark.writes);
        self.policy_bases = mark.policy_bases;
        (self.shadow, self.numbered, self.bytes, self.stale) =
            (mark.shadow, mark.numbered, mark.bytes, mark.stale);
    }

    pub fn into_commit(self, durable: bool) -> Commit {
        let edited = self.writes.iter().filter_map(|(write, _)| match write {
            Write::Edit(id, _) | Write::Delete(id) => Some(*id),
            _ => None,
        });
        let expected =
            edited.unique().filter_map(|id| Some((id, self.bases.get(&id)?.version()))).collect();
        Commit {
            writes: self.writes.into_iter().map(|(write, _)| write).collect(),
            expected,
            expected_policies: self.policy_bases.into_iter().collect(),
            durable,
            pieces: 0,
        }
    }
}
