//! INSERT and COPY FROM: enqueueing.

use super::{MAX_INLINE_ROWS, Run, held_rows};
use crate::copy;
use crate::dialect::{Insert, InsertSource, Projection, Statement};
use crate::engine::{Command, Commit, NewJob, Reply, Write};
use crate::expr::{Context, Expr, Kind};
use crate::job::{JobId, JobRow};
use crate::plan::Query;
use crate::policy::Role;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::{Outcome, Pending, Row, Session, Step, Tag, offload_if, unexpected_reply};
use crate::store::WriteClass;
use crate::table::write;
use crate::value::Value;
use futures::TryStreamExt;
use itertools::Either;

/// Checking more JSON than this would hold up the event loop.
const MAX_INLINE_BYTES: usize = 1 << 20;

/// Takes an INSERT's columns, their expressions, and the row that those read.
type Maker<T> = fn(&[usize], &[Expr], &Context, &[Value]) -> Result<T>;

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

impl Session {
    pub(super) async fn insert(&mut self, run: Run, insert: &Insert) -> Result<Step> {
        self.check_writable("INSERT", Role::Producer)?;
        self.engine.engine.space.check(WriteClass::Enqueue)?;
        let jobs = self.new_jobs(&run, insert).await?;
        if jobs.iter().any(|job| job.spec.unique_key.is_some()) {
            return Box::pin(self.enqueue_keyed(&run, insert, jobs)).await.map(Step::Done);
        }
        self.enqueue(run, insert.returning.as_ref(), jobs).await
    }

    async fn new_jobs(&mut self, run: &Run, insert: &Insert) -> Result<Vec<NewJob>> {
        match &insert.source {
            InsertSource::Values { rows, is_light: true }
                if rows.len() <= MAX_INLINE_ROWS && is_small(rows, &run.context.parameters) =>
            {
                rows.iter().map(|row| new_job(&insert.columns, row, &run.context, &[])).collect()
            }
            _ => {
                Box::pin(self.computed(run, insert, new_job, |job| {
                    size_of::<Write>() + job.spec.text_bytes()
                }))
                .await
            }
        }
    }

