//! Scans that stop once they have every row that can be among the first in an order.

use super::{implied_filter, job_filter};
use crate::queue::{self, Candidate, FrontQuery, OrderKey};
use crate::sql::exec::{Rows, Runner, rows_from};
use crate::sql::expr::{Context, Expr, Row};
use crate::sql::plan::{IndexOrder, Layout, Operation, Relation};
use crate::sql::refusal::Result;
use crate::sql::tables::{job_errors, jobs};
use std::collections::BinaryHeap;

/// The keys of this many rows are kept without being counted as the query's memory.
const MAX_COUNT: usize = 20_000;
/// Each costs the event loop up to a few milliseconds.
const MAX_FRONTS: usize = 4;

/// What the queue must be asked for with its view, for a statement's scans to stop early.
pub fn fronts(layout: &Layout, context: &Context) -> Vec<FrontQuery> {
    let wanted = layout.scans.iter().filter_map(|scan| {
        let IndexOrder { jobs, filters, .. } = scan.order.as_ref()?;
        // An error is reported by the scan itself.
        let filter = implied_filter(layout, scan, filters, context).ok()?;
        FrontQuery::of((*jobs)?, &filter)
    });
    wanted.take(MAX_FRONTS).collect()
}

impl Runner {
    /// Rows that include the relation's first `count`. `None` if it is to be read in full.
    pub(in crate::sql::exec) fn scan_first(
        &self,
        relation: &Relation,
        count: usize,
        outer: &Row,
    ) -> Result<Option<Rows>> {
        let Operation::Scan { index, filters } = &relation.operation else { return Ok(None) };
        let scan = &self.layout().scans[*index];
        // One that runs for each outer row is better served by a hash table.
        let is_correlated = scan.is_correlated_by(filters);
        let Some(order) = scan.order.as_ref().filter(|_| count <= MAX_COUNT && !is_correlated)
        else {
            return Ok(None);
        };
        let (filter, rest) = job_filter(scan, filters, &self.context, outer)?;
        let (view, columns, outer) =
            (self.execution.data.view()?, scan.columns.clone(), outer.clone());
        let Some(job_order) = order.jobs else {
            let errors = if filter.ids.is_none() { view.latest_errors()? } else { None };
            return Ok(errors.map(|errors| {
                self.first_rows(errors, order, count, rest, move |error| {
                    let mut row = outer.clone();
                    for &(column, slot) in &columns {
                        row[slot] = (job_errors::FIELDS[column].read)(error);
                    }
                    ([!error.failed_at.0, 0, 0], row)
                })
            }));
        };
        let fields = jobs::blob_fields(columns.iter().map(|&(column, _)| column));
        let roles = self.context.login.roles;
        Ok(view.first_jobs(filter, fields, job_order)?.map(|candidates| {
            self.first_rows(candidates, order, count, rest, move |job| {
                let mut row = outer.clone();
                jobs::fill(&mut row, &columns, job, roles);
                (job_order.key(&job.job), row)
            })
        }))
    }

    fn first_rows<T>(
        &self,
        mut candidates: impl Iterator<Item = queue::Result<Candidate<T>>> + Send + 'static,
        &IndexOrder { shared_keys, is_whole, .. }: &IndexOrder,
        count: usize,
        conditions: Vec<Expr>,
        read: impl Fn(&T) -> (OrderKey, Row) + Send + 'static,
    ) -> Rows {
        let runner = self.clone();
        // The keys of the best rows so far, with the worst of them on top.
        let (mut best, mut is_done) = (BinaryHeap::<OrderKey>::new(), false);
        rows_from(move || {
            let mut found = None;
            while found.is_none() && !is_done {
                runner.check_alive()?;
                let Some(Candidate { item, bound }) = candidates.next().transpose()? else { break };
                if let Some((key, row)) = item.as_ref().map(&read)
                    && runner.all_hold(&conditions, &row)?
                {
                    found = Some(row);
                    best.push(key);
                    if best.len() > count {
                        best.pop();
                    }
                }
                if let Some(worst) = best.peek().filter(|_| best.len() == count) {
                    let order = bound[..shared_keys].cmp(&worst[..shared_keys]);
                    is_done = order.is_gt() || (order.is_eq() && is_whole);
                }
            }
            Ok(found)
        })
    }
}
