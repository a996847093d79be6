//! `pg_column_size`: the bytes that PostgreSQL would hold a value in, before any compression.

use super::{Function, typed};
use crate::sql::expr::Context;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::json::Node;
use crate::sql::value::text::{bytea, parse_numeric};
use crate::sql::value::{Type, Value};
use bigdecimal::{BigDecimal, Zero};

/// A value's length, a container's count, and each item's entry are all this long.
const WORD: usize = 4;

pub static FUNCTIONS: &[Function] =
    &[typed("pg_column_size", &[Type::ANY], Type::INT4, column_size)];

fn column_size(a: &[Value], types: &[Type], _: &Context) -> Result<Value> {
    let bytes = match (&a[0], types[0]) {
        (Value::Null, _) => return Ok(Value::Null),
        (_, ty) if ty.size_bytes() > 0 => ty.size_bytes() as usize,
        (Value::Numeric(number), _) => numeric_bytes(number),
        (Value::Text(json), Type::JSONB) => match Node::parse(json)? {
            scalar if scalar.is_scalar() => end_of(&Node::Array(vec![scalar]), WORD)?,
            container => end_of(&container, WORD)?,
        },
        (Value::Text(hex), Type::BYTEA) => WORD + bytea::bytes(hex)?.len(),
        (Value::Text(text), ty) if ty.is_string() || ty == Type::JSON => WORD + text.len(),
        (_, ty) => {
            let hint = "Measure each column, or take octet_length of the text.";
            return Err(Refusal::unsupported(format!("pg_column_size of {ty}"), hint));
        }
    };
    Ok(Value::Int(bytes as i64))
}

/// Two bytes for each group of four digits, after a header that is longer for a large scale or weight.
fn numeric_bytes(number: &BigDecimal) -> usize {
    let first = number.order_of_magnitude().div_euclid(4);
    let last = (-number.normalized().fractional_digit_count()).div_euclid(4);
    let groups = if number.is_zero() { 0 } else { first - last + 1 };
    let is_short = number.fractional_digit_count() < 64 && (-64..64).contains(&first);
    WORD + if is_short { 2 } else { 4 } + 2 * groups as usize
}

/// Where a part of a jsonb ends, if it comes at `start`.
fn end_of(node: &Node<'_>, start: usize) -> Result<usize> {
    let aligned = start.next_multiple_of(WORD);
    match node {
        Node::Null | Node::Boolean(_) => Ok(start),
        Node::String(bytes) => Ok(start + bytes.len()),
        Node::Number(text) => Ok(aligned + numeric_bytes(parse_numeric(text)?.numeric()?)),
        Node::Array(items) => {
            items.iter().try_fold(aligned + WORD * (1 + items.len()), |at, item| end_of(item, at))
        }
        Node::Object(members) => {
            let keys: usize = members.iter().map(|(key, _)| key.len()).sum();
            let first = aligned + WORD * (1 + 2 * members.len()) + keys;
            members.iter().try_fold(first, |at, (_, value)| end_of(value, at))
        }
    }
}
