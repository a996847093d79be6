//! The binary forms of values. They are `postgres-protocol`'s, but for `numeric` and `interval`,
//! which it does not have.

use super::text::{self, Shown};
use super::{Base, Style, Type, Value};
use crate::queue::job::{Interval, MICROS_PER_DAY, MICROS_PER_SECOND, Timestamp};
use crate::sql::refusal::{Refusal, Result, SqlState};
use bigdecimal::BigDecimal;
use bytes::{Buf, BufMut, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::types::{self as codec, ArrayDimension};
use std::fmt::Write;
use tokio_postgres::fallible_iterator::FallibleIterator;

/// PostgreSQL counts from 2000-01-01.
pub const EPOCH_MICROS: i64 = 946_684_800 * MICROS_PER_SECOND;
const JSONB_VERSION: u8 = 1;
const NUMERIC_NEGATIVE: u16 = 0x4000;

/// Reads a value that is not NULL, from its bytes without their length.
pub fn read_binary(bytes: &[u8], ty: Type) -> Result<Value> {
    match read(bytes, ty) {
        Ok(value) => Ok(value),
        Err(Unreadable::Refused(refusal)) => Err(refusal),
        Err(Unreadable::Malformed) => Err(Refusal::new(
            SqlState::INVALID_BINARY,
            format!("incorrect binary data format for type {ty}"),
            "Send the type that the statement describes, or declare the one that is sent.",
        )),
    }
}

/// Lets `?` take any codec's error. [`read_binary`] words them all alike, as it knows the type.
enum Unreadable {
    Malformed,
    Refused(Refusal),
}

impl From<bytes::TryGetError> for Unreadable {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Malformed
    }
}

impl From<Box<dyn std::error::Error + Send + Sync>> for Unreadable {
    fn from(_: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Self::Malformed
    }
}

impl From<Refusal> for Unreadable {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

type Read = std::result::Result<Value, Unreadable>;

fn read(bytes: &[u8], ty: Type) -> Read {
    if ty.is_array {
        return read_array(bytes, ty.element());
    }
    Ok(match ty.base {
        Base::Bool => codec::bool_from_sql(bytes)?.into(),
        Base::Int2 => Value::Int(codec::int2_from_sql(bytes)?.into()),
        Base::Int4 => codec::int4_from_sql(bytes)?.into(),
        Base::Int8 => codec::int8_from_sql(bytes)?.into(),
        Base::Time => match codec::time_from_sql(bytes)? {
            micros @ 0..=MICROS_PER_DAY => micros.into(),
            _ => {
                let hint = "A time of day is from 00:00:00 to 24:00:00.";
                return Err(
                    Refusal::new(SqlState::DATETIME_OVERFLOW, "time out of range", hint).into()
                );
            }
        },
        Base::Oid | Base::Xid => codec::oid_from_sql(bytes)?.into(),
        Base::Float4 => f64::from(codec::float4_from_sql(bytes)?).into(),
        Base::Float8 => codec::float8_from_sql(bytes)?.into(),
        Base::Numeric => read_numeric(bytes)?,
        Base::Uuid => text::uuid(u128::from_be_bytes(codec::uuid_from_sql(bytes)?)),
        Base::Json => read_json(bytes)?,
        Base::Jsonb => {
            read_json(bytes.strip_prefix(&[JSONB_VERSION]).ok_or(Unreadable::Malformed)?)?
        }
        Base::Bytea => text::bytea::of(bytes)?,
        Base::Inet => return Err(text::no_values(ty).into()),
        Base::Jsonpath => {
            let path = bytes.strip_prefix(&[JSONB_VERSION]).ok_or(Unreadable::Malformed)?;
            text::parse_path(text::decode(path)?)?
        }
        Base::Int2vector => read_array(bytes, Type::INT2)?,
        Base::Oidvector => read_array(bytes, Type::OID)?,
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
            return Err(Unreadable::Malformed);
        }
        Base::Text
        | Base::Varchar
        | Base::Bpchar
        | Base::Char
        | Base::Name
        | Base::Unknown
        | Base::Void => text::decode(bytes)?.into(),
        Base::Date => match codec::date_from_sql(bytes)? {
            i32::MAX => Timestamp::INFINITY.into(),
            i32::MIN => Timestamp::NEGATIVE_INFINITY.into(),
            days => since_epoch(i64::from(days).checked_mul(MICROS_PER_DAY))?,
        },
        Base::Timestamp | Base::Timestamptz => match Timestamp(codec::timestamp_from_sql(bytes)?) {
            time if time.is_finite() => since_epoch(Some(time.0))?,
            infinite => infinite.into(),
        },
        Base::Interval => read_interval(bytes)?,
    })
}

