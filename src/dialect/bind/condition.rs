//! Binds a WHERE clause that indexes can serve: `column = x`, `IN` and `= ANY`, joined by AND.

use super::Binder;
use crate::dialect::Condition;
use crate::expr::{Expr, Kind};
use crate::refusal::{Refusal, Result, SqlState, quoted};
use crate::value::{Coercion, Type};
use sqlparser::ast::{self, BinaryOperator};

impl Binder {
    /// `indexed` names the columns that may be tested.
    pub(super) fn conditions(
        &mut self,
        clause: Option<&ast::Expr>,
        indexed: &[&str],
    ) -> Result<Vec<Condition>> {
        let (mut conditions, mut pending) = (Vec::new(), Vec::from_iter(clause));
        while let Some(expr) = pending.pop() {
            match expr {
                ast::Expr::Nested(inner) => pending.push(inner),
                ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                    pending.extend([&**right, &**left])
                }
                _ => conditions.push(self.condition(expr).and_then(|condition| {
                    condition.filter(|condition| indexed.contains(&condition.column)).ok_or_else(
                        || {
                            let hint = format!("Test {} with =, IN or = ANY.", indexed.join(", "));
                            Refusal::unsupported(
                                format!("the condition {}", quoted(&expr.to_string())),
                                hint,
                            )
                        },
                    )
                })?),
            }
        }
        Ok(conditions)
    }

    fn condition(&mut self, expr: &ast::Expr) -> Result<Option<Condition>> {
        let (tested, values, is_array) = match expr {
            ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                match self.column(left)? {
                    Some(_) => (left, std::slice::from_ref(&**right), false),
                    None => (right, std::slice::from_ref(&**left), false),
                }
            }
            ast::Expr::InList { expr, list, negated: false } => (expr, &list[..], false),
            ast::Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                (left, std::slice::from_ref(&**right), true)
            }
            _ => return Ok(None),
        };
        let (Some(column), Some(source)) = (self.column(tested)?, &self.source) else {
            return Ok(None);
        };
        let column = source.columns[column];
        let ty = if is_array { column.ty.array() } else { column.ty };
        let mut items = Vec::new();
        for value in values {
            let value = self.expr(value)?;
            if value.reads_row() {
                return Ok(None);
            }
            items.push(self.comparable(value, ty)?);
        }
        let values = if is_array {
            items.remove(0)
        } else {
            Expr { ty: ty.array(), kind: Kind::Array(items) }
        };
        Ok(Some(Condition { column: column.name, values }))
    }

    fn comparable(&mut self, value: Expr, ty: Type) -> Result<Expr> {
        if Coercion::between(value.ty, ty) != Some(Coercion::Implicit) {
            let message =
                format!("operator does not exist: {} = {}", ty.element(), value.ty.element());
            return Err(Refusal::new(
                SqlState::UNDEFINED_FUNCTION,
                message,
                format!("Cast the value to {ty}."),
            ));
        }
        self.convert(value, ty, Coercion::Implicit)
    }
}
