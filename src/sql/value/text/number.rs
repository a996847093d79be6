//! Integers, floating-point numbers and exact decimals as text.

use super::invalid;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Type, Value};
use bigdecimal::BigDecimal;
use std::fmt;
use std::num::IntErrorKind;

/// Decimal arithmetic takes quadratic time, so `1e999999999` must not get in.
const MAX_NUMERIC_DIGITS: usize = 4000;

fn out_of_range(text: &str, ty: Type) -> Refusal {
    let message = format!("value {} is out of range for type {ty}", quoted(text));
    Refusal::new(SqlState::NUMERIC_OUT_OF_RANGE, message, "Use a smaller number.")
}

pub fn parse_integer(text: &str, ty: Type) -> Result<Value> {
    match text.trim_ascii().parse::<i64>().map_err(|error| *error.kind()) {
        Ok(number) => ty.integer(Some(number)).map_err(|_| out_of_range(text, ty)),
        Err(IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => Err(out_of_range(text, ty)),
        Err(_) => Err(invalid(text, ty, "42")),
    }
}

pub fn parse_float(text: &str, ty: Type) -> Result<Value> {
    let number: f64 = text.trim_ascii().parse().map_err(|_| invalid(text, ty, "1.5"))?;
    let overflowed = number.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
    let mut mantissa = text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
    let underflowed = number == 0.0 && mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
    let fits = !overflowed && !underflowed;
    ty.float(number).ok().filter(|_| fits).ok_or_else(|| out_of_range(text, ty))
}

pub fn parse_numeric(text: &str) -> Result<Value> {
    let trimmed = text.trim_ascii();
    // A float has the same grammar, and its parser takes linear time.
    let approximate: f64 = trimmed.parse().map_err(|_| invalid(text, Type::NUMERIC, "1.5"))?;
    if !approximate.is_finite() && !trimmed.bytes().any(|byte| byte.is_ascii_digit()) {
        return Err(Refusal::unsupported(
            format!("{trimmed} as a numeric"),
            "Use double precision.",
        ));
    }
    if trimmed.len() > MAX_NUMERIC_DIGITS {
        return Err(out_of_range(text, Type::NUMERIC));
    }
    let is_small =
        |n: &BigDecimal| n.fractional_digit_count().unsigned_abs() <= MAX_NUMERIC_DIGITS as u64;
    let number = trimmed
        .parse::<BigDecimal>()
        .ok()
        .filter(is_small)
        .ok_or_else(|| out_of_range(text, Type::NUMERIC))?;
    Ok(number.with_scale(number.fractional_digit_count().max(0)).into())
}

/// The digits of a float that can be trusted, which are all that a cast to numeric keeps.
pub fn float_digits(number: f64, ty: Type) -> String {
    let scientific = format!("{number:.*e}", if ty == Type::FLOAT4 { 5 } else { 14 });
    match scientific.split_once('e') {
        Some((digits, exponent)) => {
            format!("{}e{exponent}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
        None => scientific,
    }
}

/// The shortest digits that read back the same, with an exponent only for the very large or small.
pub fn write_float(number: f64, ty: Type, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if number.is_infinite() {
        return f.write_str(if number > 0.0 { "Infinity" } else { "-Infinity" });
    }
    let plain_below = if ty == Type::FLOAT4 { 6 } else { 15 };
    let scientific = shortest(number, ty == Type::FLOAT4);
    let parts =
        scientific.split_once('e').and_then(|(digits, e)| Some((digits, e.parse::<i32>().ok()?)));
    match parts {
        Some((digits, exponent)) if !(-4..plain_below).contains(&exponent) => {
            write!(f, "{digits}e{exponent:+03}")
        }
        Some((digits, exponent)) => {
            let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
            write!(f, "{number:.*}", (decimals as i32 - exponent).max(0) as usize)
        }
        None => write!(f, "{number}"),
    }
}

/// Unlike Rust, PostgreSQL rounds a tie to even, and never gives a number that lies just halfway to
/// the next float.
fn shortest(number: f64, is_single: bool) -> String {
    let single = number as f32;
    let rusts = if is_single { format!("{single:e}") } else { format!("{number:e}") };
    let reads_back = |text: &str| match is_single {
        true => text.parse() == Ok(single),
        false => text.parse() == Ok(number),
    };
    let neighbours = match is_single {
        true => [single.next_down(), single.next_up()].map(f64::from),
        false => [number.next_down(), number.next_up()],
    };
    let is_halfway = |text: &str| {
        let exact = |number: f64| BigDecimal::try_from(number).ok();
        let is_between = |other: f64| {
            Some(text.parse::<BigDecimal>().ok()?.double() == exact(number)? + exact(other)?)
        };
        // Where floats are closer than this, a halfway point has more digits than they need.
        neighbours[1] - number >= 1.0
            && neighbours.into_iter().any(|it| is_between(it) == Some(true))
    };
    let fewest = rusts.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count();
    for digits in fewest.max(1)..=17 {
        let rounded = format!("{number:.*e}", digits - 1);
        if reads_back(&rounded) && !is_halfway(&rounded) {
            return rounded;
        }
        if digits == fewest && !is_halfway(&rusts) {
            break;
        }
    }
    rusts
}
