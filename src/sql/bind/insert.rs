//! Binds INSERT. Each value is converted to its column's type, and `DEFAULT` becomes NULL, which
//! means the default when the row is written.

use super::expression::is_default;
use super::scope::Scope;
use super::{Binder, names, refuse_clauses};
use crate::sql::expr::Expr;
use crate::sql::plan::{Query, Source};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Insert, InsertSource, Projection};
use crate::sql::tables::{Column, Table};
use crate::sql::value::Value;
use itertools::Itertools;
use sqlparser::ast;

const HINT: &str = "Write INSERT INTO jobs (columns) VALUES (...), ... [RETURNING columns].";

impl Binder {
    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Insert> {
        let ast::TableObject::TableName(name) = &insert.table else {
            return Err(Refusal::unsupported("this INSERT", HINT));
        };
        let table = names::source(name)?.writable()?;
        let declared = table.columns();
        let is_other_dialect = insert.or.is_some()
            || insert.ignore
            || insert.overwrite
            || insert.replace_into
            || insert.partitioned.is_some();
        refuse_clauses(&[(is_other_dialect, "this form of INSERT")], HINT)?;
        let named = insert
            .columns
            .iter()
            .map(|name| names::target(table, name))
            .collect::<Result<Vec<_>>>()?;
        check_each_once(table, &named)?;

        let (columns, source) = match insert.source.as_deref() {
            None => (Vec::new(), InsertSource::values(vec![Vec::new()])),
            Some(ast::Query {
                body,
                with: None,
                order_by: None,
                limit_clause: None,
                fetch: None,
                ..
            }) if let ast::SetExpr::Values(values) = &**body => {
                let width = values.rows.first().map_or(0, |row| row.content.len());
                let columns = columns_for(&declared, &named, width)?;
                let rows = values
                    .rows
                    .iter()
                    .map(|row| self.row(&row.content, &declared, &columns))
                    .collect::<Result<_>>()?;
                (columns, InsertSource::values(rows))
            }
            Some(query) => {
                let bound = self.query(query, false)?;
                let columns = columns_for(&declared, &named, bound.outputs.len())?;
                let assigned = bound
                    .outputs
                    .into_iter()
                    .zip(&columns)
                    .map(|(output, &column)| self.assign(output.expr, declared[column]));
                let outputs = assigned.collect::<Result<_>>()?;
                (columns, InsertSource::Query(Query { relation: bound.relation, outputs }))
            }
        };
        let alias = insert
            .table_alias
            .as_ref()
            .map_or(table.name().into(), |alias| names::fold(&alias.alias));
        let on_conflict = self.on_conflict(table, &alias, insert.on.as_ref())?;
        let returning = insert
            .returning
            .as_deref()
            .map(|list| self.projection(table, list, alias, false))
            .transpose()?;
        Ok(Insert { table, columns, source, on_conflict, returning })
    }

    fn row(
        &mut self,
        row: &[ast::Expr],
        declared: &[&Column],
        columns: &[usize],
    ) -> Result<Vec<Expr>> {
        columns_for(declared, columns, row.len())?;
        let bind = |(value, &column): (&ast::Expr, &usize)| match (declared[column], value) {
            (column, _) if is_default(value) => Ok(Expr::constant(Value::Null, column.ty)),
            (column, _) => {
                self.expr(value).and_then(|bound| self.assign(bound, column)).map_err(|refusal| {
                    match value {
                        ast::Expr::Value(literal) => refusal.at(literal.span.start.column),
                        _ => refusal,
                    }
                })
            }
        };
        row.iter().zip(columns).map(bind).collect()
    }

    /// A select list over rows that the statement has in hand, and no scan reads.
    pub(super) fn projection(
        &mut self,
        table: Table,
        list: &[ast::SelectItem],
        alias: String,
        may_act: bool,
    ) -> Result<Projection> {
        let (scan, columns) = self.scan(Source::Queue(table));
        let subqueries = self.layout.subqueries.len();
        let outputs = self.within(&Scope::of(alias, columns), "RETURNING", |binder| {
            binder.outputs(list, may_act)
        })?;
        refuse_clauses(
            &[(
                self.layout.subqueries.len() > subqueries,
                "a subquery among the columns of new or taken rows",
            )],
            "Run it as a statement of its own.",
        )?;
        Ok(Projection { scan, outputs: self.set_result(outputs)? })
    }
}

pub fn check_each_once(table: Table, columns: &[usize]) -> Result<()> {
    let Some(&twice) = columns.iter().duplicates().next() else { return Ok(()) };
    let message = format!("column \"{}\" specified more than once", table.columns()[twice].name);
    Err(Refusal::new(SqlState::DUPLICATE_COLUMN, message, "Name each column once."))
}

/// Without names, the values go to the table's first columns.
fn columns_for(declared: &[&Column], named: &[usize], values: usize) -> Result<Vec<usize>> {
    let columns =
        if named.is_empty() { (0..declared.len()).take(values).collect() } else { named.to_vec() };
    if values != columns.len() {
        let more = if values > columns.len() {
            "expressions than target columns"
        } else {
            "target columns than expressions"
        };
        return Err(Refusal::new(
            SqlState::SYNTAX_ERROR,
            format!("INSERT has more {more}"),
            "Give one value for each column.",
        ));
    }
    Ok(columns)
}
