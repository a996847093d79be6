//! Logarithms of a `numeric`, correctly rounded to the scale that PostgreSQL gives them.

use super::decimal::{
    MAX_INEXACT_SCALE, SIGNIFICANT_DIGITS, digits, inexact, magnitude, quotient, round, scale_of,
};
use crate::sql::refusal::{Refusal, Result, SqlState};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, RoundingMode, Signed, Zero};

/// Places that are computed beyond those that are shown.
const GUARD_DIGITS: i64 = 30;
/// The work is cubic in the places.
const MAX_WORKING_SCALE: i64 = 1500;
/// Square roots bring a number near 1, where the series is short.
const ROOTS: u32 = 8;

pub fn ln(x: &BigDecimal) -> Result<BigDecimal> {
    let scale = (SIGNIFICANT_DIGITS - weight(x)?).max(scale_of(x)).min(MAX_INEXACT_SCALE);
    round(&natural(x, scale + GUARD_DIGITS)?, scale, RoundingMode::HalfUp)
}

pub fn log(base: &BigDecimal, x: &BigDecimal) -> Result<BigDecimal> {
    let (base_weight, weight) = (weight(base)?, weight(x)?);
    let wanted = (SIGNIFICANT_DIGITS - weight + base_weight).max(scale_of(base)).max(scale_of(x));
    let scale = wanted.min(MAX_INEXACT_SCALE);
    // Dividing by a small logarithm magnifies the error of both.
    let working = scale + GUARD_DIGITS - 2 * base_weight.min(0);
    let ratio = quotient(&natural(x, working)?, &natural(base, working)?, scale + GUARD_DIGITS)?;
    round(&ratio, scale, RoundingMode::HalfUp)
}

/// PostgreSQL's estimate of the power of ten of the logarithm's first digit.
fn weight(x: &BigDecimal) -> Result<i64> {
    if !x.is_positive() {
        let what = if x.is_zero() { "zero" } else { "a negative number" };
        let hint = "Leave such numbers out, or use NULLIF(x, 0).";
        return Err(Refusal::new(
            SqlState("2201E"),
            format!("cannot take logarithm of {what}"),
            hint,
        ));
    }
    let distance = (x - BigDecimal::one()).abs();
    Ok(if distance.is_zero() {
        0
    } else if distance <= BigDecimal::new(1.into(), 1) {
        distance.order_of_magnitude()
    } else {
        (magnitude(x) * std::f64::consts::LN_10).abs().log10() as i64
    })
}

/// Good to all but the last ten of `scale` places.
fn natural(x: &BigDecimal, scale: i64) -> Result<BigDecimal> {
    if scale > MAX_WORKING_SCALE {
        return Err(inexact("so precise a logarithm"));
    }
    let (one, exponent) = (digits(&BigDecimal::one(), scale), x.order_of_magnitude());
    let of_mantissa = fixed_point(digits(x, scale - exponent), &one);
    Ok(BigDecimal::new(of_mantissa + fixed_point(&one * 10, &one) * exponent, scale))
}

/// For `x` from 1 to 10, in units of which `one` make 1. It sums 2 atanh((x - 1) / (x + 1)).
fn fixed_point(mut x: BigInt, one: &BigInt) -> BigInt {
    for _ in 0..ROOTS {
        x = (x * one).sqrt();
    }
    let mut power = (&x - one) * one / (&x + one);
    let square = &power * &power / one;
    let (mut sum, mut divisor) = (BigInt::zero(), 1_u32);
    while !power.is_zero() {
        sum += &power / divisor;
        power = power * &square / one;
        divisor += 2;
    }
    sum << (ROOTS + 1)
}
