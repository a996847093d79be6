//! Which types convert to which, and how.
//!
//! The binder asks [`Coercion::between`] whether a cast is allowed, and [`cast`] then converts each
//! value. Both are lists of rules in which the first that matches wins, so their order matters.

use super::text::{self, Shown};
use super::{Base, Style, Type, Value, Zone};
use crate::queue::job::{Interval, MICROS_PER_DAY, Timestamp};
use crate::sql::refusal::{Refusal, Result, SqlState};
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};

const MAX_NAME_BYTES: usize = 63;

/// How plainly a conversion must be asked for. Each level also allows those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    /// When a value is stored in a column.
    Assignment,
    Explicit,
}

impl Coercion {
    /// `None` if there is no such cast.
    pub fn between(from: Type, to: Type) -> Option<Self> {
        // Widening, as from `integer` to `bigint`, is implicit. Narrowing takes an assignment.
        let ranked = |rank: fn(Type) -> Option<usize>| {
            Some(if rank(from)? < rank(to)? { Self::Implicit } else { Self::Assignment })
        };
        Some(match (from, to) {
            _ if from == to || from == Type::UNKNOWN => Self::Implicit,
            _ if from.is_array && to.is_array => Self::between(from.element(), to.element())?,
            _ if to.is_array
                && let Some(array) = from.vector_array() =>
            {
                Self::between(array, to)?
            }
            (Type::NAME, Type::BPCHAR) => Self::Assignment,
            _ if from.is_string() && to.is_string() => Self::Implicit,
            (Type::RECORD, _) | (_, Type::CHAR) => return None,
            _ if to.is_string() => Self::Assignment,
            (_, Type::OID) if from.is_named_oid() => Self::Implicit,
            (Type::REGPROC, Type::REGPROCEDURE) | (Type::REGPROCEDURE, Type::REGPROC) => {
                Self::Implicit
            }
            _ if to.is_named_oid() && (from.is_integer() || from == Type::OID) => Self::Implicit,
            _ if to.is_named_oid() && from.is_string() => Self::Implicit,
            (_, Type::INT4 | Type::INT8) if from.is_named_oid() => Self::Assignment,
            (Type::JSONB, _) if to.number_rank().is_some() || to == Type::BOOL => Self::Explicit,
            (Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::INTERVAL, Type::TIME) => Self::Assignment,
            (Type::TIME, Type::INTERVAL) => Self::Implicit,
            // PostgreSQL wants a cast from a string here, which trips up JDBC's `setString`.
            _ if (from.is_json() || from.is_string()) && to.is_json() => Self::Assignment,
            _ if from.is_string() => Self::Explicit,
            (_, Type::OID) if from.is_integer() => Self::Implicit,
            (Type::OID, Type::INT4 | Type::INT8) => Self::Assignment,
            (Type::BOOL, Type::INT4) | (Type::INT4, Type::BOOL) => Self::Explicit,
            _ => ranked(Type::number_rank).or_else(|| ranked(Type::time_rank))?,
        })
    }
}

