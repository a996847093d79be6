//! The orders in which a scan's indexes can give its first rows.

use super::{Scan, SortKey};
use crate::queue::JobOrder;
use crate::sql::expr::Expr;
use crate::sql::tables::Table;

/// Lets a scan under `ORDER BY` and `LIMIT` leave out the rows that cannot be among the first. The sort
/// above it stays, and puts the rest in order.
#[derive(Clone, Debug)]
pub struct IndexOrder {
    /// `None` is the latest of `job_errors`.
    pub jobs: Option<JobOrder>,
    /// How many leading keys the index and the sort have in common.
    pub shared_keys: usize,
    /// Whether the sort has no other key that could tell two rows apart.
    pub is_whole: bool,
    /// A copy of the scan's conditions, for what must be asked of the queue before the query runs.
    pub filters: Vec<Expr>,
}

impl Scan {
    /// `None` if no index starts with the first key.
    pub fn index_order(&self, keys: &[SortKey], filters: &[Expr]) -> Option<IndexOrder> {
        let named = |key: &SortKey| Some((self.column_in(key.expr.slot()?)?, key.is_descending));
        let first = keys.first()?;
        let (jobs, columns): (_, &[_]) = match named(first)? {
            ("failed_at", true) if self.source.is(Table::JobErrors) => (None, &["failed_at"]),
            _ if !self.has_jobs() => return None,
            ("id", true) => (Some(JobOrder::Newest), &["id"]),
            ("priority", false) => (Some(JobOrder::Urgency), &["priority", "run_at", "id"]),
            ("run_at", false) => (Some(JobOrder::Due), &["run_at", "id"]),
            ("finished_at", true) => {
                let order = JobOrder::LatestFinished { is_unfinished_first: first.nulls_first };
                (Some(order), &["finished_at", "id"])
            }
            _ => return None,
        };
        let is_shared =
            |&(key, &column): &(_, _)| named(key) == Some((column, first.is_descending));
        let shared_keys = keys.iter().zip(columns).take_while(is_shared).count();
        let is_whole = shared_keys == keys.len() || columns[shared_keys - 1] == "id";
        Some(IndexOrder { jobs, shared_keys, is_whole, filters: filters.to_vec() })
    }
}
