//! The schemas of numbers, texts and collections.

use super::schema::read_length;
use super::{Decoder, Error, FieldReader, FieldWriter, Result, Stored};
use bytes::Bytes;
use minicbor::data::Type;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// CBOR's major types, as the first byte of an item has them.
const UNSIGNED: u8 = 0x00;
const NEGATIVE: u8 = 0x20;
const BYTES: u8 = 0x40;
const TEXT: u8 = 0x60;
pub(super) const ARRAY: u8 = 0x80;
/// Whole first bytes.
const FALSE: u8 = 0xf4;
const NULL: u8 = 0xf6;
const FLOAT: u8 = 0xfb;

/// Writes the start of an item: its type, and a number or a length in as few bytes as hold it.
/// minicbor's encoder does the same in several times the instructions, which every job would pay.
#[inline]
pub(super) fn write_head(out: &mut Vec<u8>, major: u8, number: u64) {
    let [a, b, c, d, e, f, g, h] = number.to_be_bytes();
    match number {
        0..24 => out.push(major | h),
        24..0x100 => out.extend_from_slice(&[major | 24, h]),
        0x100..0x1_0000 => out.extend_from_slice(&[major | 25, g, h]),
        0x1_0000..0x1_0000_0000 => out.extend_from_slice(&[major | 26, e, f, g, h]),
        _ => out.extend_from_slice(&[major | 27, a, b, c, d, e, f, g, h]),
    }
}

#[inline]
fn write_bool(out: &mut Vec<u8>, value: bool) {
    out.push(FALSE + u8::from(value));
}

#[inline]
fn write_unsigned(out: &mut Vec<u8>, number: u64) {
    write_head(out, UNSIGNED, number);
}

#[inline]
fn write_signed(out: &mut Vec<u8>, number: i64) {
    match u64::try_from(number) {
        Ok(number) => write_head(out, UNSIGNED, number),
        Err(_) => write_head(out, NEGATIVE, !number.cast_unsigned()),
    }
}

#[inline]
fn write_string(out: &mut Vec<u8>, major: u8, bytes: &[u8]) {
    write_head(out, major, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// For a type whose `Default` is its empty value.
macro_rules! empty_by_default {
    ($is_empty:expr) => {
        #[inline]
        fn empty() -> Option<Self> {
            Some(Self::default())
        }

        #[inline]
        fn is_empty(&self) -> bool {
            $is_empty(self)
        }
    };
}

macro_rules! scalars {
    ($write:ident: $($type:ident),*) => {$(
        impl Stored for $type {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                $write(out, (*self).into());
            }

            #[inline]
            fn read(input: &mut Decoder) -> Result<Self> {
                Ok(input.$type()?)
            }

            empty_by_default!(|value: &Self| *value == Self::default());
        }
    )*};
}

scalars!(write_bool: bool);
scalars!(write_unsigned: u8, u32, u64);
scalars!(write_signed: i32, i64);

impl Stored for f64 {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(FLOAT);
        out.extend_from_slice(&self.to_be_bytes());
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        Ok(input.f64()?)
    }

    // By its bits, so that a negative zero keeps its sign.
    empty_by_default!(|value: &Self| value.to_bits() == 0);
}

impl Stored for usize {
    fn write(&self, out: &mut Vec<u8>) {
        (*self as u64).write(out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        input.u64()?.try_into().map_err(|_| Error::Malformed("a size is too large".into()))
    }

    empty_by_default!(|value: &Self| *value == 0);
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                write_string(out, TEXT, self.as_bytes());
            }

            #[inline]
            fn read(input: &mut Decoder) -> Result<Self> {
                Ok(input.str()?.into())
            }

            empty_by_default!(|text: &Self| str::is_empty(text));
        }
    )*};
}

texts!(String, Arc<str>);

impl Stored for Bytes {
    fn write(&self, out: &mut Vec<u8>) {
        write_string(out, BYTES, self);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        Ok(Self::copy_from_slice(input.bytes()?))
    }

    empty_by_default!(Self::is_empty);
}

