//! `OVERLAPS`.

use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, typed};
use crate::sql::refusal::Result;
use crate::sql::value::{Type, Value};
use std::cmp::Ordering;

pub static FUNCTIONS: &[Function] = &[
    typed("overlaps", &[Type::TIMESTAMPTZ; 4], Type::BOOL, overlaps),
    typed("overlaps", &[Type::TIMESTAMP; 4], Type::BOOL, overlaps),
    typed("overlaps", &[Type::TIME; 4], Type::BOOL, overlaps),
];

/// A period holds its start and not its end, whichever way round they are given. A NULL is its end.
fn overlaps(a: &[Value], types: &[Type], _: &Context) -> Result<Value> {
    let micros = |value: &Value| match value {
        Value::Time(time) => Some(time.0),
        other => other.int().ok().filter(|_| types[0] == Type::TIME),
    };
    let period = |from: &Value, to: &Value| match (micros(from), micros(to)) {
        (Some(from), Some(to)) => Some((from.min(to), Some(from.max(to)))),
        (from, to) => Some((from.or(to)?, None)),
    };
    let (Some(first), Some(second)) = (period(&a[0], &a[1]), period(&a[2], &a[3])) else {
        return Ok(Value::Null);
    };
    let (earlier, later) = match first.0.cmp(&second.0) {
        Ordering::Equal => return Ok(first.1.and(second.1).map(|_| true).into()),
        Ordering::Less => (first, second),
        Ordering::Greater => (second, first),
    };
    Ok(match earlier.1 {
        Some(end) if later.0 < end => true.into(),
        end => end.and(later.1).map(|_| false).into(),
    })
}
