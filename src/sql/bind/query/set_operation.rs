//! UNION, INTERSECT and EXCEPT: the rows of both sides, grouped and counted where need be.

use super::{BoundQuery, Output};
use crate::sql::bind::{Binder, refuse_clauses};
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::{Call, Grouping, Operation, Relation};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Type;
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};
use std::cmp::Ordering;
use std::sync::Arc;

impl Binder {
    pub(super) fn set_operation(
        &mut self,
        left: &SetExpr,
        op: SetOperator,
        quantifier: SetQuantifier,
        right: &SetExpr,
    ) -> Result<BoundQuery> {
        let is_standard = op != SetOperator::Minus
            && matches!(
                quantifier,
                SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None
            );
        refuse_clauses(&[(!is_standard, "this set operation")], "Use UNION, INTERSECT or EXCEPT.")?;
        self.count_relation()?;
        let (left, right) = (self.body(left)?, self.body(right)?);
        self.combine(left, op, quantifier != SetQuantifier::All, right)
    }

    pub(super) fn combine(
        &mut self,
        left: BoundQuery,
        op: SetOperator,
        is_distinct: bool,
        right: BoundQuery,
    ) -> Result<BoundQuery> {
        let mut sides = vec![left, right];
        if op != SetOperator::Union {
            for (side, is_left) in sides.iter_mut().zip([true, false]) {
                side.outputs.push(Output {
                    name: String::new(),
                    expr: Expr::constant(is_left, Type::BOOL),
                });
            }
        }
        let BoundQuery { relation, mut outputs } = self.append(sides, &op.to_string())?;
        if op == SetOperator::Union && !is_distinct {
            return Ok(BoundQuery { relation, outputs });
        }
        let is_left = outputs.pop_if(|_| op != SetOperator::Union).map(|output| output.expr);
        let keys = outputs
            .iter()
            .map(|output| {
                Ok((output.expr.slot().unwrap_or_default(), self.key(output.expr.clone())?))
            })
            .collect::<Result<_>>()?;
        let mut grouping =
            Grouping { keys, sets: vec![(0..outputs.len()).collect()], ..Grouping::default() };
        let Some(is_left) = is_left else {
            return Ok(BoundQuery {
                relation: relation.then(Operation::Group(Arc::new(grouping))),
                outputs,
            });
        };

        let mut count = |filter| {
            let Kind::Call(function) = self.resolve_call("count", Vec::new())?.kind else {
                return Err(Refusal::internal("count is missing"));
            };
            let call = Call {
                function,
                returns: Type::INT8,
                args: Vec::new(),
                is_distinct: false,
                order: Vec::new(),
                filter: Some(filter),
            };
            let slot = self.slot()?;
            grouping.calls.push((slot, call));
            let count = Expr::column(slot, Type::INT8);
            Ok(if is_distinct { least(count, Expr::constant(1, Type::INT8)) } else { count })
        };
        let on_left = count(is_left.clone())?;
        let on_right = count(Expr::new(Kind::Not, Type::BOOL, [is_left]))?;
        let copies = if op == SetOperator::Intersect {
            least(on_left, on_right)
        } else {
            self.call("-", vec![on_left, on_right])?
        };
        let calls = vec![(
            vec![self.slot()?],
            self.resolve_call("generate_series", vec![Expr::constant(1, Type::INT8), copies])?,
        )];
        Ok(BoundQuery {
            relation: relation
                .then(Operation::Group(Arc::new(grouping)))
                .then(Operation::Expand { calls, ordinal: None }),
            outputs,
        })
    }

    /// The rows of each side in turn, in one set of slots.
    pub(super) fn append(&mut self, sides: Vec<BoundQuery>, construct: &str) -> Result<BoundQuery> {
        if sides.iter().any(|side| side.outputs.len() != sides[0].outputs.len()) {
            let message = format!("each {construct} query must have the same number of columns");
            return Err(Refusal::new(
                SqlState::SYNTAX_ERROR,
                message,
                "Select NULL for a column that one side lacks.",
            ));
        }
        let mut computed = vec![Vec::new(); sides.len()];
        let mut outputs = Vec::new();
        for (place, first) in sides[0].outputs.iter().enumerate() {
            let values = self.unify(
                sides.iter().map(|side| side.outputs[place].expr.clone()).collect(),
                construct,
            )?;
            let slot = self.slot()?;
            outputs
                .push(Output { name: first.name.clone(), expr: Expr::column(slot, values[0].ty) });
            for (side, value) in computed.iter_mut().zip(values) {
                side.push((slot, value));
            }
        }
        let inputs = sides
            .into_iter()
            .zip(computed)
            .map(|(side, values)| side.relation.then(Operation::Compute(values)))
            .collect();
        Ok(BoundQuery { relation: Relation { operation: Operation::Append, inputs }, outputs })
    }
}

fn least(a: Expr, b: Expr) -> Expr {
    Expr::new(Kind::Extreme(Ordering::Less), Type::INT8, [a, b])
}
