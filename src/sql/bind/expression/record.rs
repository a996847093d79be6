//! Whole rows as values.

use super::boolean;
use crate::sql::bind::Binder;
use crate::sql::bind::scope::{Origin, Range, ScopeColumn};
use crate::sql::expr::{Expr, Kind};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Type, Value};

impl Binder {
    /// A table's name as a value. It can only be turned into JSON, or counted.
    pub(in crate::sql::bind) fn whole_row(&mut self, range: &Range) -> Result<Expr> {
        if let (true, [only]) = (range.is_value, &range.columns[..]) {
            return self.read(only);
        }
        let row = self.record_of(&range.columns)?;
        if !range.is_optional {
            return Ok(row);
        }
        // Only a column that is never NULL tells a missing row from one of NULLs.
        let is_required = |named: &&ScopeColumn| match named.origin {
            Origin::Table { scan, column, .. } => {
                !self.layout.scans[scan].source.columns()[column].is_nullable
            }
            Origin::Value(_) => false,
        };
        let witness = range.columns.iter().find(is_required).ok_or_else(|| {
            Refusal::unsupported("the whole row of this side of an outer join", "Name its columns.")
        })?;
        let is_missing = boolean(Kind::IsNull, [self.read(witness)?]);
        Ok(Expr::new(
            Kind::Case,
            Type::RECORD,
            [is_missing, Expr::constant(Value::Null, Type::RECORD), row],
        ))
    }

    pub(super) fn record_of(&mut self, columns: &[ScopeColumn]) -> Result<Expr> {
        let mut fields = Vec::new();
        for column in columns {
            fields.extend([Expr::constant(column.name.as_str(), Type::TEXT), self.read(column)?]);
        }
        self.call("row_to_record", fields)
    }
}
