//! The value of an expression for one row.
//!
//! Arguments are evaluated from left to right. AND, OR, CASE and COALESCE stop as soon as their
//! result is known, so an error in a later argument is never raised.

use super::functions::{Body, Function};
use super::{Context, Expr, Kind, Test};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Type, Value, cast, json};
use std::cmp::Ordering;

/// The value of each expression, up to the first error.
pub fn eval_all(expressions: &[Expr], context: &Context, row: &[Value]) -> Result<Vec<Value>> {
    expressions.iter().map(|expression| expression.eval(context, row)).collect()
}

impl Expr {
    /// Leaves are read here, so that only inner nodes pay for the check of the stack in `compute`.
    pub fn eval(&self, context: &Context, row: &[Value]) -> Result<Value> {
        match self.leaf_value(context, row) {
            Some(value) => Ok(value.clone()),
            None => self.compute(context, row),
        }
    }

    /// Lends its value to `read`, which spares the copy of a leaf.
    #[inline]
    fn lend<T>(
        &self,
        context: &Context,
        row: &[Value],
        read: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<T> {
        let computed;
        read(match self.leaf_value(context, row) {
            Some(value) => value,
            None => {
                computed = self.compute(context, row)?;
                &computed
            }
        })
    }

    #[inline]
    fn leaf_value<'a>(&'a self, context: &'a Context, row: &'a [Value]) -> Option<&'a Value> {
        match &self.kind {
            Kind::Constant(value) => Some(value),
            Kind::Parameter(index) => context.parameters.get(*index),
            Kind::Column(slot) | Kind::Kept(slot) => row.get(*slot),
            _ => None,
        }
    }

    /// Whether it is true, and not false or NULL.
    pub fn holds(&self, context: &Context, row: &[Value]) -> Result<bool> {
        self.lend(context, row, |value| Ok(matches!(value, Value::Bool(true))))
    }

    #[recursive::recursive]
    fn compute(&self, context: &Context, row: &[Value]) -> Result<Value> {
        let args = &self.args[..];
        let arg = |index: usize| args[index].eval(context, row);
        let each = || args.iter().map(|arg| arg.eval(context, row));
        match self.kind {
            Kind::Cast => cast(arg(0)?, args[0].ty, self.ty, &context.settings.style, context.now),
            Kind::Keep(slot) => {
                let mut row = row.to_vec();
                row.resize(row.len().max(slot + 1), Value::Null);
                row[slot] = arg(0)?;
                args[1].eval(context, &row)
            }
            Kind::Normalize => normalize(&arg(0)?),
            Kind::Array => Ok(eval_all(args, context, row)?.into()),
            Kind::Subscript => subscript(&eval_all(args, context, row)?),
            Kind::Call(function @ Function { body: Body::Binary(_), .. }) => {
                Test::Call(function).eval(args, context, row)
            }
            // Most calls have one or two arguments, which then need no allocation.
            Kind::Call(function) => match args.len() {
                1 => call(function, &[arg(0)?], args, context),
                2 => call(function, &[arg(0)?, arg(1)?], args, context),
                _ => call(function, &eval_all(args, context, row)?, args, context),
            },
            Kind::Compare(comparison) => Test::Compare(comparison).eval(args, context, row),
            Kind::Quantified { test, is_all } => match (arg(0)?, arg(1)?) {
                (value, Value::Array(items)) => and_or(
                    items.iter().map(|item| test.apply(&value, item, args, context)),
                    !is_all,
                ),
                _ => Ok(Value::Null),
            },
            Kind::And => and_or(each(), false),
            Kind::Or => and_or(each(), true),
            Kind::Not => Ok(arg(0)?.non_null().map(|value| *value == Value::Bool(false)).into()),
            Kind::IsNull => Ok(arg(0)?.is_null().into()),
            Kind::IsDistinct => Ok(arg(0)?.compare(&arg(1)?, args[0].ty)?.is_ne().into()),
            Kind::Case => case(args, context, row),
            Kind::Coalesce => {
                each().find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Kind::Extreme(wanted) => extreme(each(), wanted, self.ty),
            Kind::Subquery(index) => match context.subqueries.clone() {
                Some(subqueries) => {
                    subqueries.eval(index, &eval_all(args, context, row)?, row, context)
                }
                None => Err(Refusal::internal("a subquery was left where none can run")),
            },
            _ => Err(Refusal::internal("an expression is unfinished, or its value out of reach")),
        }
    }
}

