//! The queue's tables. Each column is declared once, with its comment and how it is read and
//! written.
//!
//! No table is stored as rows. A row is one of the queue's own values, such as a job, and a *field*
//! is a column together with the function that reads it from that value. The binder, the scans and
//! the catalog all work from these declarations, so they cannot disagree.
//!
//! Only `jobs` and the `policy` tables can be written. `write` turns SQL values into a new job or
//! an edit, `policy` turns them into a policy, and both put each value through `check`.

pub mod audit_log;
pub mod check;
pub mod cluster_nodes;
pub mod flows;
pub mod halted_strands;
pub mod job_errors;
pub mod job_history;
pub mod jobs;
pub mod policy;
pub mod queue_stats;
pub mod workers;
pub mod write;

use crate::sql::value::{Type, Value};

/// The tables of the schema `public`. Their numbers are their OIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Jobs = 16_400,
    JobErrors = 16_410,
    QueueStats = 16_420,
    Workers = 16_430,
    JobHistory = 16_440,
    FailedJobs = 16_450,
    Queues = 16_460,
    StrandRules = 16_470,
    Crons = 16_480,
    ClusterNodes = 16_490,
    JobTypes = 16_500,
    Flows = 16_510,
    FlowSteps = 16_520,
    AuditLog = 16_530,
    HaltedStrands = 16_540,
    Bookmarks = 16_550,
}

/// What the binder and the catalog know of a column.
#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub ty: Type,
    pub is_nullable: bool,
    /// As SQL.
    pub default: Option<&'static str>,
    /// What a value that a user writes must satisfy, as SQL.
    pub check: Option<&'static str>,
    pub comment: &'static str,
}

/// A column that can hold NULL, with no default and no comment.
pub const fn column(name: &'static str, ty: Type) -> Column {
    Column { name, ty, is_nullable: true, default: None, check: None, comment: "" }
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

    const fn check(mut self, sql: &'static str) -> Self {
        self.column.check = Some(sql);
        self
    }
}

impl Table {
    pub const ALL: [Self; 16] = [
        Self::Jobs,
        Self::JobErrors,
        Self::QueueStats,
        Self::Workers,
        Self::JobHistory,
        Self::FailedJobs,
        Self::Queues,
        Self::StrandRules,
        Self::Crons,
        Self::ClusterNodes,
        Self::JobTypes,
        Self::Flows,
        Self::FlowSteps,
        Self::AuditLog,
        Self::HaltedStrands,
        Self::Bookmarks,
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
            Self::Queues => "queues",
            Self::StrandRules => "strand_rules",
            Self::Crons => "crons",
            Self::ClusterNodes => "cluster_nodes",
            Self::JobTypes => "job_types",
            Self::Flows => "flows",
            Self::FlowSteps => "flow_steps",
            Self::AuditLog => "audit_log",
            Self::HaltedStrands => "halted_strands",
            Self::Bookmarks => "bookmarks",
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
            Self::Queues => {
                "Each queue's pause, limits, fairness and retention. A NULL limit is none."
            }
            Self::StrandRules => {
                "Limits for each strand that matches a pattern. A NULL limit is none."
            }
            Self::Crons => "Jobs that are enqueued on a schedule.",
            Self::ClusterNodes => "The nodes of the cluster. A single server has none. Read-only.",
            Self::JobTypes => {
                "Each job type's pause and limits, over all queues. A NULL limit is none."
            }
            Self::HaltedStrands => "Each dead job that halts its strand. Read-only.",
            Self::Bookmarks => {
                "How far each relay has got. A row commits with its jobs, and outlasts them."
            }
            Self::Flows => "Each flow's jobs, by how they stand. Read-only.",
            Self::FlowSteps => "Each step of each flow, and each signal received. Read-only.",
            Self::AuditLog => {
                "Who changed jobs, settings, users and databases, for 90 days. Read-only."
            }
        }
    }

    /// The query that it stands for, if it is a view.
    pub fn definition(self) -> Option<&'static str> {
        (self == Self::FailedJobs)
            .then_some(" SELECT *\n   FROM jobs\n  WHERE status IN ('retrying', 'dead');")
    }

    /// What a user's write can collide on, in order of name.
    pub fn unique_columns(self) -> Vec<&'static str> {
        if self == Self::Jobs { vec!["queue", "unique_key"] } else { vec![self.columns()[0].name] }
    }

    pub fn unique_constraint(self) -> String {
        if self == Self::Jobs {
            "jobs_queue_unique_key_key".into()
        } else {
            format!("{}_pkey", self.name())
        }
    }

    pub fn check_name(self, column: &str) -> String {
        format!("{}_{column}_check", self.name())
    }

    pub fn is_writable(self) -> bool {
        self == Self::Jobs || self.policy_kind().is_some()
    }

    pub fn columns(self) -> Vec<&'static Column> {
        match self {
            Self::Jobs | Self::FailedJobs => columns_of(jobs::FIELDS),
            Self::JobErrors => columns_of(job_errors::FIELDS),
            Self::QueueStats => columns_of(queue_stats::FIELDS),
            Self::ClusterNodes => columns_of(cluster_nodes::FIELDS),
            Self::Workers => columns_of(workers::FIELDS),
            Self::JobHistory => columns_of(job_history::FIELDS),
            Self::Flows => columns_of(flows::FLOW_FIELDS),
            Self::FlowSteps => columns_of(flows::STEP_FIELDS),
            Self::AuditLog => columns_of(audit_log::FIELDS),
            Self::HaltedStrands => columns_of(halted_strands::FIELDS),
            Self::Queues | Self::JobTypes | Self::StrandRules | Self::Crons | Self::Bookmarks => {
                policy::columns(self)
            }
        }
    }
}

fn columns_of<R, W>(fields: &[Field<R, W>]) -> Vec<&Column> {
    fields.iter().map(|field| &field.column).collect()
}
