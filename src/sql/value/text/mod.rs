//! The text forms of values, read and written as PostgreSQL does.
//!
//! [`parse`] reads a value of any type, and [`Shown`] writes one. Types whose grammar is more than
//! a few lines have a file of their own.

mod array;
pub mod bytea;
mod interval;
mod interval_output;
mod number;
mod timestamp;

pub use array::multidimensional;
pub use interval::parse_interval;
pub use interval_output::IntervalStyle;
pub use number::{float_digits, parse_numeric};

use super::{Base, Type, Value, Zone};
use crate::queue::job::{Interval, Timestamp};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use itertools::Itertools;
use std::fmt;

/// The settings on which a value's text depends.
#[derive(Clone, Debug)]
pub struct Style {
    pub zone: Zone,
    pub intervals: IntervalStyle,
}

impl Style {
    pub const DEFAULT: Self = Self { zone: Zone::UTC, intervals: IntervalStyle::Postgres };
}

/// Checks that a client's bytes are text that PostgreSQL would take.
pub fn decode(bytes: &[u8]) -> Result<&str> {
    let offset = match str::from_utf8(bytes) {
        Ok(text) if memchr::memchr(0, bytes).is_none() => return Ok(text),
        Ok(text) => text.find('\0').unwrap_or(0),
        Err(error) => error.valid_up_to(),
    };
    Err(Refusal::new(
        SqlState::INVALID_ENCODING,
        format!("invalid byte sequence for encoding \"UTF8\": 0x{:02x}", bytes[offset]),
        "Send text as UTF-8, without zero bytes. Encode binary data, as base64 for example.",
    ))
}

/// Makes any bytes into such text, by replacing what does not fit.
pub fn decode_lossily(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{FFFD}")
}

/// Reads a value of type `ty`. `now` is what the words `now` and `today` mean.
pub fn parse(text: &str, ty: Type, style: &Style, now: Timestamp) -> Result<Value> {
    if ty.is_array {
        return array::parse(text, |item| parse(item, ty.element(), style, now));
    }
    match ty.base {
        Base::Text | Base::Varchar | Base::Bpchar | Base::Name | Base::Unknown | Base::Void => {
            Ok(text.into())
        }
        Base::Char => Ok(text[..text.ceil_char_boundary(1)].into()),
        Base::Time => timestamp::parse_time(text).map(Value::Int),
        Base::Any
        | Base::Element
        | Base::Record
        | Base::Row
        | Base::Regclass
        | Base::Regtype
        | Base::Regproc
        | Base::Regprocedure
        | Base::Regoper
        | Base::Regoperator
        | Base::Regnamespace => {
            Err(Refusal::unsupported(format!("input of type {ty}"), "Send text, and cast it."))
        }
        Base::Bytea => bytea::of(&bytea::bytes(text)?),
        Base::Jsonpath => parse_path(text),
        Base::Inet => Err(no_values(ty)),
        Base::Int2vector | Base::Oidvector => {
            let item = ty.vector_array().unwrap_or(ty).element();
            let items = text.split_ascii_whitespace().map(|text| number::parse_integer(text, item));
            items.collect::<Result<Vec<_>>>().map(Value::from)
        }
        Base::Json | Base::Jsonb => {
            check_json(text)?;
            Ok(text.into())
        }
        Base::Bool => parse_bool(text).map(Value::Bool).ok_or_else(|| invalid(text, ty, "true")),
        Base::Int2 | Base::Int4 | Base::Int8 | Base::Oid | Base::Xid => {
            number::parse_integer(text, ty)
        }
        Base::Float4 | Base::Float8 => number::parse_float(text, ty),
        Base::Numeric => parse_numeric(text),
        Base::Uuid => parse_uuid(text)
            .map(uuid)
            .ok_or_else(|| invalid(text, ty, "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'")),
        Base::Date | Base::Timestamp | Base::Timestamptz => {
            timestamp::parse(text, ty, style, now).map(Value::Time)
        }
        Base::Interval => interval::parse(text, style.intervals).map(Value::Interval),
    }
}

/// A `jsonpath`, which is held as it was written.
pub fn parse_path(text: &str) -> Result<Value> {
    super::json::path::parse(text).map(|_| text.into())
}

/// The refusal for a type that is only listed in the catalog.
pub fn no_values(ty: Type) -> Refusal {
    Refusal::unsupported(format!("the type {ty}"), "Use text.")
}

fn invalid(text: &str, ty: Type, example: &str) -> Refusal {
    let is_time = ty.time_rank().is_some() || matches!(ty, Type::INTERVAL | Type::TIME);
    Refusal::new(
        if is_time { SqlState::INVALID_DATETIME } else { SqlState::INVALID_TEXT },
        format!("invalid input syntax for type {ty}: {}", quoted(text)),
        format!("Write a value such as {example}."),
    )
}

/// Refuses what is not JSON. It builds nothing, so the size of a number does not matter.
pub fn check_json(text: &str) -> Result<()> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).map(drop).map_err(|cause| {
        let hint = "Give one JSON value, such as '{\"to\": \"a@example.com\"}' or '\"text\"'.";
        Refusal::new(SqlState::INVALID_TEXT, "invalid input syntax for type json", hint)
            .with_detail(format!("The JSON is wrong: {cause}."))
    })?;
    super::json::check_nesting(text)
}

/// As in PostgreSQL, any prefix of a word will do if it has one meaning: `t` and `of`, but not `o`.
pub fn parse_bool(text: &str) -> Option<bool> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let begins = |full: &str| !word.is_empty() && full.starts_with(&word);
    match word.as_str() {
        "on" | "1" => Some(true),
        "of" | "off" | "0" => Some(false),
        _ if begins("true") || begins("yes") => Some(true),
        _ => (begins("false") || begins("no")).then_some(false),
    }
}

pub fn parse_uuid(text: &str) -> Option<u128> {
    let text = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    if text.split('-').any(|group| group.is_empty() || group.len() % 4 != 0) {
        return None;
    }
    let digits = text.replace('-', "");
    u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32 && !digits.contains('+'))
}

/// A `uuid`, which is held as its canonical text.
pub fn uuid(bits: u128) -> Value {
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into()
}

/// Displays a value in its text form.
pub struct Shown<'a> {
    pub value: &'a Value,
    pub ty: Type,
    pub style: &'a Style,
}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Value::Null => f.write_str("NULL"),
            Value::Bool(flag) => f.write_str(if *flag { "t" } else { "f" }),
            Value::Int(micros) if self.ty == Type::TIME => {
                IntervalStyle::Postgres.write(Interval::from_micros(*micros), f)
            }
            Value::Int(number) => number.fmt(f),
            Value::Float(number) => number::write_float(*number, self.ty, f),
            Value::Numeric(number) => number.write_plain_string(f),
            Value::Text(text) | Value::Named(_, text) => f.write_str(text),
            Value::Time(time) => timestamp::write(*time, self.ty, &self.style.zone, f),
            Value::Interval(interval) => self.style.intervals.write(*interval, f),
            Value::Array(items) if self.ty.vector_array().is_some() => {
                items.iter().map(|value| Shown { value, ..*self }).format(" ").fmt(f)
            }
            Value::Array(items) => array::write(items, self.ty.element(), self.style, f),
        }
    }
}

/// Writes a decimal point and the digits that matter, or nothing for 0.
fn write_fraction(micros: u64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.'))
}
