//! Writing unique keys: reserving them, finding who holds them, and ON CONFLICT.

use super::{MAX_INLINE_ROWS, Run, assigned, held_rows};
use crate::dialect::{Insert, Merge, OnConflict, Statement};
use crate::engine::{Command, Conflict, Edit, NewJob, Reply, Reservation, Write};
use crate::expr::Expr;
use crate::job::{Job, JobId, JobRow, UniqueKey};
use crate::policy::Role;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::{Outcome, Session, Tag, offload_if, unexpected_reply};
use crate::table::{Table, jobs, write};
use crate::value::Value;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use std::sync::Arc;

pub fn duplicate(key: &UniqueKey) -> Refusal {
    write::duplicate(Table::Jobs, &[key.queue.as_str(), &key.key])
}

/// The key that an edit makes a job hold, if a user has written it. A revival writes none.
pub fn newly_held(before: &Job, after: &Job) -> Option<UniqueKey> {
    let rule = |job: &Job| (job.spec.key(), job.spec.unique_while);
    after
        .held_key()
        .filter(|key| rule(before) != rule(after) && before.held_key().as_ref() != Some(key))
}

/// Whether a merge changes only what the job is to do, and cannot stop, revive or move it.
fn is_for_producers(before: &JobRow, edit: &Edit, after: &Job) -> bool {
    let (old, new) = (&before.job.spec, &after.spec);
    edit.status.is_none_or(|status| status == before.status)
        && edit.resets.is_empty()
        && (old.key(), old.unique_while) == (new.key(), new.unique_while)
        && (before.job.delivery().is_none() || old.timeout == new.timeout)
}

impl Session {
    /// Waits for rivals. Gives each key's committed holders.
    pub(super) async fn reserve(
        &mut self,
        keys: Vec<UniqueKey>,
        skips_held: bool,
    ) -> Result<Vec<Vec<JobRow>>> {
        let before = self.transaction.reserved;
        // A wait that fails may leave some of them reserved.
        self.transaction.reserved += keys.len();
        match self.wait_for(Command::ReserveKeys(Reservation { keys, skips_held }), None).await? {
            (Reply::Reserved { holders, reserved }, _) => {
                // A cluster's new leader knows of none from before, but their release must be sent.
                self.transaction.reserved = reserved.max(before.min(1));
                Ok(holders)
            }
            (Reply::Conflict(Conflict::Deadlock), _) => Err(Refusal::new(
                SqlState::DEADLOCK_DETECTED,
                "deadlock detected",
                "Each transaction waits for a unique key that another has written. Run it again, and write keys in one order.",
            )),
            (Reply::Done, interruption) => Err(interruption.unwrap_or_else(Refusal::client_gone)),
            _ => Err(unexpected_reply()),
        }
    }

    /// Those who hold a key as the transaction sees them, in order of id.
    pub(super) fn holders(
        &self,
        key: &UniqueKey,
        committed: Vec<JobRow>,
    ) -> impl Iterator<Item = JobRow> + use<> {
        let (draft, shadow) = (&self.transaction.draft, self.transaction.draft.shadow());
        // The transaction's own row decides, unless a rival has since given the key or taken it.
        let held_before =
            |id| draft.base(id).is_some_and(|base| base.held_key().as_ref() == Some(key));
        let is_lost = |id| held_before(id) && committed.iter().all(|row| row.job.id != id);
        let ids = shadow.keys.range((key.clone(), JobId(0))..=(key.clone(), JobId(JobId::LIMIT)));
        let own =
            ids.filter(|&&(_, id)| !is_lost(id)).filter_map(|(_, id)| shadow.jobs.get(id)?.clone());
        let own = own.filter(|row| row.job.held_key().as_ref() == Some(key)).collect_vec();
        let others = committed.into_iter().filter(|row| !held_before(row.job.id));
        own.into_iter().chain(others).sorted_by_key(|row| row.job.id)
    }

    /// An INSERT in which some job has a key, into the draft.
    pub(super) async fn add_keyed(
        &mut self,
        run: &Run,
        insert: &Insert,
        jobs: Vec<NewJob>,
    ) -> Result<Outcome> {
        let written =
            self.add_unique(jobs, Some((run, &insert.on_conflict)), |_, refusal| refusal).await?;
        let (tag, run) = (Tag::Counted("INSERT 0", written.len()), run.clone());
        let is_slow = insert.returning.as_ref().is_some_and(|returning| {
            written.len() > MAX_INLINE_ROWS || !returning.outputs.iter().all(Expr::is_light)
        });
        let rows = offload_if(is_slow, move || match &run.plan.statement {
            Statement::Insert(Insert { returning: Some(returning), .. }) => {
                held_rows(written.iter().map(|job| run.project(returning, job)))
            }
            _ => Ok(Vec::new()),
        });
        Ok(Outcome::new(tag, rows.await?))
    }

