//! The schemas of numbers, texts and collections.

use super::cbor::{
    ARRAY, BYTES, FLOAT, NULL, TEXT, write_bool, write_head, write_signed, write_string,
    write_unsigned,
};
use super::{Decoder, Error, FieldReader, FieldWriter, Result, Stored};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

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
    ($write:ident, $read:ident: $($type:ident),*) => {$(
        impl Stored for $type {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                $write(out, (*self).into());
            }

            #[inline]
            fn read(input: &mut Decoder) -> Result<Self> {
                input.$read()
            }

            empty_by_default!(|value: &Self| *value == Self::default());
        }
    )*};
}

scalars!(write_bool, bool: bool);
scalars!(write_unsigned, unsigned: u8, u32, u64);
scalars!(write_signed, signed: i32, i64);

impl Stored for f64 {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(FLOAT);
        out.extend_from_slice(&self.to_be_bytes());
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        input.float()
    }

    // By its bits, so that a negative zero keeps its sign.
    empty_by_default!(|value: &Self| value.to_bits() == 0);
}

impl Stored for usize {
    fn write(&self, out: &mut Vec<u8>) {
        (*self as u64).write(out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        input.unsigned()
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
        if input.take_null() { Ok(None) } else { T::read(input).map(Some) }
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
    (0..input.array()?).map(|_| T::read(input)).collect()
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

/// The same, in no order.
impl<K: Stored + Eq + Hash, V: Stored> Stored for FxHashMap<K, V> {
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
