//! `SELECT ... FOR TAKE`.

use super::read::job_filter;
use super::{Run, row_limit};
use crate::dialect;
use crate::engine::{Command, Reply, Scope, Take};
use crate::expr::{Context, Expr};
use crate::job::{Job, JobRow, Status, Tenure};
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::interrupt::sleep_until;
use crate::session::outcome::Unsent;
use crate::session::{Outcome, Session, Tag, unexpected_reply};
use crate::table::jobs;
use std::time::Duration;
use tokio::time::Instant;

impl Session {
    pub(super) async fn take(&mut self, run: &Run, take: &dialect::Take) -> Result<Outcome> {
        self.check_writable("SELECT FOR TAKE")?;
        let context = &run.context;
        let limit = row_limit(Some(&take.limit), context)?.ok_or_else(|| {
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
        let filter = job_filter(&take.conditions, context)?;
        let wants_ready = filter.statuses.is_none_or(|statuses| statuses.contains(&Status::Ready));
        let order = Take {
            scope: Scope { queues: filter.queues, ids: filter.ids },
            limit: if wants_ready && !self.interrupt.is_gone() { limit } else { 0 },
            tenure,
            wait: !wait.is_zero(),
            durable: self.settings().synchronous_commit,
        };
        self.indexed().await?;
        let taken = self.await_jobs(order, wait).await?;

        let unsent = Unsent {
            engine: self.engine.clone(),
            receipts: taken.iter().filter_map(Job::receipt).collect(),
        };
        if self.interrupt.is_gone() {
            return Ok(Outcome::new(Tag::Select, Vec::new()));
        }
        if !run.is_alone {
            self.transaction.taken.extend(&unsent.receipts);
            for job in &taken {
                self.note_own_change(
                    job.progress.revision,
                    JobRow { job: job.clone(), status: Status::InFlight },
                );
            }
        }
        let input =
            |job| jobs::values(&JobRow { job, status: Status::InFlight }, &take.projection.inputs);
        let inputs = taken.into_iter().map(input).collect();
        let outcome = self.act(run, &take.projection, inputs, Tag::Select).await?.finish().await?;
        Ok(Outcome { rows: outcome.rows.of_taken(unsent), ..outcome })
    }

    /// However the wait ends, the engine has the last word: it may have handed jobs over already.
    async fn await_jobs(&mut self, order: Take, wait: Duration) -> Result<Vec<Job>> {
        let waits = order.wait;
        let mut reply = self.engine.ask(Command::Take(order));
        let mut interruption = None;
        if waits {
            tokio::select! {
                biased;
                reply = &mut reply => return jobs_of(reply?),
                () = sleep_until(Instant::now().checked_add(wait)) => {}
                () = self.interrupt.gone() => {}
                refusal = self.interruption() => interruption = Some(refusal),
            }
            self.engine.tell(Command::StopWaiting);
        }
        let jobs = jobs_of(reply.await?)?;
        interruption.filter(|_| jobs.is_empty()).map_or(Ok(jobs), Err)
    }
}

fn jobs_of(reply: Reply) -> Result<Vec<Job>> {
    match reply {
        Reply::Taken(jobs) => Ok(jobs),
        _ => Err(unexpected_reply()),
    }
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
