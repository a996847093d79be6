//! UPDATE and DELETE. Rows are read without locks, and the commit checks that none has changed.

use super::{MAX_INLINE_ROWS, Run, assigned, output_row, unique};
use crate::dialect::Modify;
use crate::engine::{Command, Commit, Conflict, Reply, Write};
use crate::expr::Expr;
use crate::job::{BlobField, IdSet, JobId, JobRow, Timestamp, UniqueKey, Version};
use crate::plan::Query;
use crate::policy::Role;
use crate::query::{Runner, row_bytes};
use crate::refusal::{Refusal, Result};
use crate::runtime;
use crate::session::{Outcome, Row, Session, Tag, budget, offload_if, unexpected_reply};
use crate::table::{jobs, write};
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

/// What the statement does to one job.
struct RowChange {
    seen: Version,
    write: Write,
    deleted_errors: u32,
    returned: Option<Row>,
    /// The unique key that the job holds afterwards, and whether the statement has written it.
    key: Option<Box<(UniqueKey, bool)>>,
}

type Changes = BTreeMap<JobId, RowChange>;

impl RowChange {
    fn weight_bytes(&self) -> usize {
        self.write.weight_bytes() + self.returned.as_ref().map_or(0, row_bytes)
    }
}

impl Session {
    pub(super) async fn modify(&mut self, run: &Run, modify: &Modify) -> Result<Outcome> {
        self.check_writable(modify.command, Role::Admin)?;
        let mut changes = self.find_changes(run, modify, None).await?;
        if run.is_alone {
            let committed = self.commit_changes(run, modify, &mut changes).await;
            self.engine.tell(Command::Withhold(IdSet::default()));
            committed?;
        } else {
            self.check_keys(&changes).await?;
        }
        let tag = tag(modify, changes.len());
        // Freeing a million changes takes most of a second.
        let rows = offload_if(changes.len() > MAX_INLINE_ROWS, || {
            Ok(changes.into_values().filter_map(|change| change.returned).collect_vec())
        });
        Ok(Outcome::new(tag, rows.await?))
    }

    /// Commits a lone statement. Rows that another session changed first are checked again.
    async fn commit_changes(
        &mut self,
        run: &Run,
        modify: &Modify,
        changes: &mut Changes,
    ) -> Result<()> {
        let (services, ids) = (self.services.clone(), IdSet::from_sorted(changes.keys().copied()));
        let _turn = self.interruptible(services.turns.take(ids.clone()).map(Ok)).await?;
        let (mut has_conflicted, mut to_withhold) = (false, Some(ids));
        loop {
            self.check_keys(changes).await?;
            let commit = Commit {
                writes: changes.values().map(|change| change.write.clone()).collect(),
                expected: changes.iter().map(|(&id, change)| (id, change.seen)).collect(),
                durable: self.settings().synchronous_commit,
                ..Commit::default()
            };
            let deleted_errors = changes.values().map(|it| u64::from(it.deleted_errors)).sum();
            let _admission = self.admit(&commit.writes, deleted_errors)?;
            self.pin(&commit.writes).await?;
            let changed = match self.engine.ask(Command::Commit(commit)).await? {
                Reply::Committed { .. } => return Ok(()),
                Reply::Conflict(Conflict::Changed(ids)) => ids,
                Reply::Conflict(Conflict::KeyTaken) => return Err(Refusal::concurrent_update()),
                _ => return Err(unexpected_reply()),
            };
            // If most rows have changed, the edit in front did it, and workers need not wait.
            if (std::mem::replace(&mut has_conflicted, true) || changed.len() * 2 <= changes.len())
                && let Some(ids) = to_withhold.take()
            {
                self.engine.tell(Command::Withhold(ids));
            }
            changed.iter().for_each(|id| drop(changes.remove(id)));
            self.transaction.view = None;
            changes
                .extend(self.find_changes(run, modify, Some(changed.into_iter().collect())).await?);
        }
    }

