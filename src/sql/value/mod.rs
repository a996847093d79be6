//! SQL types and values: their text and binary forms, and the casts between them.
//!
//! A [`Value`] does not carry its [`Type`]. The binder knows the type of every expression, and
//! passes it to whatever needs it. So several types share a variant: all integers are `Int`, and
//! `text`, `uuid` and `jsonb` are all `Text`.
//!
//! `text` and `binary` are the two forms in which a client sends and receives values. `cast`
//! converts between types. `order` compares values, and encodes them as keys: bytes that sort as
//! the values do, for sorting, grouping and hashing. `json` reads documents, and `zone` has time
//! zones and the calendar.

mod binary;
mod cast;
pub mod json;
mod order;
#[cfg(test)]
mod tests;
pub mod text;
mod types;
mod zone;

pub use binary::{EPOCH_MICROS, read_binary};
pub use cast::{Coercion, cast};
pub use text::Style;
pub use types::{Base, Type};
pub use zone::{Zone, out_of_range as time_out_of_range};

use crate::queue::job::{Interval, Timestamp};
use crate::sql::refusal::{Refusal, Result};
use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// No function builds a longer text, or an array with more bytes.
const MAX_VALUE_BYTES: usize = 64 << 20;

/// A row may name one large value thousands of times. That is free until the row is copied into a key
/// or held by an operator, so there it has this limit.
const MAX_HELD_ROW_BYTES: usize = 256 << 20;

/// To be called as a row's key or held form grows, before each value is added.
pub fn check_row_size(bytes: usize) -> Result<()> {
    if bytes > MAX_HELD_ROW_BYTES {
        return Err(Refusal::too_large("a row", bytes, MAX_HELD_ROW_BYTES));
    }
    Ok(())
}

/// To be called before a value of this size is built.
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        Err(Refusal::too_large("a value", bytes, MAX_VALUE_BYTES))
    } else {
        Ok(())
    }
}

/// A value without its type, which whoever holds it knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// A `time` too, as microseconds since midnight.
    Int(i64),
    /// A `regclass` or one of its kin: an OID, and the name that it is shown as.
    Named(u32, Arc<str>),
    Float(f64),
    Numeric(#[serde(with = "plain_digits")] Arc<BigDecimal>),
    /// JSON too, as it was written. A `record` is a JSON object of its fields.
    Text(#[serde(deserialize_with = "shared_text")] Arc<str>),
    /// A `timestamp` is held as if it were in UTC, and a `date` as its midnight.
    Time(Timestamp),
    Interval(Interval),
    Array(Arc<[Value]>),
}

/// Whether one can stand for the other. To SQL, `1.0` equals `1.00`, but they are shown differently.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Named(a, _), Self::Named(b, _)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Numeric(a), Self::Numeric(b)) => {
                a.as_bigint_and_scale() == b.as_bigint_and_scale()
            }
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Time(a), Self::Time(b)) => a == b,
            (Self::Interval(a), Self::Interval(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            _ => false,
        }
    }
}

/// A numeric as text, which keeps its scale.
mod plain_digits {
    use super::{Arc, BigDecimal, Deserialize};

    pub fn serialize<S: serde::Serializer>(
        number: &Arc<BigDecimal>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.serialize_str(&number.to_plain_string())
    }

    pub fn deserialize<'a, D: serde::Deserializer<'a>>(
        from: D,
    ) -> Result<Arc<BigDecimal>, D::Error> {
        <&str>::deserialize(from)?.parse().map(Arc::new).map_err(serde::de::Error::custom)
    }
}

/// Declares a getter for each variant. The binder has checked the types, so a mismatch is a bug.
macro_rules! accessors {
    ($($name:ident: $variant:ident($inner:ident) -> $type:ty = $value:expr;)*) => {$(
        pub fn $name(&self) -> Result<$type> {
            match self {
                Self::$variant($inner) => Ok($value),
                _ => Err(Refusal::internal(concat!("a value is not ", stringify!($variant)))),
            }
        }
    )*};
}

impl Value {
    accessors! {
        bool: Bool(value) -> bool = *value;
        int: Int(value) -> i64 = *value;
        float: Float(value) -> f64 = *value;
        numeric: Numeric(value) -> &BigDecimal = value;
        text: Text(value) -> &Arc<str> = value;
        time: Time(value) -> Timestamp = *value;
        interval: Interval(value) -> Interval = *value;
        array: Array(value) -> &[Value] = value;
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn non_null(&self) -> Option<&Self> {
        (!self.is_null()).then_some(self)
    }

    /// Roughly the memory that the value holds.
    #[inline]
    pub fn weight_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Array(items) => items.iter().map(Self::weight_bytes).sum(),
                _ => 0,
            }
    }
}

macro_rules! conversions {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions!(
    bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, BigDecimal => Numeric,
    &str => Text, String => Text, Arc<str> => Text, Timestamp => Time, Interval => Interval,
    Vec<Value> => Array
);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// serde's own way goes through a `String`, which costs a second allocation and copy.
fn shared_text<'a, D: serde::Deserializer<'a>>(from: D) -> std::result::Result<Arc<str>, D::Error> {
    <&str>::deserialize(from).map(Arc::from)
}