/// Converts between two types that [`Coercion::between`] allows.
pub fn cast(value: Value, from: Type, to: Type, style: &Style, now: Timestamp) -> Result<Value> {
    match value {
        _ if from == to => Ok(value),
        Value::Null => Ok(value),
        Value::Text(string) if from == Type::BPCHAR && to.is_string() => {
            cast(string.trim_end_matches(' ').into(), Type::TEXT, to, style, now)
        }
        Value::Text(string) if to == Type::CHAR => match string.get(..string.len().min(1)) {
            Some(first) => Ok(first.into()),
            None => Err(Refusal::unsupported("a \"char\" that is not ASCII", "Use text.")),
        },
        Value::Text(string) if to == Type::NAME => {
            Ok(string[..string.floor_char_boundary(MAX_NAME_BYTES)].into())
        }
        Value::Text(_) if to.is_string() || (from.is_json() && to.is_json()) => Ok(value),
        Value::Text(json) if to.is_json() => {
            text::check_json(&json)?;
            Ok(Value::Text(json))
        }
        Value::Text(json) if from == Type::JSONB => from_jsonb(json.trim_ascii(), to, style, now),
        Value::Text(string) => text::parse(&string, to, style, now),
        Value::Bool(flag) if to.is_string() && to != Type::NAME => Ok(flag.to_string().into()),
        _ if to.is_string() => Ok(Shown { value: &value, ty: from, style }.to_string().into()),
        Value::Array(items) => {
            let from = from.vector_array().unwrap_or(from);
            let each = |item: &Value| cast(item.clone(), from.element(), to.element(), style, now);
            Ok(items.iter().map(each).collect::<Result<Vec<_>>>()?.into())
        }
        Value::Bool(flag) => Ok(i64::from(flag).into()),
        Value::Named(oid, _) => to.integer(Some(oid.into())),
        Value::Int(number) => match to.base {
            Base::Interval => Ok(Interval::from_micros(number).into()),
            Base::Bool => Ok((number != 0).into()),
            Base::Numeric => Ok(BigDecimal::from(number).into()),
            Base::Float4 => to.float((number as f32).into()),
            Base::Float8 => to.float(number as f64),
            _ => to.integer(Some(number)),
        },
        Value::Float(number) => match to.base {
            Base::Numeric => text::parse_numeric(&text::float_digits(number, from)),
            Base::Float4 | Base::Float8 => to.float(number),
            _ => to.integer(number.round_ties_even().to_i64()),
        },
        Value::Numeric(number) => match to.base {
            Base::Float4 | Base::Float8 => text::parse(&number.to_string(), to, style, now),
            _ => to.integer(number.with_scale_round(0, RoundingMode::HalfUp).to_i64()),
        },
        Value::Time(time) => from_time(time, from, to, &style.zone),
        Value::Interval(span) => Ok(span.micros.rem_euclid(MICROS_PER_DAY).into()),
    }
}

/// Casts a `date`, `timestamp` or `timestamptz` to another of them, or to `time`.
fn from_time(time: Timestamp, from: Type, to: Type, zone: &Zone) -> Result<Value> {
    let time = match (from, to) {
        (Type::TIMESTAMPTZ, _) => zone.move_to(&Zone::UTC, time)?,
        (_, Type::TIMESTAMPTZ) => Zone::UTC.move_to(zone, time)?,
        _ => time,
    };
    if to == Type::TIME {
        return Ok(time.is_finite().then(|| time.0.rem_euclid(MICROS_PER_DAY)).into());
    }
    if to == Type::DATE && time.is_finite() {
        return Ok(Timestamp(time.0 - time.0.rem_euclid(MICROS_PER_DAY)).into());
    }
    Ok(time.into())
}

/// Casts a `jsonb` to a number or a boolean, which it must already be.
fn from_jsonb(json: &str, to: Type, style: &Style, now: Timestamp) -> Result<Value> {
    let found = match json.bytes().next() {
        Some(b'n') => return Ok(Value::Null),
        Some(b't' | b'f') if to == Type::BOOL => return Ok((json == "true").into()),
        Some(b'-' | b'0'..=b'9') if to != Type::BOOL => {
            return cast(text::parse_numeric(json)?, Type::NUMERIC, to, style, now);
        }
        Some(b't' | b'f') => "boolean",
        Some(b'"') => "string",
        Some(b'[') => "array",
        Some(b'{') => "object",
        _ => "numeric",
    };
    let message = format!("cannot cast jsonb {found} to type {to}");
    Err(Refusal::new(
        SqlState::INVALID_PARAMETER,
        message,
        "Take the value as text with ->>, and cast that.",
    ))
}

impl Type {
    /// A value of this integer type. `None` stands for a number too large to compute.
    pub fn integer(self, number: Option<i64>) -> Result<Value> {
        let fits = |number: &i64| match self.base {
            Base::Int2 => i16::try_from(*number).is_ok(),
            Base::Int4 => i32::try_from(*number).is_ok(),
            Base::Oid | Base::Xid => u32::try_from(*number).is_ok(),
            _ => true,
        };
        number.filter(fits).map(Value::Int).ok_or_else(|| self.out_of_range())
    }

    /// A value of this floating-point type.
    pub fn float(self, number: f64) -> Result<Value> {
        let narrowed = if self == Self::FLOAT4 { f64::from(number as f32) } else { number };
        if (narrowed.is_infinite() && number.is_finite()) || (narrowed == 0.0 && number != 0.0) {
            return Err(self.out_of_range());
        }
        Ok(Value::Float(narrowed))
    }

    pub fn out_of_range(self) -> Refusal {
        let hint = "Use a smaller number, or a wider type.";
        Refusal::new(SqlState::NUMERIC_OUT_OF_RANGE, format!("{self} out of range"), hint)
    }
}
