//! `SELECT ... FOR RESULT`.

use super::Run;
use super::take::duration;
use crate::dialect::{Await, Statement};
use crate::engine::{Command, Reply};
use crate::expr::Expr;
use crate::job::JobId;
use crate::policy::Role;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::{Outcome, Session, Tag, offload_if};
use crate::value::Value;
use std::time::Duration;
use tokio::time::Instant;

impl Session {
    pub(super) async fn await_result(&mut self, run: &Run, wanted: &Await) -> Result<Outcome> {
        self.login.require(Role::Reader, "table jobs")?;
        let wait = wanted
            .wait
            .as_ref()
            .map_or(Ok(Duration::ZERO), |wait| duration("WAIT", wait, 0, &run.context))?;
        let id = wanted.id.eval(&run.context, &[])?.non_null().map(Value::int).transpose()?;
        let Some(id) = id.and_then(JobId::from_sql) else {
            return Ok(Outcome::new(Tag::SELECT, Vec::new()));
        };
        if self.transaction.draft.has_added(id) {
            let message =
                format!("job {id} cannot finish before the transaction that enqueued it commits");
            return Err(Refusal::new(SqlState::WRONG_STATE, message, "COMMIT first."));
        }
        self.indexed().await?;
        let until = Instant::now().checked_add(wait).filter(|_| !wait.is_zero());
        let jobs =
            match self.wait_for(Command::AwaitResult { id, wait: !wait.is_zero() }, until).await? {
                (Reply::Rows(jobs), _) => jobs,
                (_, Some(interruption)) => return Err(interruption),
                _ => Vec::new(),
            };
        let run = run.clone();
        let rows = offload_if(!wanted.projection.outputs.iter().all(Expr::is_light), move || {
            let Statement::Await(wanted) = &run.plan.statement else { return Ok(Vec::new()) };
            jobs.iter().map(|job| run.project(&wanted.projection, job)).collect()
        });
        Ok(Outcome::new(Tag::SELECT, rows.await?))
    }
}
