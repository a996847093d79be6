//! Binds UPDATE and DELETE.

use super::expression::is_default;
use super::names::Source;
use super::{Binder, refuse_clauses};
use crate::dialect::Modify;
use crate::refusal::{Refusal, Result, SqlState};
use crate::table::Table;
use sqlparser::ast;

const HINT: &str = "Change one table, and choose its rows with WHERE.";

impl Binder {
    pub(super) fn update(&mut self, update: &ast::Update) -> Result<Modify> {
        let is_limited = update.limit.is_some() || !update.order_by.is_empty();
        refuse_clauses(
            &[
                (update.from.is_some(), "UPDATE ... FROM"),
                (is_limited || update.or.is_some(), "this form of UPDATE"),
            ],
            HINT,
        )?;
        let target = self.target(std::slice::from_ref(&update.table))?;
        let mut assignments = Vec::new();
        for assignment in &update.assignments {
            let ast::AssignmentTarget::ColumnName(name) = &assignment.target else {
                return Err(Refusal::unsupported(
                    "setting a list of columns",
                    "Write SET a = x, b = y.",
                ));
            };
            let column = target.target(name)?;
            if assignments.iter().any(|(earlier, _)| *earlier == column) {
                let message = format!(
                    "multiple assignments to same column \"{}\"",
                    target.columns[column].name
                );
                return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Set each column once."));
            }
            let value = Some(&assignment.value).filter(|value| !is_default(value));
            assignments.push((
                column,
                value.map(|value| self.assign(value, target.columns[column])).transpose()?,
            ));
        }
        let inputs = self
            .source
            .as_mut()
            .map(|source| std::mem::take(&mut source.inputs))
            .unwrap_or_default();
        let scan = self.scan(Table::Jobs, update.selection.as_ref())?;
        Ok(Modify {
            scan,
            assignments,
            inputs,
            returning: self.returning(update.returning.as_deref())?,
        })
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<Modify> {
        let is_foreign =
            delete.limit.is_some() || !delete.order_by.is_empty() || !delete.tables.is_empty();
        refuse_clauses(
            &[(delete.using.is_some(), "DELETE ... USING"), (is_foreign, "this form of DELETE")],
            HINT,
        )?;
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
            &delete.from;
        self.target(from)?;
        let scan = self.scan(Table::Jobs, delete.selection.as_ref())?;
        let returning = self.returning(delete.returning.as_deref())?;
        Ok(Modify { scan, assignments: Vec::new(), inputs: Vec::new(), returning })
    }

    /// Brings the table into scope, and returns it.
    fn target(&mut self, from: &[ast::TableWithJoins]) -> Result<Source> {
        self.source = Source::from_list(from, HINT)?;
        let target = self
            .source
            .clone()
            .ok_or_else(|| Refusal::unsupported("a change to no table", HINT))?;
        target.check_writable().map(|()| target)
    }
}
