//! Binds INSERT.

use super::expression::is_default;
use super::scope::Scope;
use super::{Binder, names, refuse_clauses};
use crate::dialect::{Insert, InsertSource, Projection};
use crate::expr::Expr;
use crate::plan::{Query, Source};
use crate::refusal::{Refusal, Result, SqlState};
use crate::table::Table;
use crate::table::jobs::FIELDS;
use crate::value::Value;
use itertools::Itertools;
use sqlparser::ast;

const HINT: &str = "Write INSERT INTO jobs (columns) VALUES (...), ... [RETURNING columns].";

impl Binder {
    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Insert> {
        let ast::TableObject::TableName(name) = &insert.table else {
            return Err(Refusal::unsupported("this INSERT", HINT));
        };
        names::source(name)?.check_writable()?;
        let is_foreign = insert.or.is_some()
            || insert.ignore
            || insert.overwrite
            || insert.replace_into
            || insert.partitioned.is_some();
        refuse_clauses(
            &[(insert.on.is_some(), "ON CONFLICT"), (is_foreign, "this form of INSERT")],
            HINT,
        )?;
        let named = insert.columns.iter().map(names::target).collect::<Result<Vec<_>>>()?;
        check_each_once(&named)?;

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
                let columns =
                    columns_for(&named, values.rows.first().map_or(0, |row| row.content.len()))?;
                let rows = values
                    .rows
                    .iter()
                    .map(|row| self.row(&row.content, &columns))
                    .collect::<Result<_>>()?;
                (columns, InsertSource::values(rows))
            }
            Some(query) => {
                let bound = self.query(query, false)?;
                let columns = columns_for(&named, bound.outputs.len())?;
                let assigned = bound
                    .outputs
                    .into_iter()
                    .zip(&columns)
                    .map(|(output, &column)| self.assign(output.expr, &FIELDS[column].column));
                let outputs = assigned.collect::<Result<_>>()?;
                (columns, InsertSource::Query(Query { relation: bound.relation, outputs }))
            }
        };
        let alias =
            insert.table_alias.as_ref().map_or("jobs".into(), |alias| names::fold(&alias.alias));
        let returning = insert
            .returning
            .as_deref()
            .map(|list| self.projection(list, alias, false))
            .transpose()?;
        Ok(Insert { columns, source, returning })
    }

    fn row(&mut self, row: &[ast::Expr], columns: &[usize]) -> Result<Vec<Expr>> {
        columns_for(columns, row.len())?;
        let bind = |(value, &column): (&ast::Expr, &usize)| match (&FIELDS[column].column, value) {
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

    /// A select list over jobs that the engine hands over, and no scan reads.
    pub(super) fn projection(
        &mut self,
        list: &[ast::SelectItem],
        alias: String,
        may_act: bool,
    ) -> Result<Projection> {
        let (scan, columns) = self.scan(Source::Queue(Table::Jobs));
        let subqueries = self.layout.subqueries.len();
        let outputs = self.within(&Scope::of(alias, columns), "RETURNING", |binder| {
            binder.outputs(list, may_act)
        })?;
        refuse_clauses(
            &[(
                self.layout.subqueries.len() > subqueries,
                "a subquery among the columns of new or taken jobs",
            )],
            "Run it as a statement of its own.",
        )?;
        Ok(Projection { scan, outputs: self.show(outputs)? })
    }
}

pub fn check_each_once(columns: &[usize]) -> Result<()> {
    columns.iter().duplicates().next().map_or(Ok(()), |&twice| {
        let message = format!("column \"{}\" specified more than once", FIELDS[twice].column.name);
        Err(Refusal::new(SqlState::DUPLICATE_COLUMN, message, "Name each column once."))
    })
}

/// Without names, the values go to the table's first columns.
fn columns_for(named: &[usize], values: usize) -> Result<Vec<usize>> {
    let columns =
        if named.is_empty() { (0..FIELDS.len()).take(values).collect() } else { named.to_vec() };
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
