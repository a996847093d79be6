//! Gives each expression its type, inferring those of literals and parameters from their use.

use super::{Binder, names};
use crate::dialect::Parameter;
use crate::expr::{Expr, Kind};
use crate::job::Timestamp;
use crate::refusal::{Refusal, Result, SqlState, quoted};
use crate::value::{Coercion, Type, Value, Zone, cast, text};
use sqlparser::ast;

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

pub fn unsupported(expr: &ast::Expr) -> Refusal {
    let hint = "Use constants, parameters, columns, casts and now() + interval.";
    Refusal::unsupported(format!("the expression {}", quoted(&expr.to_string())), hint)
}

/// sqlparser reads the word as a column's name.
pub fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

impl Binder {
    #[recursive::recursive]
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Sql;
        match expr {
            Sql::Nested(inner) => self.expr(inner),
            Sql::Value(literal) => self.literal(&literal.value)?.ok_or_else(|| unsupported(expr)),
            Sql::Identifier(word)
                if word.quote_style.is_none() && names::fold(word) == "current_schema" =>
            {
                self.call("current_schema", Vec::new())
            }
            Sql::Identifier(_) | Sql::CompoundIdentifier(_) => {
                match (self.column(expr)?, &mut self.source) {
                    (Some(column), Some(source)) => Ok(source.read(column)),
                    _ => Err(unsupported(expr)),
                }
            }
            Sql::Cast { expr: inner, data_type, format: None, .. } => {
                let to = data_type_of(data_type)?;
                let inner = match &**inner {
                    Sql::Array(array) if to.is_array => {
                        self.array(&array.elem, Some(to), Coercion::Explicit)?
                    }
                    inner => self.expr(inner)?,
                };
                self.convert(inner, to, Coercion::Explicit)
            }
            Sql::TypedString(typed) => {
                let literal = self.literal(&typed.value.value)?.ok_or_else(|| unsupported(expr))?;
                self.convert(literal, data_type_of(&typed.data_type)?, Coercion::Explicit)
            }
            Sql::Interval(ast::Interval { value, leading_field, last_field: None, .. }) => {
                let mut inner = self.expr(value)?;
                if let Some(unit) = leading_field {
                    let Kind::Constant(Value::Text(amount)) = &inner.kind else {
                        return Err(unsupported(expr));
                    };
                    let amount: i64 = amount.trim().parse().map_err(|_| unsupported(expr))?;
                    inner = Expr::constant(format!("{amount} {unit}"), Type::UNKNOWN);
                }
                self.convert(inner, Type::INTERVAL, Coercion::Explicit)
            }
            Sql::Array(array) => self.array(&array.elem, None, Coercion::Implicit),
            Sql::UnaryOp {
                op: op @ (ast::UnaryOperator::Minus | ast::UnaryOperator::Plus),
                expr: inner,
            } => match &**inner {
                Sql::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                    number(&format!("{op}{digits}"))
                }
                _ => Err(unsupported(expr)),
            },
            Sql::BinaryOp { left, op, right } => {
                let operands = vec![self.expr(left)?, self.expr(right)?];
                self.call(&op.to_string(), operands).map_err(|refusal| match refusal.state {
                    SqlState::UNDEFINED_FUNCTION => unsupported(expr),
                    _ => refusal,
                })
            }
            Sql::Function(function) => self.function(function, false),
            _ => Err(unsupported(expr)),
        }
    }

    fn literal(&mut self, literal: &ast::Value) -> Result<Option<Expr>> {
        use ast::Value as Sql;
        Ok(Some(match literal {
            Sql::Null => Expr::constant(Value::Null, Type::UNKNOWN),
            Sql::Boolean(flag) => Expr::constant(*flag, Type::BOOL),
            Sql::Number(digits, _) => number(digits)?,
            Sql::SingleQuotedString(string) => Expr::constant(string.as_str(), Type::UNKNOWN),
            Sql::Placeholder(name) => self.parameter(name)?,
            _ => return Ok(None),
        }))
    }

    fn parameter(&mut self, name: &str) -> Result<Expr> {
        let hint = "Parameters are $1, $2 and so on.";
        let number = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok());
        let number = number.ok_or_else(|| {
            Refusal::new(
                SqlState::SYNTAX_ERROR,
                format!("syntax error at or near {}", quoted(name)),
                hint,
            )
        })?;
        if !(1..=MAX_PARAMETERS).contains(&number) {
            return Err(Refusal::new(
                SqlState::UNDEFINED_PARAMETER,
                format!("there is no parameter {name}"),
                hint,
            ));
        }
        if self.parameters.len() < number {
            self.parameters.resize(number, Parameter { ty: Type::UNKNOWN, is_lossy: false });
        }
        Ok(Expr { ty: self.parameters[number - 1].ty, kind: Kind::Parameter(number - 1) })
    }

    /// Without a `ty`, the array takes the type that all its items convert to.
    pub(super) fn array(
        &mut self,
        items: &[ast::Expr],
        ty: Option<Type>,
        how: Coercion,
    ) -> Result<Expr> {
        let items = items.iter().map(|item| self.expr(item)).collect::<Result<Vec<_>>>()?;
        let widest = |a: Type, b: Type| {
            if Coercion::between(b, a) == Some(Coercion::Implicit) { a } else { b }
        };
        let common =
            items.iter().map(|item| item.ty).filter(|&ty| ty != Type::UNKNOWN).reduce(widest);
        if common.is_some_and(|ty| ty.is_array) {
            return Err(text::multidimensional());
        }
        let ty = ty.or(common).unwrap_or(Type::TEXT).array();
        let items = items.into_iter().map(|item| self.convert(item, ty.element(), how));
        Ok(Expr { ty, kind: Kind::Array(items.collect::<Result<_>>()?) })
    }

    /// Binds a value that is stored in a column.
    pub(super) fn assign(
        &mut self,
        expr: &ast::Expr,
        column: &crate::table::Column,
    ) -> Result<Expr> {
        let value = self.expr(expr)?;
        if Coercion::between(value.ty, column.ty).is_none_or(|needed| needed > Coercion::Assignment)
        {
            return Err(Refusal::new(
                SqlState::DATATYPE_MISMATCH,
                format!(
                    "column \"{}\" is of type {} but expression is of type {}",
                    column.name, column.ty, value.ty
                ),
                "You will need to rewrite or cast the expression.",
            ));
        }
        self.convert(value, column.ty, Coercion::Assignment).map_err(|refusal| match expr {
            ast::Expr::Value(literal) => refusal.at(literal.span.start.column),
            _ => refusal,
        })
    }

    pub(super) fn convert(&mut self, mut expr: Expr, to: Type, how: Coercion) -> Result<Expr> {
        if let Kind::Parameter(index) = expr.kind {
            let inferred = &mut self.parameters[index].ty;
            *inferred = if *inferred == Type::UNKNOWN { to } else { *inferred };
            expr.ty = *inferred;
        }
        let from = expr.ty;
        if Coercion::between(from, to).is_none_or(|needed| needed > how) {
            let state = if how == Coercion::Explicit {
                SqlState::CANNOT_COERCE
            } else {
                SqlState::DATATYPE_MISMATCH
            };
            return Err(Refusal::new(
                state,
                format!("cannot cast type {from} to {to}"),
                format!("Give a value of type {to}."),
            ));
        }
        // What a time means depends on the session's zone, and on when the statement runs.
        let is_fixed = [from, to].iter().all(|ty| ty.element().time_rank().is_none());
        Ok(match expr.kind {
            _ if from == to => expr,
            Kind::Constant(value) if is_fixed => {
                Expr::constant(cast(value, from, to, &Zone::UTC, Timestamp(0))?, to)
            }
            _ => Expr { ty: to, kind: Kind::Cast(Box::new(expr)) },
        })
    }
}

