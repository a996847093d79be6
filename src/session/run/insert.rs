//! INSERT: enqueueing.

use super::{MAX_INLINE_ROWS, Run, project};
use crate::dialect::{Insert, Projection, Statement};
use crate::engine::{Command, NewJob, Reply, Write};
use crate::expr::Context;
use crate::job::{JobId, JobRow};
use crate::refusal::Result;
use crate::session::{Outcome, Row, Session, Step, Tag, offload_if, unexpected_reply};
use crate::table::write;

impl Session {
    pub(super) async fn insert(&mut self, run: Run, insert: &Insert) -> Result<Step> {
        self.check_writable("INSERT")?;
        let builder = run.clone();
        let jobs =
            offload_if(insert.rows.len() > MAX_INLINE_ROWS, move || new_jobs(&builder)).await?;
        self.enqueue(run, insert.returning.as_ref(), jobs).await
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
            rows = returned(returning, &run.context, jobs.clone(), first_id)?;
        }
        for job in jobs {
            self.transaction.draft.push(
                Write::Insert(job),
                None,
                run.context.now,
                self.engine.engine.epoch,
            )?;
        }
        Ok(Step::Done(Outcome::new(tag, rows)))
    }

    fn enqueue_alone(
        &self,
        run: Run,
        jobs: Vec<NewJob>,
        tag: Tag,
    ) -> Result<crate::session::Pending> {
        let shown = if run.plan.columns.is_some() { jobs.clone() } else { Vec::new() };
        let reply = self.commit_now(jobs.into_iter().map(Write::Insert).collect())?;
        Ok(Box::pin(async move {
            let (first_id, _) = reply.await?;
            let rows = match &run.plan.statement {
                Statement::Insert(Insert { returning: Some(list), .. }) => {
                    returned(list, &run.context, shown, first_id)?
                }
                _ => Vec::new(),
            };
            Ok(Outcome::new(tag, rows))
        }))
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

fn new_jobs(Run { plan, context, .. }: &Run) -> Result<Vec<NewJob>> {
    let Statement::Insert(Insert { columns, rows, .. }) = &plan.statement else {
        return Ok(Vec::new());
    };
    let new_job = |row: &Vec<crate::expr::Expr>| {
        let values =
            columns.iter().zip(row).map(|(&column, value)| Ok((column, value.eval(context, &[])?)));
        write::new_job(values, context.now)
    };
    rows.iter().map(new_job).collect()
}

fn returned(
    returning: &Projection,
    context: &Context,
    jobs: Vec<NewJob>,
    first_id: JobId,
) -> Result<Vec<Row>> {
    let jobs = jobs.into_iter().zip(first_id.0..).map(|(job, id)| job.into_job(JobId(id)));
    jobs.map(|job| project(returning, context, &JobRow { status: job.status_at(context.now), job }))
        .collect()
}
