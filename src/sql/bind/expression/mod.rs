//! Gives each expression its type, inferring those of literals and parameters from their use.
//!
//! A quoted string, a NULL and an undeclared parameter start with the type `unknown`. The first
//! conversion settles it: in `id = $1`, `$1` becomes a bigint. What nothing converts becomes text.
//!
//! Every implied conversion is made explicit here, and each call is resolved to one overload, so
//! the evaluator never has to choose by type.

mod aggregate;
mod call;
mod conditional;
mod convert;
mod json;
mod literal;
mod operator;
mod pgmq;
mod record;
mod special;
mod subquery;
mod window;

pub use call::fields_of;
pub use convert::type_name;
pub use operator::comparison_type;
pub use special::trim_function;

use super::{Binder, names};
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::Purpose;
use crate::sql::refusal::{Refusal, Result, quoted};
use crate::sql::value::{Coercion, Type};
use sqlparser::ast::{self, BinaryOperator};

fn unsupported(expr: &ast::Expr) -> Refusal {
    Refusal::unsupported(
        format!("the expression {}", quoted(&expr.to_string())),
        "docs/queries.md lists what can be used.",
    )
}

/// sqlparser reads the word as a column's name.
pub fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

pub fn boolean(kind: Kind, args: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::new(kind, Type::BOOL, args)
}

pub fn not_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { boolean(Kind::Not, [expr]) } else { expr }
}

impl Binder {
    #[recursive::recursive]
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Sql;
        match expr {
            Sql::Nested(inner) => self.expr(inner),
            Sql::Value(literal) => self.literal(&literal.value)?.ok_or_else(|| unsupported(expr)),
            Sql::Identifier(word)
                if word.quote_style.is_none()
                    && ["current_schema", "current_role"].contains(&names::fold(word).as_str()) =>
            {
                self.call(&names::fold(word).replace("role", "user"), Vec::new())
            }
            Sql::Identifier(name) => self.column(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(parts) => self.column(parts),
            Sql::Cast {
                kind: ast::CastKind::Cast | ast::CastKind::DoubleColon,
                expr,
                data_type,
                format: None,
            } => self.cast(expr, data_type),
            Sql::TypedString(typed) => {
                let text = Sql::Value(typed.value.clone());
                match typed.data_type {
                    // Unlike a cast to it, a literal of `char` has no length.
                    ast::DataType::Char(None) | ast::DataType::Character(None) => {
                        let text = self.expr(&text)?;
                        self.convert(text, Type::BPCHAR, Coercion::Explicit)
                    }
                    _ => self.cast(&text, &typed.data_type),
                }
            }
            Sql::Array(array) => self.array(&array.elem, None, Coercion::Implicit),
            Sql::Function(function) => self.function(function, false),
            Sql::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => {
                let kind = if *op == BinaryOperator::And { Kind::And } else { Kind::Or };
                Ok(boolean(
                    kind,
                    [self.condition(left, "AND or OR")?, self.condition(right, "AND or OR")?],
                ))
            }
            Sql::BinaryOp { left, op, right } => self.binary(left, &operator::symbol(op), right),
            Sql::UnaryOp { op, expr } => self.unary(*op, expr),
            Sql::AnyOp { left, compare_op, right, .. } => {
                self.quantified(left, &operator::symbol(compare_op), right, false)
            }
            Sql::AllOp { left, compare_op, right } => {
                self.quantified(left, &operator::symbol(compare_op), right, true)
            }
            Sql::InList { expr, list, negated } => Ok(not_if(*negated, self.in_list(expr, list)?)),
            Sql::InSubquery { expr, subquery, negated } => {
                Ok(not_if(*negated, self.in_subquery(expr, subquery)?))
            }
            Sql::Exists { subquery, negated } => {
                Ok(not_if(*negated, self.subquery(subquery, Purpose::Exists)?))
            }
            Sql::Subquery(query) => self.subquery(query, Purpose::Scalar),
            _ => self.special(expr)?.ok_or_else(|| unsupported(expr)),
        }
    }

    pub(super) fn exprs<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a ast::Expr>,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }
}
