//! Reads jobs, or only counts them.

use crate::engine::{JobFilter, QueueCounts};
use crate::expr::Row;
use crate::job::{BlobField, JobId, JobRow, QueueName, Status};
use crate::plan::Scan;
use crate::query::{Rows, Runner};
use crate::refusal::{Refusal, Result};
use crate::store::{Fault, Records};
use crate::table::jobs;
use itertools::{EitherOrBoth, Itertools};
use std::collections::BTreeSet;

impl Runner {
    pub(super) fn job_rows(&self, scan: &Scan, filter: JobFilter, outer: &Row) -> Result<Rows> {
        let fields = jobs::blob_fields(scan.columns.iter().map(|&(column, _)| column));
        let (columns, outer, roles) =
            (scan.columns.clone(), outer.clone(), self.context.login.roles);
        let filled = move |job: &JobRow| {
            let mut row = outer.clone();
            jobs::fill(&mut row, &columns, job, roles);
            row
        };
        let data = &self.execution.data;
        let Some(view) = data.view.clone().filter(|_| data.shadow.jobs.is_empty()) else {
            return Ok(Box::new(
                self.jobs_with_own(filter, fields)?.map_ok(move |job| filled(&job)),
            ));
        };
        // A job is large to move, so here it stays in one place from its record to its row.
        let mut records =
            view.records(&filter, scan.is_sampled).map_err(|fault| data.engine.fail(fault))?;
        let runner = self.clone();
        let mut next = move || loop {
            let stop = |fault| runner.execution.data.engine.fail(fault);
            runner.check_alive()?;
            let mut job = match records.next() {
                Some(Ok(job)) => JobRow::new(job, Status::Ready),
                other => return other.transpose().map(|_| None).map_err(stop),
            };
            view.memory.complete(&mut job);
            if filter.matches(&job) {
                view.snapshot.load_blobs(&mut job.job, &fields).map_err(stop)?;
                return Ok(Some(filled(&job)));
            }
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// One job that a scan has found, with `fields` loaded.
    pub fn job(&self, id: JobId, fields: &[BlobField]) -> Result<JobRow> {
        let data = &self.execution.data;
        let row = match data.shadow.jobs.get(&id) {
            Some(own) => own.clone(),
            None => data.view()?.job(id).map_err(|fault| data.engine.fail(fault))?,
        };
        self.loaded(row.ok_or_else(|| Refusal::internal("a job left its view"))?, fields)
    }

    /// The committed jobs under the transaction's own, in order of id.
    fn jobs_with_own(
        &self,
        filter: JobFilter,
        fields: Vec<BlobField>,
    ) -> Result<impl Iterator<Item = Result<JobRow>> + use<>> {
        let data = &self.execution.data;
        let own = match &filter.ids {
            Some(ids) => {
                ids.iter().filter_map(|id| Some((*id, data.shadow.jobs.get(id)?.clone()))).collect()
            }
            None => data.shadow.jobs.clone(),
        };
        let committed = data
            .view
            .as_ref()
            .map(|view| {
                let memory = view.memory.clone();
                Ok(view.records(&filter, false)?.map_ok(move |job| memory.row(job)))
            })
            .transpose();
        let committed =
            self.stored(committed.map_err(|fault| data.engine.fail(fault))?.into_iter().flatten());
        let id_of = |row: &Result<JobRow>| row.as_ref().map_or(JobId(0), |row| row.job.id);
        let runner = self.clone();
        Ok(committed.merge_join_by(own, move |row, (id, _)| id_of(row).cmp(id)).filter_map(
            move |pair| {
                let row = match pair {
                    EitherOrBoth::Left(row) => row.map(Some),
                    EitherOrBoth::Both(_, (_, own)) | EitherOrBoth::Right((_, own)) => Ok(own),
                };
                let row = runner
                    .check_alive()
                    .and(row)
                    .map(|row| row.filter(|row| filter.matches(row)))
                    .transpose()?;
                Some(row.and_then(|row| runner.loaded(row, &fields)))
            },
        ))
    }

    fn loaded(&self, mut row: JobRow, fields: &[BlobField]) -> Result<JobRow> {
        let data = &self.execution.data;
        let Some(view) = &data.view else { return Ok(row) };
        match view.snapshot.load_blobs(&mut row.job, fields) {
            Ok(()) => Ok(row),
            // The row is from an earlier view, and its text has been deleted since.
            Err(Fault::Damaged(_)) if data.shadow.jobs.contains_key(&row.job.id) => {
                Err(Refusal::concurrent_update())
            }
            Err(fault) => Err(data.engine.fail(fault)),
        }
    }

    /// The counts of these queues, or of all, with the transaction's own writes.
    pub(super) fn counts(&self, queues: &Option<BTreeSet<QueueName>>) -> Result<Vec<QueueCounts>> {
        let (data, view) = (&self.execution.data, self.execution.data.view()?);
        let mut counts = view.counts(queues);
        for (&id, own) in &data.shadow.jobs {
            let committed = view.job(id).map_err(|fault| data.engine.fail(fault))?;
            for (row, change) in
                committed.iter().map(|row| (row, -1)).chain(own.iter().map(|row| (row, 1)))
            {
                let queue = &row.job.spec.queue;
                counts
                    .entry(queue.clone())
                    .or_insert_with(|| QueueCounts::new(queue.clone()))
                    .add(row.status, change);
            }
        }
        let is_asked =
            |row: &QueueCounts| queues.as_ref().is_none_or(|queues| queues.contains(&row.queue));
        Ok(counts
            .into_values()
            .filter(|row| is_asked(row) && Status::ALL.iter().any(|&status| row.of(status) > 0))
            .collect())
    }

    /// A row for each queue and status that has jobs.
    pub(super) fn job_counts(&self, scan: &Scan, filter: &JobFilter, outer: &Row) -> Result<Rows> {
        let statuses = Status::ALL
            .into_iter()
            .filter(|status| filter.statuses.as_ref().is_none_or(|set| set.contains(status)));
        let mut rows = Vec::new();
        for (counts, status) in self
            .counts(&filter.queues)?
            .iter()
            .cartesian_product(statuses)
            .filter(|(counts, status)| counts.of(*status) > 0)
        {
            let mut row = outer.clone();
            for &(column, slot) in &scan.columns {
                row[slot] = if jobs::FIELDS[column].column.name == "queue" {
                    counts.queue.0.clone().into()
                } else {
                    status.name().into()
                };
            }
            scan.count_slot.inspect(|&slot| row[slot] = counts.of(status).into());
            rows.push(Ok(row));
        }
        Ok(Box::new(rows.into_iter()))
    }
}
