//! Editing and deleting jobs.
//!
//! The caller reads jobs without locks, makes a [`JobChange`] of each, and adds them to an [`Edits`].
//! [`Client::apply_edits`] then names those that changed meanwhile, for the caller to read again:
//!
//! ```text
//! loop {
//!     for each job that matches { client.add_edit(&mut edits, change, ...) }
//!     if client.apply_edits(&mut edits) names no job { break }
//! }
//! ```

use super::interrupt::sleep_until;
use super::staging::{self, JobWrites, Staging};
use super::unique::newly_held;
use super::{Attachment, Client, JOBS_PER_COMMAND, Purpose, Savepoint, budget, take_turns};
use crate::queue::engine::{Command, Commit, Conflict, Edit, Reply, Write};
use crate::queue::job::{IdSet, JobId, JobRow, Timestamp, UniqueKey, Version};
use crate::queue::policy::Role;
use crate::queue::runtime::Demand;
use crate::queue::{Error, Result, runtime, validate};
use itertools::Itertools;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use tokio_util::sync::DropGuard;

/// An edit or a deletion of one job, which has been found to be allowed.
pub struct JobChange {
    before: JobRow,
    now: Timestamp,
    planned: Planned,
}

/// What is kept of a change until it commits.
struct Planned {
    seen: Version,
    write: Write,
    /// The unique key that the job holds afterwards, and whether the change makes it do so.
    key: Option<Box<(UniqueKey, bool)>>,
}

/// Boxed, as ids come in order, and that leaves half of each of the map's nodes empty.
type Changes<T> = BTreeMap<JobId, Box<(Planned, T)>>;

/// Changes that commit together, each with a `T` of the caller's own.
pub struct Edits<T> {
    purpose: Purpose,
    changes: Changes<T>,
    /// These three are kept up as changes are added, and still count those that have been dropped.
    ids: IdSet,
    demand: Demand,
    writes_keys: bool,
    bytes: usize,
    conflicts: u32,
    /// Where the transaction stood before them.
    start: Option<Savepoint>,
    // Dropped in this order, so that the next edit's withholding comes after the end of this one's.
    withholding: Option<Withholding>,
    /// Set if they are too many for one step. It withholds their jobs too.
    staging: Option<Staging>,
    lock: Option<DropGuard>,
}

/// Keeps jobs from workers until it is dropped.
struct Withholding(Arc<Attachment>);

impl Drop for Withholding {
    fn drop(&mut self) {
        self.0.tell(Command::Withhold(IdSet::default()));
    }
}

pub(super) fn check(before: &JobRow, edit: &Edit) -> Result<()> {
    if let Some(to) = edit.status
        && !Edit::allows(before, to)
    {
        return Err(Error::StatusChange { id: before.job.id, from: before.status, to });
    }
    if edit.spec.as_ref().is_some_and(|spec| spec.member != before.job.spec.member) {
        return Err(Error::Internal("a job cannot change its flow, its step or what it waits for"));
    }
    edit.spec.as_deref().map_or(Ok(()), validate::spec)
}

impl JobChange {
    /// Also gives the job as it would then be.
    pub fn edit(before: JobRow, edit: Edit, now: Timestamp) -> Result<(Self, JobRow)> {
        check(&before, &edit)?;
        let after = edit.applied_to(&before.job, now);
        let is_written = || newly_held(&before.job, &after).is_some();
        let planned = Planned {
            seen: before.version(),
            write: Write::Edit(after.id, edit),
            key: after.held_key().map(|key| Box::new((key, is_written()))),
        };
        Ok((Self { before, now, planned }, JobRow::at(after, now)))
    }

    pub fn delete(before: JobRow, now: Timestamp) -> Self {
        let planned =
            Planned { seen: before.version(), write: Write::Delete(before.job.id), key: None };
        Self { before, now, planned }
    }

    /// Roughly the memory that it holds.
    pub fn weight_bytes(&self) -> usize {
        self.before.job.weight_bytes() + self.planned.write.weight_bytes()
    }
}