fn read_json(bytes: &[u8]) -> Result<Value> {
    let json = text::decode(bytes)?;
    text::check_json(json)?;
    Ok(json.into())
}

fn read_interval(mut bytes: &[u8]) -> Read {
    let (micros, days, months) = (bytes.try_get_i64()?, bytes.try_get_i32()?, bytes.try_get_i32()?);
    if !bytes.is_empty() {
        return Err(Unreadable::Malformed);
    }
    Ok(Interval { micros, days, months }.into())
}

fn since_epoch(micros: Option<i64>) -> Result<Value> {
    Timestamp::checked(micros.and_then(|micros| micros.checked_add(EPOCH_MICROS))).map(Value::Time)
}

fn read_array(bytes: &[u8], element: Type) -> Read {
    let array = codec::array_from_sql(bytes)?;
    if array.element_type() != element.oid() {
        return Err(Unreadable::Malformed);
    }
    if array.dimensions().count()? > 1 {
        return Err(text::multidimensional().into());
    }
    // The count is only the client's claim, so nothing is reserved for it.
    let mut values = array.values();
    let mut items = Vec::new();
    while let Some(item) = values.next()? {
        items.push(item.map_or(Ok(Value::Null), |item| read_binary(item, element))?);
    }
    Ok(items.into())
}

/// Digits in base 10,000, of which the first is worth 10,000 to the power of `weight`.
///
/// 12345.6 has the digits 1, 2345 and 6000, a weight of 1, and a scale of 1.
fn read_numeric(mut bytes: &[u8]) -> Read {
    let (count, weight) = (bytes.try_get_u16()?, bytes.try_get_i16()?);
    let (sign, scale) = (bytes.try_get_u16()?, bytes.try_get_u16()?);
    let mut digits = String::from(match sign {
        0 => "0",
        NUMERIC_NEGATIVE => "-0",
        _ => return Ok(text::parse_numeric("NaN")?),
    });
    for _ in 0..count {
        let digit = bytes.try_get_u16()?;
        if digit >= 10_000 {
            return Err(Unreadable::Malformed);
        }
        let _ = write!(digits, "{digit:04}");
    }
    let _ = write!(digits, "e{}", 4 * (i32::from(weight) + 1 - i32::from(count)));
    match text::parse_numeric(&digits)? {
        Value::Numeric(number) if bytes.is_empty() => Ok(number.with_scale(scale.into()).into()),
        _ => Err(Unreadable::Malformed),
    }
}

