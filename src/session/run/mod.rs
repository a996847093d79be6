//! Runs statements, a file for each kind.

mod act;
mod insert;
mod modify;
mod read;
mod select;
mod settlements;
mod take;
mod utility;

use super::{Outcome, Phase, Row, Session, Step, Tag, draft, unexpected_reply};
use crate::dialect::{Control, Plan, Projection, Statement};
use crate::engine::{Command, Commit, Reply, Write};
use crate::expr::{Context, eval_all};
use crate::job::{JobId, JobRow};
use crate::refusal::{Refusal, Result, SqlState};
use crate::table::jobs;
use crate::value::Value;
use std::sync::Arc;

/// Work on more rows than this leaves the event loop.
const MAX_INLINE_ROWS: usize = 1000;

/// One run of one statement.
#[derive(Clone)]
struct Run {
    plan: Arc<Plan>,
    context: Context,
    /// Whether the statement is a whole transaction, and so can go straight to the engine.
    is_alone: bool,
}

impl Session {
    /// `is_last` promises that [`Self::end_implicit`] comes before any other statement.
    pub async fn execute(
        &mut self,
        plan: &Arc<Plan>,
        parameters: Arc<[Value]>,
        is_last: bool,
    ) -> Result<Step> {
        self.check_usable(plan)?;
        self.streaming.note_statement();
        let now = self.transaction_time();
        let context = Context {
            now,
            parameters,
            settings: self.settings().clone(),
            login: self.login.clone(),
        };
        let run =
            Run { plan: plan.clone(), context, is_alone: is_last && self.has_nothing_to_commit() };
        match &plan.statement {
            Statement::Insert(insert) => self.insert(run, insert).await,
            Statement::Select(select) => self.select(&run, select).await,
            Statement::Notify(call) => {
                self.act(&run, call, vec![Vec::new()], Tag::Plain("NOTIFY")).await
            }
            // The rest are boxed, which keeps this future small for the statements that are hot.
            Statement::Take(take) => Box::pin(self.take(&run, take)).await.map(Step::Done),
            Statement::Modify(modify) => Box::pin(self.modify(&run, modify)).await.map(Step::Done),
            Statement::Control(control) => Box::pin(self.control(control)).await.map(Step::Done),
            other => Box::pin(self.utility(other)).await.map(Step::Done),
        }
    }

    /// A failed block runs only what ends it or undoes the failure.
    pub fn check_usable(&self, plan: &Plan) -> Result<()> {
        match plan.statement {
            Statement::Empty
            | Statement::Control(Control::Commit | Control::Rollback | Control::RollbackTo(_)) => {
                Ok(())
            }
            _ if self.phase() != Phase::Failed => Ok(()),
            _ => Err(Refusal::new(
                SqlState::FAILED_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
                "Send ROLLBACK.",
            )),
        }
    }

    /// Sends writes that depend on no row. Gives the first new id, and which receipts were good.
    fn commit_now(
        &self,
        writes: Vec<Write>,
    ) -> Result<impl Future<Output = Result<(JobId, Vec<bool>)>> + use<>> {
        draft::check_size(writes.iter().map(Write::weight_bytes).sum())?;
        let durable = self.settings().synchronous_commit;
        let reply =
            self.engine.ask(Command::Commit(Commit { writes, expected: Vec::new(), durable }));
        Ok(async move {
            match reply.await? {
                Reply::Committed { first_id, settled } => Ok((first_id, settled)),
                _ => Err(unexpected_reply()),
            }
        })
    }

    /// Lets the transaction see its own take or touch, where it would otherwise see an older row.
    fn note_own_change(&mut self, revision_before: u64, row: JobRow) {
        if self.transaction.is_repeatable || self.transaction.draft.has_touched(row.job.id) {
            self.transaction.draft.rebase(revision_before, row, self.engine.engine.epoch);
        }
    }

    /// Waits, if the server has only just started, until it knows its jobs.
    async fn indexed(&mut self) -> Result<()> {
        if self.engine.engine.is_restored() {
            return Ok(());
        }
        Box::pin(self.interruptible(self.engine.engine.restored())).await
    }
}

impl Step {
    async fn finish(self) -> Result<Outcome> {
        match self {
            Self::Done(outcome) => Ok(outcome),
            Self::Committing(pending) => pending.await,
        }
    }
}

fn project(projection: &Projection, context: &Context, row: &JobRow) -> Result<Vec<Value>> {
    eval_all(&projection.items, context, &jobs::values(row, &projection.inputs))
        .and_then(checked_row)
}

/// A row is sent as one message, and naming a large column many times could make it any size.
fn checked_row(row: Row) -> Result<Row> {
    const MAX_ROW_BYTES: usize = 64 << 20;
    match row.iter().map(Value::weight_bytes).sum() {
        bytes if bytes > MAX_ROW_BYTES => Err(Refusal::too_large("a row", bytes, MAX_ROW_BYTES)),
        _ => Ok(row),
    }
}

/// `None` for no limit.
fn row_limit(limit: Option<&crate::expr::Expr>, context: &Context) -> Result<Option<usize>> {
    match limit.map(|limit| limit.eval(context, &[])).transpose()? {
        None | Some(Value::Null) => Ok(None),
        Some(limit) => usize::try_from(limit.int()?).map(Some).map_err(|_| {
            Refusal::new(SqlState::INVALID_LIMIT, "LIMIT must not be negative", "Give 0 or more.")
        }),
    }
}
