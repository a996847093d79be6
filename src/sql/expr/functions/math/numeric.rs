//! The operators and functions of `numeric`.

use super::decimal::{self, divide_numeric, inexact};
use super::logarithm::{ln, log};
use super::{invalid_buckets, zero_step};
use crate::sql::expr::functions::{Function, Values, set, strict};
use crate::sql::refusal::Result;
use crate::sql::value::{Type, Value};
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

const NUMERIC: Type = Type::NUMERIC;
const ONE: &[Type] = &[NUMERIC];
const TWO: &[Type] = &[NUMERIC, NUMERIC];
const WITH_SCALE: &[Type] = &[NUMERIC, Type::INT4];

pub static FUNCTIONS: &[Function] = &[
    strict("+", TWO, NUMERIC, |a, _| apply(a, decimal::add)),
    strict("-", TWO, NUMERIC, |a, _| apply(a, decimal::subtract)),
    strict("*", TWO, NUMERIC, |a, _| apply(a, decimal::multiply)),
    strict("/", TWO, NUMERIC, |a, _| apply(a, divide_numeric)),
    strict("%", TWO, NUMERIC, |a, _| apply(a, decimal::remainder)),
    strict("mod", TWO, NUMERIC, |a, _| apply(a, decimal::remainder)),
    strict("div", TWO, NUMERIC, |a, _| apply(a, |x, y| decimal::quotient(x, y, 0))),
    strict("^", TWO, NUMERIC, |a, _| apply(a, decimal::power)),
    strict("power", TWO, NUMERIC, |a, _| apply(a, decimal::power)),
    strict("pow", TWO, NUMERIC, |a, _| apply(a, decimal::power)),
    strict("+", ONE, NUMERIC, |a, _| Ok(a[0].clone())),
    strict("-", ONE, NUMERIC, |a, _| Ok(Value::from(-a[0].numeric()?.clone()))),
    strict("abs", ONE, NUMERIC, |a, _| Ok(a[0].numeric()?.abs().into())),
    strict("sign", ONE, NUMERIC, |a, _| Ok(a[0].numeric()?.signum().into())),
    strict("ceil", ONE, NUMERIC, |a, _| round(a, RoundingMode::Ceiling)),
    strict("ceiling", ONE, NUMERIC, |a, _| round(a, RoundingMode::Ceiling)),
    strict("floor", ONE, NUMERIC, |a, _| round(a, RoundingMode::Floor)),
    strict("round", ONE, NUMERIC, |a, _| round(a, RoundingMode::HalfUp)),
    strict("round", WITH_SCALE, NUMERIC, |a, _| round(a, RoundingMode::HalfUp)),
    strict("trunc", ONE, NUMERIC, |a, _| round(a, RoundingMode::Down)),
    strict("trunc", WITH_SCALE, NUMERIC, |a, _| round(a, RoundingMode::Down)),
    strict("sqrt", ONE, NUMERIC, |a, _| Ok(decimal::square_root(a[0].numeric()?)?.into())),
    strict("ln", ONE, NUMERIC, |a, _| Ok(ln(a[0].numeric()?)?.into())),
    strict("log", ONE, NUMERIC, |a, _| Ok(log(&10.into(), a[0].numeric()?)?.into())),
    strict("log10", ONE, NUMERIC, |a, _| Ok(log(&10.into(), a[0].numeric()?)?.into())),
    strict("log", TWO, NUMERIC, |a, _| apply(a, log)),
    // Without it, the float8 form would be chosen, and would answer with another type.
    strict("exp", ONE, NUMERIC, |_, _| Err(inexact("exp"))),
    strict("width_bucket", &[NUMERIC, NUMERIC, NUMERIC, Type::INT4], Type::INT4, |a, _| bucket(a)),
    set("generate_series", TWO, NUMERIC, |a, _| series(a)),
    set("generate_series", &[NUMERIC; 3], NUMERIC, |a, _| series(a)),
];

fn apply(
    a: &[Value],
    operation: fn(&BigDecimal, &BigDecimal) -> Result<BigDecimal>,
) -> Result<Value> {
    operation(a[0].numeric()?, a[1].numeric()?).map(Value::from)
}

fn round(a: &[Value], mode: RoundingMode) -> Result<Value> {
    decimal::round(a[0].numeric()?, a.get(1).map_or(Ok(0), Value::int)?, mode).map(Value::from)
}

fn bucket(a: &[Value]) -> Result<Value> {
    let (x, from, to, count) = (a[0].numeric()?, a[1].numeric()?, a[2].numeric()?, a[3].int()?);
    if count <= 0 || from == to {
        return Err(invalid_buckets());
    }
    let (is_before, is_after) = if from < to { (x < from, x >= to) } else { (x > from, x <= to) };
    if is_before || is_after {
        return Type::INT4.integer(Some(if is_before { 0 } else { count + 1 }));
    }
    let scaled = decimal::multiply(&decimal::subtract(x, from)?, &BigDecimal::from(count))?;
    let place = decimal::quotient(&scaled, &decimal::subtract(to, from)?, 0)?;
    Type::INT4.integer(place.to_i64().map(|place| place + 1))
}

fn series(a: &[Value]) -> Result<Values> {
    let (start, stop) = (a[0].numeric()?.clone(), a[1].numeric()?.clone());
    let step = match a.get(2) {
        Some(step) => step.numeric()?.clone(),
        None => BigDecimal::from(1),
    };
    if step.is_zero() {
        return Err(zero_step());
    }
    let is_rising = step.is_positive();
    let next = move |last: &Result<BigDecimal>| Some(decimal::add(last.as_ref().ok()?, &step));
    let numbers =
        std::iter::successors(Some(Ok(start)), next).take_while(move |number| match number {
            Ok(number) if is_rising => *number <= stop,
            Ok(number) => *number >= stop,
            Err(_) => true,
        });
    Ok(Box::new(numbers.map(|number| number.map(Value::from))))
}