    /// Gives the jobs that were added or merged into. `placed` gets a duplicate's index and refusal.
    pub(super) async fn add_unique(
        &mut self,
        jobs: Vec<NewJob>,
        on_conflict: Option<(&Run, &OnConflict)>,
        placed: impl Fn(usize, Refusal) -> Refusal,
    ) -> Result<Vec<JobRow>> {
        let (now, mut written, mut ids) =
            (self.transaction_time(), Vec::new(), FxHashSet::default());
        let merges = matches!(on_conflict, Some((_, OnConflict::Update(_))));
        if merges {
            self.indexed().await?;
        }
        for (chunk, first) in jobs.chunks(MAX_INLINE_ROWS).zip((0..).step_by(MAX_INLINE_ROWS)) {
            // If the transaction has changed a job, a key that looks held may be free to it.
            let skips_held = !merges && !self.transaction.draft.has_touched_any();
            let keys = chunk.iter().filter_map(|job| job.spec.key()).collect();
            let mut committed = self.reserve(keys, skips_held).await?.into_iter();
            let first_id = self.reserve_ids(chunk.len()).await?;
            for ((job, index), id) in chunk.iter().zip(first..).zip((first_id.0..).map(JobId)) {
                let new = JobRow::at(job.clone().into_job(id), now);
                let held = job
                    .spec
                    .key()
                    .and_then(|key| Some((self.holders(&key, committed.next()?).next()?, key)));
                let row = match (held, on_conflict) {
                    (None, _) => self
                        .write(Write::Insert(NewJob { id: Some(id), ..job.clone() }), None, now)
                        .map(|()| Some(new))?,
                    (Some(_), Some((_, OnConflict::Skip))) => None,
                    (Some((holder, _)), _) if merges && ids.contains(&holder.job.id) => {
                        return Err(write::merged_twice());
                    }
                    (Some((holder, _)), Some((run, OnConflict::Update(merge)))) => {
                        self.merge(run, merge, holder, new).await?
                    }
                    (Some((_, key)), _) => return Err(placed(index, duplicate(&key))),
                };
                ids.extend(row.as_ref().map(|row| row.job.id));
                written.extend(row);
            }
        }
        Ok(written)
    }

    /// `None` if the condition of DO UPDATE does not hold.
    async fn merge(
        &mut self,
        run: &Run,
        merge: &Arc<Merge>,
        holder: JobRow,
        excluded: JobRow,
    ) -> Result<Option<JobRow>> {
        let holder = self.with_long_fields(run, holder).await?;
        let mut parts = merge
            .assignments
            .iter()
            .filter_map(|(_, value)| value.as_ref())
            .chain(&merge.condition);
        let is_slow = !parts.all(Expr::is_light);
        let (own_run, merge, before) = (run.clone(), merge.clone(), holder.clone());
        let Some(edit) =
            offload_if(is_slow, move || merged(&own_run, &merge, [&before, &excluded])).await?
        else {
            return Ok(None);
        };
        let now = crate::runtime::now();
        let after = edit.applied_to(&holder.job, now);
        if !is_for_producers(&holder, &edit, &after) {
            self.check_writable("this DO UPDATE, which does more than merge", Role::Admin)?;
        }
        if let Some(key) = newly_held(&holder.job, &after) {
            let committed = self.reserve(vec![key.clone()], false).await?.concat();
            self.holders(&key, committed).next().map_or(Ok(()), |_| Err(duplicate(&key)))?;
        }
        self.write(Write::Edit(after.id, edit), Some(holder), now)?;
        Ok(Some(JobRow::at(after, now)))
    }

    /// Loads those that the statement reads.
    async fn with_long_fields(&mut self, run: &Run, mut row: JobRow) -> Result<JobRow> {
        let scans = run.plan.layout.scans.iter().filter(|scan| scan.source.is(Table::Jobs));
        let mut fields = jobs::blob_fields(
            scans
                .flat_map(|scan| &scan.columns)
                .map(|&(column, _)| column)
                .chain(run.checked_columns()),
        );
        fields.retain(|&field| row.job.is_apart(field));
        if fields.is_empty() {
            return Ok(row);
        }
        // If the job has changed since, the commit fails on its version.
        let stored = self.latest(vec![row.job.id], fields.clone()).await?.pop();
        for field in fields {
            let blob = stored.as_ref().and_then(|stored| stored.job.blob(field));
            row.job.set_blob(field, blob.ok_or_else(Refusal::concurrent_update)?.clone());
        }
        Ok(row)
    }
}

fn merged(run: &Run, merge: &Merge, jobs: [&JobRow; 2]) -> Result<Option<Edit>> {
    let (layout, context) = (&run.plan.layout, &run.context);
    let mut row = vec![Value::Null; layout.width];
    for (scan, job) in merge.scans.into_iter().zip(jobs) {
        jobs::fill(&mut row, &layout.scans[scan].columns, job, context.login.roles);
    }
    if !merge.condition.as_ref().map_or(Ok(true), |condition| condition.holds(context, &row))? {
        return Ok(None);
    }
    let values = assigned(&merge.assignments, context, &row, |column| {
        write::default_value(column, context.now)
    })?;
    write::edit(jobs[0], values, context.now).map(Some)
}
