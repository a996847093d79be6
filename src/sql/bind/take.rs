//! Binds `SELECT ... FOR TAKE`.
//!
//! If every condition is light, and tests only the queue, the id or the status, the engine picks
//! the jobs from its indexes. Any other condition needs a query for their ids, and such a take
//! cannot `WAIT`.

use super::expression::boolean;
use super::query::order_of;
use super::scope::{Origin, Scope};
use super::syntax::TakeClause;
use super::{Binder, refuse_clauses};
use crate::queue::job::{Interval, MICROS_PER_SECOND};
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::{Lookup, Operation, Query, Relation, SortKey};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::{Pick, Take};
use crate::sql::tables::Table;
use crate::sql::value::{Coercion, Type, Value};
use sqlparser::ast;

pub const HINT: &str = "Write SELECT columns FROM jobs [WHERE queue = x] [LIMIT n] FOR TAKE.";

const DEFAULT_LEASE: Interval = Interval::from_micros(30 * 60 * MICROS_PER_SECOND);
const ORDER: [&str; 3] = ["priority", "run_at", "id"];

impl Binder {
    pub(super) fn take(&mut self, query: &ast::Query, clause: &TakeClause) -> Result<Take> {
        let body = plain_select(query)?;
        self.with(query.with.as_ref())?;
        let (limit, offset) = self.limit(query)?;
        let limit = limit.unwrap_or(Expr::constant(
            if clause.limit_all { Value::Null } else { Value::Int(1) },
            Type::INT8,
        ));
        let wait = clause.wait.as_ref().map(|wait| self.duration(wait)).transpose()?;
        let lease = match &clause.lease {
            Some(lease) => Some(self.duration(lease)?),
            None => (!clause.hold).then(|| Expr::constant(DEFAULT_LEASE, Type::INTERVAL)),
        };
        refuse_clauses(
            &[
                (offset.is_some(), "OFFSET with FOR TAKE"),
                (!self.layout.subqueries.is_empty(), "a subquery as a limit or a duration"),
            ],
            HINT,
        )?;

        let (relation, scope) = self.sources(&body.from, None)?;
        let is_jobs = matches!(body.from[0].relation, ast::TableFactor::Table { .. })
            && scope.columns.iter().all(|column| matches!(column.origin, Origin::Table { .. }))
            && relation.as_scan() == Some(0)
            && self.layout.scans[0].source.is(Table::Jobs);
        refuse_clauses(&[(!is_jobs, "FOR TAKE on anything but jobs")], HINT)?;
        let pick = self.within(&scope, "FOR TAKE", |binder| {
            binder.pick(relation, body.selection.as_ref(), query, &scope)
        })?;
        let hint = "With WAIT, test only queue and id, with =, IN or = ANY.";
        refuse_clauses(
            &[(wait.is_some() && matches!(pick, Pick::Search(_)), "WAIT with this condition")],
            hint,
        )?;
        let projection =
            self.projection(Table::Jobs, &body.projection, scope.ranges[0].alias.clone(), true)?;
        Ok(Take { pick, limit, wait, lease, projection })
    }

    fn pick(
        &mut self,
        scan: Relation,
        condition: Option<&ast::Expr>,
        query: &ast::Query,
        scope: &Scope,
    ) -> Result<Pick> {
        let column = |binder: &mut Self, name: &str| {
            binder.column(&[ast::Ident::with_quote('"', &scope.ranges[0].alias), name.into()])
        };
        let keys = ORDER.into_iter().map(|name| {
            Ok(SortKey { expr: column(self, name)?, is_descending: false, nulls_first: false })
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let asked = order_of(query)?
            .iter()
            .map(|key| self.expr(&key.expr).and_then(|expr| self.sort_key(expr, key)))
            .collect::<Result<Vec<_>>>()?;
        refuse_clauses(
            &[(!keys.starts_with(&asked), "this ORDER BY")],
            "Jobs are taken in order of priority, run_at and id.",
        )?;

        let conditions = match condition {
            Some(condition) => self.condition(condition, "WHERE")?.conjuncts(),
            None => Vec::new(),
        };
        let is_indexed = |condition: &Expr| {
            let lookup = self.layout.scans[0].lookup(condition);
            condition.is_light()
                && matches!(
                    lookup,
                    Some(Lookup::Equal { column: "queue" | "id", .. } | Lookup::Status)
                )
        };
        if conditions.iter().all(is_indexed) {
            return Ok(Pick::Indexed(conditions));
        }
        let status = column(self, "status")?;
        let is_ready = self.operate(status, "=", Expr::constant("ready", Type::TEXT))?;
        let is_free = boolean(Kind::IsNull, [column(self, "blocked_by")?]);
        let relation = scan.filtered(
            &boolean(Kind::And, conditions.into_iter().chain([is_ready, is_free])),
            &self.layout,
        );
        Ok(Pick::Search(Query {
            outputs: vec![keys[2].expr.clone()],
            relation: relation.then(Operation::Sort(keys)),
        }))
    }

    /// An interval, from one, from a string or from a number of seconds.
    pub(super) fn duration(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let given = self.expr(expr)?;
        if given.ty.number_rank().is_none() {
            return self.convert(given, Type::INTERVAL, Coercion::Explicit);
        }
        let second = Expr::constant(Interval::from_micros(MICROS_PER_SECOND), Type::INTERVAL);
        self.call("*", vec![given, second])
    }
}

/// The query's body, if it is one SELECT from one table with no grouping.
pub(super) fn plain_select(query: &ast::Query) -> Result<&ast::Select> {
    let body = query
        .body
        .as_select()
        .ok_or_else(|| Refusal::unsupported("FOR TAKE on a query that is not one SELECT", HINT))?;
    let is_grouped = !matches!(&body.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty())
        || body.having.is_some();
    let is_other = body.top.is_some()
        || body.into.is_some()
        || body.qualify.is_some()
        || !body.sort_by.is_empty()
        || !query.locks.is_empty();
    refuse_clauses(
        &[
            (
                !matches!(&body.from[..], [only] if only.joins.is_empty()),
                "FOR TAKE on anything but jobs",
            ),
            (body.distinct.is_some() || is_grouped, "FOR TAKE with DISTINCT or GROUP BY"),
            (
                is_other || query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties),
                "FOR TAKE with this clause",
            ),
        ],
        HINT,
    )?;
    Ok(body)
}
