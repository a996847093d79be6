//! Scans of `jobs` and `failed_jobs`: a row for each job, or only the queues' counts when the plan
//! needs no more.

use crate::queue::job::{BlobField, JobId, JobRow, Status};
use crate::queue::{self, JobFilter, JobReader};
use crate::sql::exec::{Rows, Runner, rows_from};
use crate::sql::expr::{Expr, Row, Slot};
use crate::sql::plan::Scan;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::jobs;

fn missing() -> Refusal {
    Refusal::internal("a job left its view")
}

impl Runner {
    /// A row for each job that passes `filter` and `conditions`. No more of a job is decoded than
    /// the scan's columns need.
    pub(super) fn job_rows(
        &self,
        scan: &Scan,
        filter: JobFilter,
        conditions: Vec<Expr>,
        outer: &Row,
    ) -> Result<Rows> {
        let fields = jobs::blob_fields(scan.columns.iter().map(|&(column, _)| column));
        let view = self.execution.data.view()?;
        let by_heading = |&(column, slot): &_| Some((jobs::heading_reader(column)?, slot));
        let readers: Option<Vec<(_, Slot)>> = scan.columns.iter().map(by_heading).collect();
        if let Some(readers) = readers
            && let Some(mut jobs) = view.headings(&filter, !fields.is_empty(), scan.is_sampled)?
        {
            return Ok(self.found_rows(conditions, outer, move |row, is_filled| {
                jobs.advance(|id, heading| {
                    for (read, slot) in &readers {
                        row[*slot] = read(id, &heading);
                    }
                    *is_filled = true;
                })
            }));
        }
        let mut jobs = view.jobs(filter, fields, scan.is_sampled)?.only_to_read();
        let (columns, roles) = (scan.columns.clone(), self.context.login.roles);
        Ok(self.found_rows(conditions, outer, move |row, is_filled| {
            jobs.advance(|job| {
                jobs::fill(row, &columns, job, roles);
                *is_filled = true;
            })
        }))
    }

    /// The rows that pass `conditions`. `advance` looks at one more job, and returns whether there
    /// was one. If that matches, it fills the row and sets the flag.
    fn found_rows(
        &self,
        conditions: Vec<Expr>,
        outer: &Row,
        mut advance: impl FnMut(&mut Row, &mut bool) -> queue::Result<bool> + Send + 'static,
    ) -> Rows {
        let (runner, outer) = (self.clone(), outer.clone());
        rows_from(move || {
            // The jobs that are rejected all use this one.
            let mut row = outer.clone();
            loop {
                runner.check_alive()?;
                let mut is_filled = false;
                if !advance(&mut row, &mut is_filled)? {
                    return Ok(None);
                }
                if is_filled && (conditions.is_empty() || runner.all_hold(&conditions, &row)?) {
                    return Ok(Some(row));
                }
            }
        })
    }

    /// One job that a scan has found, with `fields` loaded.
    pub fn job(&self, id: JobId, fields: &[BlobField]) -> Result<JobRow> {
        let row = self.execution.data.view()?.job(id, fields)?;
        row.ok_or_else(missing)
    }

    /// The same, for many jobs in a row.
    pub fn job_reader(&self) -> Result<impl FnMut(JobId, &[BlobField]) -> Result<JobRow> + use<>> {
        let mut reader = JobReader::new(self.execution.data.view()?.clone());
        Ok(move |id, fields: &[BlobField]| reader.job(id, fields)?.ok_or_else(missing))
    }

    /// A row for each queue and status that has jobs.
    pub(super) fn job_counts(&self, scan: &Scan, filter: &JobFilter, outer: &Row) -> Result<Rows> {
        let is_wanted = |status| filter.statuses.as_ref().is_none_or(|set| set.contains(&status));
        let mut rows = Vec::new();
        for counts in self.execution.data.view()?.counts(&filter.queues)? {
            for status in Status::ALL {
                if !is_wanted(status) || counts.of(status) == 0 {
                    continue;
                }
                let mut row = outer.clone();
                for &(column, slot) in &scan.columns {
                    row[slot] = match jobs::FIELDS[column].column.name {
                        "queue" => counts.queue.0.clone().into(),
                        _ => status.name().into(),
                    };
                }
                if let Some(slot) = scan.count_slot {
                    row[slot] = counts.of(status).into();
                }
                rows.push(Ok(row));
            }
        }
        Ok(Box::new(rows.into_iter()))
    }
}
