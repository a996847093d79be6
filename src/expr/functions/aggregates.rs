//! The aggregate and window functions.

use super::datetime::{add_intervals, divide_interval, multiply_interval, subtract_intervals};
use super::math::{divide_numeric, sqrt_numeric};
use super::{Body, Function, check_size, function, json};
use crate::expr::Context;
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::{Type, Value};
use bigdecimal::BigDecimal;
use itertools::Itertools;

pub type Step = fn(so_far: Value, next: Value, Type) -> Result<Value>;
pub type Finish = fn(folded: Value, count: i64, returns: Type) -> Result<Value>;
pub type Gather = fn(rows: Vec<Vec<Value>>, types: &[Type], context: &Context) -> Result<Value>;

/// Over no rows, each gives NULL, except that a count is 0.
#[derive(Clone, Copy, Debug)]
pub enum Aggregate {
    Count,
    /// Folds the values that are not NULL. `step` also joins two partial folds.
    Fold {
        step: Step,
        finish: Finish,
    },
    /// Needs every row's arguments at once.
    Gather(Gather),
    /// The same, sorted by `WITHIN GROUP`, whose value is the last argument.
    OrderedSet(Gather),
}

const T: Type = Type::ELEMENT;
const INT: Type = Type::INT4;
const BIG: Type = Type::INT8;
const EXACT: Type = Type::NUMERIC;
const FLOAT: Type = Type::FLOAT8;
const SPAN: Type = Type::INTERVAL;

const fn fold(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    step: Step,
    finish: Finish,
) -> Function {
    function(name, takes, returns, Body::Aggregate(Aggregate::Fold { step, finish }))
}

const fn gather(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: Gather,
) -> Function {
    function(name, takes, returns, Body::Aggregate(Aggregate::Gather(code)))
}

const fn ordered(
    name: &'static str,
    takes: &'static [Type],
    returns: Type,
    code: Gather,
) -> Function {
    function(name, takes, returns, Body::Aggregate(Aggregate::OrderedSet(code)))
}

const fn window(name: &'static str, takes: &'static [Type], returns: Type) -> Function {
    function(name, takes, returns, Body::Window)
}

macro_rules! spread {
    ($name:literal, $ty:ident, $is_sample:literal, $is_root:literal) => {
        gather($name, &[$ty], if matches!($ty, FLOAT) { FLOAT } else { EXACT }, |rows, _, _| {
            variance(&rows, $is_sample, $is_root)
        })
    };
}

macro_rules! with_spreads {
    ([$($other:expr,)*] $($name:literal $is_sample:literal $is_root:literal,)*) => {
        &[$($other,)* $(
            spread!($name, INT, $is_sample, $is_root), spread!($name, BIG, $is_sample, $is_root),
            spread!($name, EXACT, $is_sample, $is_root), spread!($name, FLOAT, $is_sample, $is_root),
        )*]
    };
}

