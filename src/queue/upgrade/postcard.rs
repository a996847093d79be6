//! A record of format 1 is the byte 1, and then a value in postcard's encoding. That has no names
//! or lengths of structs: fields follow each other, and a variant starts with its number.

use crate::queue::store::{Fault, Result};
use bytes::Bytes;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// A value that format 1 can hold.
pub trait Old: Sized {
    /// Takes it off the front of `input`.
    fn read(input: &mut &[u8]) -> Result<Self>;
}

pub fn read<T: Old>(input: &mut &[u8]) -> Result<T> {
    T::read(input)
}

/// It does not look at what follows the value.
pub fn decode<T: Old>(record: &[u8]) -> Result<T> {
    match record {
        [1, value @ ..] => T::read(&mut &*value),
        _ => Err(malformed("it has no version")),
    }
}

pub fn malformed(cause: impl std::fmt::Display) -> Fault {
    Fault::Damaged(format!("a record cannot be read: {cause}"))
}

fn take<'a, T: Deserialize<'a>>(input: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = ::postcard::take_from_bytes(input).map_err(malformed)?;
    *input = rest;
    Ok(value)
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Old for $type {
            fn read(input: &mut &[u8]) -> Result<Self> {
                take(input)
            }
        }
    )*};
}

plain!(bool, u8, u32, u64, usize, i32, i64, f64, String, Duration, [u8; 32], [u64; 8]);

impl Old for Arc<str> {
    fn read(input: &mut &[u8]) -> Result<Self> {
        take::<&str>(input).map(Self::from)
    }
}

impl Old for Bytes {
    fn read(input: &mut &[u8]) -> Result<Self> {
        take(input).map(Self::copy_from_slice)
    }
}

impl<T: Old> Old for Arc<T> {
    fn read(input: &mut &[u8]) -> Result<Self> {
        read(input).map(Self::new)
    }
}

impl<T: Old> Old for Option<T> {
    fn read(input: &mut &[u8]) -> Result<Self> {
        bool::read(input)?.then(|| read(input)).transpose()
    }
}

impl<A: Old, B: Old> Old for (A, B) {
    fn read(input: &mut &[u8]) -> Result<Self> {
        Ok((read(input)?, read(input)?))
    }
}

fn read_all<T: Old, C: FromIterator<T>>(input: &mut &[u8]) -> Result<C> {
    (0..usize::read(input)?).map(|_| T::read(input)).collect()
}

impl<T: Old> Old for Vec<T> {
    fn read(input: &mut &[u8]) -> Result<Self> {
        read_all::<T, _>(input)
    }
}

impl<T: Old + Ord> Old for BTreeSet<T> {
    fn read(input: &mut &[u8]) -> Result<Self> {
        read_all::<T, _>(input)
    }
}

impl<K: Old + Ord, V: Old> Old for BTreeMap<K, V> {
    fn read(input: &mut &[u8]) -> Result<Self> {
        read_all::<(K, V), _>(input)
    }
}

/// A struct's fields in their order in format 1, and then the value of each that it has gained.
macro_rules! fields {
    ($name:ty { $($field:tt),* $(,)? } $(with { $($new:ident: $value:expr),* })?) => {
        impl $crate::queue::upgrade::postcard::Old for $name {
            fn read(input: &mut &[u8]) -> $crate::queue::store::Result<Self> {
                Ok(Self {
                    $($field: $crate::queue::upgrade::postcard::read(input)?,)*
                    $($($new: $value),*)?
                })
            }
        }
    };
}

/// An enum's variants by their numbers in format 1, each with its fields in their order.
macro_rules! variants {
    ($name:ty { $($number:literal $variant:ident $({ $($field:tt),* })?),* $(,)? }) => {
        impl $crate::queue::upgrade::postcard::Old for $name {
            fn read(input: &mut &[u8]) -> $crate::queue::store::Result<Self> {
                use $crate::queue::upgrade::postcard::{malformed, read};
                match read::<u32>(input)? {
                    $($number => Ok(Self::$variant $({ $($field: read(input)?),* })?),)*
                    other => Err(malformed(format!("{} has no variant {other}", stringify!($name)))),
                }
            }
        }
    };
}

pub(super) use {fields, variants};
