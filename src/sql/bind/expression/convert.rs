//! Casts, written or implied.

use crate::queue::job::Timestamp;
use crate::sql::bind::{Binder, names};
use crate::sql::expr::functions::common_type;
use crate::sql::expr::{Expr, Kind};
use crate::sql::plan::Source;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::tables::Column;
use crate::sql::value::{Coercion, Style, Type, Value, cast};
use sqlparser::ast::{self, DataType};

impl Binder {
    /// Converts `expr` to the type `to`, if `how` allows it. A parameter of unknown type is
    /// inferred here, and a constant is converted at once if the result cannot vary.
    pub(in crate::sql::bind) fn convert(
        &mut self,
        mut expr: Expr,
        to: Type,
        how: Coercion,
    ) -> Result<Expr> {
        if let Kind::Parameter(index) = expr.kind {
            let inferred = &mut self.parameters[index].ty;
            if *inferred == Type::UNKNOWN {
                *inferred = if to.is_named_oid() { Type::TEXT } else { to };
            }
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
        let is_fixed = [from, to].iter().all(|ty| ty.element().time_rank().is_none())
            && !depends_on_interval_style(&expr, to);
        match expr.kind {
            _ if from == to => Ok(expr),
            _ if to.is_named_oid() => {
                let key =
                    if from.is_string() || from == Type::UNKNOWN { Type::TEXT } else { Type::OID };
                let key = self.convert(expr, key, Coercion::Explicit)?;
                self.call(to.base.entry().name, vec![key])
            }
            _ if to.element().is_named_oid() => {
                let array = self.as_array(expr)?;
                self.convert_each(array, to)
            }
            _ if from == Type::JSONB && to != Type::JSONB && (to.is_string() || to.is_json()) => {
                Ok(Expr::new(Kind::Cast, to, [self.as_printed(expr)]))
            }
            Kind::Constant(ref value) if is_fixed => {
                match cast(value.clone(), from, to, &Style::DEFAULT, Timestamp(0)) {
                    Ok(value) => Ok(Expr::constant(value, to)),
                    Err(refusal) if from == Type::UNKNOWN => Err(refusal),
                    // It may be in a branch that never runs.
                    Err(_) => Ok(Expr::new(Kind::Cast, to, [expr])),
                }
            }
            _ => Ok(Expr::new(Kind::Cast, to, [expr])),
        }
    }

    /// A stored document is shown as it was written, and any other as PostgreSQL prints it.
    pub(in crate::sql::bind) fn as_printed(&self, expr: Expr) -> Expr {
        let stored =
            self.layout.scans.iter().filter(|scan| matches!(scan.source, Source::Queue(_)));
        let is_stored =
            stored.flat_map(|scan| &scan.columns).any(|&(_, slot)| expr.slot() == Some(slot));
        let is_printed = matches!(expr.kind, Kind::Call(function) if function.name.contains("json") || function.is_operator());
        if expr.ty.element() != Type::JSONB || is_stored || (is_printed && !expr.ty.is_array) {
            expr
        } else {
            Expr::new(Kind::Normalize, expr.ty, [expr])
        }
    }

    /// Gives a literal or a parameter that nothing else has typed the type `text`.
    pub(in crate::sql::bind) fn typed(&mut self, expr: Expr) -> Result<Expr> {
        if expr.ty == Type::UNKNOWN {
            self.convert(expr, Type::TEXT, Coercion::Implicit)
        } else {
            Ok(expr)
        }
    }

    /// A vector of the catalog as an array that counts from 1, and anything else as it is.
    pub(super) fn as_array(&mut self, expr: Expr) -> Result<Expr> {
        match expr.ty.vector_array() {
            Some(array) => self.convert(expr, array, Coercion::Implicit),
            None => Ok(expr),
        }
    }

    /// Converts all to the type that they have in common.
    pub(in crate::sql::bind) fn unify(
        &mut self,
        exprs: Vec<Expr>,
        construct: &str,
    ) -> Result<Vec<Expr>> {
        let ty = common_type(exprs.iter().map(|expr| expr.ty)).map_err(|(a, b)| {
            let message = format!("{construct} types {a} and {b} cannot be matched");
            Refusal::new(SqlState::DATATYPE_MISMATCH, message, "Cast one of them.")
        })?;
        exprs.into_iter().map(|expr| self.convert(expr, ty, Coercion::Implicit)).collect()
    }

    pub(in crate::sql::bind) fn condition(
        &mut self,
        expr: &ast::Expr,
        clause: &str,
    ) -> Result<Expr> {
        let condition = self.expr(expr)?;
        if ![Type::BOOL, Type::UNKNOWN].contains(&condition.ty) {
            let message =
                format!("argument of {clause} must be type boolean, not type {}", condition.ty);
            return Err(Refusal::new(
                SqlState::DATATYPE_MISMATCH,
                message,
                "Compare it with something.",
            ));
        }
        self.convert(condition, Type::BOOL, Coercion::Implicit)
    }

    /// Converts a value that is stored in a column.
    pub(in crate::sql::bind) fn assign(&mut self, value: Expr, column: &Column) -> Result<Expr> {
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
        self.convert(value, column.ty, Coercion::Assignment)
    }

    pub(super) fn cast(&mut self, expr: &ast::Expr, data_type: &DataType) -> Result<Expr> {
        use ast::ExactNumberInfo::{Precision, PrecisionAndScale};
        let to = type_name(data_type)?;
        let inner = match expr {
            ast::Expr::Array(array) if to.is_array => {
                self.array(&array.elem, Some(to), Coercion::Explicit)?
            }
            other => self.expr(other)?,
        };
        let value = self.convert(inner, to, Coercion::Explicit)?;
        let int = |number: i64| Expr::constant(number.clamp(-1000, i32::MAX.into()), Type::INT4);
        match *data_type {
            DataType::Numeric(size) | DataType::Decimal(size) | DataType::Dec(size) => match size {
                Precision(digits) => self.call("numeric", vec![value, int(digits as i64), int(0)]),
                PrecisionAndScale(digits, scale) => {
                    self.call("numeric", vec![value, int(digits as i64), int(scale)])
                }
                _ => Ok(value),
            },
            DataType::Varchar(Some(ast::CharacterLength::IntegerLength { length, .. }))
            | DataType::CharacterVarying(Some(ast::CharacterLength::IntegerLength {
                length,
                ..
            })) => {
                let cut = self.call("left", vec![value, int(length as i64)])?;
                self.convert(cut, to, Coercion::Explicit)
            }
            DataType::Timestamp(Some(digits), _)
            | DataType::Time(Some(digits), _)
            | DataType::Interval { precision: Some(digits), .. } => {
                self.call("round_seconds", vec![value, int(digits.min(6) as i64)])
            }
            DataType::Char(size) | DataType::Character(size) => {
                let length = match size {
                    Some(ast::CharacterLength::IntegerLength { length, .. }) => length as i64,
                    _ => 1,
                };
                let padded = self.call("rpad", vec![value, int(length)])?;
                self.convert(padded, to, Coercion::Explicit)
            }
            _ => Ok(value),
        }
    }
}

/// An interval is written in the session's style, which also says how far a leading minus reaches.
fn depends_on_interval_style(expr: &Expr, to: Type) -> bool {
    match &expr.kind {
        Kind::Constant(Value::Text(text)) => to.element() == Type::INTERVAL && text.contains('-'),
        _ => expr.ty.element() == Type::INTERVAL,
    }
}

pub fn type_name(data_type: &DataType) -> Result<Type> {
    use ast::ArrayElemTypeDef::{Qualified, SquareBracket};
    let name = match data_type {
        DataType::Array(SquareBracket(element, _) | Qualified(element, _))
            if !element.to_string().contains('(')
                && !matches!(**element, DataType::Char(_) | DataType::Character(_)) =>
        {
            return Ok(type_name(element)?.array());
        }
        DataType::Custom(name, modifiers) if modifiers.is_empty() => names::unqualified(name),
        DataType::Numeric(_) | DataType::Decimal(_) | DataType::Dec(_) => return Ok(Type::NUMERIC),
        DataType::Varchar(_) | DataType::CharacterVarying(_) => return Ok(Type::VARCHAR),
        DataType::Char(_) | DataType::Character(_) => return Ok(Type::BPCHAR),
        DataType::Timestamp(Some(_), zone) => return type_name(&DataType::Timestamp(None, *zone)),
        DataType::Time(Some(_), zone) => return type_name(&DataType::Time(None, *zone)),
        DataType::Interval { fields: None, .. } => return Ok(Type::INTERVAL),
        other => other.to_string().to_lowercase(),
    };
    let not_for_casts = [Type::ANY, Type::ELEMENT, Type::RECORD, Type::INET];
    if let Some(ty) = Type::from_name(&name)
        && !not_for_casts.contains(&ty)
    {
        return Ok(ty);
    }
    let hint =
        "The types of jobs are text, integer, bigint, float8, jsonb, timestamptz and interval.";
    let is_in_postgres =
        ["inet", "cidr", "money", "xml", "timetz", "point"].contains(&name.as_str());
    if matches!(data_type, DataType::Custom(..)) && !is_in_postgres {
        let message = format!("type {} does not exist", quoted(&name));
        return Err(Refusal::new(SqlState::UNDEFINED_OBJECT, message, hint));
    }
    Err(Refusal::unsupported(format!("the type {name}"), hint))
}
