//! `INSERT INTO jobs`.

use super::rows::{assigned, held_rows};
use super::{MAX_INLINE_ROWS, Run, read, transact};
use crate::postgres::session::{Pending, Response, Row, Step, Tag, offload_if};
use crate::queue::job::{JobId, JobRow};
use crate::queue::{self, Client, Edit, NewJob, OnDuplicate};
use crate::sql::expr::{Context, Expr, Kind};
use crate::sql::plan::Query;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Insert, InsertSource, Merge, OnConflict, Projection, Statement};
use crate::sql::tables::{Table, jobs, write};
use crate::sql::value::Value;
use futures::{FutureExt, TryFutureExt};
use itertools::Either;

/// Checking more JSON than this would hold up the event loop.
const MAX_INLINE_BYTES: usize = 1 << 20;
/// What a new job holds beside its texts.
const NEW_JOB_BYTES: usize = 100;

/// Takes an INSERT's columns, their expressions, and the row that those read.
type Maker<T> = fn(&[usize], &[Expr], &Context, &[Value]) -> Result<T>;

pub async fn insert(client: &mut Client, run: Run, insert: &Insert) -> Result<Step> {
    client.check_can_enqueue().map_err(Refusal::during("INSERT"))?;
    let jobs = new_jobs(client, &run, insert).await?;
    let has_keys = jobs.iter().any(|job| job.spec.unique_key.is_some());
    // In RETURNING, anything but a column can fail, and must do so before the jobs are committed.
    if client.can_enqueue_at_once(&jobs)
        && insert.returning.as_ref().is_none_or(Projection::is_plain)
    {
        if !has_keys {
            return commit_at_once(client, run, jobs).map(Step::Committing);
        }
        // Most keys are free, so it first tries without reserving them.
        if jobs.len() <= MAX_INLINE_ROWS {
            match commit_at_once(client, run.clone(), jobs.clone())?.await {
                Err(refusal) if refusal.state == SqlState::SERIALIZATION_FAILURE => {}
                done => return done.map(Step::Done),
            }
        }
    }
    if has_keys || insert.returning.is_some() {
        return Box::pin(transact(client, &run, jobs)).await.map(Step::Done);
    }
    let tag = tag(jobs.len());
    Box::pin(client.enqueue(jobs, run.context.now)).await?;
    Ok(Step::Done(Response::new(tag, Vec::new())))
}

fn tag(count: usize) -> Tag {
    Tag::Counted("INSERT 0", count)
}

fn commit_at_once(client: &mut Client, run: Run, jobs: Vec<NewJob>) -> Result<Pending> {
    let tag = tag(jobs.len());
    let shown = if run.plan.columns.is_some() { jobs.clone() } else { Vec::new() };
    let committed = client.enqueue_at_once(jobs)?;
    Ok(Box::pin(async move {
        let ids = committed.await?.0..;
        let jobs = shown.into_iter().zip(ids).map(|(job, id)| job.into_job(JobId(id)));
        Ok(Response::new(tag, returned(&run, jobs.map(|job| JobRow::at(job, run.context.now)))?))
    }))
}

/// Keeps the queue's errors apart from those of a merge's expressions, to name what was forbidden.
struct Failure(Refusal);

impl From<queue::Error> for Failure {
    fn from(error: queue::Error) -> Self {
        Self(Refusal::during("this DO UPDATE, which does more than merge")(error))
    }
}

/// An INSERT into a transaction that needs its jobs' ids at once, for RETURNING or unique keys.
pub async fn insert_numbered(
    client: &mut Client,
    run: &Run,
    insert: &Insert,
    jobs: Vec<NewJob>,
) -> Result<Response> {
    client.check_can_enqueue().map_err(Refusal::during("INSERT"))?;
    let scans = run.plan.layout.scans.iter().filter(|scan| scan.source.is(Table::Jobs));
    let read_columns = scans.flat_map(|scan| &scan.columns).map(|&(column, _)| column);
    let fields = jobs::blob_fields(read_columns.chain(run.checked_columns()));
    let on_duplicate = match &insert.on_conflict {
        OnConflict::Refuse => OnDuplicate::Refuse,
        OnConflict::Skip => OnDuplicate::Skip,
        OnConflict::Update(merge) => OnDuplicate::Merge {
            fields: &fields,
            purpose: run.purpose("INSERT", Some(Table::Jobs)),
            merge: &move |holder, excluded| {
                let values = merge.assignments.iter().filter_map(|(_, value)| value.as_ref());
                let is_slow = !values.chain(&merge.condition).all(Expr::is_light);
                let (run, merge) = (run.clone(), merge.clone());
                offload_if(is_slow, move || merged(&run, &merge, &holder, &excluded))
                    .map_err(Failure)
                    .boxed()
            },
        },
    };
    let written = client.enqueue_with(jobs, run.context.now, on_duplicate).await;
    let written = written.map_err(|Failure(refusal)| refusal)?;
    let is_slow = insert.returning.as_ref().is_some_and(|returning| {
        written.len() > MAX_INLINE_ROWS || !returning.outputs.iter().all(Expr::is_light)
    });
    let (tag, run) = (tag(written.len()), run.clone());
    Ok(Response::new(tag, offload_if(is_slow, move || returned(&run, written.into_iter())).await?))
}

