//! Binds `INSERT INTO jobs ... VALUES`.

use super::expression::is_default;
use super::names::{self, Source};
use super::{Binder, refuse_clauses};
use crate::dialect::Insert;
use crate::expr::Expr;
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::Value;
use itertools::Itertools;
use sqlparser::ast;

const HINT: &str = "Write INSERT INTO jobs (columns) VALUES (...), ... [RETURNING columns].";

impl Binder {
    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Insert> {
        let ast::TableObject::TableName(name) = &insert.table else {
            return Err(Refusal::unsupported("this INSERT", HINT));
        };
        let target =
            Source::new(names::table(name)?, insert.table_alias.as_ref().map(|alias| &alias.alias));
        target.check_writable()?;
        let is_foreign = insert.or.is_some()
            || insert.ignore
            || insert.overwrite
            || insert.replace_into
            || insert.partitioned.is_some();
        refuse_clauses(
            &[(insert.on.is_some(), "ON CONFLICT"), (is_foreign, "this form of INSERT")],
            HINT,
        )?;

        let mut columns =
            insert.columns.iter().map(|name| target.target(name)).collect::<Result<Vec<_>>>()?;
        if let Some(&twice) = columns.iter().duplicates().next() {
            let message =
                format!("column \"{}\" specified more than once", target.columns[twice].name);
            return Err(Refusal::new(
                SqlState::DUPLICATE_COLUMN,
                message,
                "Name each column once.",
            ));
        }
        let given = match insert.source.as_deref() {
            None => vec![&[][..]],
            Some(query) => values(query)?,
        };
        if insert.columns.is_empty() {
            columns =
                (0..target.columns.len()).take(given.first().map_or(0, |row| row.len())).collect();
        }
        let rows =
            given.iter().map(|row| self.row(row, &columns, &target)).collect::<Result<_>>()?;
        self.source = Some(target);
        Ok(Insert { columns, rows, returning: self.returning(insert.returning.as_deref())? })
    }

    fn row(&mut self, row: &[ast::Expr], columns: &[usize], target: &Source) -> Result<Vec<Expr>> {
        if row.len() != columns.len() {
            let more = if row.len() > columns.len() {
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
        let bind = |(value, &column): (&ast::Expr, &usize)| match target.columns[column] {
            column if is_default(value) => Ok(Expr::constant(Value::Null, column.ty)),
            column => self.assign(value, column),
        };
        row.iter().zip(columns).map(bind).collect()
    }
}

fn values(query: &ast::Query) -> Result<Vec<&[ast::Expr]>> {
    match (&*query.body, query) {
        (
            ast::SetExpr::Values(values),
            ast::Query { with: None, order_by: None, limit_clause: None, fetch: None, .. },
        ) => Ok(values.rows.iter().map(|row| &row.content[..]).collect()),
        _ => Err(Refusal::unsupported("INSERT from a query", HINT)),
    }
}
