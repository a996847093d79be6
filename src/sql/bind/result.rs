//! Binds `SELECT ... FOR RESULT`, which waits for one job, named by its id, to finish.

use super::syntax::TakeClause;
use super::{Binder, refuse_clauses};
use crate::sql::plan::Lookup;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::Await;
use crate::sql::tables::Table;
use sqlparser::ast;

const HINT: &str = "Write SELECT columns FROM jobs WHERE id = x FOR RESULT [WAIT duration].";

impl Binder {
    pub(super) fn await_result(
        &mut self,
        query: &ast::Query,
        clause: &TakeClause,
    ) -> Result<Await> {
        let other_form = || Refusal::unsupported("this form of FOR RESULT", HINT);
        let body = super::take::plain_select(query).map_err(|_| other_form())?;
        let has_more = query.with.is_some()
            || query.order_by.is_some()
            || query.limit_clause.is_some()
            || query.fetch.is_some();
        let wait = clause.wait.as_ref().map(|wait| self.duration(wait)).transpose()?;
        let (relation, scope) = self.sources(&body.from, None)?;
        let condition = body.selection.as_ref().ok_or_else(other_form)?;
        let condition =
            self.within(&scope, "WHERE", |binder| binder.condition(condition, "WHERE"))?;
        let is_jobs = matches!(body.from[0].relation, ast::TableFactor::Table { .. })
            && relation.as_scan() == Some(0)
            && self.layout.scans[0].source.is(Table::Jobs);
        let is_other = has_more
            || !is_jobs
            || clause.hold
            || clause.lease.is_some()
            || !self.layout.subqueries.is_empty();
        refuse_clauses(&[(is_other, "this form of FOR RESULT")], HINT)?;
        let id = match self.layout.scans[0].lookup(&condition) {
            Some(Lookup::Equal { column: "id", to }) if to.ty.is_integer() && to.is_light() => {
                to.clone()
            }
            _ => return Err(other_form()),
        };
        let projection =
            self.projection(Table::Jobs, &body.projection, scope.ranges[0].alias.clone(), false)?;
        Ok(Await { id, wait, projection })
    }
}
