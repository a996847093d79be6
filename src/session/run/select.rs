//! SELECT.

use super::read::Batches;
use super::{Run, output_row};
use crate::dialect::{Plan, Select, Statement};
use crate::expr::Expr;
use crate::plan::{Operation, Query};
use crate::query::{Data, row_bytes};
use crate::refusal::Result;
use crate::session::{Outcome, Row, Rows, Session, Step, Tag};
use futures::TryStreamExt;
use std::sync::Arc;

impl Session {
    pub(super) async fn select(&mut self, run: &Run, select: &Select) -> Result<Step> {
        let outputs = &select.query.outputs;
        if select.is_light
            && matches!(&select.query.relation.operation, Operation::Values { slots, .. } if slots.is_empty())
        {
            let row = output_row(outputs, &run.context, &[])?;
            return self.act(run, outputs, vec![row], Tag::SELECT).await;
        }
        let batches = Box::pin(self.query(run, select)).await?;
        if !select.acts() {
            return Ok(Step::Done(Outcome::new(Tag::SELECT, Rows::streamed(batches))));
        }
        let rows = Box::pin(self.gather_rows(batches)).await?;
        self.act(run, outputs, rows, Tag::SELECT).await
    }

    pub(super) async fn query(&mut self, run: &Run, select: &Select) -> Result<Batches<Row>> {
        let data = self.data(run, select.is_light.then_some(&select.query.relation)).await?;
        Ok(self.query_over(run, data, &select.query))
    }

    pub(super) fn query_over(&self, run: &Run, data: (Data, bool), query: &Query) -> Batches<Row> {
        let Query { relation, outputs } = query.clone();
        self.batches(run, data, row_bytes, move |runner| {
            let rows = runner.rows(&relation, &outputs.iter().flat_map(Expr::slots).collect())?;
            Ok(rows.map(move |row| output_row(&outputs, &runner.context, &row?)))
        })
    }

    /// The rows of a query inside another statement, such as a cursor's.
    pub(super) async fn rows_of(&mut self, run: &Run, plan: &Arc<Plan>) -> Result<Rows> {
        let Statement::Select(select) = &plan.statement else { return Ok(Rows::default()) };
        self.query(&Run { plan: plan.clone(), ..run.clone() }, select).await.map(Rows::streamed)
    }

    async fn gather_rows(&mut self, mut batches: Batches<Row>) -> Result<Vec<Row>> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = self.interruptible(batches.try_next()).await? {
            bytes += batch.iter().map(row_bytes).sum::<usize>();
            self.hold(bytes)?;
            rows.extend(batch);
        }
        Ok(rows)
    }
}