    /// Runs an INSERT's source on a query thread, and makes something of each of its rows.
    pub(super) async fn computed<T: Send + 'static>(
        &mut self,
        run: &Run,
        insert: &Insert,
        make: Maker<T>,
        weight_bytes: fn(&T) -> usize,
    ) -> Result<Vec<T>> {
        let (columns, source) = (insert.columns.clone(), insert.source.clone());
        let data = self.data(run, None).await?;
        let mut batches =
            self.batches(run, data, weight_bytes, move |runner| {
                Ok(match source {
                    InsertSource::Values { rows, .. } => {
                        let blank = vec![Value::Null; runner.layout().width];
                        Either::Left((0..rows.len()).map(move |index| {
                            make(&columns, &rows[index], &runner.context, &blank)
                        }))
                    }
                    InsertSource::Query(Query { relation, outputs }) => {
                        let rows = runner
                            .rows(&relation, &outputs.iter().flat_map(Expr::slots).collect())?;
                        Either::Right(
                            rows.map(move |row| make(&columns, &outputs, &runner.context, &row?)),
                        )
                    }
                })
            });
        let (mut made, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = self.interruptible(batches.try_next()).await? {
            bytes += batch.iter().map(weight_bytes).sum::<usize>();
            self.hold(bytes)?;
            made.extend(batch);
        }
        Ok(made)
    }

    /// Most keys are free, so a lone statement first tries to commit without reserving them.
    async fn enqueue_keyed(
        &mut self,
        run: &Run,
        insert: &Insert,
        jobs: Vec<NewJob>,
    ) -> Result<Outcome> {
        if !run.is_alone {
            return self.add_keyed(run, insert, jobs).await;
        }
        if jobs.len() <= MAX_INLINE_ROWS
            && insert.returning.as_ref().is_none_or(Projection::is_plain)
        {
            let writes: Vec<_> = jobs.iter().cloned().map(Write::Insert).collect();
            let _admission = self.admit(&writes, 0)?;
            self.hold(writes.iter().map(Write::weight_bytes).sum())?;
            let commit =
                Commit { writes, durable: self.settings().synchronous_commit, ..Commit::default() };
            if let Reply::Committed { first_id, .. } =
                self.engine.ask(Command::Commit(commit)).await?
            {
                return Ok(Outcome::new(
                    Tag::Counted("INSERT 0", jobs.len()),
                    returned(run, jobs, first_id)?,
                ));
            }
        }
        self.drafted(run, jobs).await
    }

    async fn enqueue(
        &mut self,
        run: Run,
        returning: Option<&Projection>,
        mut jobs: Vec<NewJob>,
    ) -> Result<Step> {
        let tag = Tag::Counted("INSERT 0", jobs.len());
        // Anything but a column can fail, and must do so before the jobs are committed.
        if run.is_alone && returning.is_none_or(Projection::is_plain) {
            return self.enqueue_alone(run, jobs, tag).map(Step::Committing);
        }
        let mut rows = Vec::new();
        if let Some(returning) = returning {
            let first_id = Box::pin(self.reserve_ids(jobs.len())).await?;
            jobs.iter_mut().zip(first_id.0..).for_each(|(job, id)| job.id = Some(JobId(id)));
            let (is_slow, jobs) = (
                jobs.len() > MAX_INLINE_ROWS || !returning.outputs.iter().all(Expr::is_light),
                jobs.clone(),
            );
            rows = offload_if(is_slow, move || returned(&run, jobs, first_id)).await?;
        }
        self.add_jobs(jobs).map(|()| Step::Done(Outcome::new(tag, rows)))
    }

    /// They have no unique keys, and are enqueued when the transaction commits.
    fn add_jobs(&mut self, jobs: Vec<NewJob>) -> Result<()> {
        let now = self.transaction_time();
        jobs.into_iter().try_for_each(|job| self.write(Write::Insert(job), None, now))
    }

    /// Each comes with its line in the data.
    pub async fn add_copied(&mut self, jobs: Vec<(u64, NewJob)>) -> Result<()> {
        let (lines, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        if jobs.iter().all(|job| job.spec.unique_key.is_none()) {
            return self.add_jobs(jobs);
        }
        self.add_unique(jobs, None, |index, refusal| refusal.with_context(copy::line(lines[index])))
            .await
            .map(drop)
    }

    fn enqueue_alone(&self, run: Run, jobs: Vec<NewJob>, tag: Tag) -> Result<Pending> {
        let shown = if run.plan.columns.is_some() { jobs.clone() } else { Vec::new() };
        let reply = self.commit_now(jobs.into_iter().map(Write::Insert).collect())?;
        Ok(Box::pin(async move { Ok(Outcome::new(tag, returned(&run, shown, reply.await?.0)?)) }))
    }

    pub(super) async fn last_id(&mut self) -> Result<Value> {
        self.reserve_ids(0).await?;
        match self.engine.ask(Command::LastId).await? {
            Reply::LastId(Some(id)) => Ok(Value::Int(id.0 as i64)),
            Reply::LastId(None) => Err(Refusal::new(
                SqlState::WRONG_STATE,
                "lastval is not yet defined in this session",
                "Enqueue a job first, or use RETURNING id.",
            )),
            _ => Err(unexpected_reply()),
        }
    }

    /// Numbers the transaction's new jobs, and returns the first of `more` ids that follow theirs.
    pub(super) async fn reserve_ids(&mut self, more: usize) -> Result<JobId> {
        let earlier = self.transaction.draft.unnumbered();
        let Reply::FirstId(first) = self.engine.ask(Command::ReserveIds(earlier + more)).await?
        else {
            return Err(unexpected_reply());
        };
        self.transaction.draft.number(first, self.engine.engine.epoch);
        Ok(JobId(first.0 + earlier as u64))
    }
}

fn new_job(columns: &[usize], values: &[Expr], context: &Context, row: &[Value]) -> Result<NewJob> {
    write::new_job(
        columns.iter().zip(values).map(|(&column, value)| Ok((column, value.eval(context, row)?))),
        context.now,
    )
}

fn returned(run: &Run, jobs: Vec<NewJob>, first_id: JobId) -> Result<Vec<Row>> {
    let Statement::Insert(Insert { returning: Some(returning), .. }) = &run.plan.statement else {
        return Ok(Vec::new());
    };
    let jobs = jobs.into_iter().zip(first_id.0..).map(|(job, id)| job.into_job(JobId(id)));
    held_rows(jobs.map(|job| run.project(returning, &JobRow::at(job, run.context.now))))
}
