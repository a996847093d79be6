//! A transaction's writes until it commits, and the rows that they would leave.

use crate::engine::{Commit, Write};
use crate::job::{Epoch, Job, JobId, JobRow, Receipt, Timestamp};
use crate::policy::{Policy, PolicyKey};
use crate::query::Shadow;
use itertools::Itertools;
use rustc_hash::FxHashMap;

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

    /// Whether the job is one that it has enqueued.
    pub fn has_added(&self, id: JobId) -> bool {
        self.shadow.jobs.contains_key(&id) && !self.bases.contains_key(&id)
    }

    /// Whether it has written to any committed job.
    pub fn has_touched_any(&self) -> bool {
        !self.bases.is_empty()
    }

    fn show(&mut self, id: JobId, row: Option<JobRow>) {
        self.shadow.keys.extend(row.as_ref().and_then(|row| row.job.claim()).map(|key| (key, id)));
        self.shadow.jobs.insert(id, row);
    }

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
            Write::SetPolicy(ref key, ref policy) => {
                return drop(self.shadow.policies.insert(key.clone(), policy.clone()));
            }
            Write::Settle(Receipt { id, .. }, ref how) => {
                let Some(job) = current(id) else { return };
                // The commit draws the real jitter.
                let (progress, error) = how.outcome(job, *now, epoch, 0.5);
                let job = Job { progress, ..job.clone() };
                self.shadow.errors.extend(error.map(|error| ((id, error.sequence), error)));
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
        for index in 0..if has_touched { self.writes.len() } else { 0 } {
            if self.writes[index].0.job_id() == Some(id) {
                self.cast_shadow(index, epoch);
            }
        }
    }

    fn is_unnumbered(&self, index: usize) -> bool {
        matches!(&self.writes[index].0, Write::Insert(job) if job.id.is_none_or(|id| !self.shadow.jobs.contains_key(&id)))
    }

    /// How many ids the transaction needs before it can read its new jobs.
    pub fn unnumbered(&mut self) -> usize {
        let count =
            (self.numbered..self.writes.len()).filter(|&index| self.is_unnumbered(index)).count();
        self.numbered = if count == 0 { self.writes.len() } else { self.numbered };
        count
    }

    pub fn number(&mut self, mut next: JobId, epoch: Epoch) {
        for index in std::mem::replace(&mut self.numbered, self.writes.len())..self.writes.len() {
            if self.is_unnumbered(index)
                && let (Write::Insert(job), _) = &mut self.writes[index]
            {
                job.id.get_or_insert(next);
                next.0 += 1;
                self.cast_shadow(index, epoch);
            }
        }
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
        }
    }
}