pub static FUNCTIONS: &[Function] = with_spreads!([
    function("count", &[], BIG, Body::Aggregate(Aggregate::Count)),
    function("count", &[Type::ANY], BIG, Body::Aggregate(Aggregate::Count)),
    fold("sum", &[Type::INT2], BIG, add, total),
    fold("sum", &[INT], BIG, add, total),
    fold("sum", &[BIG], EXACT, add, total),
    fold("sum", &[EXACT], EXACT, add, total),
    fold("sum", &[Type::FLOAT4], Type::FLOAT4, add, total),
    fold("sum", &[FLOAT], FLOAT, add, total),
    fold("sum", &[SPAN], SPAN, add, total),
    fold("avg", &[Type::INT2], EXACT, add, mean),
    fold("avg", &[INT], EXACT, add, mean),
    fold("avg", &[BIG], EXACT, add, mean),
    fold("avg", &[EXACT], EXACT, add, mean),
    fold("avg", &[FLOAT], FLOAT, add, mean),
    fold("avg", &[SPAN], SPAN, add, mean),
    fold("min", &[T], T, |a, b, ty| Ok(if a.compare(&b, ty)?.is_lt() { a } else { b }), same),
    fold("max", &[T], T, |a, b, ty| Ok(if a.compare(&b, ty)?.is_gt() { a } else { b }), same),
    fold("any_value", &[T], T, |a, _, _| Ok(a), same),
    fold("bool_and", &[Type::BOOL], Type::BOOL, |a, b, _| Ok((a.bool()? && b.bool()?).into()), same),
    fold("every", &[Type::BOOL], Type::BOOL, |a, b, _| Ok((a.bool()? && b.bool()?).into()), same),
    fold("bool_or", &[Type::BOOL], Type::BOOL, |a, b, _| Ok((a.bool()? || b.bool()?).into()), same),
    fold("bit_and", &[INT], INT, |a, b, _| Ok((a.int()? & b.int()?).into()), same),
    fold("bit_and", &[BIG], BIG, |a, b, _| Ok((a.int()? & b.int()?).into()), same),
    fold("bit_or", &[INT], INT, |a, b, _| Ok((a.int()? | b.int()?).into()), same),
    fold("bit_or", &[BIG], BIG, |a, b, _| Ok((a.int()? | b.int()?).into()), same),
    gather("corr", &[FLOAT, FLOAT], FLOAT, correlation),
    gather("array_agg", &[T], T.array(), |rows, _, _| Ok(rows.concat().into())),
    gather("string_agg", &[Type::TEXT, Type::TEXT], Type::TEXT, string_agg),
    gather("json_agg", &[Type::ANY], Type::JSON, json::json_agg),
    gather("jsonb_agg", &[Type::ANY], Type::JSONB, json::jsonb_agg),
    gather("json_object_agg", &[Type::ANY, Type::ANY], Type::JSON, json::json_object_agg),
    gather("jsonb_object_agg", &[Type::ANY, Type::ANY], Type::JSONB, json::jsonb_object_agg),
    ordered("percentile_cont", &[FLOAT, FLOAT], FLOAT, |rows, _, _| percentile(&rows, between)),
    ordered("percentile_cont", &[FLOAT, SPAN], SPAN, |rows, _, _| percentile(&rows, between)),
    ordered("percentile_cont", &[FLOAT.array(), FLOAT], FLOAT.array(), |rows, _, _| percentile(&rows, between)),
    ordered("percentile_cont", &[FLOAT.array(), SPAN], SPAN.array(), |rows, _, _| percentile(&rows, between)),
    ordered("percentile_disc", &[FLOAT, T], T, |rows, _, _| percentile(&rows, at_or_after)),
    ordered("percentile_disc", &[FLOAT.array(), T], T.array(), |rows, _, _| percentile(&rows, at_or_after)),
    ordered("mode", &[T], T, mode),
    window("row_number", &[], BIG),
    window("rank", &[], BIG),
    window("dense_rank", &[], BIG),
    window("percent_rank", &[], FLOAT),
    window("cume_dist", &[], FLOAT),
    window("ntile", &[INT], INT),
    window("lag", &[T], T),
    window("lag", &[T, INT], T),
    window("lag", &[T, INT, T], T),
    window("lead", &[T], T),
    window("lead", &[T, INT], T),
    window("lead", &[T, INT, T], T),
    window("first_value", &[T], T),
    window("last_value", &[T], T),
    window("nth_value", &[T, INT], T),
] "stddev" true true, "stddev_samp" true true, "stddev_pop" false true,
  "variance" true false, "var_samp" true false, "var_pop" false false,);

fn exact(value: &Value) -> Result<BigDecimal> {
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
            let (a, b) = (exact(&a)?, exact(&b)?);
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
        (_, EXACT) => exact(&sum).map(Value::from),
        (Value::Numeric(_), _) => Err(returns.out_of_range()),
        _ => Ok(sum),
    }
}

fn mean(sum: Value, count: i64, _: Type) -> Result<Value> {
    match sum {
        Value::Float(sum) => Ok((sum / count as f64).into()),
        Value::Interval(sum) => divide_interval(sum, count as f64).map(Value::from),
        sum => divide_numeric(&exact(&sum)?, &count.into()).map(Value::from),
    }
}

fn variance(rows: &[Vec<Value>], is_sample: bool, is_root: bool) -> Result<Value> {
    let values: Vec<_> = rows.iter().filter_map(|row| row[0].non_null()).collect();
    let (count, freedom) = (values.len() as i64, values.len() as i64 - i64::from(is_sample));
    if freedom < 1 {
        return Ok(Value::Null);
    }
    if let Value::Float(_) = values[0] {
        // Youngs and Cramer's method, which keeps its precision when the mean is large.
        let (mut sum, mut squares) = (0.0, 0.0);
        for (value, seen) in values.iter().zip((1..).map(f64::from)) {
            sum += value.float()?;
            let deviation = value.float()? * seen - sum;
            squares += if seen > 1.0 {
                deviation * deviation / (seen * (seen - 1.0))
            } else {
                0.0 * deviation
            };
        }
        let variance = squares / freedom as f64;
        return Ok(if is_root { variance.sqrt() } else { variance }.into());
    }
    let values = values.into_iter().map(exact).collect::<Result<Vec<_>>>()?;
    let scale = 2 * values.iter().map(BigDecimal::fractional_digit_count).max().unwrap_or(0);
    let sum: BigDecimal = values.iter().sum();
    let spread = values.iter().map(|value| value * value).sum::<BigDecimal>() * count - &sum * &sum;
    if spread <= 0 {
        return Ok(BigDecimal::from(0).into());
    }
    let variance = divide_numeric(&spread.with_scale(scale), &(count * freedom).into())?;
    Ok(if is_root { sqrt_numeric(&variance, variance.fractional_digit_count()) } else { variance }
        .into())
}

