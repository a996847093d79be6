//! UPDATE and DELETE. Rows are read without locks, and the commit checks that none has changed.

use super::{Run, checked_row};
use crate::dialect::Modify;
use crate::engine::{Command, Commit, Conflict, Reply, Write};
use crate::expr::{Expr, eval_all};
use crate::job::{BlobField, IdSet, JobId, JobRow, Timestamp, Version};
use crate::plan::Query;
use crate::query::{Runner, row_bytes};
use crate::refusal::Result;
use crate::runtime;
use crate::session::{Outcome, Row, Session, Tag, draft, unexpected_reply};
use crate::table::{jobs, write};
use futures::TryStreamExt;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

/// What the statement does to one job.
struct RowChange {
    seen: Version,
    write: Write,
    returned: Option<Row>,
}

type Changes = BTreeMap<JobId, RowChange>;

impl RowChange {
    fn weight_bytes(&self) -> usize {
        self.write.weight_bytes() + self.returned.as_ref().map_or(0, row_bytes)
    }
}

impl Session {
    pub(super) async fn modify(&mut self, run: &Run, modify: &Modify) -> Result<Outcome> {
        self.check_writable(modify.command)?;
        let mut changes = self.find_changes(run, modify, None).await?;
        if run.is_alone {
            let committed = self.commit_changes(run, modify, &mut changes).await;
            self.engine.tell(Command::Withhold(IdSet::default()));
            committed?;
        }
        let tag = if modify.command == "TRUNCATE TABLE" {
            Tag::Plain(modify.command)
        } else {
            Tag::Counted(modify.command, changes.len())
        };
        Ok(Outcome::new(
            tag,
            changes.into_values().filter_map(|change| change.returned).collect::<Vec<_>>(),
        ))
    }

    /// Commits a lone statement. Rows that another session changed first are checked again.
    async fn commit_changes(
        &mut self,
        run: &Run,
        modify: &Modify,
        changes: &mut Changes,
    ) -> Result<()> {
        let mut is_withholding = false;
        loop {
            let commit = Commit {
                writes: changes.values().map(|change| change.write.clone()).collect(),
                expected: changes.iter().map(|(&id, change)| (id, change.seen)).collect(),
                durable: self.settings().synchronous_commit,
            };
            let changed = match self.engine.ask(Command::Commit(commit)).await? {
                Reply::Committed { .. } => return Ok(()),
                Reply::Conflict(Conflict::Changed(ids)) => ids,
                _ => return Err(unexpected_reply()),
            };
            if !std::mem::replace(&mut is_withholding, true) {
                self.engine.tell(Command::Withhold(changes.keys().copied().collect()));
            }
            changed.iter().for_each(|id| drop(changes.remove(id)));
            self.transaction.view = None;
            changes
                .extend(self.find_changes(run, modify, Some(changed.into_iter().collect())).await?);
        }
    }

    /// In a transaction, it also adds them to the draft.
    async fn find_changes(
        &mut self,
        run: &Run,
        modify: &Modify,
        only: Option<BTreeSet<JobId>>,
    ) -> Result<Changes> {
        let values = modify.assignments.iter().filter_map(|(_, value)| value.as_ref());
        let query = Query {
            relation: modify.relation.clone(),
            outputs: values
                .chain(modify.returning.iter().flatten())
                .chain([&modify.id])
                .cloned()
                .collect(),
        };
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
                draft::check_size(bytes)?;
                if !run.is_alone {
                    self.transaction.draft.push(
                        change.write.clone(),
                        Some(row),
                        now,
                        self.engine.engine.epoch,
                    )?;
                }
                entry.insert(change);
            }
        }
        Ok(changes)
    }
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
    let mut write = Write::Delete(id);
    if !modify.assignments.is_empty() {
        let values = modify.assignments.iter().map(|(column, value)| match value {
            Some(value) => Ok((*column, value.eval(context, &row)?)),
            None => Ok((*column, write::default_value(*column, context.now))),
        });
        let edit = write::edit(&before, values.collect::<Result<_>>()?, context.now)?;
        if modify.returning.is_some() {
            let job = edit.applied_to(&before.job, now);
            jobs::fill(
                &mut row,
                &runner.layout().scans[0].columns,
                &JobRow { status: job.status_at(now), job },
            );
        }
        write = Write::Edit(id, edit);
    }
    let returned = modify
        .returning
        .as_ref()
        .map(|outputs| eval_all(outputs, context, &row).and_then(checked_row))
        .transpose()?;
    let change = RowChange { seen: before.version(), write, returned };
    Ok((before, change))
}
