//! Enqueueing, in three ways that trade speed for what they can tell.
//!
//! | Call | Trips to the engine | Gives |
//! |---|---|---|
//! | [`Client::enqueue_at_once`] | one, which the caller need not wait for | the first id |
//! | [`Client::enqueue`] | none in a transaction, unless a job has a unique key | nothing |
//! | [`Client::enqueue_with`] | one or two for each 1,000 jobs | the jobs, after skips and merges |

use super::unique::newly_held;
use super::{Client, JOBS_PER_COMMAND, Purpose, edit, staging, take_turns};
use crate::queue::engine::{Conflict, Edit, NewJob, Reply, Write};
use crate::queue::job::{BlobField, Job, JobId, JobRow, Timestamp};
use crate::queue::policy::Role;
use crate::queue::runtime::{self, PendingReply};
use crate::queue::store::WriteClass;
use crate::queue::{Error, Result, validate};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use rustc_hash::FxHashSet;
use tokio::task::yield_now;

/// Is given the job that holds the key, and the new one. Gives the edit, or `None` to skip it.
type Merge<'a, E> =
    dyn Fn(JobRow, JobRow) -> BoxFuture<'static, std::result::Result<Option<Edit>, E>> + Sync + 'a;

/// What to do with a new job whose unique key another job holds.
pub enum OnDuplicate<'a, E> {
    Refuse,
    Skip,
    /// Edits the holder instead. `merge` is given it with `fields` loaded.
    Merge {
        fields: &'a [BlobField],
        merge: &'a Merge<'a, E>,
        /// For the audit log, if any edit does more than a producer may.
        purpose: Purpose,
    },
}

/// The last id that the client has been given.
pub(super) enum LastId {
    None,
    Known(JobId),
    /// That of a commit of `count` jobs which may still be under way, and the one before it.
    Pending {
        reply: Shared<PendingReply>,
        count: usize,
        before: Option<JobId>,
    },
}

impl LastId {
    pub fn note(&mut self, first: JobId, count: usize) {
        if count > 0 {
            *self = Self::Known(JobId(first.0 + count as u64 - 1));
        }
    }

    /// As far as it is known without waiting.
    fn known(&self) -> Option<JobId> {
        match self {
            Self::None => None,
            Self::Known(id) => Some(*id),
            Self::Pending { reply, count, before } => match reply.peek() {
                Some(Ok(Reply::Committed { first_id, .. })) => {
                    Some(JobId(first_id.0 + *count as u64 - 1))
                }
                _ => *before,
            },
        }
    }
}

impl Client {
    /// Refuses early if no job could be enqueued. Each call makes this check itself.
    pub fn check_can_enqueue(&mut self) -> Result<()> {
        self.require_to_write(Role::Producer)?;
        self.queue.engine.space.check(WriteClass::Enqueue)
    }

    /// Whether [`Self::enqueue_at_once`] can have these, and would not hold others up for long.
    pub fn can_enqueue_at_once(&self, jobs: &[NewJob]) -> bool {
        let bytes = || jobs.iter().map(|job| job.spec.text_bytes()).sum();
        !staging::is_large(jobs.len(), 0)
            && !staging::is_large(jobs.len(), bytes())
            && self.need_not_wait(jobs)
    }

    /// A flow's jobs wait for a starting server.
    fn need_not_wait(&self, jobs: &[NewJob]) -> bool {
        !self.is_in_transaction()
            && (self.queue.engine.is_restored() || jobs.iter().all(|job| job.spec.member.is_none()))
    }

    /// Commits jobs outside any transaction. The future gives the first of their consecutive ids,
    /// and the client is free for more calls meanwhile, which is how one client fills a batch.
    ///
    /// It fails with [`Error::ConcurrentUpdate`] if a unique key is not free. The other calls can
    /// tell why, or wait for it.
    pub fn enqueue_at_once(
        &mut self,
        mut jobs: Vec<NewJob>,
    ) -> Result<impl Future<Output = Result<JobId>> + use<>> {
        if !self.need_not_wait(&jobs) {
            return Err(Error::Internal("jobs were to be committed at once, which have to wait"));
        }
        self.vet(&mut jobs)?;
        let count = jobs.len();
        let (reply, guard) = self.commit_at_once(jobs.into_iter().map(Write::Insert).collect())?;
        let reply = reply.shared();
        if count > 0 {
            let before = self.last_id.known();
            self.last_id = LastId::Pending { reply: reply.clone(), count, before };
        }
        Ok(async move {
            let _until_committed = guard;
            match reply.await? {
                Reply::Committed { first_id, .. } => Ok(first_id),
                Reply::Conflict(Conflict::Flow(fault)) => Err(Error::Flow(fault)),
                Reply::Conflict(_) => Err(Error::ConcurrentUpdate),
                _ => Err(Error::UNEXPECTED_REPLY),
            }
        })
    }