impl<T> Edits<T> {
    pub fn new(purpose: Purpose) -> Self {
        let changes = BTreeMap::new();
        Self {
            purpose,
            changes,
            ids: IdSet::default(),
            demand: Demand::default(),
            writes_keys: false,
            bytes: 0,
            conflicts: 0,
            start: None,
            withholding: None,
            staging: None,
            lock: None,
        }
    }

    /// How many jobs they change.
    pub fn count(&self) -> usize {
        self.changes.len()
    }

    /// The caller's values, in order of id.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.changes.into_values().map(|change| change.1)
    }

    fn is_large(&self) -> bool {
        self.staging.is_some() || staging::is_large(self.count(), self.bytes)
    }

    fn planned(&self) -> impl Iterator<Item = &Planned> {
        self.changes.values().map(|change| &change.0)
    }
}

impl<T> JobWrites for Changes<T> {
    fn within(&self, ids: Range<JobId>) -> impl Iterator<Item = (JobId, &Write, Option<Version>)> {
        self.range(ids).map(|(&id, change)| (id, &change.0.write, Some(change.0.seen)))
    }
}

impl Client {
    /// A second change of the same job is ignored. `value_bytes` is the memory that `value` holds.
    pub fn add_edit<T>(
        &mut self,
        edits: &mut Edits<T>,
        JobChange { before, now, planned }: JobChange,
        value: T,
        value_bytes: usize,
    ) -> Result<()> {
        self.require_to_write(Role::Operator)?;
        let Entry::Vacant(entry) = edits.changes.entry(before.job.id) else { return Ok(()) };
        edits.ids.insert(before.job.id);
        edits.demand.add(&planned.write);
        if matches!(planned.write, Write::Delete(_)) {
            edits.demand.add_deleted_errors(before.job.progress.errors.into());
        }
        edits.writes_keys |= planned.key.as_ref().is_some_and(|key| key.1);
        edits.bytes += planned.write.weight_bytes() + value_bytes;
        if self.is_in_transaction() {
            edits.start.get_or_insert_with(|| self.savepoint());
            self.transaction.has_unchecked_edits = true;
            let call = self.start_call();
            call.client.draft(planned.write.clone(), Some(before), now)?;
            call.keep();
            budget::check_size(edits.bytes)?;
        } else {
            self.check_json(&planned.write)?;
            self.reserve_memory(edits.bytes)?;
        }
        entry.insert(Box::new((planned, value)));
        Ok(())
    }

    /// In a transaction, it only checks their unique keys. Outside one it commits them, unless some
    /// of the jobs have changed: then it drops those from `edits`, commits nothing, and names them.
    ///
    /// Either way it waits for any that another transaction has locked, and names those too.
    pub async fn apply_edits<T>(
        &mut self,
        edits: &mut Edits<T>,
    ) -> Result<Option<BTreeSet<JobId>>> {
        self.require_to_write(Role::Operator)?;
        self.wait_for_restore().await?;
        if self.is_in_transaction() {
            if let Some(start) = edits.start.take()
                && let locked @ [_, ..] = &self.locked_among(edits.ids.clone()).await?[..]
            {
                self.rollback_to(&start);
                self.reserve_jobs(locked, self.lock_deadline()).await?;
                (edits.bytes, edits.ids) = Default::default();
                return Ok(Some(std::mem::take(&mut edits.changes).into_keys().collect()));
            }
            let audit = self.login.audit(&edits.purpose, edits.count(), false);
            let call = self.start_call();
            call.client.check_keys(edits).await?;
            call.client.draft(audit, None, runtime::now())?;
            call.keep();
            self.transaction.has_unchecked_edits = false;
            return Ok(None);
        }
        if edits.lock.is_none() {
            let (lock, deadline) =
                (self.queue.edit_locks.lock(edits.ids.clone()), self.lock_deadline());
            let lock = async {
                tokio::select! {
                    biased;
                    guard = lock => Ok(guard),
                    () = sleep_until(deadline) => Err(Error::LockTimedOut),
                }
            };
            edits.lock = Some(self.interruptible(lock).await?);
        }
        let committed = self.commit_edits(edits).await;
        let Ok(Some(changed)) = committed else {
            (edits.withholding, edits.staging, edits.lock) = (None, None, None);
            // This frees the keys and the memory that they held.
            self.end_transaction();
            return committed.map(|_| None);
        };
        // Workers could go on changing the jobs of a busy queue, so those are kept from them. But if
        // most have changed, the edit in front did it, and workers need not wait.
        edits.conflicts += 1;
        if edits.withholding.is_none()
            && !edits.is_large()
            && (edits.conflicts > 1 || changed.len() * 2 <= edits.count())
        {
            self.attachment.tell(Command::Withhold(edits.ids.clone()));
            edits.withholding = Some(Withholding(self.attachment.clone()));
        }
        for (index, id) in changed.iter().enumerate() {
            edits.changes.remove(id);
            take_turns(index).await;
        }
        edits.bytes = 0;
        self.transaction.view = None;
        Ok(Some(changed.into_iter().collect()))
    }

