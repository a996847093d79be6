//! Floating-point numbers. Finite arguments never give infinity, nor vanish to zero, unnoticed.

use super::{
    complex_power, division_by_zero, invalid_buckets, negative_root, zero_to_negative_power,
};
use crate::sql::expr::functions::{Function, strict};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Type, Value};

const INVALID_LOGARITHM: SqlState = SqlState("2201E");
const REAL: Type = Type::FLOAT4;
const DOUBLE: Type = Type::FLOAT8;

pub static FUNCTIONS: &[Function] = &[
    strict("+", &[REAL, REAL], REAL, |a, _| add(a, REAL)),
    strict("-", &[REAL, REAL], REAL, |a, _| subtract(a, REAL)),
    strict("*", &[REAL, REAL], REAL, |a, _| multiply(a, REAL)),
    strict("/", &[REAL, REAL], REAL, |a, _| divide(a, REAL)),
    strict("+", &[DOUBLE, DOUBLE], DOUBLE, |a, _| add(a, DOUBLE)),
    strict("-", &[DOUBLE, DOUBLE], DOUBLE, |a, _| subtract(a, DOUBLE)),
    strict("*", &[DOUBLE, DOUBLE], DOUBLE, |a, _| multiply(a, DOUBLE)),
    strict("/", &[DOUBLE, DOUBLE], DOUBLE, |a, _| divide(a, DOUBLE)),
    // The mixed pairs are why a real with an integer gives a double.
    strict("+", &[REAL, DOUBLE], DOUBLE, |a, _| add(a, DOUBLE)),
    strict("-", &[REAL, DOUBLE], DOUBLE, |a, _| subtract(a, DOUBLE)),
    strict("*", &[REAL, DOUBLE], DOUBLE, |a, _| multiply(a, DOUBLE)),
    strict("/", &[REAL, DOUBLE], DOUBLE, |a, _| divide(a, DOUBLE)),
    strict("+", &[DOUBLE, REAL], DOUBLE, |a, _| add(a, DOUBLE)),
    strict("-", &[DOUBLE, REAL], DOUBLE, |a, _| subtract(a, DOUBLE)),
    strict("*", &[DOUBLE, REAL], DOUBLE, |a, _| multiply(a, DOUBLE)),
    strict("/", &[DOUBLE, REAL], DOUBLE, |a, _| divide(a, DOUBLE)),
    strict("+", &[REAL], REAL, |a, _| Ok(a[0].clone())),
    strict("+", &[DOUBLE], DOUBLE, |a, _| Ok(a[0].clone())),
    strict("-", &[REAL], REAL, |a, _| apply(a, |x| -x)),
    strict("-", &[DOUBLE], DOUBLE, |a, _| apply(a, |x| -x)),
    strict("abs", &[REAL], REAL, |a, _| apply(a, f64::abs)),
    strict("abs", &[DOUBLE], DOUBLE, |a, _| apply(a, f64::abs)),
    strict("sign", &[DOUBLE], DOUBLE, |a, _| {
        apply(a, |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)))
    }),
    strict("ceil", &[DOUBLE], DOUBLE, |a, _| apply(a, f64::ceil)),
    strict("ceiling", &[DOUBLE], DOUBLE, |a, _| apply(a, f64::ceil)),
    strict("floor", &[DOUBLE], DOUBLE, |a, _| apply(a, f64::floor)),
    strict("round", &[DOUBLE], DOUBLE, |a, _| apply(a, f64::round_ties_even)),
    strict("trunc", &[DOUBLE], DOUBLE, |a, _| apply(a, f64::trunc)),
    strict("cbrt", &[DOUBLE], DOUBLE, |a, _| apply(a, f64::cbrt)),
    strict("sqrt", &[DOUBLE], DOUBLE, |a, _| {
        if a[0].float()? < 0.0 { Err(negative_root()) } else { apply(a, f64::sqrt) }
    }),
    strict("exp", &[DOUBLE], DOUBLE, |a, _| {
        let x = a[0].float()?;
        checked(x.exp(), DOUBLE, x.is_infinite(), x.is_infinite())
    }),
    strict("ln", &[DOUBLE], DOUBLE, |a, _| logarithm(a, f64::ln)),
    strict("log", &[DOUBLE], DOUBLE, |a, _| logarithm(a, f64::log10)),
    strict("log10", &[DOUBLE], DOUBLE, |a, _| logarithm(a, f64::log10)),
    strict("^", &[DOUBLE, DOUBLE], DOUBLE, |a, _| power(a)),
    strict("power", &[DOUBLE, DOUBLE], DOUBLE, |a, _| power(a)),
    strict("pow", &[DOUBLE, DOUBLE], DOUBLE, |a, _| power(a)),
    strict("pi", &[], DOUBLE, |_, _| Ok(Value::Float(std::f64::consts::PI))),
    strict("random", &[], DOUBLE, |_, _| Ok(Value::Float(fastrand::f64()))).volatile(),
    strict("width_bucket", &[DOUBLE, DOUBLE, DOUBLE, Type::INT4], Type::INT4, |a, _| bucket(a)),
];

