//! The binary forms of values.

use super::text::{self, Shown};
use super::{Base, Type, Value, Zone};
use crate::job::{Interval, MICROS_PER_DAY, MICROS_PER_SECOND, Timestamp};
use crate::refusal::{Refusal, Result, SqlState};
use bigdecimal::BigDecimal;
use bytes::{Buf, BufMut, BytesMut};
use std::fmt::Write;

/// PostgreSQL counts from 2000-01-01.
pub const EPOCH_MICROS: i64 = 946_684_800 * MICROS_PER_SECOND;
const JSONB_VERSION: u8 = 1;
const NUMERIC_NEGATIVE: u16 = 0x4000;

pub fn read_binary(bytes: &[u8], ty: Type) -> Result<Value> {
    let mut rest = bytes;
    match read(&mut rest, ty) {
        Ok(value) if rest.is_empty() => Ok(value),
        Err(Unreadable::Refused(refusal)) => Err(refusal),
        _ => Err(Refusal::new(
            SqlState::INVALID_BINARY,
            format!("incorrect binary data format for type {ty}"),
            "Send the type that the statement describes, or declare the one that is sent.",
        )),
    }
}

enum Unreadable {
    Malformed,
    Refused(Refusal),
}

impl From<bytes::TryGetError> for Unreadable {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Malformed
    }
}

