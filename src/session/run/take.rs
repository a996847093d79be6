//! `SELECT ... FOR TAKE`.

use super::{Run, held_rows};
use crate::dialect::{self, Pick};
use crate::engine::{Command, MAX_TAKE_BYTES, Reply, Scope, Take};
use crate::expr::{Context, Expr};
use crate::job::{Job, JobId, JobRow, Status, Tenure};
use crate::plan::{Operation, Query};
use crate::policy::Role;
use crate::query::{Data, job_filter, row_count};
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::outcome::Unsent;
use crate::session::{Outcome, Session, Tag, offload_if, unexpected_reply};
use crate::store::WriteClass;
use crate::value::{Type, Value};
use futures::TryStreamExt;
use std::time::Duration;
use tokio::time::Instant;

impl Session {
    pub(super) async fn take(&mut self, run: &Run, take: &dialect::Take) -> Result<Outcome> {
        self.check_writable("SELECT FOR TAKE", Role::Worker)?;
        self.engine.engine.space.check(WriteClass::Drain)?;
        let context = &run.context;
        let limit = row_count("LIMIT", Some(&take.limit), context, &[])?.ok_or_else(|| {
            Refusal::new(
                SqlState::INVALID_LIMIT,
                "the LIMIT of FOR TAKE cannot be NULL or ALL",
                "Give the most jobs that the worker can run.",
            )
        })?;
        let wait = take
            .wait
            .as_ref()
            .map_or(Ok(Duration::ZERO), |wait| duration("WAIT", wait, 0, context))?;
        let tenure = match &take.lease {
            None => Tenure::Held,
            Some(lease) if run.is_alone => Tenure::Leased(duration("LEASE", lease, 1, context)?),
            Some(lease) => Tenure::Provisional(duration("LEASE", lease, 1, context)?),
        };
        let limit = if self.interrupt.is_gone() { 0 } else { limit };
        let durable = self.settings().synchronous_commit;
        let order = Take {
            scope: Scope::default(),
            expected: Default::default(),
            limit,
            tenure,
            wait: !wait.is_zero(),
            durable,
        };
        self.indexed().await?;
        let taken = match &take.pick {
            Pick::Indexed(conditions) => {
                let layout = &run.plan.layout;
                let (filter, rest) = job_filter(
                    &layout.scans[0],
                    conditions,
                    context,
                    &vec![Value::Null; layout.width],
                )?;
                if !rest.is_empty() {
                    return Err(Refusal::unsupported(
                        "a condition on status that can fail",
                        "Leave it out: only ready jobs are taken.",
                    ));
                }
                let limit =
                    if filter.statuses.is_none_or(|statuses| statuses.contains(&Status::Ready)) {
                        limit
                    } else {
                        0
                    };
                self.await_jobs(
                    Take {
                        scope: Scope { queues: filter.queues, ids: filter.ids },
                        limit,
                        ..order
                    },
                    wait,
                )
                .await?
            }
            Pick::Search(query) => self.search(run, query, order).await?,
        };

        let unsent = Unsent {
            engine: self.engine.clone(),
            receipts: taken.iter().filter_map(Job::receipt).collect(),
        };
        if self.interrupt.is_gone() {
            return Ok(Outcome::new(Tag::SELECT, Vec::new()));
        }
        if !run.is_alone {
            self.transaction.taken.extend(&unsent.receipts);
            // A cluster stores such a take, and a single server does not.
            let writes = u64::from(self.engine.engine.is_clustered());
            for job in &taken {
                self.note_own_change(
                    job.progress.revision - writes,
                    JobRow::new(job.clone(), Status::InFlight),
                );
            }
        }
        let (outputs, shown) = (&take.projection.outputs, run.clone());
        let rows =
            offload_if(!outputs.iter().all(Expr::is_light), move || {
                let dialect::Statement::Take(take) = &shown.plan.statement else {
                    return Ok(Vec::new());
                };
                held_rows(taken.into_iter().map(|job| {
                    shown.project(&take.projection, &JobRow::new(job, Status::InFlight))
                }))
            });
        let outcome = self.act(run, outputs, rows.await?, Tag::SELECT).await?.finish().await?;
        Ok(Outcome { rows: outcome.rows.of_taken(unsent), ..outcome })
    }

    /// Finds the committed jobs that match, and takes those that nobody has touched since.
    async fn search(&mut self, run: &Run, query: &Query, order: Take) -> Result<Vec<Job>> {
        /// Workers that search at the same moment find the same jobs, so each looks a little further.
        const SPARE_JOBS: usize = 64;
        const MAX_FOUND: usize = 1 << 20;
        let wanted = order.limit.min(super::MAX_INLINE_ROWS * 10) + SPARE_JOBS;
        let mut count = wanted;
        let (mut taken, mut unsent) =
            (Vec::new(), Unsent { engine: self.engine.clone(), receipts: Default::default() });
        loop {
            let mut data = Data::new(self.engine.engine.clone());
            data.view = Some(self.engine.engine.view().await?);
            let Query { relation, outputs } = query.clone();
            let limit = Some(Expr::constant(count as i64, Type::INT8));
            let relation =
                relation.then(Operation::Limit { count: limit, offset: None, ties: Vec::new() });
            let found = self.batches(
                run,
                (data, false),
                |_| 0,
                move |runner| {
                    let rows = runner.rows(&relation, &outputs[0].slots().collect())?;
                    Ok(rows.map(move |row| {
                        let id =
                            JobId(outputs[0].eval(&runner.context, &row?)?.int()?.cast_unsigned());
                        Ok((id, runner.job(id, &[])?.version()))
                    }))
                },
            );
            let found = self.interruptible(found.try_concat()).await?;
            let mut is_full = order.limit == 0;
            for some in found.chunks(wanted.max(super::MAX_INLINE_ROWS)) {
                let scope =
                    Scope { queues: None, ids: Some(some.iter().map(|&(id, _)| id).collect()) };
                let (expected, limit) = (some.iter().copied().collect(), order.limit - taken.len());
                let more = self
                    .await_jobs(Take { scope, expected, limit, ..order.clone() }, Duration::ZERO)
                    .await?;
                unsent.receipts.extend(more.iter().filter_map(Job::receipt));
                taken.extend(more);
                is_full = taken.len() == order.limit
                    || taken.iter().map(Job::weight_bytes).sum::<usize>() >= MAX_TAKE_BYTES;
                if is_full {
                    break;
                }
            }
            if is_full || found.len() < count {
                unsent.receipts.clear();
                return Ok(taken);
            }
            // It was outrun by others or filled a strand, so it looks much further.
            count = (count * 32).min(MAX_FOUND);
        }
    }

    async fn await_jobs(&mut self, order: Take, wait: Duration) -> Result<Vec<Job>> {
        let until = Instant::now().checked_add(wait).filter(|_| order.wait);
        match self.wait_for(Command::Take(order), until).await? {
            (Reply::Taken(jobs), Some(interruption)) if jobs.is_empty() => Err(interruption),
            (Reply::Taken(jobs), _) => Ok(jobs),
            _ => Err(unexpected_reply()),
        }
    }
}

pub(super) fn duration(
    clause: &str,
    given: &Expr,
    least_micros: i128,
    context: &Context,
) -> Result<Duration> {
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
