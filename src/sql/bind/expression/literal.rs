//! Constants, parameters and arrays.

use crate::sql::bind::Binder;
use crate::sql::expr::{Expr, Kind};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::statement::Parameter;
use crate::sql::value::{Coercion, Type, Value, text};
use sqlparser::ast;

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

impl Binder {
    pub(super) fn literal(&mut self, literal: &ast::Value) -> Result<Option<Expr>> {
        Ok(Some(match literal {
            ast::Value::Null => Expr::constant(Value::Null, Type::UNKNOWN),
            ast::Value::Boolean(flag) => Expr::constant(*flag, Type::BOOL),
            ast::Value::Number(digits, _) => number(digits)?,
            ast::Value::SingleQuotedString(string) => {
                Expr::constant(string.as_str(), Type::UNKNOWN)
            }
            ast::Value::Placeholder(name) => self.parameter(name)?,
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
        Ok(Expr::leaf(Kind::Parameter(number - 1), self.parameters[number - 1].ty))
    }

    /// Without a `ty`, the array takes the type that all its items convert to.
    pub(super) fn array(
        &mut self,
        items: &[ast::Expr],
        ty: Option<Type>,
        how: Coercion,
    ) -> Result<Expr> {
        let items = self.exprs(items)?;
        if items.iter().any(|item| item.ty.is_array) {
            return Err(text::multidimensional());
        }
        let items = match ty {
            Some(ty) => items
                .into_iter()
                .map(|item| self.convert(item, ty.element(), how))
                .collect::<Result<_>>()?,
            None if items.is_empty() => {
                let message = "cannot determine type of empty array";
                return Err(Refusal::new(
                    SqlState::INDETERMINATE_DATATYPE,
                    message,
                    "Cast it, as in ARRAY[]::text[].",
                ));
            }
            None => self.unify(items, "ARRAY")?,
        };
        Ok(array_of(ty.unwrap_or_else(|| items[0].ty), items))
    }
}

/// An array of constants is built once.
pub fn array_of(element: Type, items: Vec<Expr>) -> Expr {
    let constant = |item: &Expr| {
        if let Kind::Constant(value) = &item.kind { Some(value.clone()) } else { None }
    };
    match items.iter().map(constant).collect::<Option<Vec<_>>>() {
        Some(values) => Expr::constant(values, element.array()),
        None => Expr::new(Kind::Array, element.array(), items),
    }
}

/// The narrowest of integer, bigint and numeric that holds it.
pub fn number(digits: &str) -> Result<Expr> {
    Ok(match digits.parse::<i64>() {
        Ok(number) => Expr::constant(
            number,
            if i32::try_from(number).is_ok() { Type::INT4 } else { Type::INT8 },
        ),
        Err(_) => Expr::constant(text::parse_numeric(digits)?, Type::NUMERIC),
    })
}
