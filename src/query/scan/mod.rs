//! Reads tables as the transaction sees them: one commit's view, under its own writes.

mod filter;
mod hashed;
mod jobs;
mod policies;

pub use filter::job_filter;

use super::{Rows, Runner};
use crate::engine::{View, Worker};
use crate::expr::{Expr, Row};
use crate::job::{JobError, JobId, JobRow, QueueName, Timestamp, UniqueKey};
use crate::plan::{Scan, Source};
use crate::policy::{Policies, Policy, PolicyKey};
use crate::refusal::{Refusal, Result};
use crate::runtime::Handle;
use crate::store;
use crate::table::{Field, Table, cluster_nodes, job_errors, job_history, queue_stats, workers};
use crate::value::Value;
use itertools::Itertools;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// Rows as a transaction has left them, where `None` is deleted. Free to clone.
#[derive(Clone, Default)]
pub struct Shadow {
    pub jobs: imbl::OrdMap<JobId, Option<JobRow>>,
    pub errors: imbl::OrdMap<(JobId, u32), JobError>,
    /// Each key that one of `jobs` has had in the transaction, which it may have lost since.
    pub keys: imbl::OrdSet<(UniqueKey, JobId)>,
    pub policies: imbl::OrdMap<PolicyKey, Option<Policy>>,
}

impl Shadow {
    /// The committed policies, with the transaction's changes.
    pub fn over(&self, committed: &Policies) -> Policies {
        let mut policies = committed.clone();
        self.policies.iter().for_each(|(key, policy)| policies.set(key.clone(), policy.clone()));
        policies
    }
}

/// What a statement reads. The session fetches only the parts that its tables need.
pub struct Data {
    pub engine: Handle,
    /// Without it, `shadow` holds every job that the statement asks for.
    pub view: Option<View>,
    pub shadow: Shadow,
    pub workers: Vec<Worker>,
    pub oldest_ready: BTreeMap<QueueName, Timestamp>,
    /// Keeps the first scan to these jobs, when an edit checks some of its rows again.
    pub only: Option<BTreeSet<JobId>>,
    /// Whether the first scan, of `queues`, has a row for each name that it looks up.
    pub adds_queues: bool,
    /// The catalog's tables that have been built so far.
    catalog: Mutex<HashMap<u32, Arc<[Row]>>>,
    hashed: hashed::Hashed,
}

impl Data {
    pub fn new(engine: Handle) -> Self {
        let (view, shadow, workers, oldest_ready, only, adds_queues, catalog, hashed) =
            Default::default();
        Self { engine, view, shadow, workers, oldest_ready, only, adds_queues, catalog, hashed }
    }

    pub fn policies(&self) -> Result<Policies> {
        Ok(self.shadow.over(&self.view()?.memory.policies))
    }

    fn view(&self) -> Result<&View> {
        self.view.as_ref().ok_or_else(|| Refusal::internal("a table was read without a view"))
    }
}