    /// Gives the jobs that have changed, if that kept it from committing.
    async fn commit_edits<T>(&mut self, edits: &mut Edits<T>) -> Result<Option<Vec<JobId>>> {
        self.check_keys(edits).await?;
        let audit = self.login.audit(&edits.purpose, edits.count(), false);
        let mut demand = edits.demand;
        demand.add(&audit);
        let _admission = self.queue.engine.space.admit(demand)?;
        let mut commit = Commit { durable: self.is_durable, ..Commit::default() };
        let reply = if edits.is_large() {
            commit.writes.push(audit);
            let staging = edits.staging.get_or_insert_with(|| self.new_staging());
            Box::pin(self.commit_staged(staging, &edits.changes, commit)).await?
        } else {
            for (&id, planned) in edits.changes.keys().zip(edits.planned()) {
                commit.writes.push(planned.write.clone());
                commit.expected.push((id, planned.seen));
            }
            commit.writes.push(audit);
            self.pin(&commit.writes).await?;
            self.attachment.ask(Command::Commit(commit)).await?
        };
        match reply {
            Reply::Committed { .. } => Ok(None),
            Reply::Conflict(Conflict::Changed(ids)) => Ok(Some(ids)),
            Reply::Conflict(Conflict::Locked(ids)) => {
                // Takes would wait for this edit, and so for the lock.
                (edits.withholding, edits.staging) = (None, None);
                self.reserve_jobs(&ids, self.lock_deadline()).await?;
                Ok(Some(ids))
            }
            Reply::Conflict(Conflict::KeyTaken) => Err(Error::ConcurrentUpdate),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    /// Reserves the unique keys that the changes write, and refuses one that is held.
    async fn check_keys<T>(&mut self, edits: &mut Edits<T>) -> Result<()> {
        if !edits.writes_keys {
            return Ok(());
        }
        let (written, counts) = {
            let keys = || edits.planned().filter_map(|planned| planned.key.as_deref());
            let written = keys().filter(|(_, is_written)| *is_written);
            let written = written.map(|(key, _)| key.clone()).collect_vec();
            if written.is_empty() {
                return Ok(());
            }
            (written, keys().map(|(key, _)| key.clone()).counts())
        };
        for chunk in written.chunks(JOBS_PER_COMMAND) {
            let committed = self.reserve_keys(chunk.to_vec(), false, None).await?;
            for (key, committed) in chunk.iter().zip(committed) {
                let holders = self.holders(key, committed);
                let is_held = holders.iter().any(|row| !edits.changes.contains_key(&row.job.id));
                if is_held || counts[key] > 1 {
                    return Err(Error::KeyHeld(key.clone()));
                }
            }
        }
        Ok(())
    }
}
