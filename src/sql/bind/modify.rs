//! Binds UPDATE and DELETE, as a query for the rows to change. The target is always the first scan.

use super::expression::is_default;
use super::scope::Scope;
use super::{Binder, names, refuse_clauses};
use crate::sql::expr::Expr;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Assignments, Modify};
use crate::sql::tables::{Column, Table};
use itertools::Itertools;
use sqlparser::ast;

const HINT: &str =
    "Change one table, and choose its rows with WHERE. For a LIMIT, use WHERE id IN (SELECT ...).";

impl Binder {
    pub(super) fn update(&mut self, update: &ast::Update) -> Result<Modify> {
        let is_other_dialect =
            update.limit.is_some() || !update.order_by.is_empty() || update.or.is_some();
        refuse_clauses(&[(is_other_dialect, "this form of UPDATE")], HINT)?;
        let from = match &update.from {
            Some(
                ast::UpdateTableFromKind::AfterSet(from)
                | ast::UpdateTableFromKind::BeforeSet(from),
            ) => &from[..],
            None => &[],
        };
        let (mut modify, scope) = self.modify(
            "UPDATE",
            std::slice::from_ref(&update.table),
            from,
            update.selection.as_ref(),
            update.returning.as_deref(),
        )?;
        modify.assignments = self.assignments(modify.table, &update.assignments, &scope)?;
        Ok(modify)
    }

    pub(super) fn assignments(
        &mut self,
        table: Table,
        list: &[ast::Assignment],
        scope: &Scope,
    ) -> Result<Assignments> {
        let declared = table.columns();
        let mut assignments = Assignments::new();
        for assignment in list {
            let pairs = match (&assignment.target, &assignment.value) {
                (ast::AssignmentTarget::ColumnName(name), value) => vec![(name, value)],
                (ast::AssignmentTarget::Tuple(names), ast::Expr::Tuple(values))
                    if names.len() == values.len() =>
                {
                    names.iter().zip(values).collect()
                }
                _ => {
                    return Err(Refusal::unsupported(
                        "setting a list of columns in this way",
                        "Write SET a = x, b = y.",
                    ));
                }
            };
            for (name, value) in pairs {
                let column = names::target(table, name)?;
                let value = self
                    .within(scope, "UPDATE", |binder| binder.new_value(value, declared[column]))?;
                assignments.push((column, value));
            }
        }
        if let Some(twice) = assignments.iter().map(|&(column, _)| column).duplicates().next() {
            let message =
                format!("multiple assignments to same column \"{}\"", declared[twice].name);
            return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Set each column once."));
        }
        Ok(assignments)
    }

    fn new_value(&mut self, value: &ast::Expr, column: &Column) -> Result<Option<Expr>> {
        if is_default(value) {
            return Ok(None);
        }
        let value = self.expr(value)?;
        self.assign(value, column).map(Some)
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<Modify> {
        let is_other_dialect =
            delete.limit.is_some() || !delete.order_by.is_empty() || !delete.tables.is_empty();
        refuse_clauses(&[(is_other_dialect, "this form of DELETE")], HINT)?;
        let (ast::FromTable::WithFromKeyword(target) | ast::FromTable::WithoutKeyword(target)) =
            &delete.from;
        let using = delete.using.as_deref().unwrap_or_default();
        let condition = delete.selection.as_ref();
        let (modify, _) =
            self.modify("DELETE", target, using, condition, delete.returning.as_deref())?;
        Ok(modify)
    }

    /// The target is the statement's first scan.
    fn modify(
        &mut self,
        command: &'static str,
        target: &[ast::TableWithJoins],
        others: &[ast::TableWithJoins],
        condition: Option<&ast::Expr>,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<(Modify, Scope)> {
        let [
            ast::TableWithJoins {
                relation: factor @ ast::TableFactor::Table { name, args: None, .. },
                joins,
            },
        ] = target
        else {
            return Err(Refusal::unsupported("this target", HINT));
        };
        refuse_clauses(&[(!joins.is_empty(), "a join as the target")], HINT)?;
        let table = names::source(name)?.writable()?;
        // The target is a table, even if a WITH query has its name.
        let ctes = std::mem::take(&mut self.ctes);
        let target = self.table_factor(factor, &Scope::default())?;
        self.ctes = ctes;
        let id = self.read(&target.1.columns[0])?;
        let (mut relation, scope) = self.sources(others, Some(target))?;
        if let Some(condition) = condition {
            let condition =
                self.within(&scope, "WHERE", |binder| binder.condition(condition, "WHERE"))?;
            relation = relation.filtered(&condition, &self.layout);
        }
        let returning = returning
            .map(|list| self.within(&scope, "RETURNING", |binder| binder.outputs(list, false)))
            .transpose()?;
        let returning = returning.map(|outputs| self.set_result(outputs)).transpose()?;
        Ok((Modify { command, table, relation, id, assignments: Vec::new(), returning }, scope))
    }
}
