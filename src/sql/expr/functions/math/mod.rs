//! Arithmetic and the mathematical functions, with a file for each kind of number.

mod decimal;
mod floats;
mod integers;
mod logarithm;
mod numeric;

pub use decimal::{divide_numeric, operate, sqrt_numeric};

use super::Function;
use crate::sql::refusal::{Refusal, SqlState};

pub static FUNCTIONS: &[&[Function]] = &[
    integers::INT2,
    integers::INT4,
    integers::INT8,
    integers::FUNCTIONS,
    floats::FUNCTIONS,
    numeric::FUNCTIONS,
];

const INVALID_POWER: SqlState = SqlState("2201F");
const INVALID_BUCKETS: SqlState = SqlState("2201G");

fn division_by_zero() -> Refusal {
    let hint = "Divide by NULLIF(divisor, 0) to get NULL instead.";
    Refusal::new(SqlState::DIVISION_BY_ZERO, "division by zero", hint)
}

fn zero_step() -> Refusal {
    let hint = "Give a positive step to count up, or a negative one to count down.";
    Refusal::new(SqlState::INVALID_PARAMETER, "step size cannot equal zero", hint)
}

fn negative_root() -> Refusal {
    let message = "cannot take square root of a negative number";
    Refusal::new(INVALID_POWER, message, "Leave out negative numbers, or take abs() first.")
}

fn zero_to_negative_power() -> Refusal {
    let message = "zero raised to a negative power is undefined";
    Refusal::new(INVALID_POWER, message, "Use NULLIF(base, 0) to get NULL instead.")
}

fn complex_power() -> Refusal {
    let message = "a negative number raised to a non-integer power yields a complex result";
    Refusal::new(INVALID_POWER, message, "Use a whole exponent, or take abs() of the base.")
}

fn invalid_buckets() -> Refusal {
    let hint = "Give a number, two different finite bounds, and a count above zero.";
    Refusal::new(INVALID_BUCKETS, "invalid argument for width_bucket", hint)
}
