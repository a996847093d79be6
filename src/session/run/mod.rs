//! Runs statements, a file for each kind.

mod account;
mod act;
mod backup;
mod copy;
mod cursor;
mod explain;
mod insert;
mod modify;
mod policy;
mod prepared;
mod read;
mod result;
mod rows;
mod select;
mod settlements;
mod take;
mod unique;
mod utility;

use super::{Outcome, Phase, Session, Step, Tag, budget, unexpected_reply};
use crate::dialect::{Control, Plan, Statement};
use crate::engine::{Command, Commit, NewJob, Reply, Write};
use crate::expr::Context;
use crate::job::{JobId, JobRow};
use crate::refusal::{Refusal, Result, SqlState};
use crate::table::Table;
use crate::value::Value;
use rows::{assigned, held_rows, output_row};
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
        if self.interrupt.is_terminated() {
            return Err(Refusal::shutting_down());
        }
        self.check_usable(plan)?;
        self.refresh_login();
        self.streaming.note_statement();
        let now = self.transaction_time();
        let context = Context {
            now,
            statement_time: if self.is_in_block() { crate::runtime::now() } else { now },
            clock: crate::runtime::now,
            parameters,
            settings: self.settings().clone(),
            login: self.login.clone(),
            channels: self.streaming.channel_names.clone(),
            subqueries: None,
        };
        self.note_started(plan, &context);
        let run =
            Run { plan: plan.clone(), context, is_alone: is_last && self.has_nothing_to_commit() };
        self.run(run, plan).await
    }

    fn note_started(&self, plan: &Plan, context: &Context) {
        let mut activity = self.presence.activity();
        (activity.state, activity.query) = ("active", plan.shown.clone());
        (activity.query_start, activity.transaction_start) =
            (Some(context.statement_time), Some(context.now));
    }

    async fn run(&mut self, run: Run, plan: &Plan) -> Result<Step> {
        match &plan.statement {
            Statement::Insert(insert) if insert.table == Table::Jobs => {
                self.insert(run, insert).await
            }
            Statement::Select(select) => self.select(&run, select).await,
            Statement::Notify(call) => {
                let arguments = vec![vec![call.eval(&run.context, &[])?]];
                self.act(&run, std::slice::from_ref(call), arguments, Tag::Plain("NOTIFY")).await
            }
            // The rest are boxed, which keeps this future small for the statements that are hot.
            Statement::Take(take) => Box::pin(self.take(&run, take)).await.map(Step::Done),
            Statement::Await(wanted) => {
                Box::pin(self.await_result(&run, wanted)).await.map(Step::Done)
            }
            Statement::Modify(modify) if modify.table == Table::Jobs => {
                Box::pin(self.modify(&run, modify)).await.map(Step::Done)
            }
            Statement::Insert(_) | Statement::Modify(_) | Statement::Account(_) => {
                Box::pin(self.drafted(&run, Vec::new())).await.map(Step::Done)
            }
            Statement::Execute(call) => self.execute_prepared(run, call).await,
            Statement::Control(control) => Box::pin(self.control(control)).await.map(Step::Done),
            Statement::Declare { name, is_held, query } => {
                Box::pin(self.declare(&run, name, *is_held, query)).await.map(Step::Done)
            }
            Statement::Fetch(fetch) => Box::pin(self.fetch(&run, fetch)).await.map(Step::Done),
            Statement::Explain { is_analyzed, is_json, plan } => {
                Box::pin(self.explain(&run, plan, *is_analyzed, *is_json)).await.map(Step::Done)
            }
            Statement::Backup => Box::pin(self.backup(&run)).await,
            Statement::CopyIn { columns, options } => self.copy_in(&run, columns.clone(), options),
            Statement::CopyOut { query, options } => {
                Box::pin(self.copy_out(&run, query, options)).await
            }
            other => Box::pin(self.utility(other)).await.map(Step::Done),
        }
    }

    /// Runs a statement that writes through the draft. One that is alone is also committed here,
    /// and is run again if another session has changed what it read.
    /// `jobs` are those of an INSERT into `jobs`.
    async fn drafted(&mut self, run: &Run, jobs: Vec<NewJob>) -> Result<Outcome> {
        let inside = Run { is_alone: false, ..run.clone() };
        loop {
            let mut attempt = match &run.plan.statement {
                Statement::Insert(insert) if insert.table == Table::Jobs => {
                    self.add_keyed(&inside, insert, jobs.clone()).await
                }
                Statement::Insert(insert) => self.insert_policies(&inside, insert).await,
                Statement::Modify(modify) => self.modify_policies(&inside, modify).await,
                Statement::Account(change) => self.change_accounts(change).await,
                _ => Err(Refusal::internal("a statement was wrongly sent through the draft")),
            };
            if run.is_alone && attempt.is_ok() {
                attempt = self.save_draft().await.and(attempt);
            }
            match attempt {
                Err(refusal)
                    if run.is_alone && refusal.state == SqlState::SERIALIZATION_FAILURE =>
                {
                    (self.transaction.draft, self.transaction.view) = Default::default();
                    self.release_keys(0);
                    self.interruptible(std::future::ready(Ok(()))).await?;
                }
                other => return other,
            }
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
        let admission = self.admit(&writes, 0)?;
        let mut share = budget::Share::new(self.services.write_budget.clone());
        share.grow_to(writes.iter().map(Write::weight_bytes).sum())?;
        let durable = self.settings().synchronous_commit;
        let reply =
            self.engine.ask(Command::Commit(Commit { writes, durable, ..Commit::default() }));
        Ok(async move {
            let _until_committed = (share, admission);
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
            Self::Copying { .. } => Err(Refusal::internal("a COPY was left to finish by itself")),
        }
    }
}
