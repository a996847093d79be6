//! UPDATE, DELETE and TRUNCATE of jobs.

use super::read::{self, Batches};
use super::rows::{assigned, output_row};
use super::{MAX_INLINE_ROWS, Run};
use crate::postgres::session::{Response, Row, Tag, offload_if};
use crate::queue::job::{JobId, JobRow, Timestamp};
use crate::queue::policy::{Kind, Role};
use crate::queue::{self, Client, Edits, JobChange, Purpose};
use crate::sql::exec::{Runner, row_bytes};
use crate::sql::expr::Expr;
use crate::sql::plan::Query;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::Modify;
use crate::sql::tables::{jobs, write};
use futures::TryStreamExt;
use itertools::Itertools;
use std::collections::BTreeSet;

/// What the statement does to one job, and what RETURNING gives for it.
type RowChange = (JobChange, Option<Row>);

/// Rows that another session changes first are read again, and must still match.
pub async fn modify(client: &mut Client, run: &Run, modify: &Modify) -> Result<Response> {
    let purpose = authorize(client, run, modify)?;
    let (mut edits, mut changed_meanwhile) = (Edits::new(purpose), None);
    loop {
        let mut batches = find_changes(client, run, modify, changed_meanwhile).await?;
        while let Some(batch) = client.interruptible(batches.try_next()).await? {
            for (change, returned) in batch {
                let bytes = returned.as_ref().map_or(0, row_bytes);
                client.add_edit(&mut edits, change, returned, bytes)?;
            }
        }
        // The query's view would keep old tables on disk while the commit waits.
        drop(batches);
        changed_meanwhile = client.apply_edits(&mut edits).await?;
        if changed_meanwhile.is_none() {
            break;
        }
    }
    let count = edits.count();
    // Freeing a million changes takes most of a second.
    let rows =
        offload_if(count > MAX_INLINE_ROWS, || Ok(edits.into_values().flatten().collect_vec()));
    Ok(Response::new(tag(modify, count), rows.await?))
}

/// Checks the role that the statement needs, whatever rows it finds.
pub fn authorize(client: &mut Client, run: &Run, modify: &Modify) -> Result<Purpose> {
    let least_role = modify.table.policy_kind().map_or(Role::Operator, Kind::least_role);
    let (command, role) = match modify.command {
        "TRUNCATE TABLE" => ("TRUNCATE", Role::Admin),
        command => (command, least_role),
    };
    let refused = |error| Refusal::during(format!("{command} on {}", modify.table.name()))(error);
    client.require_to_write(role).map_err(refused)?;
    Ok(run.purpose(command, Some(modify.table)))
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

async fn find_changes(
    client: &mut Client,
    run: &Run,
    modify: &Modify,
    only: Option<BTreeSet<JobId>>,
) -> Result<Batches<RowChange>> {
    let query = query(modify);
    let mut input = read::input(client, run, query.is_light().then_some(&query.relation)).await?;
    input.data.only = only;
    let mut columns = run.checked_columns();
    if modify.returning.is_some() {
        columns.extend(run.plan.layout.scans[0].columns.iter().map(|&(column, _)| column));
    }
    let (fields, modify, now) =
        (jobs::blob_fields(columns.into_iter()), modify.clone(), queue::now());
    let weight_bytes = |(change, returned): &RowChange| {
        change.weight_bytes() + returned.as_ref().map_or(0, row_bytes)
    };
    Ok(read::batches(run, input, weight_bytes, move |runner| {
        let wanted = query.outputs.iter().flat_map(Expr::slots).collect();
        let rows = runner.rows(&query.relation, &wanted)?;
        let mut read_job = runner.job_reader()?;
        Ok(rows.map(move |row| {
            let row = row?;
            let id = JobId(modify.id.eval(&runner.context, &row)?.int()?.cast_unsigned());
            change_row(&runner, &modify, read_job(id, &fields)?, row, now)
        }))
    }))
}

fn change_row(
    runner: &Runner,
    modify: &Modify,
    before: JobRow,
    mut row: Row,
    now: Timestamp,
) -> Result<RowChange> {
    let context = &runner.context;
    let change = if modify.assignments.is_empty() {
        JobChange::delete(before, now)
    } else {
        let default = |column| write::default_value(column, context.now);
        let values = assigned(&modify.assignments, context, &row, default)?;
        let edit = write::edit(&before, values, context.now)?;
        let (change, after) = JobChange::edit(before, edit, now)?;
        if modify.returning.is_some() {
            jobs::fill(&mut row, &runner.layout().scans[0].columns, &after, context.login.roles);
        }
        change
    };
    let returned = modify.returning.as_ref().map(|outputs| output_row(outputs, context, &row));
    Ok((change, returned.transpose()?))
}
