//! Arithmetic on intervals alone.
//!
//! Months, days and microseconds are kept apart, since a month has no fixed number of days, nor a
//! day of hours. Where one must become another, a month is 30 days and a day is 24 hours.

use super::{FLOAT8, INTERVAL, overflow};
use crate::queue::job::{Interval, MICROS_PER_DAY};
use crate::sql::expr::functions::{Function, strict};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;

const DAY: i128 = MICROS_PER_DAY as i128;

pub static FUNCTIONS: &[Function] = &[
    strict("+", &[INTERVAL, INTERVAL], INTERVAL, |a, _| {
        add_intervals(a[0].interval()?, a[1].interval()?).map(Value::Interval)
    }),
    strict("-", &[INTERVAL, INTERVAL], INTERVAL, |a, _| {
        subtract_intervals(a[0].interval()?, a[1].interval()?).map(Value::Interval)
    }),
    strict("-", &[INTERVAL], INTERVAL, |a, _| negate(a[0].interval()?).map(Value::Interval)),
    strict("*", &[INTERVAL, FLOAT8], INTERVAL, |a, _| {
        multiply_interval(a[0].interval()?, a[1].float()?).map(Value::Interval)
    }),
    strict("*", &[FLOAT8, INTERVAL], INTERVAL, |a, _| {
        multiply_interval(a[1].interval()?, a[0].float()?).map(Value::Interval)
    }),
    strict("/", &[INTERVAL, FLOAT8], INTERVAL, |a, _| {
        divide_interval(a[0].interval()?, a[1].float()?).map(Value::Interval)
    }),
    strict("justify_hours", &[INTERVAL], INTERVAL, |a, _| {
        let [months, days, micros] = parts(a[0].interval()?);
        let total = days * DAY + micros;
        from_parts([months, total / DAY, total % DAY]).map(Value::Interval)
    }),
    strict("justify_days", &[INTERVAL], INTERVAL, |a, _| {
        let [months, days, micros] = parts(a[0].interval()?);
        let total = months * 30 + days;
        from_parts([total / 30, total % 30, micros]).map(Value::Interval)
    }),
    strict("justify_interval", &[INTERVAL], INTERVAL, |a, _| {
        let total = a[0].interval()?.total_micros();
        from_parts([total / DAY / 30, total / DAY % 30, total % DAY]).map(Value::Interval)
    }),
];

pub fn too_long() -> Refusal {
    overflow("interval out of range", "Use a shorter interval.")
}

/// Months, days and microseconds, too wide to overflow.
fn parts(interval: Interval) -> [i128; 3] {
    [interval.months.into(), interval.days.into(), interval.micros.into()]
}

/// Refuses a part that is too large for its field.
pub fn from_parts([months, days, micros]: [i128; 3]) -> Result<Interval> {
    match (i32::try_from(months), i32::try_from(days), i64::try_from(micros)) {
        (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
        _ => Err(too_long()),
    }
}

/// Drops the fraction of a number that could be a part of an interval.
pub fn whole(number: f64) -> Result<i128> {
    if number.abs() <= i64::MAX as f64 { Ok(number as i128) } else { Err(too_long()) }
}

pub fn negate(interval: Interval) -> Result<Interval> {
    from_parts(parts(interval).map(|part| -part))
}

pub fn add_intervals(a: Interval, b: Interval) -> Result<Interval> {
    let (a, b) = (parts(a), parts(b));
    from_parts([a[0] + b[0], a[1] + b[1], a[2] + b[2]])
}

pub fn subtract_intervals(a: Interval, b: Interval) -> Result<Interval> {
    let (a, b) = (parts(a), parts(b));
    from_parts([a[0] - b[0], a[1] - b[1], a[2] - b[2]])
}

pub fn multiply_interval(a: Interval, by: f64) -> Result<Interval> {
    scale(a, |part| part * by)
}

pub fn divide_interval(a: Interval, by: f64) -> Result<Interval> {
    if by == 0.0 {
        let hint = "Guard the divisor with NULLIF(divisor, 0).";
        return Err(Refusal::new(SqlState::DIVISION_BY_ZERO, "division by zero", hint));
    }
    scale(a, |part| part / by)
}

/// Fractions pass down from months to days to time: half of `1 mon 1 day` is `15 days 12:00:00`.
/// Where each is rounded decides the last digit.
fn scale(interval: Interval, apply: impl Fn(f64) -> f64) -> Result<Interval> {
    let six_places = |number: f64| (number * 1e6).round_ties_even() / 1e6;
    let [months, days, micros] = parts(interval).map(|part| apply(part as f64));
    let spare_days = six_places(months.fract() * 30.0);
    let spare_seconds = six_places((days.fract() + spare_days - spare_days.trunc()) * 86_400.0);
    let carried_days = (spare_seconds / 86_400.0).trunc();
    let micros = micros + (spare_seconds - carried_days * 86_400.0) * 1e6;
    let days = days.trunc() + spare_days.trunc() + carried_days;
    from_parts([whole(months)?, whole(days)?, whole(micros.round_ties_even())?])
}
