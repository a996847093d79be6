//! The conditions on a scan that its indexes can serve.

use super::Scan;
use crate::sql::expr::{Comparison, Expr, Kind, Slots, Test};
use crate::sql::tables::Table;

/// How an index can serve one condition.
pub enum Lookup<'a> {
    /// The column equals this value, or an item of this array.
    Equal { column: &'static str, to: &'a Expr },
    /// The column is at least this, or at most this. It must still be checked, as it may be strict.
    Bound { column: &'static str, is_lower: bool, value: &'a Expr },
    /// Reads nothing of the job but whether it has finished or its status, so can be tried on each.
    Status,
}

impl Scan {
    /// Whether these conditions on it read an outer row.
    pub fn is_correlated_by(&self, filters: &[Expr]) -> bool {
        filters.iter().flat_map(Expr::slots).any(|slot| self.column_in(slot).is_none())
    }

    pub fn column_in(&self, slot: usize) -> Option<&'static str> {
        self.columns
            .iter()
            .find(|&&(_, own)| own == slot)
            .map(|&(column, _)| self.source.columns()[column].name)
    }

    pub fn reads(&self, column: &str) -> bool {
        self.columns.iter().any(|&(_, slot)| self.column_in(slot) == Some(column))
    }

    pub fn has_jobs(&self) -> bool {
        self.source.is(Table::Jobs) || self.source.is(Table::FailedJobs)
    }

    /// `None` if no index helps. A value to look up must be the same for every row of the scan, so
    /// it cannot be volatile or read the scan's own columns.
    pub fn lookup<'a>(&self, condition: &'a Expr) -> Option<Lookup<'a>> {
        // The columns whose values can be looked up, and those that can be bounded.
        let (by_value, by_bound): (&[&str], &[&str]) = match self.source {
            _ if self.has_jobs() => (
                &["id", "queue", "type", "flow", "step", "strand", "unique_key"],
                &["id", "created_at"],
            ),
            source if source.is(Table::JobErrors) => (&["job_id"], &["failed_at"]),
            source if source.is(Table::Queues) || source.is(Table::JobTypes) => (&["name"], &[]),
            source if source.is(Table::Flows) || source.is(Table::FlowSteps) => (&["flow"], &[]),
            source if source.is(Table::JobHistory) => (&[], &["minute"]),
            source if source.is(Table::AuditLog) => (&[], &["at"]),
            _ => return None,
        };
        let own: Slots = self.columns.iter().map(|&(_, slot)| slot).collect();
        let named = |expr: &Expr| self.column_in(expr.slot()?);
        if condition.is_volatile() {
            return None;
        }
        if self.has_jobs() && self.reads_only_status(condition, &own) {
            return Some(Lookup::Status);
        }
        // The column can be on either side of a comparison, and only on the left of `= ANY`.
        let (comparison, mut sides) = match condition.kind {
            Kind::Compare(comparison) => (comparison, 0..2),
            Kind::Quantified { test: Test::Compare(Comparison::Equal), is_all: false } => {
                (Comparison::Equal, 0..1)
            }
            _ => return None,
        };
        sides.find_map(|side| {
            let column = named(&condition.args[side])?;
            let value = &condition.args[1 - side];
            if value.reads_any(&own) {
                return None;
            }
            match comparison {
                Comparison::Equal if by_value.contains(&column) => {
                    Some(Lookup::Equal { column, to: value })
                }
                Comparison::Equal | Comparison::NotEqual => None,
                _ if !by_bound.contains(&column) => None,
                _ => Some(Lookup::Bound {
                    column,
                    is_lower: comparison.holds(std::cmp::Ordering::Greater) == (side == 0),
                    value,
                }),
            }
        })
    }

    fn reads_only_status(&self, condition: &Expr, own: &Slots) -> bool {
        match (&condition.kind, &condition.args[..]) {
            (Kind::Column(slot), _) => {
                !own.contains(slot) || self.column_in(*slot) == Some("status")
            }
            (Kind::IsNull, [column])
                if column.slot().and_then(|slot| self.column_in(slot)) == Some("finished_at") =>
            {
                true
            }
            (_, args) => args.iter().all(|arg| self.reads_only_status(arg, own)),
        }
    }
}
