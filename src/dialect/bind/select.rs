//! Binds a SELECT that reads one table through its indexes, or none.

use super::names::Source;
use super::{Binder, refuse_clauses};
use crate::dialect::{Scan, Select};
use crate::expr::Expr;
use crate::refusal::{Refusal, Result};
use crate::table::Table;
use crate::value::{Coercion, Type};
use sqlparser::ast::{self, LimitClause, OrderByKind, OrderBySort};

const HINT: &str = "Write SELECT columns FROM one table [WHERE column = value] [LIMIT n].";

impl Binder {
    pub(super) fn select(&mut self, query: &ast::Query) -> Result<Select> {
        let limit = self.limit(query)?;
        let body = self.single_table(query, HINT)?;
        let projection = self.projection(&body.projection)?;
        let from = match self.source.as_ref().map(|source| source.table) {
            Some(table) => Some(self.scan(table, body.selection.as_ref())?),
            None => {
                return refuse_clauses(&[(body.selection.is_some(), "WHERE without FROM")], HINT)
                    .map(|()| Select { from: None, limit, projection });
            }
        };
        let stored_order = if from.as_ref().is_some_and(|scan| scan.table == Table::Jobs) {
            "id"
        } else {
            "job_id"
        };
        self.check_order(query, &[stored_order], "Rows come in order of the job's id.")?;
        Ok(Select { from, limit, projection })
    }

    pub(super) fn scan(&mut self, table: Table, clause: Option<&ast::Expr>) -> Result<Scan> {
        let indexed = match table {
            Table::Jobs => &["id", "queue", "type", "status"][..],
            Table::JobErrors => &["job_id"],
        };
        Ok(Scan { table, conditions: self.conditions(clause, indexed)? })
    }

    /// Brings the query's table into scope, having refused every clause but those of a plain read.
    pub(super) fn single_table<'a>(
        &mut self,
        query: &'a ast::Query,
        hint: &'static str,
    ) -> Result<&'a ast::Select> {
        let ast::SetExpr::Select(body) = &*query.body else {
            return Err(Refusal::unsupported("a query that is not one SELECT", hint));
        };
        let is_grouped =
            !matches!(&body.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
        refuse_clauses(
            &[
                (query.with.is_some(), "WITH"),
                (
                    !query.locks.is_empty() || query.for_clause.is_some(),
                    "FOR UPDATE, as rows are not locked,",
                ),
                (body.distinct.is_some(), "DISTINCT"),
                (body.top.is_some() || body.into.is_some(), "TOP or INTO"),
                (is_grouped || body.having.is_some(), "GROUP BY"),
                (!body.named_window.is_empty() || body.qualify.is_some(), "WINDOW"),
                (
                    !body.sort_by.is_empty()
                        || !body.cluster_by.is_empty()
                        || !body.distribute_by.is_empty(),
                    "this clause",
                ),
            ],
            hint,
        )?;
        self.source = Source::from_list(&body.from, hint)?;
        Ok(body)
    }

    /// Call it before a table is in scope, as a limit cannot name a column.
    pub(super) fn limit(&mut self, query: &ast::Query) -> Result<Option<Expr>> {
        let limit = match (&query.limit_clause, &query.fetch) {
            (None, None) => return Ok(None),
            (Some(LimitClause::LimitOffset { limit, offset: None, .. }), None) => match limit {
                Some(limit) => self.expr(limit)?,
                None => return Ok(None),
            },
            (None, Some(ast::Fetch { with_ties: false, percent: false, quantity })) => {
                match quantity {
                    Some(quantity) => self.expr(quantity)?,
                    None => Expr::constant(1, Type::INT8),
                }
            }
            _ => return Err(Refusal::unsupported("OFFSET or WITH TIES", "Use LIMIT alone.")),
        };
        self.convert(limit, Type::INT8, Coercion::Assignment).map(Some)
    }

    /// Allows an ORDER BY that asks for `order`, or for its first few columns.
    pub(super) fn check_order(
        &mut self,
        query: &ast::Query,
        order: &[&str],
        hint: &'static str,
    ) -> Result<()> {
        let Some(clause) = &query.order_by else { return Ok(()) };
        let mut is_natural = false;
        if let OrderByKind::Expressions(keys) = &clause.kind {
            is_natural = keys.len() <= order.len();
            for (key, expected) in keys.iter().zip(order) {
                let column = self.column(&key.expr)?.zip(self.source.as_ref());
                is_natural &= column
                    .is_some_and(|(column, source)| source.columns[column].name == *expected)
                    && matches!(key.options.sort, None | Some(OrderBySort::Asc));
            }
        }
        refuse_clauses(&[(!is_natural, "this ORDER BY")], hint)
    }
}
