//! UPDATE and DELETE. Rows are read without locks, and the commit checks that none has changed.

use super::read::job_filter;
use super::{Run, project};
use crate::dialect::Modify;
use crate::engine::{Command, Commit, Conflict, JobFilter, Reply, Write};
use crate::job::{IdSet, JobId, JobRow, Version};
use crate::refusal::Result;
use crate::runtime;
use crate::session::{Outcome, Row, Session, Tag, draft, unexpected_reply};
use crate::table::{jobs, write};
use futures::TryStreamExt;
use std::collections::BTreeMap;

/// What the statement does to one job.
struct RowChange {
    seen: Version,
    write: Write,
    returned: Option<Row>,
}

type Changes = BTreeMap<JobId, RowChange>;

impl Session {
    pub(super) async fn modify(&mut self, run: &Run, modify: &Modify) -> Result<Outcome> {
        let command = if modify.assignments.is_empty() { "DELETE" } else { "UPDATE" };
        self.check_writable(command)?;
        let filter = job_filter(&modify.scan.conditions, &run.context)?;
        let mut changes = self.find_changes(run, modify, filter.clone()).await?;
        if run.is_alone {
            let committed = self.commit_changes(run, modify, &filter, &mut changes).await;
            self.engine.tell(Command::Withhold(IdSet::default()));
            committed?;
        }
        let tag = Tag::Counted(command, changes.len());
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
        filter: &JobFilter,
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
            let only_changed =
                JobFilter { ids: Some(changed.into_iter().collect()), ..filter.clone() };
            changes.extend(self.find_changes(run, modify, only_changed).await?);
        }
    }

    /// In a transaction, it also adds them to the draft.
    async fn find_changes(
        &mut self,
        run: &Run,
        modify: &Modify,
        filter: JobFilter,
    ) -> Result<Changes> {
        let returned_columns = modify.returning.iter().flat_map(|returning| &returning.inputs);
        let columns: Vec<_> = modify
            .inputs
            .iter()
            .chain(returned_columns)
            .chain(
                modify
                    .assignments
                    .iter()
                    .map(|(column, _)| column)
                    .filter(|&&column| jobs::FIELDS[column].column.name != "payload"),
            )
            .copied()
            .collect();
        let mut batches = self.read_jobs(filter, jobs::blob_fields(&columns)).await?;
        let (mut changes, mut bytes) = (Changes::new(), 0);
        while let Some(rows) = self.interruptible(batches.try_next()).await? {
            let now = runtime::now();
            for row in rows {
                let change = change_row(run, modify, &row, now)?;
                bytes += change.write.weight_bytes()
                    + change.returned.iter().flatten().map(|v| v.weight_bytes()).sum::<usize>();
                draft::check_size(bytes)?;
                let id = row.job.id;
                if !run.is_alone {
                    self.transaction.draft.push(
                        change.write.clone(),
                        Some(row),
                        now,
                        self.engine.engine.epoch,
                    )?;
                }
                changes.insert(id, change);
            }
        }
        Ok(changes)
    }
}

fn change_row(
    Run { context, .. }: &Run,
    modify: &Modify,
    row: &JobRow,
    now: crate::job::Timestamp,
) -> Result<RowChange> {
    let returned = |row| {
        modify.returning.as_ref().map(|returning| project(returning, context, row)).transpose()
    };
    if modify.assignments.is_empty() {
        return Ok(RowChange {
            seen: row.version(),
            write: Write::Delete(row.job.id),
            returned: returned(row)?,
        });
    }
    let inputs = jobs::values(row, &modify.inputs);
    let values = modify.assignments.iter().map(|(column, value)| match value {
        Some(value) => Ok((*column, value.eval(context, &inputs)?)),
        None => Ok((*column, write::default_value(*column, context.now))),
    });
    let edit = write::edit(row, values.collect::<Result<_>>()?, context.now)?;
    let job = edit.applied_to(&row.job, now);
    let edited = JobRow { status: job.status_at(now), job };
    Ok(RowChange {
        seen: row.version(),
        write: Write::Edit(row.job.id, edit),
        returned: returned(&edited)?,
    })
}