impl From<Refusal> for Unreadable {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

type Read = std::result::Result<Value, Unreadable>;

fn read(bytes: &mut &[u8], ty: Type) -> Read {
    if ty.is_array {
        return read_array(bytes, ty.element());
    }
    Ok(match ty.base {
        Base::Bool => (bytes.try_get_u8()? != 0).into(),
        Base::Int2 => Value::Int(bytes.try_get_i16()?.into()),
        Base::Int4 => bytes.try_get_i32()?.into(),
        Base::Int8 | Base::Time => bytes.try_get_i64()?.into(),
        Base::Oid => bytes.try_get_u32()?.into(),
        Base::Float4 => f64::from(bytes.try_get_f32()?).into(),
        Base::Float8 => bytes.try_get_f64()?.into(),
        Base::Numeric => read_numeric(bytes)?,
        Base::Uuid => text::uuid(bytes.try_get_u128()?),
        Base::Jsonb if bytes.try_get_u8()? != JSONB_VERSION => return Err(Unreadable::Malformed),
        Base::Json | Base::Jsonb => {
            let json = text::decode(std::mem::take(bytes))?;
            text::check_json(json)?;
            json.into()
        }
        Base::Bytea | Base::Inet => return Err(text::no_values(ty).into()),
        Base::Int2vector => read_array(bytes, Type::INT2)?,
        Base::Oidvector => read_array(bytes, Type::OID)?,
        Base::Any
        | Base::Element
        | Base::Record
        | Base::Row
        | Base::Regclass
        | Base::Regtype
        | Base::Regproc
        | Base::Regnamespace => {
            return Err(Unreadable::Malformed);
        }
        Base::Text
        | Base::Varchar
        | Base::Bpchar
        | Base::Char
        | Base::Name
        | Base::Unknown
        | Base::Void => text::decode(std::mem::take(bytes))?.into(),
        Base::Date => match bytes.try_get_i32()? {
            i32::MAX => Timestamp::INFINITY.into(),
            i32::MIN => Timestamp::NEGATIVE_INFINITY.into(),
            days => since_epoch(i64::from(days).checked_mul(MICROS_PER_DAY))?,
        },
        Base::Timestamp | Base::Timestamptz => match Timestamp(bytes.try_get_i64()?) {
            time if time.is_finite() => since_epoch(Some(time.0))?,
            infinite => infinite.into(),
        },
        Base::Interval => {
            let (micros, days) = (bytes.try_get_i64()?, bytes.try_get_i32()?);
            Interval { micros, days, months: bytes.try_get_i32()? }.into()
        }
    })
}

fn since_epoch(micros: Option<i64>) -> Result<Value> {
    Timestamp::checked(micros.and_then(|micros| micros.checked_add(EPOCH_MICROS))).map(Value::Time)
}

fn read_array(bytes: &mut &[u8], element: Type) -> Read {
    let (dimensions, _flags, oid) =
        (bytes.try_get_u32()?, bytes.try_get_u32()?, bytes.try_get_u32()?);
    let length = match dimensions {
        _ if oid != element.oid() => return Err(Unreadable::Malformed),
        0 => 0,
        1 => (bytes.try_get_u32()?, bytes.try_get_i32()?).0,
        _ => return Err(text::multidimensional().into()),
    };
    let mut items = Vec::new();
    for _ in 0..length {
        items.push(match usize::try_from(bytes.try_get_i32()?) {
            Ok(size) => {
                read_binary(bytes.split_off(..size).ok_or(Unreadable::Malformed)?, element)?
            }
            Err(_) => Value::Null,
        });
    }
    Ok(items.into())
}

/// Digits in base 10,000, of which the first is worth 10,000 to the power of `weight`.
fn read_numeric(bytes: &mut &[u8]) -> Read {
    let (count, weight) = (bytes.try_get_u16()?, bytes.try_get_i16()?);
    let (sign, scale) = (bytes.try_get_u16()?, bytes.try_get_u16()?);
    let mut digits = String::from(match sign {
        0 => "0",
        NUMERIC_NEGATIVE => "-0",
        _ => return Ok(text::parse_numeric("NaN")?),
    });
    for _ in 0..count {
        let digit = Some(bytes.try_get_u16()?).filter(|&digit| digit < 10_000);
        let _ = write!(digits, "{:04}", digit.ok_or(Unreadable::Malformed)?);
    }
    let _ = write!(digits, "e{}", 4 * (i32::from(weight) + 1 - i32::from(count)));
    match text::parse_numeric(&digits)? {
        Value::Numeric(number) => Ok(number.with_scale(scale.into()).into()),
        _ => Err(Unreadable::Malformed),
    }
}

/// Writes a value that is not NULL, without its length.
fn write_binary(value: &Value, ty: Type, out: &mut BytesMut) {
    match (value, ty.base) {
        (Value::Null, _) => {}
        (Value::Bool(flag), _) => out.put_u8(u8::from(*flag)),
        (Value::Int(number), _) => out.put_int(*number, ty.size_bytes().clamp(1, 8) as usize),
        (Value::Named(oid, _), _) => out.put_u32(*oid),
        (Value::Text(empty), Base::Char) if empty.is_empty() => out.put_u8(0),
        (Value::Float(number), Base::Float4) => out.put_f32(*number as f32),
        (Value::Float(number), _) => out.put_f64(*number),
        (Value::Numeric(number), _) => write_numeric(number, out),
        (Value::Text(uuid), Base::Uuid) => out.put_u128(text::parse_uuid(uuid).unwrap_or(0)),
        (Value::Text(string), base) => {
            if base == Base::Jsonb {
                out.put_u8(JSONB_VERSION);
            }
            out.put_slice(string.as_bytes());
        }
        (Value::Time(time), Base::Date) => {
            let days = time.0.saturating_sub(EPOCH_MICROS).div_euclid(MICROS_PER_DAY) as i32;
            out.put_i32(if time.is_finite() { days } else { (time.0 >> 32) as i32 });
        }
        (Value::Time(time), _) => {
            out.put_i64(time.0 - if time.is_finite() { EPOCH_MICROS } else { 0 })
        }
        (Value::Interval(interval), _) => {
            out.put_i64(interval.micros);
            out.put_i32(interval.days);
            out.put_i32(interval.months);
        }
        (Value::Array(items), _) => {
            let (is_vector, element) = (!ty.is_array, ty.vector_array().unwrap_or(ty).element());
            let has_dimension = is_vector || !items.is_empty();
            out.put_u32(has_dimension.into());
            out.put_u32(u32::from(items.iter().any(Value::is_null)));
            out.put_u32(element.oid());
            if has_dimension {
                out.put_u32(items.len() as u32);
                out.put_u32(u32::from(!is_vector));
            }
            items.iter().for_each(|item| item.write_field(element, None, out));
        }
    }
}

fn write_numeric(number: &BigDecimal, out: &mut BytesMut) {
    let scale = number.fractional_digit_count().max(0);
    let fraction_groups = (scale + 3) / 4;
    let digits = number.abs().with_scale(fraction_groups * 4).into_bigint_and_scale().0.to_string();
    let value =
        |group: &[u8]| group.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    let mut groups: Vec<u16> = digits.as_bytes().rchunks(4).rev().map(value).collect();
    let weight = groups.len() as i64 - 1 - fraction_groups;
    while groups.pop_if(|group| *group == 0).is_some() {}
    out.put_u16(groups.len() as u16);
    out.put_i16(if groups.is_empty() { 0 } else { weight as i16 });
    out.put_u16(if *number < 0 { NUMERIC_NEGATIVE } else { 0 });
    out.put_u16(scale as u16);
    groups.into_iter().for_each(|group| out.put_u16(group));
}

impl Value {
    /// Writes a length and the value, as rows and arrays hold it: as text in a zone, or in binary.
    pub fn write_field(&self, ty: Type, as_text_in: Option<&Zone>, out: &mut BytesMut) {
        out.put_i32(-1);
        let start = out.len();
        match (self, as_text_in) {
            (Self::Null, _) => return,
            (Self::Text(string), Some(_)) => out.put_slice(string.as_bytes()),
            (_, Some(zone)) => drop(write!(out, "{}", Shown { value: self, ty, zone })),
            (_, None) => write_binary(self, ty, out),
        }
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}
