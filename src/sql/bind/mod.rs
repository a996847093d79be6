//! Binding: from the syntax of a SELECT, INSERT, UPDATE or DELETE to its `Plan`.
//!
//! One `Binder` walks sqlparser's tree once. It resolves names, infers types, and builds the plan's
//! relations as it goes. Only what is bound here can run, so a form that is not known is refused
//! and never misread.
//!
//! A *range* is one item of FROM under its alias, like PostgreSQL's range table entry. A *scope* is
//! the ranges and columns that an expression can name. A *level* is one query with its scope:
//! subqueries make a stack of levels, and a name is sought from the innermost outwards.
//!
//! A *slot* is a place in a row. A table's column gets one when it is first named, so a scan reads
//! only what is used. Calls of aggregate, window and set-returning functions are moved out of their
//! expressions into the level, and leave behind a read of the slot that they will fill.
//!
//! An *action* is a function with an effect, such as `ack`. `may_act` is true only for the
//! outermost select list, where each item runs exactly once for each row.

mod conflict;
mod expression;
mod insert;
mod locking;
mod modify;
mod names;
mod query;
mod respell;
mod result;
mod scope;
mod syntax;
mod take;

pub use insert::check_each_once;
pub use names::{SCHEMAS, fold, table, target_column};
pub use syntax::parse;

use crate::sql::expr::{Expr, Kind, Slot};
use crate::sql::parse::tokens::too_complex;
use crate::sql::plan::{Layout, Operation};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{OutputColumn, Parameter, Plan, Select, Statement};
use crate::sql::value::Type;
use query::Cte;
use scope::{Level, ScopeColumn};
use sqlparser::ast;
use std::sync::Arc;
use syntax::Parsed;

/// Bounds on what a short statement can grow to when its parts are written out in full.
const MAX_SLOTS: usize = 10_000;
const MAX_RELATIONS: usize = 500;
const MAX_COPIED_PARTS: usize = 1_000_000;

/// What is learnt while one statement is bound.
#[derive(Default)]
struct Binder {
    parameters: Vec<Parameter>,
    layout: Layout,
    /// The queries around the expression that is being bound, outermost first.
    levels: Vec<Level>,
    ctes: Vec<Cte>,
    columns: Option<Vec<OutputColumn>>,
    /// The rows that functions in a select list give, each with its fields.
    records: Vec<(Expr, Vec<ScopeColumn>)>,
    relations: usize,
    /// The columns that each `*` has stood for.
    expanded: usize,
    copied_parts: usize,
    volatile_calls: usize,
    /// Set just before a ROW(...) that goes straight to the client.
    allows_row: bool,
    /// Mentions of a WITH query that gives other rows each time that it runs.
    volatile_reads: usize,
}

/// Binds one statement. `declared` holds the types that the client gave its parameters, and any
/// that is unknown must follow from its use.
pub fn statement(parsed: Parsed, declared: &[Type]) -> Result<Plan> {
    let parameters = declared.iter().map(|&ty| Parameter { ty, is_lossy: false }).collect();
    let mut binder = Binder { parameters, ..Binder::default() };
    let statement = match (&parsed.statement, &parsed.take) {
        (ast::Statement::Query(query), Some(clause)) if clause.is_result => {
            Statement::Await(binder.await_result(query, clause)?)
        }
        (ast::Statement::Query(query), Some(clause)) => {
            Statement::Take(binder.take(query, clause)?)
        }
        (statement, None) => binder.statement(statement)?,
        _ => return Err(Refusal::unsupported("FOR TAKE on this statement", take::HINT)),
    };
    if let Some(index) =
        binder.parameters.iter().position(|parameter| parameter.ty == Type::UNKNOWN)
    {
        return Err(Refusal::new(
            SqlState::INDETERMINATE_DATATYPE,
            format!("could not determine data type of parameter ${}", index + 1),
            "Use every parameter, or give it a type, as in $1::text.",
        ));
    }
    Ok(Plan::new(statement, binder.parameters, binder.columns, Arc::new(binder.layout)))
}

