//! INSERT and COPY FROM: enqueueing.

use super::{MAX_INLINE_ROWS, Run};
use crate::dialect::{Insert, InsertSource, Projection, Statement};
use crate::engine::{Command, NewJob, Reply, Write};
use crate::expr::{Context, Expr};
use crate::job::{JobId, JobRow};
use crate::plan::Query;
use crate::refusal::Result;
use crate::session::{
    Outcome, Pending, Row, Session, Step, Tag, draft, offload_if, unexpected_reply,
};
use crate::table::write;
use futures::TryStreamExt;
use itertools::Either;

impl Session {
    pub(super) async fn insert(&mut self, run: Run, insert: &Insert) -> Result<Step> {
        self.check_writable("INSERT")?;
        let jobs = match &insert.source {
            InsertSource::Values { rows, is_light: true } if rows.len() <= MAX_INLINE_ROWS => rows
                .iter()
                .map(|row| new_job(&insert.columns, row, &run.context, &[]))
                .collect::<Result<_>>()?,
            _ => Box::pin(self.computed_jobs(&run, insert)).await?,
        };
        self.enqueue(run, insert.returning.as_ref(), jobs).await
    }

    async fn computed_jobs(&mut self, run: &Run, insert: &Insert) -> Result<Vec<NewJob>> {
        let columns = insert.columns.clone();
        let source = match &insert.source {
            InsertSource::Values { rows, .. } => Either::Left(rows.clone()),
            InsertSource::Query(query) => Either::Right(query.clone()),
        };
        let data = self.data(run, None).await?;
        let mut batches =
            self.batches(
                run,
                data,
                |job: &NewJob| job.spec.text_bytes(),
                move |runner| {
                    Ok(match source {
                        Either::Left(rows) => {
                            let blank = vec![crate::value::Value::Null; runner.layout().width];
                            Either::Left((0..rows.len()).map(move |index| {
                                new_job(&columns, &rows[index], &runner.context, &blank)
                            }))
                        }
                        Either::Right(Query { relation, outputs }) => {
                            let rows = runner
                                .rows(&relation, &outputs.iter().flat_map(Expr::slots).collect())?;
                            Either::Right(rows.map(move |row| {
                                new_job(&columns, &outputs, &runner.context, &row?)
                            }))
                        }
                    })
                },
            );
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = self.interruptible(batches.try_next()).await? {
            bytes +=
                batch.iter().map(|job| size_of::<Write>() + job.spec.text_bytes()).sum::<usize>();
            draft::check_size(bytes)?;
            jobs.extend(batch);
        }
        Ok(jobs)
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

    /// They are enqueued when the transaction commits.
    pub fn add_jobs(&mut self, jobs: Vec<NewJob>) -> Result<()> {
        let (now, epoch) = (self.transaction_time(), self.engine.engine.epoch);
        jobs.into_iter()
            .try_for_each(|job| self.transaction.draft.push(Write::Insert(job), None, now, epoch))
    }

    fn enqueue_alone(&self, run: Run, jobs: Vec<NewJob>, tag: Tag) -> Result<Pending> {
        let shown = if run.plan.columns.is_some() { jobs.clone() } else { Vec::new() };
        let reply = self.commit_now(jobs.into_iter().map(Write::Insert).collect())?;
        Ok(Box::pin(async move { Ok(Outcome::new(tag, returned(&run, shown, reply.await?.0)?)) }))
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

fn new_job(
    columns: &[usize],
    values: &[Expr],
    context: &Context,
    row: &[crate::value::Value],
) -> Result<NewJob> {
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
    jobs.map(|job| run.project(returning, &JobRow { status: job.status_at(run.context.now), job }))
        .collect()
}
