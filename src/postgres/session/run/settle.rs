//! `ack` and its kin, whether called in a select list or by NOTIFY.
//!
//! These functions are *actions*: the evaluator does not run them, and leaves their arguments in the
//! row where the result belongs. Here the arguments of all rows become settlements, which commit
//! together, and then each call's result is put in its place. `signal`, `set_config` and `lastval` are actions
//! too, as they need the session.

use super::settlements::{self, Settlements};
use super::{Run, pgmq, utility};
use crate::postgres::session::{Response, Row, Session, Step, Tag};
use crate::queue::policy::Role;
use crate::queue::{Client, Settlement};
use crate::sql::expr::Expr;
use crate::sql::expr::functions::{Action, Body, Verb};
use crate::sql::parse::notify_function;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;
use std::ops::Range;
use std::time::Duration;

/// A call whose result is known once its settlements have committed.
struct Call {
    row: usize,
    column: usize,
    action: Action,
    settlements: Range<usize>,
}

/// Runs the actions among `outputs`, for each of `rows`.
pub async fn run_actions(
    session: &mut Session,
    run: &Run,
    outputs: &[Expr],
    mut rows: Vec<Row>,
    tag: Tag,
) -> Result<Step> {
    let settles = |action| {
        !matches!(action, Action::SetConfig | Action::LastId | Action::Signal | Action::Pgmq)
    };
    if outputs.iter().filter_map(Expr::action).any(settles) {
        session.client.require(Role::Worker).map_err(Refusal::during("settling"))?;
    }
    let (mut calls, mut settlements) = (Vec::new(), Settlements::new());
    for (row, values) in rows.iter_mut().enumerate() {
        for (column, output) in outputs.iter().enumerate() {
            let Some(action) = output.action() else { continue };
            let arguments = std::mem::take(&mut values[column]);
            match action {
                Action::SetConfig => {
                    values[column] = utility::set_config(session, arguments.array()?)?
                }
                Action::Signal => {
                    // All of a statement's signals and settlements commit together.
                    session.client.begin();
                    values[column] =
                        Box::pin(signal(&mut session.client, arguments.array()?)).await?;
                }
                Action::Pgmq => {
                    let call = pgmq::call(&mut session.client, run, arguments.array()?);
                    values[column] = Box::pin(call).await?.pop().unwrap_or_default();
                }
                Action::LastId => values[column] = Box::pin(last_id(&mut session.client)).await?,
                _ => {
                    let first = settlements.len();
                    add_settlements(session, run, action, arguments.array()?, &mut settlements)
                        .await?;
                    calls.push(Call { row, column, action, settlements: first..settlements.len() });
                }
            }
        }
    }
    if settlements.is_empty() {
        return Ok(Step::Done(with_results(rows, calls, &[], tag)));
    }
    // A setting that the statement has changed must commit or roll back with its settlements.
    if !session.has_nothing_to_commit() {
        session.client.begin();
    }
    let settled = session.client.settle(settlements).await.map_err(Refusal::during("settling"))?;
    let response = async move { Ok(with_results(rows, calls, &settled.await?, tag)) };
    if session.client.is_in_transaction() {
        return response.await.map(Step::Done);
    }
    Ok(Step::Committing(Box::pin(response)))
}

/// `settled` tells, for each settlement, whether its receipt was good.
fn with_results(mut rows: Vec<Row>, calls: Vec<Call>, settled: &[bool], tag: Tag) -> Response {
    // A notification has no result, so a stale receipt in one becomes a warning.
    let mut notified = Vec::new();
    for Call { row, column, action, settlements } in calls {
        let settled = &settled[settlements];
        rows[row][column] = match action {
            Action::Settle(_) => settled.first().copied().into(),
            Action::Notify => {
                notified.extend(settled);
                "".into()
            }
            _ => Value::Int(settled.iter().filter(|&&was_good| was_good).count() as i64),
        };
    }
    Response { warning: stale_warning(&notified), ..Response::new(tag, rows) }
}

pub fn stale_warning(settled: &[bool]) -> Option<Refusal> {
    let stale = settled.iter().filter(|&&was_good| !was_good).count();
    let message = match (stale, settled.len()) {
        (0, _) => return None,
        (1, 1) => "the receipt is stale, and changed nothing".into(),
        (1, all) => format!("1 of {all} receipts is stale, and changed nothing"),
        (stale, all) => format!("{stale} of {all} receipts are stale, and changed nothing"),
    };
    let hint = "A receipt goes stale when its job is settled, stopped or delivered again.";
    Some(Refusal::new(SqlState::WARNING, message, hint))
}

async fn add_settlements(
    session: &mut Session,
    run: &Run,
    action: Action,
    arguments: &[Value],
    out: &mut Settlements,
) -> Result<()> {
    match action {
        Action::Settle(verb) => settlements::of_call(verb, arguments, out)?,
        Action::AckAll if arguments[0].is_null() => {}
        Action::AckAll => {
            for receipt in arguments[0].array()? {
                settlements::of_call(Verb::Ack, std::slice::from_ref(receipt), out)?;
            }
        }
        Action::Notify => {
            let (channel, payload) = (text_or_empty(&arguments[0])?, text_or_empty(&arguments[1])?);
            let function = notify_function(channel)?;
            match function.body {
                Body::Action(Action::Settle(verb)) => {
                    settlements::of_payload(verb, function, payload, &run.context, out)?;
                }
                _ => Box::pin(release_all(session, out)).await?,
            }
        }
        Action::ReleaseAll => Box::pin(release_all(session, out)).await?,
        Action::SetConfig | Action::LastId | Action::Signal | Action::Pgmq => {}
    }
    Ok(())
}

fn text_or_empty(value: &Value) -> Result<&str> {
    if value.is_null() { Ok("") } else { Ok(value.text()?) }
}

async fn release_all(session: &mut Session, out: &mut Settlements) -> Result<()> {
    session.listening.pause();
    session.subscribe().await?;
    for receipt in session.client.holdings().await? {
        out.push((receipt, Settlement::Release { delay: Duration::ZERO }));
    }
    Ok(())
}

/// NULL for a NULL flow or name.
async fn signal(client: &mut Client, arguments: &[Value]) -> Result<Value> {
    let given = |index: usize| arguments.get(index).and_then(Value::non_null);
    let (Some(flow), Some(name)) = (given(0), given(1)) else { return Ok(Value::Null) };
    let result = given(2).map(Value::text).transpose()?.cloned();
    let is_first = client.signal(flow.text()?.clone(), name.text()?, result).await;
    Ok(is_first.map_err(Refusal::during("signal"))?.into())
}

async fn last_id(client: &mut Client) -> Result<Value> {
    let id = client.last_id().await?.ok_or_else(|| {
        let message = "lastval is not yet defined in this session";
        Refusal::new(SqlState::WRONG_STATE, message, "Enqueue a job first, or use RETURNING id.")
    })?;
    Ok(Value::Int(id.0 as i64))
}
