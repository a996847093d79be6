//! Runs statements, a file for each kind.
//!
//! Each evaluates its expressions, and makes calls of the queue's [`Client`]. It asks for the role
//! first only to name itself in the refusal, and to spare the work.

mod account;
mod backup;
mod copy;
mod cursor;
mod database;
mod edit;
mod enqueue;
mod explain;
mod lock;
mod pgmq;
mod policy;
mod prepared;
mod read;
mod rows;
mod select;
mod settle;
mod settlements;
mod take;
mod utility;

pub(super) use copy::add_copied;
pub(super) use settle::stale_warning;

use super::{Response, Services, Session, Step, Tag};
use crate::queue::{Client, NewJob, Purpose};
use crate::sql::expr::Context;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Plan, Statement};
use crate::sql::tables::Table;
use std::sync::Arc;

/// Work on more rows than this leaves the event loop.
const MAX_INLINE_ROWS: usize = 1000;

/// One run of one statement. It is cheap to clone, for work on another thread.
#[derive(Clone)]
pub(super) struct Run {
    pub plan: Arc<Plan>,
    pub context: Context,
    pub services: Arc<Services>,
}

impl Run {
    /// What the audit log is to say of it.
    fn purpose(&self, command: &'static str, table: Option<Table>) -> Purpose {
        Purpose {
            command,
            relation: table.map(Table::name),
            statement: self.plan.text.clone(),
            rest_digest: self.plan.rest_digest,
        }
    }
}

/// `plan` is the run's own, borrowed apart so that the run can be moved.
pub(super) async fn statement(session: &mut Session, mut run: Run, plan: &Plan) -> Result<Step> {
    if !plan.layout.hoisted.is_empty()
        && !matches!(plan.statement, Statement::Explain { is_analyzed: false, .. })
    {
        Box::pin(pgmq::run_hoisted(&mut session.client, &mut run)).await?;
    }
    match &plan.statement {
        Statement::Insert(insert) if insert.table == Table::Jobs => {
            enqueue::insert(&mut session.client, run, insert).await
        }
        Statement::Select(select) => select::select(session, &run, select).await,
        Statement::Notify(call) => {
            let (calls, rows) =
                (std::slice::from_ref(call), vec![vec![call.eval(&run.context, &[])?]]);
            settle::run_actions(session, &run, calls, rows, Tag::Plain("NOTIFY")).await
        }
        // The rest are boxed, which keeps this future small for the statements that are hot.
        Statement::Take(take) => Box::pin(take::take(session, &run, take)).await.map(Step::Done),
        Statement::Execute(call) => prepared::execute(session, run, call).await,
        Statement::Backup => Box::pin(backup::backup(&mut session.client, &run)).await,
        Statement::CopyIn { columns, options } => {
            copy::copy_in(&mut session.client, &run, columns.clone(), options)
        }
        Statement::CopyOut { query, options } => {
            Box::pin(copy::copy_out(&mut session.client, &run, query, options)).await
        }
        other => Box::pin(other_statement(session, &run, other)).await.map(Step::Done),
    }
}

async fn other_statement(
    session: &mut Session,
    run: &Run,
    statement: &Statement,
) -> Result<Response> {
    match statement {
        Statement::Await(wanted) => take::await_result(&mut session.client, run, wanted).await,
        Statement::Modify(modify) if modify.table == Table::Jobs => {
            edit::modify(&mut session.client, run, modify).await
        }
        Statement::Database(change) => change_databases(session, run, change.tag()).await,
        Statement::Insert(_) | Statement::Modify(_) | Statement::Account(_) => {
            transact(&mut session.client, run, Vec::new()).await
        }
        Statement::Control(control) => session.control(control).await,
        Statement::Declare { name, is_held, query } => {
            cursor::declare(session, run, name, *is_held, query).await
        }
        Statement::Fetch(fetch) => cursor::fetch(session, run, fetch).await,
        Statement::Explain { is_analyzed, is_json, plan } => {
            explain::explain(session, run, plan, *is_analyzed, *is_json).await
        }
        other => utility::utility(session, other).await,
    }
}

/// It commits by itself, even if more statements follow in its query string. A drop that waited for a
/// later commit would end the sessions that had connected since it found none.
async fn change_databases(session: &mut Session, run: &Run, tag: &str) -> Result<Response> {
    if session.is_in_block() || !session.client.has_nothing_to_commit() {
        let message = format!("{tag} cannot run inside a transaction block");
        let hint = "Send it by itself, outside BEGIN, with autocommit on.";
        return Err(Refusal::new(SqlState::ACTIVE_TRANSACTION, message, hint));
    }
    let client = &mut session.client;
    let was_in_transaction = client.is_in_transaction();
    if was_in_transaction {
        client.commit().await?;
    }
    let response = transact(client, run, Vec::new()).await;
    if was_in_transaction {
        client.begin();
    }
    response
}

/// Runs a statement whose writes depend on what it reads. Outside a transaction it gets one of its
/// own, and is run again if another session changes that first. `jobs` are those of an INSERT into
/// `jobs`.
async fn transact(client: &mut Client, run: &Run, jobs: Vec<NewJob>) -> Result<Response> {
    if client.is_in_transaction() {
        return attempt(client, run, jobs).await;
    }
    loop {
        client.begin();
        let refusal = match attempt(client, run, jobs.clone()).await {
            Ok(response) => match client.commit().await {
                Ok(_) => return Ok(response),
                Err(error) => Refusal::during("COMMIT")(error),
            },
            Err(refusal) => refusal,
        };
        if refusal.state != SqlState::SERIALIZATION_FAILURE {
            return Err(refusal);
        }
        client.rollback();
        client.interruptible(std::future::ready(Result::Ok(()))).await?;
    }
}

async fn attempt(client: &mut Client, run: &Run, jobs: Vec<NewJob>) -> Result<Response> {
    match &run.plan.statement {
        Statement::Insert(insert) if insert.table == Table::Jobs => {
            enqueue::insert_numbered(client, run, insert, jobs).await
        }
        Statement::Insert(insert) => policy::insert(client, run, insert).await,
        Statement::Modify(modify) => policy::modify(client, run, modify).await,
        Statement::Account(change) => account::change_accounts(client, run, change).await,
        Statement::Database(change) => database::change_database(client, run, change).await,
        _ => Err(Refusal::internal("this statement needs no transaction of its own")),
    }
}