/// The edit that DO UPDATE makes, or `None` if its condition does not hold.
fn merged(run: &Run, merge: &Merge, holder: &JobRow, excluded: &JobRow) -> Result<Option<Edit>> {
    let (layout, context) = (&run.plan.layout, &run.context);
    let mut row = vec![Value::Null; layout.width];
    for (scan, job) in merge.scans.into_iter().zip([holder, excluded]) {
        jobs::fill(&mut row, &layout.scans[scan].columns, job, context.login.roles);
    }
    if let Some(condition) = &merge.condition
        && !condition.holds(context, &row)?
    {
        return Ok(None);
    }
    let default = |column| write::default_value(column, context.now);
    let values = assigned(&merge.assignments, context, &row, default)?;
    write::edit(holder, values, context.now).map(Some)
}

fn returned(run: &Run, jobs: impl Iterator<Item = JobRow>) -> Result<Vec<Row>> {
    match &run.plan.statement {
        Statement::Insert(Insert { returning: Some(returning), .. }) => {
            held_rows(jobs.map(|job| run.project(returning, &job)))
        }
        _ => Ok(Vec::new()),
    }
}

async fn new_jobs(client: &mut Client, run: &Run, insert: &Insert) -> Result<Vec<NewJob>> {
    match &insert.source {
        InsertSource::Values { rows, is_light: true }
            if rows.len() <= MAX_INLINE_ROWS && is_small(rows, &run.context.parameters) =>
        {
            rows.iter().map(|row| new_job(&insert.columns, row, &run.context, &[])).collect()
        }
        _ => {
            let weight_bytes = |job: &NewJob| NEW_JOB_BYTES + job.spec.text_bytes();
            Box::pin(read_source(client, run, insert, new_job, weight_bytes)).await
        }
    }
}

fn new_job(columns: &[usize], values: &[Expr], context: &Context, row: &[Value]) -> Result<NewJob> {
    write::new_job(
        columns.iter().zip(values).map(|(&column, value)| Ok((column, value.eval(context, row)?))),
        context.now,
    )
}

/// A parameter is converted anew at each mention.
fn is_small(rows: &[Vec<Expr>], parameters: &[Value]) -> bool {
    let largest_bytes = parameters.iter().map(Value::weight_bytes).max().unwrap_or(0);
    let mentioned_bytes = rows.iter().flatten().flat_map(Expr::parts).map(|part| match part.kind {
        Kind::Parameter(index) => parameters.get(index).map_or(0, Value::weight_bytes),
        _ => 0,
    });
    rows.len() * largest_bytes <= MAX_INLINE_BYTES
        || mentioned_bytes.sum::<usize>() <= MAX_INLINE_BYTES
}

/// Runs an INSERT's source on a query thread, and makes something of each of its rows.
pub async fn read_source<T: Send + 'static>(
    client: &mut Client,
    run: &Run,
    insert: &Insert,
    make: Maker<T>,
    weight_bytes: fn(&T) -> usize,
) -> Result<Vec<T>> {
    let (columns, source) = (insert.columns.clone(), insert.source.clone());
    let input = read::input(client, run, None).await?;
    let batches = read::batches(run, input, weight_bytes, move |runner| match source {
        InsertSource::Values { rows, .. } => {
            let (count, blank) = (rows.len(), vec![Value::Null; runner.layout().width]);
            let made = move |index: usize| make(&columns, &rows[index], &runner.context, &blank);
            Ok(Either::Left((0..count).map(made)))
        }
        InsertSource::Query(Query { relation, outputs }) => {
            let rows = runner.rows(&relation, &outputs.iter().flat_map(Expr::slots).collect())?;
            Ok(Either::Right(rows.map(move |row| make(&columns, &outputs, &runner.context, &row?))))
        }
    });
    let reserve = match insert.table {
        Table::Jobs => Client::reserve_memory,
        _ => Client::reserve_essential_memory,
    };
    read::gather(client, batches, weight_bytes, reserve).await
}
