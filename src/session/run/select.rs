//! SELECT, and EXPLAIN.

use super::read::Batches;
use super::{Run, checked_row};
use crate::dialect::{Insert, InsertSource, Pick, Plan, Select, Statement};
use crate::expr::{Expr, eval_all};
use crate::plan::{Operation, Query};
use crate::query::{Data, row_bytes};
use crate::refusal::Result;
use crate::session::{Outcome, Row, Rows, Session, Step, Tag, draft};
use futures::TryStreamExt;
use std::sync::Arc;
use std::time::Instant;

impl Session {
    pub(super) async fn select(&mut self, run: &Run, select: &Select) -> Result<Step> {
        let outputs = &select.query.outputs;
        if select.is_light
            && matches!(&select.query.relation.operation, Operation::Values { slots, .. } if slots.is_empty())
        {
            let row = checked_row(eval_all(outputs, &run.context, &[])?)?;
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
            Ok(rows.map(move |row| checked_row(eval_all(&outputs, &runner.context, &row?)?)))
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
            draft::check_size(bytes)?;
            rows.extend(batch);
        }
        Ok(rows)
    }

    pub(super) async fn explain(
        &mut self,
        run: &Run,
        plan: &Arc<Plan>,
        is_analyzed: bool,
    ) -> Result<Outcome> {
        let (title, query) = match &plan.statement {
            Statement::Select(select) => (None, Some(select.query.clone())),
            Statement::Insert(Insert { source: InsertSource::Query(query), .. }) => {
                (Some("Insert on jobs"), Some(query.clone()))
            }
            Statement::Modify(modify) => {
                let title =
                    if modify.assignments.is_empty() { "Delete on jobs" } else { "Update on jobs" };
                (
                    Some(title),
                    Some(Query { relation: modify.relation.clone(), outputs: Vec::new() }),
                )
            }
            Statement::Take(take) => (
                Some("Take on jobs"),
                if let Pick::Search(query) = &take.pick { Some(query.clone()) } else { None },
            ),
            _ => (Some("Insert on jobs"), None),
        };
        let mut lines = query
            .map(|query| query.explain(title, &plan.layout))
            .unwrap_or_else(|| title.into_iter().map(String::from).collect());
        if is_analyzed {
            let (started, mut count) = (Instant::now(), 0);
            let mut rows = self.rows_of(run, plan).await?;
            while self.interruptible(rows.refill()).await? {
                count += std::iter::from_fn(|| rows.pop()).count();
            }
            lines.extend([
                format!("Rows: {count}"),
                format!("Execution Time: {:.3} ms", started.elapsed().as_secs_f64() * 1000.0),
            ]);
        }
        Ok(Outcome::new(
            Tag::Plain("EXPLAIN"),
            lines.into_iter().map(|line| vec![line.into()]).collect::<Vec<_>>(),
        ))
    }
}
