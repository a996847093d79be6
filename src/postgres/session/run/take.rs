//! `SELECT ... FOR TAKE` and `SELECT ... FOR RESULT`.

use super::read::{self, Input};
use super::rows::held_rows;
use super::{MAX_INLINE_ROWS, Run, settle};
use crate::postgres::session::{Response, Session, Tag, offload_if};
use crate::queue::job::{JobId, JobRow, Status, Version};
use crate::queue::policy::Role;
use crate::queue::{Client, JobFilter, Scope, TakeOptions, Taken, View};
use crate::sql::exec::{Data, implied_filter, job_filter, row_count};
use crate::sql::expr::{Context, Expr};
use crate::sql::plan::{Operation, Query};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Await, Pick, Statement, Take};
use crate::sql::value::{Type, Value};
use futures::TryStreamExt;
use std::collections::BTreeSet;
use std::time::Duration;

pub async fn take(session: &mut Session, run: &Run, take: &Take) -> Result<Response> {
    let (client, context) = (&mut session.client, &run.context);
    client.require_to_write(Role::Worker).map_err(Refusal::during("SELECT FOR TAKE"))?;
    let limit = row_count("LIMIT", Some(&take.limit), context, &[])?.ok_or_else(|| {
        let message = "the LIMIT of FOR TAKE cannot be NULL or ALL";
        Refusal::new(
            SqlState::INVALID_LIMIT,
            message,
            "Give the most jobs that the worker can run.",
        )
    })?;
    let wait = wait(take.wait.as_ref(), context)?;
    let lease =
        take.lease.as_ref().map(|lease| duration("LEASE", lease, 1, context)).transpose()?;
    let mut options = TakeOptions { limit, lease };
    let Taken { jobs, unsent, .. } = match &take.pick {
        Pick::Indexed(conditions) => {
            let (scope, can_match) = scope(run, conditions)?;
            if !can_match {
                options.limit = 0;
            }
            client.take(scope, options, wait).await?
        }
        Pick::Search(query) => {
            let find = |view, among, count| search(run, query, view, among, count);
            client.take_matching(options, &filter_of(run, query)?, find).await?
        }
    };

    let (outputs, own_run) = (&take.projection.outputs, run.clone());
    let is_slow = jobs.len() > MAX_INLINE_ROWS || !outputs.iter().all(Expr::is_light);
    let rows = offload_if(is_slow, move || {
        let Statement::Take(take) = &own_run.plan.statement else { return Ok(Vec::new()) };
        let jobs = jobs.into_iter().map(|job| JobRow::new(job, Status::InFlight));
        held_rows(jobs.map(|job| own_run.project(&take.projection, &job)))
    });
    // The select list may settle the jobs at once, as in `SELECT ack(receipt) ... FOR TAKE`.
    let step = settle::run_actions(session, run, outputs, rows.await?, Tag::SELECT).await?;
    let response = step.finish().await?;
    Ok(Response { rows: response.rows.of_taken(unsent), ..response })
}

/// The queues and ids that the conditions name, and whether they allow a job that is ready.
fn scope(run: &Run, conditions: &[Expr]) -> Result<(Scope, bool)> {
    let layout = &run.plan.layout;
    let blank = vec![Value::Null; layout.width];
    let (filter, rest) = job_filter(&layout.scans[0], conditions, &run.context, &blank)?;
    if !rest.is_empty() {
        let hint = "Leave it out: only ready jobs are taken.";
        return Err(Refusal::unsupported("a condition on status that can fail", hint));
    }
    let allows_ready = filter.statuses.is_none_or(|statuses| statuses.contains(&Status::Ready));
    Ok((Scope { queues: filter.queues, ids: filter.ids }, allows_ready))
}

/// What the indexes know of the jobs that the query can find.
fn filter_of(run: &Run, query: &Query) -> Result<JobFilter> {
    let Some(Operation::Scan { index, filters }) = query.relation.operations().last() else {
        return Ok(JobFilter::default());
    };
    let layout = &run.plan.layout;
    implied_filter(layout, &layout.scans[*index], filters, &run.context)
}

/// The first `count` jobs that the query finds.
fn search(
    run: &Run,
    query: &Query,
    view: View,
    among: Option<BTreeSet<JobId>>,
    count: usize,
) -> impl Future<Output = Result<Vec<(JobId, Version)>>> + use<> {
    let Query { relation, outputs } = query.clone();
    let count = Some(Expr::constant(count as i64, Type::INT8));
    let relation = relation.then(Operation::Limit { count, offset: None, ties: Vec::new() });
    let mut input = Input { data: Data::of(view), is_inline: false };
    input.data.only = among;
    let found = read::batches(run, input, size_of_val, move |runner| {
        let rows = runner.rows(&relation, &outputs[0].slots().collect())?;
        Ok(rows.map(move |row| {
            let id = JobId(outputs[0].eval(&runner.context, &row?)?.int()?.cast_unsigned());
            Ok((id, runner.job(id, &[])?.version()))
        }))
    });
    found.try_concat()
}

pub async fn await_result(client: &mut Client, run: &Run, wanted: &Await) -> Result<Response> {
    client.require(Role::Reader).map_err(Refusal::during("table jobs"))?;
    let wait = wait(wanted.wait.as_ref(), &run.context)?;
    let id = wanted.id.eval(&run.context, &[])?.non_null().map(Value::int).transpose()?;
    let job = match id.and_then(JobId::from_i64) {
        Some(id) => client.await_result(id, wait).await?,
        None => None,
    };
    let run = run.clone();
    let rows = offload_if(!wanted.projection.outputs.iter().all(Expr::is_light), move || {
        let Statement::Await(wanted) = &run.plan.statement else { return Ok(Vec::new()) };
        job.iter().map(|job| run.project(&wanted.projection, job)).collect::<Result<Vec<_>>>()
    });
    Ok(Response::new(Tag::SELECT, rows.await?))
}

fn wait(given: Option<&Expr>, context: &Context) -> Result<Duration> {
    given.map_or(Ok(Duration::ZERO), |wait| duration("WAIT", wait, 0, context))
}

fn duration(clause: &str, given: &Expr, least_micros: i128, context: &Context) -> Result<Duration> {
    let hint = "Give a duration such as '30s', or a number of seconds.";
    let value = given.eval(context, &[])?;
    let span = value.non_null().ok_or_else(|| {
        Refusal::new(SqlState::NULL_NOT_ALLOWED, format!("{clause} cannot be NULL"), hint)
    })?;
    let span = span.interval()?;
    if span.total_micros() < least_micros {
        let rule = if least_micros > 0 { "must be more than 0" } else { "must not be negative" };
        return Err(Refusal::new(SqlState::INVALID_PARAMETER, format!("{clause} {rule}"), hint));
    }
    Ok(span.duration())
}
