//! Exact decimal arithmetic, with the scale that PostgreSQL gives each result.
//!
//! `BigDecimal`'s operators take short cuts for 0 and 1 that lose the scale, so this works on
//! the digits.

use super::{complex_power, division_by_zero, negative_root, zero_to_negative_power};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::Type;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

/// On either side of the point. The arithmetic takes quadratic time.
const MAX_DIGITS: i64 = 4000;
/// A power is computed in full before it is rounded.
const MAX_POWER_DIGITS: u64 = 40_000;
/// An inexact result gets at least this many significant digits, up to the scale below.
pub const SIGNIFICANT_DIGITS: i64 = 16;
pub const MAX_INEXACT_SCALE: i64 = 1000;

pub fn scale_of(a: &BigDecimal) -> i64 {
    a.fractional_digit_count().max(0)
}

/// The number times ten to the `scale`, without its fraction.
pub fn digits(a: &BigDecimal, scale: i64) -> BigInt {
    a.with_scale(scale).into_bigint_and_scale().0
}

/// The digits of both at one scale, and that scale: 1.5 and 0.25 give 150, 25 and 2.
fn aligned(a: &BigDecimal, b: &BigDecimal) -> (BigInt, BigInt, i64) {
    let scale = scale_of(a).max(scale_of(b));
    (digits(a, scale), digits(b, scale), scale)
}

fn bounded(a: BigDecimal) -> Result<BigDecimal> {
    let fits = scale_of(&a) <= MAX_DIGITS && a.digits() as i64 - scale_of(&a) <= MAX_DIGITS;
    if fits { Ok(a) } else { Err(Type::NUMERIC.out_of_range()) }
}

/// The place and value of the first digit in base 10,000, by which PostgreSQL chooses scales.
fn leading_group(a: &BigDecimal) -> (i64, BigInt) {
    if a.is_zero() {
        return (0, BigInt::zero());
    }
    let place = (a.digits() as i64 - a.fractional_digit_count() - 1).div_euclid(4);
    (place, digits(a, -4 * place).abs())
}

/// The logarithm to base 10 of the first four groups of digits, without their sign. It is 0 for 0.
pub fn magnitude(a: &BigDecimal) -> f64 {
    let scale = 4 * (3 - leading_group(a).0);
    let leading = digits(a, scale).abs().to_f64().filter(|&leading| leading > 0.0);
    leading.map_or(0.0, |leading| leading.log10() - scale as f64)
}

pub fn add(a: &BigDecimal, b: &BigDecimal) -> Result<BigDecimal> {
    let (a, b, scale) = aligned(a, b);
    bounded(BigDecimal::new(a + b, scale))
}

pub fn subtract(a: &BigDecimal, b: &BigDecimal) -> Result<BigDecimal> {
    let (a, b, scale) = aligned(a, b);
    bounded(BigDecimal::new(a - b, scale))
}

pub fn multiply(a: &BigDecimal, b: &BigDecimal) -> Result<BigDecimal> {
    let product = digits(a, scale_of(a)) * digits(b, scale_of(b));
    bounded(BigDecimal::new(product, scale_of(a) + scale_of(b)))
}

pub fn remainder(a: &BigDecimal, b: &BigDecimal) -> Result<BigDecimal> {
    let (a, b, scale) = aligned(a, b);
    if b.is_zero() { Err(division_by_zero()) } else { Ok(BigDecimal::new(a % b, scale)) }
}

/// Applies `+`, `-`, `*`, `/` or `%`.
pub fn operate(a: &BigDecimal, symbol: char, b: &BigDecimal) -> Result<BigDecimal> {
    match symbol {
        '+' => add(a, b),
        '-' => subtract(a, b),
        '*' => multiply(a, b),
        '/' => divide_numeric(a, b),
        _ => remainder(a, b),
    }
}

