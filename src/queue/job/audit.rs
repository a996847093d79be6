//! Who changed what by hand: a row of `audit_log`.

use super::{MICROS_PER_DAY, MICROS_PER_SECOND, Timestamp};
use std::sync::Arc;

/// One statement, with its repeats in the minute that followed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditRow {
    pub at: Timestamp,
    /// `None` for a tool that worked on a stopped server's directory, as is `address`.
    pub user: Option<Arc<str>>,
    pub address: Option<Arc<str>>,
    pub application: Arc<str>,
    pub command: Arc<str>,
    pub relation: Option<Arc<str>>,
    pub statement: Arc<str>,
    /// Stands for what was cut from `statement`, so that two which only start alike have a row each.
    pub rest_digest: Option<u64>,
    pub statements: u64,
    pub rows: u64,
}

impl AuditRow {
    pub const MAX_STATEMENT_BYTES: usize = 1024;

    /// Rows before this are no longer kept.
    pub fn horizon(now: Timestamp) -> Timestamp {
        Timestamp(now.0.saturating_sub(90 * MICROS_PER_DAY))
    }

    /// Whether it comes soon enough to share the row that the same statement began at `first`.
    pub fn follows(&self, first: Timestamp) -> bool {
        (0..60 * MICROS_PER_SECOND).contains(&self.at.0.saturating_sub(first.0))
    }

    pub fn text_bytes(&self) -> usize {
        let optional = [&self.user, &self.address, &self.relation].into_iter().flatten();
        let texts = optional.chain([&self.application, &self.command, &self.statement]);
        texts.map(|text| text.len()).sum()
    }
}