    /// Enqueues all of the jobs, or none if one is a duplicate. `now` is when they were made.
    pub async fn enqueue(&mut self, mut jobs: Vec<NewJob>, now: Timestamp) -> Result<()> {
        if jobs.iter().any(|job| job.spec.unique_key.is_some()) {
            return Box::pin(self.enqueue_with(jobs, now, OnDuplicate::Refuse)).await.map(drop);
        }
        if self.can_enqueue_at_once(&jobs) {
            return self.enqueue_at_once(jobs)?.await.map(drop);
        }
        self.vet_in_turns(&mut jobs).await?;
        let call = self.start_call();
        for (index, job) in jobs.into_iter().enumerate() {
            call.client.draft(Write::Insert(job), None, now)?;
            take_turns(index).await;
        }
        call.finish().await
    }

    /// Gives the jobs that were added or merged into, as they are at `now`.
    pub async fn enqueue_with<E: From<Error>>(
        &mut self,
        mut jobs: Vec<NewJob>,
        now: Timestamp,
        on_duplicate: OnDuplicate<'_, E>,
    ) -> std::result::Result<Vec<JobRow>, E> {
        self.vet_in_turns(&mut jobs).await?;
        let call = self.start_call();
        let written = call.client.draft_numbered(jobs, now, on_duplicate).await?;
        call.finish().await?;
        Ok(written)
    }

    /// The last id that it has been given, for a job that may since have been rolled back.
    pub async fn last_id(&mut self) -> Result<Option<JobId>> {
        if let LastId::Pending { reply, .. } = &self.last_id {
            reply.clone().await?;
        }
        self.number_draft().await?;
        Ok(self.last_id.known())
    }

    /// Gives ids to the transaction's new jobs, so that it can see them.
    pub(super) async fn number_draft(&mut self) -> Result<()> {
        if self.transaction.draft.unnumbered() > 0 {
            self.reserve_ids(0).await?;
        }
        Ok(())
    }

    fn vet(&mut self, jobs: &mut [NewJob]) -> Result<()> {
        self.check_can_enqueue()?;
        for job in jobs {
            validate::new_spec(&job.spec)?;
            job.id = None;
        }
        Ok(())
    }

    async fn vet_in_turns(&mut self, jobs: &mut [NewJob]) -> Result<()> {
        let (first, rest) = jobs.split_at_mut(jobs.len().min(JOBS_PER_COMMAND));
        self.vet(first)?;
        for some in rest.chunks_mut(JOBS_PER_COMMAND) {
            yield_now().await;
            self.vet(some)?;
        }
        Ok(())
    }

    /// Numbers the transaction's new jobs, and gives the first of `more` ids that follow theirs.
    async fn reserve_ids(&mut self, more: usize) -> Result<JobId> {
        let earlier = self.transaction.draft.unnumbered();
        let first = self.attachment.reserve_ids(earlier + more).await?;
        self.last_id.note(first, earlier + more);
        let mut next = first;
        while !self.transaction.draft.number_some(&mut next, self.queue.engine.epoch) {
            yield_now().await;
        }
        Ok(JobId(first.0 + earlier as u64))
    }

