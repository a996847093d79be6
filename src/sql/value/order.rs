//! The order of values. Text goes by its bytes, as in PostgreSQL's "C" collation.
//!
//! A value's key is a string of bytes that sorts as the value does. Values that SQL holds equal
//! have the same key, such as `1.0` and `1.00`, or `1 day` and `24 hours`. The short cuts in
//! [`Value::compare`] must agree with the keys.

use super::{Type, Value, check_row_size, json};
use crate::sql::refusal::Result;
use bigdecimal::BigDecimal;
use std::cmp::Ordering;

impl Value {
    /// For two values of one type. NULL is equal to NULL, and above all else.
    pub fn compare(&self, other: &Self, ty: Type) -> Result<Ordering> {
        Ok(match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::Numeric(a), Self::Numeric(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) if ty.is_string() && ty != Type::BPCHAR => a.cmp(b),
            _ => self.key(ty)?.cmp(&other.key(ty)?),
        })
    }

    /// What [`Self::write_key`] writes, on its own.
    pub fn key(&self, ty: Type) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        self.write_key(ty, &mut key)?;
        Ok(key)
    }

    /// Appends bytes that sort as the value does, and are equal only if the values are.
    /// No key is the start of another, so several can be joined, or inverted to sort downwards.
    pub fn write_key(&self, ty: Type, out: &mut Vec<u8>) -> Result<()> {
        // NULL sorts last. 0 is kept for the end of an array, so that a shorter one sorts first.
        check_row_size(out.len())?;
        out.push(if self.is_null() { 2 } else { 1 });
        match self {
            Self::Null => {}
            Self::Bool(flag) => out.push(u8::from(*flag)),
            Self::Int(number) => write_integer_key(*number, out),
            Self::Named(oid, _) => write_integer_key((*oid).into(), out),
            Self::Time(time) => write_integer_key(time.0, out),
            Self::Interval(span) => out.extend((span.total_micros() ^ i128::MIN).to_be_bytes()),
            Self::Float(number) => {
                // Adding zero turns -0 into 0. Every NaN is the same, and above infinity.
                let bits =
                    if number.is_nan() { i64::MAX } else { (number + 0.0).to_bits().cast_signed() };
                // The bits of a negative float grow as it falls, so all but the sign are inverted.
                write_integer_key(if bits < 0 { bits ^ i64::MAX } else { bits }, out);
            }
            Self::Numeric(number) => write_numeric_key(number, out),
            Self::Text(text) if ty == Type::JSONB => json::write_key(text, out)?,
            Self::Text(text) if ty == Type::BPCHAR => {
                write_text_key(text.trim_end_matches(' '), out)
            }
            Self::Text(text) => write_text_key(text, out),
            Self::Array(items) => {
                for item in items.iter() {
                    item.write_key(ty.element(), out)?;
                }
                out.push(0);
            }
        }
        Ok(())
    }
}

/// Big-endian, with the sign bit flipped so that negative numbers come first.
pub(super) fn write_integer_key(number: i64, out: &mut Vec<u8>) {
    out.extend((number ^ i64::MIN).to_be_bytes());
}

/// UTF-8 has no byte above 0xf4, so adding one leaves 0 free to mark the end.
pub(super) fn write_text_key(text: &str, out: &mut Vec<u8>) {
    out.extend(text.bytes().map(|byte| byte + 1));
    out.push(0);
}

/// The sign, the place of the decimal point, and then the digits: 12.50 is positive, 2, and `125`.
/// For a negative number the last two are inverted, so that a greater magnitude sorts first.
pub(super) fn write_numeric_key(number: &BigDecimal, out: &mut Vec<u8>) {
    let sign = number.cmp(&BigDecimal::from(0));
    out.push((sign as i8 + 1).cast_unsigned());
    if sign.is_eq() {
        return;
    }
    let (digits, scale) = number.abs().into_bigint_and_scale();
    let digits = digits.to_string();
    let start = out.len();
    write_integer_key(digits.len() as i64 - scale, out);
    write_text_key(digits.trim_end_matches('0'), out);
    if sign.is_lt() {
        for byte in &mut out[start..] {
            *byte = !*byte;
        }
    }
}
