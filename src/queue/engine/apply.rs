//! The only place where jobs change. It follows a change and makes no decision.
//!
//! A leader and its followers run this same code on the same changes, which is what keeps them
//! alike. Each write of a job moves it in the index and in its holder's holdings too, so those
//! never disagree with the records.

use super::index::Node;
use super::{Change, Engine, ReplicaRole};
use crate::queue::job::{Delivery, Job, JobId, Timestamp};
use crate::queue::store::{Fault, FlowChange, Result, Store};
use std::sync::Arc;

impl<R: Store> Engine<R> {
    pub(super) fn apply(&mut self, now: Timestamp, change: Change) -> Result<()> {
        // `apply_take` notes its own change, as it is also called directly.
        if !matches!(change, Change::Take(..) | Change::Enter(_)) {
            self.note_change(|| change.clone());
        }
        match change {
            Change::Enter(database) => {
                if !self.enter(database) {
                    return Err(Fault::Damaged(format!("database {} is missing", database.0)));
                }
            }
            Change::Audit(row) => self.db.records.add_audit(row),
            Change::Insert(job) => self.replace(now, job.id, None, Some(job))?,
            Change::Take(id, delivery) => {
                self.apply_take(now, id, delivery)?;
            }
            Change::Advance(id, progress) => {
                let before = self.stored(id)?;
                let after = Job { id, spec: before.spec.clone(), progress };
                self.replace(now, id, Some(before), Some(after))?;
            }
            Change::Edit(job) => {
                let before = self.stored(job.id)?;
                self.replace(now, job.id, Some(before), Some(job))?;
            }
            Change::Delete(id) => {
                let before = self.stored(id)?;
                self.replace(now, id, Some(before), None)?;
            }
            Change::LogError(error) => self.db.records.write_error(error),
            Change::Count(period, activity) => self.db.records.add_history(period, activity),
            Change::SetPolicy(key, policy) => {
                self.follow_policy(now, self.policies().get(&key).cloned(), policy.as_ref());
                self.db.records.write_policy(key.clone(), policy.clone());
                self.db.index.set_policy(now, key, policy);
            }
            Change::RecentTakes(subject, at, takes) => {
                self.db.index.set_recent_takes(&subject, at, takes);
                self.db.records.write_recent_takes(subject, at, takes);
            }
            Change::Flow(name, change) => {
                if let FlowChange::Signal { step, .. } = &change {
                    self.db.index.waits.wake(Node::of(&name, step));
                }
                let is_revived = matches!(change, FlowChange::Revived(_));
                self.db.records.change_flow(&name, change)?;
                if is_revived && !self.db.records.chores.is_reviving(&name) {
                    self.db.index.waits.resume(&name);
                }
            }
            Change::Piece(key, bytes) => {
                self.db.stagings.note_stored(key, bytes.is_some());
                self.db.records.write_piece(key, bytes);
            }
            Change::ReserveIds(ceiling) => {
                self.id_ceiling = ceiling;
                self.unsealed_ceiling = Some(ceiling);
            }
            Change::Sweep { queue, outcome, oldest } => {
                self.db.index.sweep(&queue, outcome, oldest)
            }
        }
        Ok(())
    }

    /// Applies a [`Change::Take`], and gives the job as it then is.
    pub(super) fn apply_take(
        &mut self,
        now: Timestamp,
        id: JobId,
        delivery: Arc<Delivery>,
    ) -> Result<Job> {
        self.note_change(|| Change::Take(id, delivery.clone()));
        let before = self.stored(id)?;
        let is_leased = delivery.is_leased();
        let mut after = Job::clone(&before);
        after.progress.deliver(delivery);
        if is_leased || !matches!(self.role, ReplicaRole::Single) {
            self.replace(now, id, Some(before), Some(after))?;
            return self.stored(id).map(Arc::unwrap_or_clone);
        }
        // The delivery cannot outlive this process, so the disk need not know of it.
        self.reindex(now, id, Some(&before), Some(&after));
        Ok(after)
    }

    /// The record of a job that must have one. It may lack a delivery that was never written.
    pub(super) fn stored(&mut self, id: JobId) -> Result<Arc<Job>> {
        self.db
            .records
            .get(id)?
            .ok_or_else(|| Fault::Damaged(format!("job {id} has lost its record")))
    }

    fn replace(
        &mut self,
        now: Timestamp,
        id: JobId,
        before: Option<Arc<Job>>,
        mut after: Option<Job>,
    ) -> Result<()> {
        if let (Some(before), Some(after)) = (&before, &mut after) {
            after.progress.revision = before.progress.revision + 1;
        }
        self.reindex(now, id, before.as_deref(), after.as_ref());
        // A step's end may decide a job, and its reopening may put one back to waiting for it.
        let is_finished = |job: Option<&Job>| job.map(|job| job.finished().is_some());
        let has_turned =
            is_finished(before.as_deref()) != is_finished(after.as_ref()) && before.is_some();
        let member = after.as_ref().filter(|_| has_turned).and_then(|job| job.spec.member.clone());
        let was_finished = is_finished(before.as_deref()) == Some(true);
        self.db.records.write(id, before, after)?;
        if let Some(member) = member
            && let Some(step) = self.db.records.step(&member.flow, &member.step)?
            && step.counts.unfinished == u64::from(was_finished)
        {
            self.db.index.waits.wake(Node::of(&member.flow, &member.step));
        }
        Ok(())
    }

    fn reindex(&mut self, now: Timestamp, id: JobId, before: Option<&Job>, after: Option<&Job>) {
        let ended = self.db.index.update(now, before, after);
        if let Some(delivery) = ended.filter(|delivery| delivery.holder.boot == self.epoch) {
            self.db.clients.remove_holding(id, &delivery);
        }
        if let Some(delivery) = after.and_then(Job::delivery)
            && delivery.holder.boot == self.epoch
        {
            self.db.clients.add_holding(id, delivery);
        }
    }
}