    async fn draft_numbered<E: From<Error>>(
        &mut self,
        jobs: Vec<NewJob>,
        now: Timestamp,
        on_duplicate: OnDuplicate<'_, E>,
    ) -> std::result::Result<Vec<JobRow>, E> {
        let merges = matches!(on_duplicate, OnDuplicate::Merge { .. });
        if merges {
            self.wait_for_restore().await?;
        }
        let has_keys = jobs.iter().any(|job| job.spec.unique_key.is_some());
        let uses_holders = has_keys && !matches!(on_duplicate, OnDuplicate::Refuse);
        let mut snapshot = None;
        if uses_holders && self.transaction.is_repeatable {
            self.wait_for_restore().await?;
            snapshot = Some(self.committed_view().await?);
        }
        let chunk_len = if has_keys { JOBS_PER_COMMAND } else { jobs.len().max(1) };
        let (mut written, mut written_ids) = (Vec::new(), FxHashSet::default());
        let mut operated = 0;
        for (chunk_number, chunk) in jobs.chunks(chunk_len).enumerate() {
            let mut committed_holders = Vec::new().into_iter();
            if has_keys {
                // If the transaction has changed a job, a key that looks held may be free to it.
                let skips_held = !merges && !self.transaction.draft.has_touched_any();
                let keys = chunk.iter().filter_map(|job| job.spec.key()).collect();
                let holders = self.reserve_keys(keys, skips_held, snapshot.clone()).await?;
                committed_holders = holders.into_iter();
            }
            let first_id = self.reserve_ids(chunk.len()).await?;
            for (offset, job) in chunk.iter().enumerate() {
                let (id, index) =
                    (JobId(first_id.0 + offset as u64), chunk_number * chunk_len + offset);
                take_turns(offset).await;
                let new = JobRow::at(job.clone().into_job(id), now);
                let held = job.spec.key().and_then(|key| {
                    let holder =
                        self.holders(&key, committed_holders.next()?).into_iter().next()?;
                    Some((key, holder))
                });
                let row = match (held, &on_duplicate) {
                    (None, _) => {
                        self.draft(
                            Write::Insert(NewJob { id: Some(id), ..job.clone() }),
                            None,
                            now,
                        )?;
                        Some(new)
                    }
                    (Some((key, _)), OnDuplicate::Refuse) => {
                        return Err(Error::DuplicateKey { key, index }.into());
                    }
                    (Some(_), OnDuplicate::Skip) => None,
                    (Some((_, holder)), OnDuplicate::Merge { fields, merge, .. }) => {
                        if written_ids.contains(&holder.job.id) {
                            return Err(Error::MergedTwice.into());
                        }
                        let holder = self.with_long_fields(holder, fields).await?;
                        let edit = merge(holder.clone(), new).await?;
                        match edit {
                            Some(edit) => {
                                let (row, role) = self.draft_merge(holder, edit, index).await?;
                                operated += usize::from(role == Role::Operator);
                                Some(row)
                            }
                            None => None,
                        }
                    }
                };
                if let Some(row) = row {
                    if merges {
                        written_ids.insert(row.job.id);
                    }
                    written.push(row);
                }
            }
        }
        if let OnDuplicate::Merge { purpose, .. } = &on_duplicate
            && operated > 0
        {
            self.draft(self.login.audit(purpose, operated, false), None, now)?;
        }
        Ok(written)
    }

    /// Also gives the role that the edit needed.
    async fn draft_merge(
        &mut self,
        holder: JobRow,
        mut edit: Edit,
        index: usize,
    ) -> Result<(JobRow, Role)> {
        edit::check(&holder, &edit)?;
        let payload = edit.spec.as_ref().and_then(|spec| spec.payload.text());
        edit.is_new_work = payload.is_some() && payload != holder.job.spec.payload.text();
        let now = runtime::now();
        let after = edit.applied_to(&holder.job, now);
        let is_for_producers = is_for_producers(&holder, &edit, &after);
        let role = if is_for_producers { Role::Producer } else { Role::Operator };
        self.require_to_write(role)?;
        if let Some(key) = newly_held(&holder.job, &after) {
            let committed = self.reserve_keys(vec![key.clone()], false, None).await?.concat();
            if !self.holders(&key, committed).is_empty() {
                return Err(Error::DuplicateKey { key, index });
            }
        }
        self.draft(Write::Edit(after.id, edit), Some(holder), now)?;
        Ok((JobRow::at(after, now), role))
    }

    async fn with_long_fields(&mut self, mut row: JobRow, fields: &[BlobField]) -> Result<JobRow> {
        let missing: Vec<_> = fields.iter().copied().filter(|&it| row.job.is_apart(it)).collect();
        if missing.is_empty() {
            return Ok(row);
        }
        // If the job has changed since, the commit fails on its version.
        let stored = self.read_latest(vec![row.job.id], missing.clone()).await?.pop();
        for field in missing {
            let blob = stored.as_ref().and_then(|stored| stored.job.blob(field));
            row.job.set_blob(field, blob.ok_or(Error::ConcurrentUpdate)?.clone());
        }
        Ok(row)
    }
}

/// Whether a merge changes only what the job is to do, and cannot stop, revive or move it.
fn is_for_producers(before: &JobRow, edit: &Edit, after: &Job) -> bool {
    let (old, new) = (&before.job.spec, &after.spec);
    edit.status.is_none_or(|status| status == before.status)
        && edit.resets.is_empty()
        && (old.key(), old.unique_while) == (new.key(), new.unique_while)
        && (before.job.delivery().is_none() || old.timeout == new.timeout)
}
