//! The aggregate and window functions.
//!
//! This file declares them, and has the arithmetic of the simple ones. The executor forms the
//! groups and frames, and drives each function as its [`Aggregate`] says.

use super::datetime::{add_intervals, divide_interval};
use super::math::divide_numeric;
use super::statistics::{correlation, mode, percentile_cont, percentile_disc, variance};
use super::{Body, Function, check_size, function, json};
use crate::sql::expr::Context;
use crate::sql::refusal::Result;
use crate::sql::value::{Type, Value};
use bigdecimal::BigDecimal;

/// The arguments of each of a group's rows, which may be coming from disk.
pub type Arguments<'a> = &'a mut dyn Iterator<Item = Result<Vec<Value>>>;
/// The values of `WITHIN GROUP` that are not NULL, in order.
pub type Ordered<'a> = &'a mut dyn Iterator<Item = Result<Value>>;

type Step = fn(so_far: Value, next: Value, Type) -> Result<Value>;
type Finish = fn(folded: Value, count: i64, returns: Type) -> Result<Value>;
type Statistic = fn(Arguments<'_>) -> Result<Value>;
type Collect = fn(Arguments<'_>, &[Type], &Context) -> Result<Value>;
type Pick = fn(direct: &Value, count: usize, Ordered<'_>, Type) -> Result<Value>;

/// How an aggregate is computed. Over no rows each gives NULL, except that a count is 0.
#[derive(Clone, Copy, Debug)]
pub enum Aggregate {
    Count,
    /// Folds the values that are not NULL. `step` also joins two partial folds.
    Fold {
        step: Step,
        finish: Finish,
    },
    /// Reads every row in order, so that its rounding does not depend on how they were split.
    Statistic(Statistic),
    /// Builds a value that holds every row.
    Collect(Collect),
    /// Picks from the values of `WITHIN GROUP`, which are its last argument.
    OrderedSet(Pick),
}

/// A function that only a window can compute, as it depends on a row's place among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
}

const T: Type = Type::ELEMENT;
const INT2: Type = Type::INT2;
const INT4: Type = Type::INT4;
const INT8: Type = Type::INT8;
const NUMERIC: Type = Type::NUMERIC;
const FLOAT8: Type = Type::FLOAT8;
const INTERVAL: Type = Type::INTERVAL;

const fn fold(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    step: Step,
    finish: Finish,
) -> Function {
    function(name, takes, returns, Body::Aggregate(Aggregate::Fold { step, finish }))
}

const fn statistic(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: Statistic,
) -> Function {
    function(name, takes, returns, Body::Aggregate(Aggregate::Statistic(code)))
}

const fn collect(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: Collect,
) -> Function {
    function(name, takes, returns, Body::Aggregate(Aggregate::Collect(code)))
}

const fn ordered(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: Pick,
) -> Function {
    function(name, takes, returns, Body::Aggregate(Aggregate::OrderedSet(code)))
}

const fn window(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    which: WindowFunction,
) -> Function {
    function(name, takes, returns, Body::Window(which))
}

/// Declares a variance over one type, or with `$is_root`, a standard deviation.
macro_rules! variance_of {
    ($name:literal, $ty:ident, $is_sample:literal, $is_root:literal) => {
        statistic($name, &[$ty], if matches!($ty, FLOAT8) { FLOAT8 } else { NUMERIC }, |rows| {
            variance(rows, $is_sample, $is_root)
        })
    };
}

/// The listed functions, and then each `name is_sample is_root` over five types of number.
macro_rules! with_variances {
    ([$($other:expr,)*] $($name:literal $is_sample:literal $is_root:literal,)*) => {
        &[$($other,)* $(
            variance_of!($name, INT2, $is_sample, $is_root),
            variance_of!($name, INT4, $is_sample, $is_root),
            variance_of!($name, INT8, $is_sample, $is_root),
            variance_of!($name, NUMERIC, $is_sample, $is_root),
            variance_of!($name, FLOAT8, $is_sample, $is_root),
        )*]
    };
}

pub static FUNCTIONS: &[Function] = with_variances!([
    function("count", &[], INT8, Body::Aggregate(Aggregate::Count)),
    function("count", &[Type::ANY], INT8, Body::Aggregate(Aggregate::Count)),
    fold("sum", &[INT2], INT8, add, total),
    fold("sum", &[INT4], INT8, add, total),
    fold("sum", &[INT8], NUMERIC, add, total),
    fold("sum", &[NUMERIC], NUMERIC, add, total),
    fold("sum", &[Type::FLOAT4], Type::FLOAT4, add, total),
    fold("sum", &[FLOAT8], FLOAT8, add, total),
    fold("sum", &[INTERVAL], INTERVAL, add, total),
    fold("avg", &[INT2], NUMERIC, add, mean),
    fold("avg", &[INT4], NUMERIC, add, mean),
    fold("avg", &[INT8], NUMERIC, add, mean),
    fold("avg", &[NUMERIC], NUMERIC, add, mean),
    fold("avg", &[FLOAT8], FLOAT8, add, mean),
    fold("avg", &[INTERVAL], INTERVAL, add, mean),
    fold("min", &[T], T, |a, b, ty| Ok(if a.compare(&b, ty)?.is_lt() { a } else { b }), same),
    fold("max", &[T], T, |a, b, ty| Ok(if a.compare(&b, ty)?.is_gt() { a } else { b }), same),
    fold("any_value", &[T], T, |a, _, _| Ok(a), same),
    fold("bool_and", &[Type::BOOL], Type::BOOL, |a, b, _| Ok((a.bool()? && b.bool()?).into()), same),
    fold("every", &[Type::BOOL], Type::BOOL, |a, b, _| Ok((a.bool()? && b.bool()?).into()), same),
    fold("bool_or", &[Type::BOOL], Type::BOOL, |a, b, _| Ok((a.bool()? || b.bool()?).into()), same),
    fold("bit_and", &[INT2], INT2, |a, b, _| Ok((a.int()? & b.int()?).into()), same),
    fold("bit_and", &[INT4], INT4, |a, b, _| Ok((a.int()? & b.int()?).into()), same),
    fold("bit_and", &[INT8], INT8, |a, b, _| Ok((a.int()? & b.int()?).into()), same),
    fold("bit_or", &[INT2], INT2, |a, b, _| Ok((a.int()? | b.int()?).into()), same),
    fold("bit_or", &[INT4], INT4, |a, b, _| Ok((a.int()? | b.int()?).into()), same),
    fold("bit_or", &[INT8], INT8, |a, b, _| Ok((a.int()? | b.int()?).into()), same),
    statistic("corr", &[FLOAT8, FLOAT8], FLOAT8, correlation),
    collect("array_agg", &[T], T.array(), array_agg),
    collect("string_agg", &[Type::TEXT, Type::TEXT], Type::TEXT, string_agg),
    collect("json_agg", &[Type::ANY], Type::JSON, json::json_agg),
    collect("jsonb_agg", &[Type::ANY], Type::JSONB, json::jsonb_agg),
    collect("json_object_agg", &[Type::ANY, Type::ANY], Type::JSON, json::json_object_agg),
    collect("jsonb_object_agg", &[Type::ANY, Type::ANY], Type::JSONB, json::jsonb_object_agg),
    ordered("percentile_cont", &[FLOAT8, FLOAT8], FLOAT8, percentile_cont),
    ordered("percentile_cont", &[FLOAT8, INTERVAL], INTERVAL, percentile_cont),
    ordered("percentile_cont", &[FLOAT8.array(), FLOAT8], FLOAT8.array(), percentile_cont),
    ordered("percentile_cont", &[FLOAT8.array(), INTERVAL], INTERVAL.array(), percentile_cont),
    ordered("percentile_disc", &[FLOAT8, T], T, percentile_disc),
    ordered("percentile_disc", &[FLOAT8.array(), T], T.array(), percentile_disc),
    ordered("mode", &[T], T, mode),
    window("row_number", &[], INT8, WindowFunction::RowNumber),
    window("rank", &[], INT8, WindowFunction::Rank),
    window("dense_rank", &[], INT8, WindowFunction::DenseRank),
    window("percent_rank", &[], FLOAT8, WindowFunction::PercentRank),
    window("cume_dist", &[], FLOAT8, WindowFunction::CumeDist),
    window("ntile", &[INT4], INT4, WindowFunction::Ntile),
    window("lag", &[T], T, WindowFunction::Lag),
    window("lag", &[T, INT4], T, WindowFunction::Lag),
    window("lag", &[T, INT4, T], T, WindowFunction::Lag),
    window("lead", &[T], T, WindowFunction::Lead),
    window("lead", &[T, INT4], T, WindowFunction::Lead),
    window("lead", &[T, INT4, T], T, WindowFunction::Lead),
    window("first_value", &[T], T, WindowFunction::FirstValue),
    window("last_value", &[T], T, WindowFunction::LastValue),
    window("nth_value", &[T, INT4], T, WindowFunction::NthValue),
] "stddev" true true, "stddev_samp" true true, "stddev_pop" false true,
  "variance" true false, "var_samp" true false, "var_pop" false false,);

/// Takes an integer or a numeric.
pub(super) fn to_numeric(value: &Value) -> Result<BigDecimal> {
    if let Value::Int(number) = value { Ok((*number).into()) } else { value.numeric().cloned() }
}

/// A sum of integers turns into a numeric only when it outgrows 64 bits.
fn add(a: Value, b: Value, ty: Type) -> Result<Value> {
    match (&a, &b) {
        (Value::Int(a), Value::Int(b)) if let Some(sum) = a.checked_add(*b) => Ok(sum.into()),
        (Value::Float(a), Value::Float(b))
            if (a + b).is_infinite() && a.is_finite() && b.is_finite() =>
        {
            Err(ty.out_of_range())
        }
        (Value::Float(a), Value::Float(b)) => ty.float(a + b),
        (Value::Interval(a), Value::Interval(b)) => add_intervals(*a, *b).map(Value::from),
        _ => {
            let (a, b) = (to_numeric(&a)?, to_numeric(&b)?);
            let scale = a.fractional_digit_count().max(b.fractional_digit_count());
            Ok((a + b).with_scale(scale).into())
        }
    }
}

fn same(value: Value, _: i64, _: Type) -> Result<Value> {
    Ok(value)
}

fn total(sum: Value, _: i64, returns: Type) -> Result<Value> {
    match (&sum, returns) {
        (_, NUMERIC) => to_numeric(&sum).map(Value::from),
        (Value::Numeric(_), _) => Err(returns.out_of_range()),
        _ => Ok(sum),
    }
}

fn mean(sum: Value, count: i64, _: Type) -> Result<Value> {
    match sum {
        Value::Float(sum) => Ok((sum / count as f64).into()),
        Value::Interval(sum) => divide_interval(sum, count as f64).map(Value::from),
        sum => divide_numeric(&to_numeric(&sum)?, &count.into()).map(Value::from),
    }
}

fn array_agg(rows: Arguments<'_>, _: &[Type], _: &Context) -> Result<Value> {
    let mut items = Vec::new();
    for row in rows {
        items.extend(row?);
    }
    Ok(items.into())
}

fn string_agg(rows: Arguments<'_>, _: &[Type], _: &Context) -> Result<Value> {
    let mut joined: Option<String> = None;
    for row in rows {
        let [Value::Text(text), separator] = &row?[..] else { continue };
        if let (Some(joined), Value::Text(separator)) = (&mut joined, separator) {
            *joined += separator;
        }
        let joined = joined.get_or_insert_default();
        check_size(joined.len() + text.len())?;
        *joined += text;
    }
    Ok(joined.into())
}
