//! Binds a query: its WITH, its body, and the ORDER BY and LIMIT after it.
//!
//! The relation is built from the bottom up. `from` makes the scans and joins, and `select` stacks
//! the other clauses on them. A query's *outputs*, its select list, stay expressions over that
//! relation's slots. They are *materialized*, or given slots of their own, only when another query
//! reads them as columns.

mod cte;
mod from;
mod grouping;
mod outputs;
mod records;
mod select;
mod set_operation;

pub use cte::Cte;
pub use outputs::Output;

use super::Binder;
use super::locking::refuse_locks;
use super::scope::{Origin, Scope, ScopeColumn};
use crate::sql::expr::Expr;
use crate::sql::plan::{Operation, Relation, SortKey};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::tables::Table;
use crate::sql::value::{Coercion, Type};
use sqlparser::ast::{self, LimitClause, SetExpr};

/// A query whose outputs are still expressions, so that whoever uses it can type its literals.
pub struct BoundQuery {
    pub relation: Relation,
    pub outputs: Vec<Output>,
}

pub fn order_of(query: &ast::Query) -> Result<&[ast::OrderByExpr]> {
    match query.order_by.as_ref().map(|clause| &clause.kind) {
        None => Ok(&[]),
        Some(ast::OrderByKind::Expressions(keys)) => Ok(keys),
        Some(_) => Err(Refusal::unsupported("ORDER BY ALL", "Name the columns.")),
    }
}

