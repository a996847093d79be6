//! Binds ON CONFLICT. A table has one key that a write can collide on, so the target is only
//! checked.

use super::scope::Scope;
use super::{Binder, names, refuse_clauses};
use crate::sql::plan::Source;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Merge, OnConflict};
use crate::sql::tables::Table;
use itertools::Itertools;
use sqlparser::ast::{self, ConflictTarget, OnConflictAction};
use std::sync::Arc;

impl Binder {
    pub(super) fn on_conflict(
        &mut self,
        table: Table,
        alias: &str,
        clause: Option<&ast::OnInsert>,
    ) -> Result<OnConflict> {
        let (target, action) = match clause {
            None => return Ok(OnConflict::Refuse),
            Some(ast::OnInsert::OnConflict(clause)) => (&clause.conflict_target, &clause.action),
            Some(_) => return Err(Refusal::unsupported("ON DUPLICATE KEY", "Use ON CONFLICT.")),
        };
        if let Some(target) = target {
            check_target(table, target)?;
        }
        let OnConflictAction::DoUpdate(update) = action else { return Ok(OnConflict::Skip) };
        if target.is_none() {
            let message =
                "ON CONFLICT DO UPDATE requires inference specification or constraint name";
            return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, hint(table)));
        }
        let (existing, existing_columns) = self.scan(Source::Queue(table));
        let (excluded, excluded_columns) = self.scan(Source::Queue(table));
        let scope = Scope::of(alias.into(), existing_columns)
            .beside(Scope::of("excluded".into(), excluded_columns))?;
        let subqueries = self.layout.subqueries.len();
        let assignments = self.assignments(table, &update.assignments, &scope)?;
        let condition = update.selection.as_ref().map(|condition| {
            self.within(&scope, "WHERE", |binder| binder.condition(condition, "WHERE"))
        });
        let merge =
            Merge { scans: [existing, excluded], assignments, condition: condition.transpose()? };
        refuse_clauses(
            &[(self.layout.subqueries.len() > subqueries, "a subquery in DO UPDATE")],
            "Compute the value in the row that is inserted, and read it from excluded.",
        )?;
        Ok(OnConflict::Update(Arc::new(merge)))
    }
}

fn hint(table: Table) -> String {
    format!("Write ON CONFLICT ({}).", table.unique_columns().join(", "))
}

fn check_target(table: Table, target: &ConflictTarget) -> Result<()> {
    let fits = match target {
        ConflictTarget::OnConstraint(name) => names::unqualified(name) == table.unique_constraint(),
        ConflictTarget::Columns(columns) => {
            let named = columns.iter().map(names::fold).sorted().collect_vec();
            for name in &named {
                names::target_column(table, name)?;
            }
            named == table.unique_columns() || named == ["unique_key"] && table == Table::Jobs
        }
    };
    if fits {
        return Ok(());
    }
    let message =
        "there is no unique or exclusion constraint matching the ON CONFLICT specification";
    Err(Refusal::new(SqlState::INVALID_COLUMN_REFERENCE, message, hint(table)))
}