/// The quotient, cut off after `scale` places.
pub fn quotient(a: &BigDecimal, b: &BigDecimal, scale: i64) -> Result<BigDecimal> {
    if b.is_zero() {
        return Err(division_by_zero());
    }
    let whole = digits(a, scale_of(b) + scale) / digits(b, scale_of(b));
    bounded(BigDecimal::new(whole, scale))
}

/// Divides as the operator `/` does. The scale comes from an estimate of the quotient's size, in
/// groups of four digits: 10 / 3 gets 16 places, and 1 / 3 gets 20.
pub fn divide_numeric(a: &BigDecimal, b: &BigDecimal) -> Result<BigDecimal> {
    let ((a_place, a_first), (b_place, b_first)) = (leading_group(a), leading_group(b));
    let place = a_place - b_place - i64::from(a_first <= b_first);
    let wanted = (SIGNIFICANT_DIGITS - 4 * place).max(scale_of(a)).max(scale_of(b));
    let scale = wanted.min(MAX_INEXACT_SCALE);
    round(&quotient(a, b, scale + 1)?, scale, RoundingMode::HalfUp)
}

/// A negative `scale` rounds to tens, hundreds and so on.
pub fn round(a: &BigDecimal, scale: i64, mode: RoundingMode) -> Result<BigDecimal> {
    if scale > MAX_DIGITS {
        return Err(Type::NUMERIC.out_of_range());
    }
    bounded(a.with_scale_round(scale.max(-3 * MAX_DIGITS), mode).with_scale(scale.max(0)))
}

/// The square root, rounded to `scale` places. That of a negative number is 0.
pub fn sqrt_numeric(a: &BigDecimal, scale: i64) -> BigDecimal {
    let root = digits(a, 2 * (scale + 1)).max(BigInt::zero()).sqrt();
    BigDecimal::new(root, scale + 1).with_scale_round(scale, RoundingMode::HalfUp)
}

pub fn square_root(a: &BigDecimal) -> Result<BigDecimal> {
    if a.is_negative() {
        return Err(negative_root());
    }
    let whole_digits = 2 * leading_group(a).0 + 1;
    let scale = (SIGNIFICANT_DIGITS - whole_digits).max(scale_of(a)).min(MAX_INEXACT_SCALE);
    Ok(sqrt_numeric(a, scale))
}

pub fn power(base: &BigDecimal, exponent: &BigDecimal) -> Result<BigDecimal> {
    if base.is_zero() && exponent.is_negative() {
        return Err(zero_to_negative_power());
    }
    if !exponent.is_integer() {
        return Err(if base.is_negative() {
            complex_power()
        } else {
            inexact("a fractional power")
        });
    }
    let is_cheap = |n: &i32| base.digits() * u64::from(n.unsigned_abs()) <= MAX_POWER_DIGITS;
    let times = digits(exponent, 0).to_i32().filter(is_cheap).map(i32::unsigned_abs);
    let times = times.filter(|&n| scale_of(base).unsigned_abs() * u64::from(n) <= MAX_POWER_DIGITS);
    let times = times.ok_or_else(|| inexact("so high a power"))?;
    let raised = BigInt::pow(&digits(base, scale_of(base)), times);
    let mut result = BigDecimal::new(raised, scale_of(base) * i64::from(times));
    let signed_times = if exponent.is_negative() { -f64::from(times) } else { f64::from(times) };
    let whole_digits = (signed_times * magnitude(base)) as i64;
    let wanted = (SIGNIFICANT_DIGITS - whole_digits).max(scale_of(base)).max(scale_of(exponent));
    let scale = wanted.min(MAX_INEXACT_SCALE);
    if exponent.is_negative() {
        result = quotient(&BigDecimal::from(1), &result, scale + 1)?;
    }
    round(&result, scale, RoundingMode::HalfUp)
}

/// For results whose last digits depend on how PostgreSQL approximates them.
pub fn inexact(what: &str) -> Refusal {
    let hint = "Cast the argument to float8, as in ln(x::float8). For another base, divide by ln(base::float8).";
    Refusal::unsupported(format!("{what} of a numeric"), hint)
}