impl Binder {
    #[recursive::recursive]
    pub(super) fn query(&mut self, query: &ast::Query, may_act: bool) -> Result<BoundQuery> {
        refuse_locks(query)?;
        let outer_ctes = self.ctes.len();
        self.with(query.with.as_ref())?;
        let (mut bound, order) = match (&*query.body, order_of(query)?) {
            (SetExpr::Select(select), order) => self.select(select, order, may_act)?,
            (body, []) => (self.body(body)?, Vec::new()),
            (body, order) => self.sorted_body(body, order)?,
        };
        let (count, offset) = self.limit(query)?;
        if count.is_some() || offset.is_some() {
            let has_ties = query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties);
            if has_ties && order.is_empty() {
                return Err(Refusal::new(
                    SqlState::SYNTAX_ERROR,
                    "WITH TIES cannot be specified without ORDER BY clause",
                    "Add one.",
                ));
            }
            if order.is_empty()
                && offset.is_none()
                && let Some(scan) = bound.relation.as_scan()
            {
                self.layout.scans[scan].is_sampled = true;
            }
            if count.is_some() && !has_ties {
                self.use_index_order(&bound.relation);
            }
            let ties =
                if has_ties { order.into_iter().map(|key| key.expr).collect() } else { Vec::new() };
            bound.relation = bound.relation.then(Operation::Limit { count, offset, ties });
        }
        self.ctes.truncate(outer_ctes);
        Ok(bound)
    }

    #[recursive::recursive]
    fn body(&mut self, body: &SetExpr) -> Result<BoundQuery> {
        match body {
            SetExpr::Select(select) => Ok(self.select(select, &[], false)?.0),
            SetExpr::Query(query) => self.query(query, false),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation(left, *op, *set_quantifier, right)
            }
            _ => Err(Refusal::unsupported(
                "a change inside a query",
                "Run the statements one after the other, in a transaction.",
            )),
        }
    }

    fn sorted_body(
        &mut self,
        body: &SetExpr,
        order: &[ast::OrderByExpr],
    ) -> Result<(BoundQuery, Vec<SortKey>)> {
        let bound = self.body(body)?;
        let (relation, columns) = self.materialize(bound)?;
        let outputs = columns
            .iter()
            .map(|named| Ok(Output { name: named.name.clone(), expr: self.read(named)? }))
            .collect::<Result<Vec<_>>>()?;
        let keys = self.within(&Scope::of(String::new(), columns), "ORDER BY", |binder| {
            binder.order(order, &outputs)
        })?;
        Ok((BoundQuery { relation: self.sorted(relation, keys.clone()), outputs }, keys))
    }

    /// Jobs are stored in order of id, so that order needs no sort.
    fn sorted(&self, relation: Relation, keys: Vec<SortKey>) -> Relation {
        let scan = relation
            .as_scan()
            .map(|index| &self.layout.scans[index])
            .filter(|scan| scan.source.is(Table::Jobs) && !scan.is_sampled);
        match (keys.first(), scan) {
            (None, _) => relation,
            (Some(SortKey { expr, is_descending: false, .. }), Some(scan))
                if expr.slot().and_then(|slot| scan.column_in(slot)) == Some("id") =>
            {
                relation
            }
            _ => relation.then(Operation::Sort(keys)),
        }
    }

    /// For a relation of which only the first rows are wanted.
    fn use_index_order(&mut self, relation: &Relation) {
        if let (Operation::Sort(keys), [input]) = (&relation.operation, &relation.inputs[..])
            && let Operation::Scan { index, filters } = &input.operation
        {
            let scan = &mut self.layout.scans[*index];
            scan.order = scan.index_order(keys, filters);
        }
    }

    /// The LIMIT and the OFFSET.
    pub(super) fn limit(&mut self, query: &ast::Query) -> Result<(Option<Expr>, Option<Expr>)> {
        let one = ast::Expr::value(ast::Value::Number("1".into(), false));
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => {
                return Err(Refusal::new(
                    SqlState::SYNTAX_ERROR,
                    "LIMIT #,# syntax is not supported",
                    "Use LIMIT and OFFSET.",
                ));
            }
        };
        let limit = match (&query.fetch, limit) {
            (None, limit) => limit,
            (Some(fetch), None) if !fetch.percent => Some(fetch.quantity.as_ref().unwrap_or(&one)),
            _ => {
                return Err(Refusal::new(
                    SqlState::SYNTAX_ERROR,
                    "this FETCH clause is not allowed",
                    "Use LIMIT alone.",
                ));
            }
        };
        self.within(&Scope::default(), "LIMIT", |binder| {
            let mut count = |given: Option<&ast::Expr>| -> Result<Option<Expr>> {
                let Some(given) = given else { return Ok(None) };
                let value = binder.expr(given)?;
                binder.convert(value, Type::INT8, Coercion::Assignment).map(Some)
            };
            Ok((count(limit)?, count(offset)?))
        })
    }

    fn values(&mut self, values: &ast::Values) -> Result<BoundQuery> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        if values.rows.iter().any(|row| row.content.len() != width) {
            return Err(Refusal::new(
                SqlState::SYNTAX_ERROR,
                "VALUES lists must all be the same length",
                "Give each row the same columns.",
            ));
        }
        let mut rows = vec![Vec::new(); values.rows.len()];
        let mut slots = Vec::new();
        let mut outputs = Vec::new();
        // Column by column, as the values of each take one type.
        for place in 0..width {
            let column = self.within(&Scope::default(), "VALUES", |binder| {
                binder.exprs(values.rows.iter().map(|row| &row.content[place]))
            })?;
            let column = self.unify(column, "VALUES")?;
            slots.push(self.slot()?);
            outputs.push(Output {
                name: format!("column{}", place + 1),
                expr: Expr::column(slots[place], column[0].ty),
            });
            for (row, value) in rows.iter_mut().zip(column) {
                row.push(value);
            }
        }
        Ok(BoundQuery {
            relation: Relation::leaf(Operation::Values { slots, rows: rows.into() }),
            outputs,
        })
    }

    /// Puts each output in a slot of the relation's own, which an outer join can leave NULL.
    fn materialize(&mut self, bound: BoundQuery) -> Result<(Relation, Vec<ScopeColumn>)> {
        let mut relation = bound.relation;
        let mut unclaimed = relation.writes(&self.layout);
        let mut computed = Vec::new();
        let mut columns = Vec::new();
        for Output { name, expr } in bound.outputs {
            let mut expr = self.typed(expr)?;
            // The first output that is just one of the relation's slots needs no copy.
            let has_own_slot = expr.slot().is_some_and(|slot| unclaimed.remove(&slot));
            if !has_own_slot {
                let slot = self.slot()?;
                let column = Expr::column(slot, expr.ty);
                let record = self.records.iter().find(|(record, _)| *record == expr);
                if let Some((_, fields)) = record {
                    let fields = fields.clone();
                    self.records.push((column.clone(), fields));
                }
                computed.push((slot, expr));
                expr = column;
            }
            columns.push(ScopeColumn { name, origin: Origin::Value(expr) });
        }
        if !computed.is_empty() {
            relation = relation.then(Operation::Compute(computed));
        }
        Ok((relation, columns))
    }
}
