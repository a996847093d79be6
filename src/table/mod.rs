//! The queue's tables. Each column is declared once, with its comment and how it is read and written.

pub mod job_errors;
pub mod job_history;
pub mod jobs;
pub mod queue_stats;
pub mod workers;
pub mod write;

use crate::value::{Type, Value};

/// The tables of the schema `public`. Their numbers are their OIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Jobs = 16_400,
    JobErrors = 16_410,
    QueueStats = 16_420,
    Workers = 16_430,
    JobHistory = 16_440,
    FailedJobs = 16_450,
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub ty: Type,
    pub is_nullable: bool,
    /// As SQL.
    pub default: Option<&'static str>,
    pub comment: &'static str,
}

/// A column that can hold NULL, with no default and no comment.
pub const fn column(name: &'static str, ty: Type) -> Column {
    Column { name, ty, is_nullable: true, default: None, comment: "" }
}

/// A column of a table whose rows are `R`, and how a user may write it.
pub struct Field<R, W = ()> {
    pub column: Column,
    pub read: fn(&R) -> Value,
    pub write: W,
}

/// A column that is never NULL.
const fn field<R, W>(
    name: &'static str,
    ty: Type,
    comment: &'static str,
    read: fn(&R) -> Value,
    write: W,
) -> Field<R, W> {
    Field { column: Column { is_nullable: false, comment, ..column(name, ty) }, read, write }
}

impl<R, W> Field<R, W> {
    const fn nullable(mut self) -> Self {
        self.column.is_nullable = true;
        self
    }

    const fn default(mut self, sql: &'static str) -> Self {
        self.column.default = Some(sql);
        self
    }
}

impl Table {
    pub const ALL: [Self; 6] = [
        Self::Jobs,
        Self::JobErrors,
        Self::QueueStats,
        Self::Workers,
        Self::JobHistory,
        Self::FailedJobs,
    ];

    pub fn oid(self) -> u32 {
        self as u32
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::JobErrors => "job_errors",
            Self::QueueStats => "queue_stats",
            Self::Workers => "workers",
            Self::JobHistory => "job_history",
            Self::FailedJobs => "failed_jobs",
        }
    }

    pub fn comment(self) -> &'static str {
        match self {
            Self::Jobs => {
                "Every job. INSERT enqueues, SELECT ... FOR TAKE or LISTEN jobs delivers, and ack(receipt) completes."
            }
            Self::JobErrors => "A row for each failure, deleted with its job. Read-only.",
            Self::QueueStats => "Each queue's jobs by status, from counters. Read-only.",
            Self::Workers => "The connections that listen for, wait for or hold jobs. Read-only.",
            Self::JobHistory => {
                "Sums for each minute, queue and type, kept for 30 days. Read-only."
            }
            Self::FailedJobs => "The jobs that are retrying or dead.",
        }
    }

    /// The query that it stands for, if it is a view.
    pub fn definition(self) -> Option<&'static str> {
        (self == Self::FailedJobs)
            .then_some(" SELECT *\n   FROM jobs\n  WHERE status IN ('retrying', 'dead');")
    }

    pub fn columns(self) -> Vec<&'static Column> {
        fn of<R, W>(fields: &[Field<R, W>]) -> Vec<&Column> {
            fields.iter().map(|field| &field.column).collect()
        }
        match self {
            Self::Jobs | Self::FailedJobs => of(jobs::FIELDS),
            Self::JobErrors => of(job_errors::FIELDS),
            Self::QueueStats => of(queue_stats::FIELDS),
            Self::Workers => of(workers::FIELDS),
            Self::JobHistory => of(job_history::FIELDS),
        }
    }
}