/// Writes a value that is not NULL, without its length.
fn write_binary(value: &Value, ty: Type, out: &mut BytesMut) {
    match (value, ty.base) {
        (Value::Null, _) => {}
        (Value::Bool(flag), _) => codec::bool_to_sql(*flag, out),
        (Value::Int(number), _) => match ty.size_bytes() {
            2 => codec::int2_to_sql(*number as i16, out),
            4 => codec::int4_to_sql(*number as i32, out),
            _ => codec::int8_to_sql(*number, out),
        },
        (Value::Named(oid, _), _) => codec::oid_to_sql(*oid, out),
        (Value::Text(empty), Base::Char) if empty.is_empty() => codec::char_to_sql(0, out),
        (Value::Float(number), Base::Float4) => codec::float4_to_sql(*number as f32, out),
        (Value::Float(number), _) => codec::float8_to_sql(*number, out),
        (Value::Numeric(number), _) => write_numeric(number, out),
        (Value::Text(uuid), Base::Uuid) => {
            codec::uuid_to_sql(text::parse_uuid(uuid).unwrap_or(0).to_be_bytes(), out);
        }
        (Value::Text(hex), Base::Bytea) => out.extend(text::bytea::bytes(hex).unwrap_or_default()),
        (Value::Text(string), base) => {
            if matches!(base, Base::Jsonb | Base::Jsonpath) {
                out.put_u8(JSONB_VERSION);
            }
            codec::text_to_sql(string, out);
        }
        (Value::Time(time), Base::Date) => {
            let days = match *time {
                Timestamp::INFINITY => i32::MAX,
                Timestamp::NEGATIVE_INFINITY => i32::MIN,
                Timestamp(micros) => (micros - EPOCH_MICROS).div_euclid(MICROS_PER_DAY) as i32,
            };
            codec::date_to_sql(days, out);
        }
        (Value::Time(time), _) => {
            codec::timestamp_to_sql(time.0 - if time.is_finite() { EPOCH_MICROS } else { 0 }, out);
        }
        (Value::Interval(interval), _) => {
            out.put_i64(interval.micros);
            out.put_i32(interval.days);
            out.put_i32(interval.months);
        }
        (Value::Array(items), _) => write_array(items, ty, out),
    }
}

/// A vector, such as `int2vector`, is an array that counts from 0 and always has its dimension.
fn write_array(items: &[Value], ty: Type, out: &mut BytesMut) {
    let is_vector = !ty.is_array;
    let element = ty.vector_array().unwrap_or(ty).element();
    let dimension = ArrayDimension { len: items.len() as i32, lower_bound: i32::from(!is_vector) };
    let dimensions = (is_vector || !items.is_empty()).then_some(dimension);
    let write_item = |item: &Value, out: &mut BytesMut| {
        write_binary(item, element, out);
        Ok(if item.is_null() { IsNull::Yes } else { IsNull::No })
    };
    // It fails only for an item of 2 GiB.
    let _ = codec::array_to_sql(dimensions, element.oid(), items, write_item, out);
}

fn write_numeric(number: &BigDecimal, out: &mut BytesMut) {
    let scale = number.fractional_digit_count().max(0);
    let fraction_groups = (scale + 3) / 4;
    let digits = number.abs().with_scale(fraction_groups * 4).into_bigint_and_scale().0.to_string();
    let value =
        |group: &[u8]| group.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    let mut groups: Vec<u16> = digits.as_bytes().rchunks(4).rev().map(value).collect();
    let weight = groups.len() as i64 - 1 - fraction_groups;
    // Zeros at the end are implied by the weight.
    while groups.pop_if(|group| *group == 0).is_some() {}
    out.put_u16(groups.len() as u16);
    out.put_i16(if groups.is_empty() { 0 } else { weight as i16 });
    out.put_u16(if *number < 0 { NUMERIC_NEGATIVE } else { 0 });
    out.put_u16(scale as u16);
    for group in groups {
        out.put_u16(group);
    }
}

impl Value {
    /// Writes a length and the value, as rows and arrays hold it: as text in a style, or in binary.
    pub fn write_field(&self, ty: Type, as_text_in: Option<&Style>, out: &mut BytesMut) {
        // This is NULL's length. Any other value overwrites it, once its own is known.
        out.put_i32(-1);
        let start = out.len();
        match (self, as_text_in) {
            (Self::Null, _) => return,
            (Self::Text(string), Some(_)) => out.put_slice(string.as_bytes()),
            (_, Some(style)) => {
                let _ = write!(out, "{}", Shown { value: self, ty, style });
            }
            (_, None) => write_binary(self, ty, out),
        }
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}