    /// Reserves the unique keys that the statement writes, and refuses one that is held.
    async fn check_keys(&mut self, changes: &Changes) -> Result<()> {
        let keys = || changes.values().filter_map(|change| change.key.as_deref());
        let written: Vec<_> =
            keys().filter(|(_, is_new)| *is_new).map(|(key, _)| key.clone()).collect();
        let counts = if written.is_empty() {
            Default::default()
        } else {
            keys().map(|(key, _)| key).counts()
        };
        for chunk in written.chunks(MAX_INLINE_ROWS) {
            for (key, committed) in chunk.iter().zip(self.reserve(chunk.to_vec(), false).await?) {
                if counts[key] > 1
                    || self.holders(key, committed).any(|row| !changes.contains_key(&row.job.id))
                {
                    return Err(unique::duplicate(key));
                }
            }
        }
        Ok(())
    }

    /// In a transaction, it also adds them to the draft.
    async fn find_changes(
        &mut self,
        run: &Run,
        modify: &Modify,
        only: Option<BTreeSet<JobId>>,
    ) -> Result<Changes> {
        let query = query(modify);
        let mut data = self.data(run, query.is_light().then_some(&query.relation)).await?;
        data.0.only = only;
        let shown = run.plan.layout.scans[0]
            .columns
            .iter()
            .map(|&(column, _)| column)
            .filter(|_| modify.returning.is_some());
        let (fields, modify, now) =
            (jobs::blob_fields(shown.chain(run.checked_columns())), modify.clone(), runtime::now());
        let weight =
            |(row, change): &(JobRow, RowChange)| row.job.weight_bytes() + change.weight_bytes();
        let mut batches = self.batches(run, data, weight, move |runner| {
            let rows = runner
                .rows(&query.relation, &query.outputs.iter().flat_map(Expr::slots).collect())?;
            Ok(rows.map(move |row| change_row(&runner, &modify, &fields, row?, now)))
        });
        let (mut changes, mut bytes) = (Changes::new(), 0);
        while let Some(batch) = self.interruptible(batches.try_next()).await? {
            for (row, change) in batch {
                // A job that FROM or USING matches twice is changed once.
                let Entry::Vacant(entry) = changes.entry(row.job.id) else { continue };
                bytes += change.weight_bytes();
                if run.is_alone {
                    self.hold(bytes)?;
                } else {
                    self.write(change.write.clone(), Some(row), now)?;
                    budget::check_size(bytes)?;
                }
                entry.insert(change);
            }
        }
        Ok(changes)
    }
}

pub fn tag(modify: &Modify, count: usize) -> Tag {
    if modify.command == "TRUNCATE TABLE" {
        Tag::Plain(modify.command)
    } else {
        Tag::Counted(modify.command, count)
    }
}

/// What finds the rows, with all that the statement reads of them.
pub fn query(modify: &Modify) -> Query {
    let values = modify.assignments.iter().filter_map(|(_, value)| value.as_ref());
    let outputs = values.chain(modify.returning.iter().flatten()).chain([&modify.id]);
    Query { relation: modify.relation.clone(), outputs: outputs.cloned().collect() }
}

fn change_row(
    runner: &Runner,
    modify: &Modify,
    fields: &[BlobField],
    mut row: Row,
    now: Timestamp,
) -> Result<(JobRow, RowChange)> {
    let context = &runner.context;
    let id = JobId(modify.id.eval(context, &row)?.int()?.cast_unsigned());
    let before = runner.job(id, fields)?;
    let (mut write, mut key) = (Write::Delete(id), None);
    if !modify.assignments.is_empty() {
        let values = assigned(&modify.assignments, context, &row, |column| {
            write::default_value(column, context.now)
        })?;
        let edit = write::edit(&before, values, context.now)?;
        let after = JobRow::at(edit.applied_to(&before.job, now), now);
        key = after
            .job
            .held_key()
            .map(|key| Box::new((key, unique::newly_held(&before.job, &after.job).is_some())));
        if modify.returning.is_some() {
            jobs::fill(&mut row, &runner.layout().scans[0].columns, &after, context.login.roles);
        }
        write = Write::Edit(id, edit);
    }
    let returned =
        modify.returning.as_ref().map(|outputs| output_row(outputs, context, &row)).transpose()?;
    let deleted_errors = if modify.assignments.is_empty() { before.job.progress.errors } else { 0 };
    let change = RowChange { seen: before.version(), write, deleted_errors, returned, key };
    Ok((before, change))
}
