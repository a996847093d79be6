//! SELECT from one table, or from none.

use super::read::job_filter;
use super::{Run, row_limit};
use crate::dialect::{Scan, Select, Statement};
use crate::expr::eval_all;
use crate::refusal::Result;
use crate::session::{Outcome, Row, Rows, Session, Step, Tag, draft};
use crate::table::{Table, job_errors, jobs};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

type Batches = BoxStream<'static, Result<Vec<Row>>>;

impl Session {
    pub(super) async fn select(&mut self, run: &Run, select: &Select) -> Result<Step> {
        let limit = row_limit(select.limit.as_ref(), &run.context)?.unwrap_or(usize::MAX);
        let Some(scan) = &select.from else {
            return self
                .act(run, &select.projection, vec![Vec::new(); limit.min(1)], Tag::Select)
                .await;
        };
        let mut inputs =
            limited(Box::pin(self.scan(run, scan, select.projection.inputs.clone())).await?, limit);
        if select.projection.acts() {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            while let Some(batch) = Box::pin(self.interruptible(inputs.try_next())).await? {
                bytes += batch.iter().flatten().map(|value| value.weight_bytes()).sum::<usize>();
                draft::check_size(bytes)?;
                rows.extend(batch);
            }
            return self.act(run, &select.projection, rows, Tag::Select).await;
        }
        let run = run.clone();
        let project = move |rows: Result<Vec<Row>>| match &run.plan.statement {
            Statement::Select(select) => rows?
                .iter()
                .map(|row| {
                    eval_all(&select.projection.items, &run.context, row)
                        .and_then(super::checked_row)
                })
                .collect(),
            _ => rows,
        };
        Ok(Step::Done(Outcome::new(Tag::Select, Rows::streamed(inputs.map(project).boxed()))))
    }

    async fn scan(&mut self, run: &Run, scan: &Scan, columns: Vec<usize>) -> Result<Batches> {
        let filter = job_filter(&scan.conditions, &run.context)?;
        Ok(match scan.table {
            Table::Jobs => {
                let batches = self.read_jobs(filter, jobs::blob_fields(&columns)).await?;
                batches
                    .map_ok(move |rows| {
                        rows.iter().map(|row| jobs::values(row, &columns)).collect()
                    })
                    .boxed()
            }
            Table::JobErrors => {
                let values = move |row| {
                    columns.iter().map(|&column| (job_errors::FIELDS[column].read)(&row)).collect()
                };
                self.read_errors(filter.ids)
                    .await?
                    .map_ok(move |rows| rows.into_iter().map(&values).collect())
                    .boxed()
            }
        })
    }
}

fn limited(batches: Batches, limit: usize) -> Batches {
    let next = |(mut batches, left): (Batches, usize)| async move {
        let Some(mut rows) = (if left > 0 { batches.try_next().await? } else { None }) else {
            return Ok(None);
        };
        rows.truncate(left);
        let left = left - rows.len();
        Ok(Some((rows, (batches, left))))
    };
    stream::try_unfold((batches, limit), next).boxed()
}
