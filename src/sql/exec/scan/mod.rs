//! Reads tables as the transaction sees them: one commit's view, under its own writes.
//!
//! A scan is a leaf of the plan: one mention of a table, with the conditions that were pushed down
//! to it. `filter` turns those that an index can serve into a `JobFilter`, and the rest are checked
//! on each row. Every row starts as a copy of the outer row, and the scan fills in its own slots.
//!
//! `jobs` and `policies` read the tables that take more than a list of fields. `hashed` stands in
//! for an index when a scan is repeated for each outer row.

mod filter;
mod first;
mod hashed;
mod jobs;
mod policies;

pub use filter::{implied_filter, job_filter};
pub use first::fronts;

use super::{Rows, Runner};
use crate::queue::job::JobId;
use crate::queue::{self, FlowRow, View};
use crate::sql::expr::{Expr, Row};
use crate::sql::plan::{Scan, Source};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::{
    Field, Table, audit_log, cluster_nodes, flows, halted_strands, job_errors, job_history,
    queue_stats, workers,
};
use crate::sql::value::Value;
use itertools::Itertools;
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// What a statement reads.
#[derive(Default)]
pub struct Data {
    /// `None` if it reads only the catalog, or no table at all.
    view: Option<Arc<View>>,
    /// Keeps the first scan to these jobs, when an edit checks some of its rows again.
    pub only: Option<BTreeSet<JobId>>,
    /// Whether the first scan, of `queues` or `job_types`, has a row for each name that it looks up.
    pub adds_rows: bool,
    /// The catalog's tables that have been built so far.
    catalog: Mutex<HashMap<u32, Arc<[Row]>>>,
    hash_indexes: hashed::HashIndexes,
}

impl Data {
    pub fn of(view: View) -> Self {
        Self { view: Some(Arc::new(view)), ..Self::default() }
    }

    pub fn view(&self) -> Result<&Arc<View>> {
        self.view.as_ref().ok_or_else(|| Refusal::internal("a table was read without a view"))
    }
}

impl Runner {
    /// The rows of the layout's scan `index` for which all of `filters` hold.
    pub(super) fn scan(&self, index: usize, filters: &[Expr], outer: &Row) -> Result<Rows> {
        let scan = &self.layout().scans[index];
        let data = &self.execution.data;
        let (mut filter, rest) = job_filter(scan, filters, &self.context, outer)?;
        if filter.ids.is_none()
            && filter.flows.is_none()
            && let Some(rows) = self.probe_hash_index(index, filters, outer)
        {
            return Ok(rows);
        }
        if index == 0
            && let Some(only) = &data.only
        {
            filter.ids = Some(filter.ids.map_or_else(|| only.clone(), |ids| &ids & only));
        }
        if let Some((split, ids)) = &self.part
            && *split == index
        {
            filter.id_range = ids.clone();
        }
        let rows = match scan.source {
            Source::Queue(Table::Jobs | Table::FailedJobs) if scan.count_slot.is_some() => {
                self.job_counts(scan, &filter, outer)?
            }
            Source::Queue(Table::Jobs | Table::FailedJobs) => {
                return self.job_rows(scan, filter, rest, outer);
            }
            Source::Queue(Table::JobErrors) => {
                let since = filter::earliest(scan, filters, &self.context, outer)?;
                self.fill(data.view()?.errors(filter.ids, since)?, job_errors::FIELDS, scan, outer)
            }
            Source::Queue(Table::QueueStats) => {
                let queues = data.view()?.counts(&None)?;
                self.fill(queues.into_iter().map(Ok), queue_stats::FIELDS, scan, outer)
            }
            Source::Queue(Table::Flows) => {
                let rows = data.view()?.flows(filter.flows)?.filter_map_ok(|row| match row {
                    FlowRow::Flow(name, state) if state.counts.total() > 0 => Some((name, state)),
                    _ => None,
                });
                self.fill(rows, flows::FLOW_FIELDS, scan, outer)
            }
            Source::Queue(Table::FlowSteps) => {
                let rows = data.view()?.flows(filter.flows)?.filter_map_ok(|row| match row {
                    FlowRow::Step { flow, name, state } => Some((flow, name, state)),
                    FlowRow::Flow(..) => None,
                });
                self.fill(rows, flows::STEP_FIELDS, scan, outer)
            }
            Source::Queue(Table::HaltedStrands) => {
                self.fill(data.view()?.halts()?, halted_strands::FIELDS, scan, outer)
            }
            Source::Queue(Table::ClusterNodes) => {
                let nodes = data.view()?.nodes();
                self.fill(nodes.into_iter().map(Ok), cluster_nodes::FIELDS, scan, outer)
            }
            Source::Queue(Table::Workers) => {
                let workers = data.view()?.workers().to_vec();
                self.fill(workers.into_iter().map(Ok), workers::FIELDS, scan, outer)
            }
            Source::Queue(Table::JobHistory) => {
                let first_minute = filter::earliest(scan, filters, &self.context, outer)?;
                self.fill(data.view()?.history(first_minute)?, job_history::FIELDS, scan, outer)
            }
            Source::Queue(Table::AuditLog) => {
                let from = filter::earliest(scan, filters, &self.context, outer)?;
                self.fill(data.view()?.audit(from)?, audit_log::FIELDS, scan, outer)
            }
            Source::Queue(
                table @ (Table::Queues
                | Table::JobTypes
                | Table::StrandRules
                | Table::Crons
                | Table::Bookmarks),
            ) => {
                let policies = self.policies(table, filter, data.adds_rows && index == 0)?;
                let rows =
                    policies.into_iter().map(|policy| Ok(crate::sql::tables::policy::row(&policy)));
                self.fill_with(rows, scan, outer, |row, column| row[column].clone())
            }
            Source::Catalog(table) => {
                let mut built = data.catalog.lock();
                let rows = built
                    .entry(table.oid)
                    .or_insert_with(|| table.read(&self.context).into())
                    .clone();
                self.fill_with((0..rows.len()).map(Ok), scan, outer, move |&index, column| {
                    rows[index][column].clone()
                })
            }
        };
        Ok(self.filter(rows, rest))
    }

    /// A row for each item of a table whose columns are declared as `fields`.
    fn fill<R, W: Sync>(
        &self,
        items: impl Iterator<Item = queue::Result<R>> + Send + 'static,
        fields: &'static [Field<R, W>],
        scan: &Scan,
        outer: &Row,
    ) -> Rows {
        self.fill_with(items, scan, outer, |item, column| (fields[column].read)(item))
    }

    /// A row for each item. `read` gives an item's value in a column.
    fn fill_with<R>(
        &self,
        items: impl Iterator<Item = queue::Result<R>> + Send + 'static,
        scan: &Scan,
        outer: &Row,
        read: impl Fn(&R, usize) -> Value + Send + 'static,
    ) -> Rows {
        let (columns, outer) = (scan.columns.clone(), outer.clone());
        self.watched(items.map(move |item| {
            let item = item?;
            let mut row = outer.clone();
            for &(column, slot) in &columns {
                row[slot] = read(&item, column);
            }
            Ok(row)
        }))
    }
}