/// No option holds another directly, so null means one thing.
impl<T: Stored> Stored for Option<T> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => out.push(NULL),
        }
    }

    #[inline]
    fn read(input: &mut Decoder) -> Result<Self> {
        if input.datatype()? == Type::Null {
            input.null()?;
            return Ok(None);
        }
        T::read(input).map(Some)
    }

    empty_by_default!(Self::is_none);
}

macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<T: Stored> Stored for $pointer<T> {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                T::write(self, out);
            }

            #[inline]
            fn read(input: &mut Decoder) -> Result<Self> {
                T::read(input).map(Self::new)
            }
        }
    )*};
}

pointers!(Arc, Box);

fn write_all<'a, T: Stored + 'a>(items: impl ExactSizeIterator<Item = &'a T>, out: &mut Vec<u8>) {
    write_head(out, ARRAY, items.len() as u64);
    for item in items {
        item.write(out);
    }
}

/// It grows as it reads, so a false length claims no memory.
fn read_all<T: Stored, C: FromIterator<T>>(input: &mut Decoder) -> Result<C> {
    (0..read_length(input)?).map(|_| T::read(input)).collect()
}

macro_rules! collections {
    ($($collection:ty $(where $bound:ident)?),*) => {$(
        impl<T: Stored $(+ $bound)?> Stored for $collection {
            fn write(&self, out: &mut Vec<u8>) {
                write_all(self.iter(), out);
            }

            fn read(input: &mut Decoder) -> Result<Self> {
                read_all(input)
            }

            empty_by_default!(|items: &Self| items.iter().next().is_none());
        }
    )*};
}

collections!(Vec<T>, Arc<[T]>, BTreeSet<T> where Ord);

impl<T: Stored, const LENGTH: usize> Stored for [T; LENGTH] {
    fn write(&self, out: &mut Vec<u8>) {
        write_all(self.iter(), out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        let items: Vec<T> = read_all(input)?;
        items.try_into().map_err(|_| Error::Malformed("an array has the wrong length".into()))
    }
}

/// An array of pairs.
impl<K: Stored + Ord, V: Stored> Stored for BTreeMap<K, V> {
    fn write(&self, out: &mut Vec<u8>) {
        write_head(out, ARRAY, self.len() as u64);
        for (key, value) in self {
            write_pair(key, value, out);
        }
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        read_all::<(K, V), _>(input)
    }

    empty_by_default!(Self::is_empty);
}

/// Writes what `(A, B)` reads.
pub fn write_pair<A: Stored, B: Stored>(first: &A, second: &B, out: &mut Vec<u8>) {
    let mut fields = FieldWriter::of_struct(out, &[first.is_empty(), second.is_empty()]);
    fields.put(first);
    fields.put(second);
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        write_pair(&self.0, &self.1, out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        let mut fields = FieldReader::of_struct(input)?;
        let pair = (fields.take()?, fields.take()?);
        fields.end("a pair")?;
        Ok(pair)
    }
}

impl Stored for () {
    fn write(&self, out: &mut Vec<u8>) {
        FieldWriter::of_struct(out, &[]);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        FieldReader::of_struct(input)?.end("an empty value")
    }
}

/// A pair of whether it is an error, and its value.
impl<T: Stored, E: Stored> Stored for std::result::Result<T, E> {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Ok(value) => write_pair(&false, value, out),
            Err(error) => write_pair(&true, error, out),
        }
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        let mut fields = FieldReader::of_struct(input)?;
        let result = if fields.take()? { Err(fields.take()?) } else { Ok(fields.take()?) };
        fields.end("a result")?;
        Ok(result)
    }
}

/// Seconds, and nanoseconds.
impl Stored for Duration {
    fn write(&self, out: &mut Vec<u8>) {
        write_pair(&self.as_secs(), &self.subsec_nanos(), out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        match Stored::read(input)? {
            (seconds, nanos @ ..1_000_000_000) => Ok(Self::new(seconds, nanos)),
            _ => Err(Error::Malformed("a duration has over a second of nanoseconds".into())),
        }
    }
}