fn correlation(rows: Vec<Vec<Value>>, _: &[Type], _: &Context) -> Result<Value> {
    let (mut seen, mut sums, mut products) = (0.0, [0.0; 2], [0.0; 3]);
    for row in rows.iter().filter(|row| !row.iter().any(Value::is_null)) {
        let pair = [row[0].float()?, row[1].float()?];
        (seen, sums) = (seen + 1.0, [sums[0] + pair[0], sums[1] + pair[1]]);
        let ([y, x], scale) =
            ([0, 1].map(|side| pair[side] * seen - sums[side]), 1.0 / (seen * (seen - 1.0)));
        if seen > 1.0 {
            products = [
                products[0] + y * y * scale,
                products[1] + x * x * scale,
                products[2] + x * y * scale,
            ];
        }
    }
    let [yy, xx, xy] = products;
    Ok((xx != 0.0 && yy != 0.0).then(|| xy / (xx * yy).sqrt()).into())
}

fn string_agg(rows: Vec<Vec<Value>>, _: &[Type], _: &Context) -> Result<Value> {
    let mut joined: Option<String> = None;
    for row in rows.iter().filter(|row| !row[0].is_null()) {
        if let (Some(joined), Value::Text(separator)) = (&mut joined, &row[1]) {
            *joined += separator;
        }
        *joined.get_or_insert_default() += row[0].text()?;
        check_size(joined.as_ref().map_or(0, String::len))?;
    }
    Ok(joined.into())
}

fn percentile(rows: &[Vec<Value>], pick: fn(&[&Value], f64) -> Result<Value>) -> Result<Value> {
    let sorted: Vec<_> = rows.iter().filter_map(|row| row[1].non_null()).collect();
    let at = |fraction: &Value| match fraction {
        Value::Float(fraction) if !(0.0..=1.0).contains(fraction) => {
            let message = format!("percentile value {fraction} is not between 0 and 1");
            Err(Refusal::new(
                SqlState::NUMERIC_OUT_OF_RANGE,
                message,
                "The 95th percentile is 0.95.",
            ))
        }
        Value::Float(fraction) if !sorted.is_empty() => pick(&sorted, *fraction),
        _ => Ok(Value::Null),
    };
    match &rows[0][0] {
        Value::Array(fractions) if !sorted.is_empty() => {
            fractions.iter().map(at).collect::<Result<Vec<_>>>().map(Value::from)
        }
        fraction => at(fraction),
    }
}

fn between(sorted: &[&Value], fraction: f64) -> Result<Value> {
    let place = fraction * (sorted.len() - 1) as f64;
    match (sorted[place.floor() as usize], sorted[place.ceil() as usize]) {
        (only, _) if place.fract() == 0.0 => Ok(only.clone()),
        (Value::Interval(low), Value::Interval(high)) => {
            add_intervals(multiply_interval(subtract_intervals(*high, *low)?, place.fract())?, *low)
                .map(Value::from)
        }
        (low, high) => Ok((low.float()? + place.fract() * (high.float()? - low.float()?)).into()),
    }
}

fn at_or_after(sorted: &[&Value], fraction: f64) -> Result<Value> {
    Ok(sorted[((fraction * sorted.len() as f64).ceil() as usize).max(1) - 1].clone())
}

fn mode(rows: Vec<Vec<Value>>, types: &[Type], _: &Context) -> Result<Value> {
    let values = rows.iter().filter_map(|row| row[0].non_null());
    let runs =
        values.dedup_by_with_count(|a, b| a.compare(b, types[0]).is_ok_and(|order| order.is_eq()));
    Ok(runs
        .min_by_key(|(count, _)| std::cmp::Reverse(*count))
        .map(|(_, value)| value.clone())
        .unwrap_or_default())
}