/// `args` are pairs of a condition and a result. One left over at the end is the ELSE.
fn case(args: &[Expr], context: &Context, row: &[Value]) -> Result<Value> {
    for branch in args.chunks(2) {
        match branch {
            [condition, _] if !condition.holds(context, row)? => {}
            _ => return branch[branch.len() - 1].eval(context, row),
        }
    }
    Ok(Value::Null)
}

/// GREATEST or LEAST, which pass over NULLs.
fn extreme(
    values: impl Iterator<Item = Result<Value>>,
    wanted: Ordering,
    ty: Type,
) -> Result<Value> {
    let mut best = Value::Null;
    for value in values {
        let value = value?;
        if !value.is_null() && (best.is_null() || value.compare(&best, ty)? == wanted) {
            best = value;
        }
    }
    Ok(best)
}

/// AND and OR, in which NULL is unknown. Stops at the first value that is `decisive`: false for
/// AND, and true for OR.
fn and_or(values: impl Iterator<Item = Result<Value>>, decisive: bool) -> Result<Value> {
    let mut result = Value::Bool(!decisive);
    for value in values {
        match value? {
            Value::Bool(flag) if flag == decisive => return Ok(decisive.into()),
            Value::Null => result = Value::Null,
            _ => {}
        }
    }
    Ok(result)
}

impl Test {
    fn eval(self, args: &[Expr], context: &Context, row: &[Value]) -> Result<Value> {
        args[0].lend(context, row, |left| {
            args[1].lend(context, row, |right| self.apply(left, right, args, context))
        })
    }

    fn apply(self, left: &Value, right: &Value, args: &[Expr], context: &Context) -> Result<Value> {
        match self {
            _ if left.is_null() || right.is_null() => Ok(Value::Null),
            Self::Compare(comparison) => {
                Ok(comparison.holds(left.compare(right, args[0].ty)?).into())
            }
            Self::Call(Function { body: Body::Binary(code), .. }) => code(left, right),
            Self::Call(function) => call(function, &[left.clone(), right.clone()], args, context),
        }
    }
}

fn call(function: &Function, values: &[Value], args: &[Expr], context: &Context) -> Result<Value> {
    match function.body {
        Body::Strict(_) | Body::Binary(_) if values.iter().any(Value::is_null) => Ok(Value::Null),
        Body::Strict(code) => code(values, context),
        Body::Binary(code) => code(&values[0], &values[1]),
        Body::Typed(code) => {
            code(values, &args.iter().map(|arg| arg.ty).collect::<Vec<Type>>(), context)
        }
        // The session carries it out, once it has the arguments.
        Body::Action(_) => Ok(Value::Array(values.into())),
        _ => Err(Refusal::internal(format!("{} was left in an expression", function.name))),
    }
}

fn normalize(value: &Value) -> Result<Value> {
    match value {
        Value::Text(text) => json::normalize(text).map(Value::from),
        Value::Array(items) => {
            items.iter().map(normalize).collect::<Result<Vec<_>>>().map(Value::from)
        }
        other => Ok(other.clone()),
    }
}

/// Counts from 1. What is out of bounds is NULL, or is left out of a slice.
fn subscript(values: &[Value]) -> Result<Value> {
    Ok(match values {
        [Value::Array(items), Value::Int(index)] => usize::try_from(index - 1)
            .ok()
            .and_then(|index| items.get(index))
            .cloned()
            .unwrap_or_default(),
        [Value::Array(items), Value::Int(first), Value::Int(last)] => {
            let bounded = |index: i64| index.clamp(0, items.len() as i64) as usize;
            Value::Array(items.get(bounded(first - 1)..bounded(*last)).unwrap_or_default().into())
        }
        _ => Value::Null,
    })
}
