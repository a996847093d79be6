//! COALESCE, NULLIF and the other forms that only look like calls.

use super::boolean;
use super::call::{overloads, positional};
use crate::sql::bind::Binder;
use crate::sql::expr::{Comparison, Expr, Kind};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Coercion, Type, Value};
use sqlparser::ast;
use std::cmp::Ordering;

impl Binder {
    /// The forms that look like calls, but do not evaluate or type their arguments as calls do.
    pub(super) fn conditional(&mut self, name: &str, call: &ast::Function) -> Result<Option<Expr>> {
        let kind = match name {
            "coalesce" => Kind::Coalesce,
            "greatest" => Kind::Extreme(Ordering::Greater),
            "least" => Kind::Extreme(Ordering::Less),
            "nullif" => Kind::Case,
            "grouping" => Kind::Grouping,
            "row" if std::mem::take(&mut self.allows_row) => {
                let fields = self
                    .exprs(positional(call)?)?
                    .into_iter()
                    .map(|field| self.typed(field).map(|field| self.as_printed(field)));
                let fields = fields.collect::<Result<_>>()?;
                return self.call("row_of", fields).map(Some);
            }
            "row" => {
                return Err(Refusal::unsupported(
                    "ROW(...) inside an expression",
                    "Select the fields, or use jsonb_build_object.",
                ));
            }
            _ => match (Type::from_name(name), &positional(call).unwrap_or_default()[..]) {
                (Some(ty), [value]) if overloads(name).next().is_none() => {
                    let value = self.expr(value)?;
                    return self.convert(value, ty, Coercion::Explicit).map(Some);
                }
                _ => return Ok(None),
            },
        };
        let arguments = positional(call)?;
        let arguments = match kind {
            Kind::Coalesce => self.without_set_functions(|binder| binder.exprs(arguments))?,
            _ => self.exprs(arguments)?,
        };
        Ok(Some(match (kind, &arguments[..]) {
            (Kind::Case, [value, other]) => {
                self.evaluate_once(value.clone(), |binder, value| binder.null_if(&value, other))?
            }
            (Kind::Case, _) | (_, []) => {
                return Err(Refusal::new(
                    SqlState::SYNTAX_ERROR,
                    format!("wrong number of arguments for {name}"),
                    "Check the call.",
                ));
            }
            (Kind::Grouping, _) => {
                self.check_aggregate_allowed()?;
                Expr::new(Kind::Grouping, Type::INT4, arguments)
            }
            (kind, _) => {
                let arguments = self.unify(arguments, &name.to_uppercase())?;
                Expr::new(kind, arguments[0].ty, arguments)
            }
        }))
    }

    fn null_if(&mut self, value: &Expr, other: &Expr) -> Result<Expr> {
        let test = self.comparable_pair(value.clone(), "=", other.clone())?;
        // PostgreSQL compares integers of two widths, and times of two kinds, as they are.
        let is_mixed = (value.ty.is_integer() && other.ty.is_integer())
            || value.ty.time_rank().is_some()
            || [Type::NAME, Type::FLOAT4].contains(&value.ty);
        let value = self.copy(if is_mixed { value } else { &test[0] })?;
        let equal = boolean(Kind::Compare(Comparison::Equal), test);
        Ok(Expr::new(Kind::Case, value.ty, [equal, Expr::constant(Value::Null, value.ty), value]))
    }
}