fn apply(a: &[Value], operation: fn(f64) -> f64) -> Result<Value> {
    Ok(Value::Float(operation(a[0].float()?)))
}

/// Refuses an infinity or a zero, unless the arguments account for it.
fn checked(result: f64, ty: Type, may_be_infinite: bool, may_be_zero: bool) -> Result<Value> {
    let result = if ty == REAL { f64::from(result as f32) } else { result };
    let problem = if result.is_infinite() && !may_be_infinite {
        "overflow"
    } else if result == 0.0 && !may_be_zero {
        "underflow"
    } else {
        return Ok(Value::Float(result));
    };
    let message = format!("value out of range: {problem}");
    Err(Refusal::new(SqlState::NUMERIC_OUT_OF_RANGE, message, "Scale the numbers, or use numeric."))
}

fn add(a: &[Value], ty: Type) -> Result<Value> {
    let (x, y) = (a[0].float()?, a[1].float()?);
    checked(x + y, ty, x.is_infinite() || y.is_infinite(), true)
}

fn subtract(a: &[Value], ty: Type) -> Result<Value> {
    let (x, y) = (a[0].float()?, a[1].float()?);
    checked(x - y, ty, x.is_infinite() || y.is_infinite(), true)
}

fn multiply(a: &[Value], ty: Type) -> Result<Value> {
    let (x, y) = (a[0].float()?, a[1].float()?);
    checked(x * y, ty, x.is_infinite() || y.is_infinite(), x == 0.0 || y == 0.0)
}

fn divide(a: &[Value], ty: Type) -> Result<Value> {
    let (x, y) = (a[0].float()?, a[1].float()?);
    if y == 0.0 && !x.is_nan() {
        return Err(division_by_zero());
    }
    checked(x / y, ty, x.is_infinite(), x == 0.0 || y.is_infinite())
}

fn logarithm(a: &[Value], operation: fn(f64) -> f64) -> Result<Value> {
    let x = a[0].float()?;
    if x <= 0.0 {
        let what = if x == 0.0 { "zero" } else { "a negative number" };
        let message = format!("cannot take logarithm of {what}");
        return Err(Refusal::new(INVALID_LOGARITHM, message, "Give a number above zero."));
    }
    apply(a, operation)
}

fn power(a: &[Value]) -> Result<Value> {
    let (x, y) = (a[0].float()?, a[1].float()?);
    if x == 0.0 && y < 0.0 {
        return Err(zero_to_negative_power());
    }
    if x < 0.0 && y.is_finite() && y.floor() != y {
        return Err(complex_power());
    }
    let is_infinite = x.is_infinite() || y.is_infinite();
    checked(x.powf(y), DOUBLE, is_infinite, is_infinite || x == 0.0)
}

fn bucket(a: &[Value]) -> Result<Value> {
    let (x, from, to, count) = (a[0].float()?, a[1].float()?, a[2].float()?, a[3].int()?);
    if count <= 0 || x.is_nan() || !from.is_finite() || !to.is_finite() || from == to {
        return Err(invalid_buckets());
    }
    let (x, from, to) = if from < to { (x, from, to) } else { (-x, -from, -to) };
    if x < from || x >= to {
        return Type::INT4.integer(Some(if x < from { 0 } else { count + 1 }));
    }
    // Halving keeps the widest range from overflowing.
    let divisor = if (to - from).is_finite() { 1.0 } else { 2.0 };
    let share = (x / divisor - from / divisor) / (to / divisor - from / divisor);
    // The share of a number just below the end can round to 1.
    Type::INT4.integer(Some(((count as f64 * share) as i64).min(count - 1) + 1))
}
