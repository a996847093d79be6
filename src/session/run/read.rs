//! Gathers what a statement reads, and runs its query over that.

use super::Run;
use crate::engine::{Command, Reply, View};
use crate::job::{BlobField, JobId, JobRow};
use crate::plan::{Operation, Relation, Source};
use crate::policy::Role;
use crate::query::{self, Data, Runner};
use crate::refusal::Result;
use crate::session::{Session, unexpected_reply};
use crate::table::{Table, jobs};
use crate::value::Value;
use futures::stream::{self, BoxStream, StreamExt};

/// The engine reads this many jobs itself. That spares it a view, which makes it copy its sets.
const MAX_POINT_READS: usize = 8;

pub type Batches<T> = BoxStream<'static, Result<Vec<T>>>;

impl Session {
    /// Runs `open` over what [`Self::data`] gave.
    pub(super) fn batches<T: Send + 'static, I: Iterator<Item = Result<T>> + Send + 'static>(
        &self,
        run: &Run,
        (data, is_inline): (Data, bool),
        weight_bytes: fn(&T) -> usize,
        open: impl FnOnce(Runner) -> Result<I> + Send + 'static,
    ) -> Batches<T> {
        let runner = self.services.queries.runner(&run.plan.layout, data, run.context.clone());
        if is_inline {
            return stream::iter([open(runner).and_then(Iterator::collect)]).boxed();
        }
        self.services.queries.stream(runner, weight_bytes, open)
    }

    /// `light` is the statement's only relation, if its work for each row is small.
    /// Also tells whether there are so few rows that the event loop may do that work.
    pub(super) async fn data(
        &mut self,
        run: &Run,
        light: Option<&Relation>,
    ) -> Result<(Data, bool)> {
        self.transaction.has_queried = true;
        let mut data = Data::new(self.engine.engine.clone());
        let scans = &run.plan.layout.scans;
        let Some(first) = scans.iter().find(|scan| matches!(scan.source, Source::Queue(_))) else {
            return Ok((data, false));
        };
        self.login.require(Role::Reader, format!("table {}", first.source.name()))?;
        if self.transaction.draft.unnumbered() > 0 {
            self.reserve_ids(0).await?;
        }
        let columns = scans[0].columns.iter().map(|&(column, _)| column);
        if let Some(ids) = light.map(|relation| self.few_ids(run, relation)).transpose()?.flatten()
            && let fields = jobs::blob_fields(columns.chain(run.checked_columns()))
            // The engine's answers go through a cluster's log, which is no place for payloads.
            && (fields.is_empty() || !self.engine.engine.is_clustered())
        {
            let rows = self.latest(ids, fields).await?;
            data.shadow.jobs = rows.into_iter().map(|row| (row.job.id, Some(row))).collect();
            return Ok((data, true));
        }
        self.indexed().await?;
        let reads = |table, column: Option<&str>| {
            scans
                .iter()
                .any(|scan| scan.source.is(table) && column.is_none_or(|column| scan.reads(column)))
        };
        let workers = (reads(Table::Workers, None) || reads(Table::Queues, None))
            .then(|| self.engine.ask(Command::Workers));
        let oldest = reads(Table::QueueStats, Some("oldest_ready_at"))
            .then(|| self.engine.ask(Command::OldestReady));
        (data.view, data.shadow) =
            (Some(self.view().await?), self.transaction.draft.shadow().clone());
        for reply in workers.into_iter().chain(oldest) {
            match reply.await? {
                Reply::Workers(workers) => data.workers = workers,
                Reply::OldestReady(times) => data.oldest_ready = times,
                _ => return Err(unexpected_reply()),
            }
        }
        Ok((data, false))
    }

    /// The ids that a relation is kept to, if the engine's own answer for them will do.
    fn few_ids(&self, run: &Run, relation: &Relation) -> Result<Option<Vec<JobId>>> {
        let layout = &run.plan.layout;
        let (Some(Operation::Scan { filters, .. }), [scan]) =
            (relation.operations().last(), &layout.scans[..])
        else {
            return Ok(None);
        };
        if !scan.has_jobs() || self.transaction.is_repeatable {
            return Ok(None);
        }
        let ids =
            query::job_filter(scan, filters, &run.context, &vec![Value::Null; layout.width])?.0.ids;
        let own = &self.transaction.draft.shadow().jobs;
        Ok(ids
            .filter(|ids| {
                ids.len() <= MAX_POINT_READS && !ids.iter().any(|id| own.contains_key(id))
            })
            .map(Vec::from_iter))
    }

    /// Committed jobs as they are now, whatever the transaction's isolation.
    pub(super) async fn latest(
        &mut self,
        ids: Vec<JobId>,
        fields: Vec<BlobField>,
    ) -> Result<Vec<JobRow>> {
        self.indexed().await?;
        match self.engine.ask(Command::Read(ids, fields)).await? {
            Reply::Rows(rows) => Ok(rows),
            _ => Err(unexpected_reply()),
        }
    }

    pub(super) async fn view(&mut self) -> Result<View> {
        if let Some(view) = &self.transaction.view {
            return Ok(view.clone());
        }
        let view = self.engine.engine.view().await?;
        self.transaction.view = self.transaction.is_repeatable.then(|| view.clone());
        Ok(view)
    }
}
