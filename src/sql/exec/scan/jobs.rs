//! Scans of `jobs` and `failed_jobs`: a row for each job, or only the queues' counts when the plan
//! needs no more.

use crate::queue::job::{BlobField, JobId, JobRow, Status};
use crate::queue::{JobFilter, JobReader};
use crate::sql::exec::{Rows, Runner, rows_from};
use crate::sql::expr::Row;
use crate::sql::plan::Scan;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::tables::jobs;

fn missing() -> Refusal {
    Refusal::internal("a job left its view")
}

impl Runner {
    /// A row for each job that `filter` passes. Only the blobs that the scan reads are loaded.
    pub(super) fn job_rows(&self, scan: &Scan, filter: JobFilter, outer: &Row) -> Result<Rows> {
        let fields = jobs::blob_fields(scan.columns.iter().map(|&(column, _)| column));
        let mut jobs = self.execution.data.view()?.jobs(filter, fields, scan.is_sampled)?;
        let (runner, columns, outer) = (self.clone(), scan.columns.clone(), outer.clone());
        Ok(rows_from(move || {
            let mut found = None;
            while found.is_none() {
                runner.check_alive()?;
                let has_looked = jobs.advance(|job| {
                    let row = found.insert(outer.clone());
                    jobs::fill(row, &columns, job, runner.context.login.roles);
                })?;
                if !has_looked {
                    break;
                }
            }
            Ok(found)
        }))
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
