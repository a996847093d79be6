//! Subqueries in expressions.

use super::comparison_type;
use crate::sql::bind::Binder;
use crate::sql::bind::query::BoundQuery;
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::{Operation, Purpose, Query, Relation, Subquery};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Coercion, Type, Value, text};
use sqlparser::ast;

fn wrong_width(count: usize) -> Refusal {
    Refusal::new(
        SqlState::SYNTAX_ERROR,
        format!("subquery must return {count} column(s)"),
        "Change its select list.",
    )
}

impl Binder {
    /// One that is written twice is the same expression, as GROUP BY and DISTINCT need it to be.
    pub(super) fn subquery(&mut self, query: &ast::Query, purpose: Purpose) -> Result<Expr> {
        let key = (query.to_string(), purpose);
        let volatile_calls = self.volatile_calls;
        if let Some((_, known)) = self.level().subqueries.iter().find(|(known, _)| *known == key) {
            return Ok(known.clone());
        }
        let bound = self.new_subquery(query, purpose)?;
        if self.volatile_calls == volatile_calls {
            self.level().subqueries.push((key, bound.clone()));
        }
        Ok(bound)
    }

    fn new_subquery(&mut self, query: &ast::Query, purpose: Purpose) -> Result<Expr> {
        // What EXISTS selects is never computed, and `*` would make its scan read every column.
        let mut query = std::borrow::Cow::Borrowed(query);
        if purpose == Purpose::Exists
            && query.order_by.is_none()
            && let ast::SetExpr::Select(select) = &mut *query.to_mut().body
            && let ([ast::SelectItem::Wildcard(_)], None) =
                (&select.projection[..], &select.distinct)
        {
            select.projection.clear();
        }
        let (bound, volatile) = self.inner_query(&query)?;
        let outputs = bound
            .outputs
            .into_iter()
            .map(|output| self.typed(output.expr))
            .collect::<Result<Vec<_>>>()?;
        let (ty, outputs) = match (purpose, &outputs[..]) {
            (Purpose::Exists, _) => (Type::BOOL, Vec::new()),
            (Purpose::Array, [only]) if only.ty.is_array => return Err(text::multidimensional()),
            (Purpose::Array, [only]) => (only.ty.array(), outputs),
            (_, [only]) => (only.ty, outputs),
            _ => return Err(wrong_width(1)),
        };
        Ok(self.add_subquery(Query { relation: bound.relation, outputs }, purpose, volatile, ty))
    }

    pub(super) fn in_subquery(&mut self, tested: &ast::Expr, query: &ast::Query) -> Result<Expr> {
        let given = if let ast::Expr::Tuple(fields) = tested {
            self.exprs(fields)?
        } else {
            vec![self.expr(tested)?]
        };
        let (bound, volatile) = self.inner_query(query)?;
        if given.len() != bound.outputs.len() {
            return Err(wrong_width(given.len()));
        }
        let (mut tested, mut outputs) = (Vec::new(), Vec::new());
        for (value, output) in given.into_iter().zip(bound.outputs) {
            let output = self.typed(output.expr)?;
            let ty = comparison_type([value.ty, output.ty], "=")?;
            tested.push(self.convert(value, ty, Coercion::Implicit)?);
            outputs.push(self.convert(output, ty, Coercion::Implicit)?);
        }
        Ok(self.add_subquery(
            Query { relation: bound.relation, outputs },
            Purpose::In,
            [tested, volatile].concat(),
            Type::BOOL,
        ))
    }

    /// If it must run afresh for each row, also gives a value that keeps its answer from being
    /// reused.
    fn inner_query(&mut self, query: &ast::Query) -> Result<(BoundQuery, Vec<Expr>)> {
        let (calls, reads) = (self.volatile_calls, self.volatile_reads);
        let bound = self.query(query, false)?;
        let outputs: Vec<_> = bound.outputs.iter().map(|output| output.expr.clone()).collect();
        self.check_runs_once(reads, &bound.relation, &outputs)?;
        let is_fresh = self.volatile_calls > calls
            && !bound.relation.outer_columns(&outputs, &self.layout).is_empty();
        let volatile =
            if is_fresh { vec![self.resolve_call("random", Vec::new())?] } else { Vec::new() };
        Ok((bound, volatile))
    }

    fn add_subquery(
        &mut self,
        query: Query,
        purpose: Purpose,
        mut args: Vec<Expr>,
        ty: Type,
    ) -> Expr {
        args.extend(query.relation.outer_columns(&query.outputs, &self.layout));
        self.layout.subqueries.push(Subquery { query, purpose });
        Expr::new(Kind::Subquery(self.layout.subqueries.len() - 1), ty, args)
    }

    /// Converts an array whose items each need a look-up in the catalog.
    pub(super) fn convert_each(&mut self, array: Expr, to: Type) -> Result<Expr> {
        let array = if array.ty.is_array {
            array
        } else {
            self.convert(array, Type::TEXT.array(), Coercion::Explicit)?
        };
        let slot = self.slot()?;
        let is_null = super::boolean(Kind::IsNull, [self.copy(&array)?]);
        let outputs = vec![self.convert(
            Expr::column(slot, array.ty.element()),
            to.element(),
            Coercion::Explicit,
        )?];
        let relation = Relation::one_row().then(Operation::Expand {
            calls: vec![(vec![slot], self.resolve_call("unnest", vec![array])?)],
            ordinal: None,
        });
        let converted =
            self.add_subquery(Query { relation, outputs }, Purpose::Array, Vec::new(), to);
        Ok(Expr::new(Kind::Case, to, [is_null, Expr::constant(Value::Null, to), converted]))
    }
}