impl Binder {
    fn statement(&mut self, statement: &ast::Statement) -> Result<Statement> {
        Ok(match statement {
            ast::Statement::Query(query) => match &*query.body {
                ast::SetExpr::Insert(inner)
                | ast::SetExpr::Update(inner)
                | ast::SetExpr::Delete(inner) => {
                    self.with(query.with.as_ref())?;
                    self.statement(inner)?
                }
                _ if !query.locks.is_empty() => Statement::Select(self.locking_select(query)?),
                _ => Statement::Select(self.select_statement(query)?),
            },
            ast::Statement::Insert(insert) => Statement::Insert(self.insert(insert)?),
            ast::Statement::Update(update) => Statement::Modify(self.update(update)?),
            ast::Statement::Delete(delete) => Statement::Modify(self.delete(delete)?),
            _ => {
                return Err(Refusal::unsupported(
                    "this statement",
                    "Use SELECT, INSERT, UPDATE or DELETE.",
                ));
            }
        })
    }

    fn select_statement(&mut self, query: &ast::Query) -> Result<Select> {
        let bound = self.query(query, true)?;
        let outputs = self.set_result(bound.outputs)?;
        // Drivers take a column's NOT NULL from its table, and these can make it NULL.
        let adds_nulls = |operation: &Operation| match operation {
            Operation::Join { keeps_left, keeps_right, .. } => *keeps_left || *keeps_right,
            Operation::Group(grouping) => grouping.sets.len() > 1,
            _ => false,
        };
        if bound.relation.operations().any(adds_nulls) {
            for column in self.columns.iter_mut().flatten() {
                column.origin = None;
            }
        }
        Ok(Select::new(crate::sql::plan::Query { relation: bound.relation, outputs }))
    }

    /// Adds a slot to the statement's rows.
    fn slot(&mut self) -> Result<Slot> {
        self.layout.width += 1;
        if self.layout.width > MAX_SLOTS {
            Err(too_complex(MAX_SLOTS, "columns"))
        } else {
            Ok(self.layout.width - 1)
        }
    }

    /// The slot that `value` is, if it is a plain column, and otherwise a new one.
    fn slot_for(&mut self, value: &Expr) -> Result<Slot> {
        match value.slot() {
            Some(slot) => Ok(slot),
            None => self.slot(),
        }
    }

    fn count_expanded(&mut self) -> Result<()> {
        self.expanded += 1;
        if self.expanded > MAX_SLOTS { Err(too_complex(MAX_SLOTS, "columns")) } else { Ok(()) }
    }

    fn count_relation(&mut self) -> Result<()> {
        self.relations += 1;
        if self.relations > MAX_RELATIONS {
            Err(too_complex(MAX_RELATIONS, "tables and subqueries"))
        } else {
            Ok(())
        }
    }

    /// Binds something that uses `value` many times, and must see one value even if it is volatile.
    fn evaluate_once(
        &mut self,
        value: Expr,
        bind: impl FnOnce(&mut Self, Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        if !value.is_volatile() {
            return bind(self, value);
        }
        let slot = self.slot()?;
        let body = bind(self, Expr::leaf(Kind::Kept(slot), value.ty))?;
        Ok(Expr::new(Kind::Keep(slot), body.ty, [value, body]))
    }

    /// Binds something that may not be evaluated at all, such as a branch of CASE. A set-returning
    /// function there would multiply rows regardless, so it is refused.
    fn without_set_functions<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let allowed = std::mem::take(&mut self.level().allows_set_functions);
        let bound = bind(self);
        self.level().allows_set_functions = allowed;
        bound
    }

    /// For an expression that is used twice, which nesting would make exponential.
    fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        self.copied_parts += expr.parts().count();
        if self.copied_parts > MAX_COPIED_PARTS {
            Err(too_complex(MAX_COPIED_PARTS, "parts, when written out in full"))
        } else {
            Ok(expr.clone())
        }
    }
}

/// Refuses the first clause that is present, so that none is ever ignored.
fn refuse_clauses(clauses: &[(bool, &str)], hint: &'static str) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, name)) => Err(Refusal::unsupported(name, hint)),
        None => Ok(()),
    }
}