impl Runner {
    pub(super) fn scan(&self, index: usize, filters: &[Expr], outer: &Row) -> Result<Rows> {
        let (scan, data) = (&self.layout().scans[index], &self.execution.data);
        let (mut filter, rest) = job_filter(scan, filters, &self.context, outer)?;
        if let Some(rows) =
            filter.ids.is_none().then(|| self.look_up(index, filters, outer)).flatten()
        {
            return Ok(rows);
        }
        if let Some(only) = data.only.as_ref().filter(|_| index == 0) {
            filter.ids = Some(filter.ids.map_or_else(|| only.clone(), |ids| &ids & only));
        }
        if let Some((_, ids)) = self.part.as_ref().filter(|(split, _)| *split == index) {
            filter.id_range = ids.clone();
        }
        let rows = match scan.source {
            Source::Queue(Table::Jobs | Table::FailedJobs) if scan.count_slot.is_some() => {
                self.job_counts(scan, &filter, outer)?
            }
            Source::Queue(Table::Jobs | Table::FailedJobs) => self.job_rows(scan, filter, outer)?,
            Source::Queue(Table::JobErrors) => {
                self.fill(self.errors(filter.ids)?, job_errors::FIELDS, scan, outer)
            }
            Source::Queue(Table::QueueStats) => {
                let mut queues = self.counts(&None)?;
                queues.iter_mut().for_each(|row| {
                    row.oldest_ready_at = data.oldest_ready.get(&row.queue).copied()
                });
                self.fill(queues.into_iter().map(Ok), queue_stats::FIELDS, scan, outer)
            }
            Source::Queue(Table::ClusterNodes) => {
                let nodes = data.engine.nodes.lock().clone();
                self.fill(nodes.into_iter().map(Ok), cluster_nodes::FIELDS, scan, outer)
            }
            Source::Queue(Table::Workers) => {
                self.fill(data.workers.clone().into_iter().map(Ok), workers::FIELDS, scan, outer)
            }
            Source::Queue(Table::JobHistory) => self.fill(
                self.stored(data.view()?.snapshot.history(filter::first_minute(
                    scan,
                    filters,
                    &self.context,
                    outer,
                )?)),
                job_history::FIELDS,
                scan,
                outer,
            ),
            Source::Queue(table @ (Table::Queues | Table::StrandRules | Table::Crons)) => {
                let policies =
                    self.policies(table, filter.queues, data.adds_queues && index == 0)?;
                let rows =
                    policies.into_iter().map(|policy| Ok(crate::table::policy::row(&policy)));
                self.fill_with(rows, scan, outer, |row, column| row[column].clone())
            }
            Source::Catalog(table) => {
                let mut built = data.catalog.lock();
                let rows = built
                    .entry(table.oid)
                    .or_insert_with(|| (table.rows)(&self.context).into())
                    .clone();
                self.fill_with((0..rows.len()).map(Ok), scan, outer, move |&index, column| {
                    rows[index][column].clone()
                })
            }
        };
        Ok(self.filter(rows, rest))
    }

    fn fill<R, W: Sync>(
        &self,
        items: impl Iterator<Item = Result<R>> + Send + 'static,
        fields: &'static [Field<R, W>],
        scan: &Scan,
        outer: &Row,
    ) -> Rows {
        self.fill_with(items, scan, outer, |item, column| (fields[column].read)(item))
    }

    fn fill_with<R>(
        &self,
        items: impl Iterator<Item = Result<R>> + Send + 'static,
        scan: &Scan,
        outer: &Row,
        read: impl Fn(&R, usize) -> Value + Send + 'static,
    ) -> Rows {
        let (columns, outer) = (scan.columns.clone(), outer.clone());
        self.watched(items.map_ok(move |item| {
            let mut row = outer.clone();
            columns.iter().for_each(|&(column, slot)| row[slot] = read(&item, column));
            row
        }))
    }

    /// A fault in the store stops the server.
    fn stored<T, I: Iterator<Item = store::Result<T>>>(
        &self,
        items: I,
    ) -> impl Iterator<Item = Result<T>> + use<T, I> {
        let engine = self.execution.data.engine.clone();
        items.map(move |item| item.map_err(|fault| engine.fail(fault)))
    }

    fn errors(
        &self,
        ids: Option<BTreeSet<JobId>>,
    ) -> Result<impl Iterator<Item = Result<JobError>> + use<>> {
        let (snapshot, shadow) =
            (self.execution.data.view()?.snapshot.clone(), self.execution.data.shadow.clone());
        let ranges = match ids {
            Some(ids) => ids.into_iter().map(|id| id..=id).collect(),
            None => vec![JobId(0)..=JobId(JobId::LIMIT)],
        };
        let errors = ranges.into_iter().flat_map(move |range| {
            let own = shadow
                .errors
                .range((*range.start(), 0)..=(*range.end(), u32::MAX))
                .map(|(_, row)| Ok(row.clone()));
            snapshot.errors(range).chain(own.collect_vec())
        });
        Ok(self
            .stored(errors)
            .filter_ok(move |row| !matches!(shadow.jobs.get(&JobId(row.job_id)), Some(None))))
    }
}
