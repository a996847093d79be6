//! SELECT.

use super::read::{self, Batches};
use super::rows::output_row;
use super::{Run, lock, settle};
use crate::postgres::session::{Response, Row, Rows, Session, Step, Tag};
use crate::queue::Client;
use crate::sql::exec::row_bytes;
use crate::sql::expr::Expr;
use crate::sql::plan::{Operation, Query};
use crate::sql::refusal::Result;
use crate::sql::statement::{Plan, Select, Statement};
use std::sync::Arc;

pub async fn select(session: &mut Session, run: &Run, select: &Select) -> Result<Step> {
    let Query { relation, outputs } = &select.query;
    let has_no_from =
        matches!(&relation.operation, Operation::Values { slots, .. } if slots.is_empty());
    // Such as `SELECT ack($1)`, which needs no query at all.
    let rows = if select.is_light && has_no_from {
        vec![output_row(outputs, &run.context, &[])?]
    } else if let Some(locking) = &select.locking {
        Box::pin(lock::locked_rows(&mut session.client, run, select, locking)).await?
    } else {
        let query = batches_of(&mut session.client, run, &select.query, select.is_light);
        let batches = Box::pin(query).await?;
        if !select.acts() {
            return Ok(Step::Done(Response::new(Tag::SELECT, Rows::streamed(batches))));
        }
        let reserve = Client::reserve_essential_memory;
        Box::pin(read::gather(&mut session.client, batches, row_bytes, reserve)).await?
    };
    settle::run_actions(session, run, outputs, rows, Tag::SELECT).await
}

/// The rows of a query inside another statement, such as a cursor's.
pub async fn rows_of(client: &mut Client, run: &Run, plan: &Arc<Plan>) -> Result<Rows> {
    let Statement::Select(select) = &plan.statement else { return Ok(Rows::default()) };
    let run = Run { plan: plan.clone(), ..run.clone() };
    batches_of(client, &run, &select.query, select.is_light).await.map(Rows::streamed)
}

pub async fn batches_of(
    client: &mut Client,
    run: &Run,
    query: &Query,
    is_light: bool,
) -> Result<Batches<Row>> {
    let input = read::input(client, run, is_light.then_some(&query.relation)).await?;
    let Query { relation, outputs } = query.clone();
    Ok(read::batches(run, input, row_bytes, move |runner| {
        let rows = runner.rows(&relation, &outputs.iter().flat_map(Expr::slots).collect())?;
        Ok(rows.map(move |row| output_row(&outputs, &runner.context, &row?)))
    }))
}
