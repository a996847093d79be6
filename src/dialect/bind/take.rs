//! Binds `SELECT ... FOR TAKE`.

use super::Binder;
use super::syntax::TakeClause;
use crate::dialect::Take;
use crate::expr::Expr;
use crate::job::{Interval, MICROS_PER_SECOND};
use crate::refusal::{Refusal, Result};
use crate::table::Table;
use crate::value::{Coercion, Type, Value};
use sqlparser::ast;

pub const HINT: &str = "Write SELECT columns FROM jobs [WHERE queue = x] [LIMIT n] FOR TAKE.";

const DEFAULT_LEASE: Interval = Interval::from_micros(30 * 60 * MICROS_PER_SECOND);

impl Binder {
    pub(super) fn take(&mut self, query: &ast::Query, clause: &TakeClause) -> Result<Take> {
        let default_limit =
            Expr::constant(if clause.limit_all { Value::Null } else { Value::Int(1) }, Type::INT8);
        let limit = self.limit(query)?.unwrap_or(default_limit);
        let wait = clause.wait.as_ref().map(|wait| self.duration(wait)).transpose()?;
        let lease = match &clause.lease {
            Some(lease) => Some(self.duration(lease)?),
            None => (!clause.hold).then(|| Expr::constant(DEFAULT_LEASE, Type::INTERVAL)),
        };
        let body = self.single_table(query, HINT)?;
        if self.source.as_ref().is_none_or(|source| source.table != Table::Jobs) {
            return Err(Refusal::unsupported("FOR TAKE on anything but jobs", HINT));
        }
        let projection = self.projection(&body.projection)?;
        let conditions = self.conditions(body.selection.as_ref(), &["queue", "id", "status"])?;
        self.check_order(
            query,
            &["priority", "run_at", "id"],
            "Jobs are taken in order of priority, run_at and id.",
        )?;
        Ok(Take { conditions, limit, wait, lease, projection })
    }

    /// An interval, from one, from a string or from a number of seconds.
    fn duration(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let given = self.expr(expr)?;
        if given.ty.number_rank().is_none() {
            return self.convert(given, Type::INTERVAL, Coercion::Explicit);
        }
        let second = Expr::constant(Interval::from_micros(MICROS_PER_SECOND), Type::INTERVAL);
        self.call("*", vec![given, second])
    }
}