/// The narrowest of integer, bigint and numeric that holds it.
fn number(digits: &str) -> Result<Expr> {
    Ok(match digits.parse::<i64>() {
        Ok(number) => Expr::constant(
            number,
            if i32::try_from(number).is_ok() { Type::INT4 } else { Type::INT8 },
        ),
        Err(_) => Expr::constant(text::parse_numeric(digits)?, Type::NUMERIC),
    })
}

pub fn data_type_of(data_type: &ast::DataType) -> Result<Type> {
    use ast::ArrayElemTypeDef::{Qualified, SquareBracket};
    let name = match data_type {
        ast::DataType::Array(SquareBracket(element, _) | Qualified(element, _)) => {
            return Ok(data_type_of(element)?.array());
        }
        ast::DataType::Custom(name, modifiers) if modifiers.is_empty() => {
            names::unqualified(name, &["pg_catalog"])
        }
        other => other.to_string().to_lowercase(),
    };
    Type::from_name(&name).ok_or_else(|| {
        let hint =
            "The types of jobs are text, integer, bigint, float8, jsonb, timestamptz and interval.";
        match data_type {
            ast::DataType::Custom(..) => Refusal::new(
                SqlState::UNDEFINED_OBJECT,
                format!("type {} does not exist", quoted(&name)),
                hint,
            ),
            _ => Refusal::unsupported(format!("the type {name}"), hint),
        }
    })
}
