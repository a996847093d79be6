//! The few items of CBOR (RFC 8949) that schemas are made of.
//!
//! A general codec takes several times the instructions for each, which every job would pay as it
//! is written and at each scan. The tests compare both directions with minicbor.

use super::{Error, Result};

/// The major types, as the first byte of an item has them.
const UNSIGNED: u8 = 0x00;
const NEGATIVE: u8 = 0x20;
pub const BYTES: u8 = 0x40;
pub const TEXT: u8 = 0x60;
pub const ARRAY: u8 = 0x80;
const MAJOR_BITS: u8 = 0xe0;
/// Whole first bytes.
const FALSE: u8 = 0xf4;
const TRUE: u8 = 0xf5;
pub const NULL: u8 = 0xf6;
pub const FLOAT: u8 = 0xfb;

/// Writes the start of an item: its type, and a number or a length in as few bytes as hold it.
#[inline]
pub fn write_head(out: &mut Vec<u8>, major: u8, number: u64) {
    if number < 24 {
        out.push(major | number as u8);
    } else {
        write_long_head(out, major, number);
    }
}

fn write_long_head(out: &mut Vec<u8>, major: u8, number: u64) {
    let [a, b, c, d, e, f, g, h] = number.to_be_bytes();
    match number {
        ..0x100 => out.extend_from_slice(&[major | 24, h]),
        0x100..0x1_0000 => out.extend_from_slice(&[major | 25, g, h]),
        0x1_0000..0x1_0000_0000 => out.extend_from_slice(&[major | 26, e, f, g, h]),
        _ => out.extend_from_slice(&[major | 27, a, b, c, d, e, f, g, h]),
    }
}

#[inline]
pub fn write_bool(out: &mut Vec<u8>, value: bool) {
    out.push(if value { TRUE } else { FALSE });
}

#[inline]
pub fn write_unsigned(out: &mut Vec<u8>, number: u64) {
    write_head(out, UNSIGNED, number);
}

#[inline]
pub fn write_signed(out: &mut Vec<u8>, number: i64) {
    match u64::try_from(number) {
        Ok(number) => write_head(out, UNSIGNED, number),
        Err(_) => write_head(out, NEGATIVE, !number.cast_unsigned()),
    }
}

#[inline]
pub fn write_string(out: &mut Vec<u8>, major: u8, bytes: &[u8]) {
    write_head(out, major, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Reads items from the front of some bytes.
pub struct Decoder<'a> {
    pub(super) rest: &'a [u8],
    /// Whether a job's long fields are passed over, and read as if they were stored apart.
    pub(super) skips_blobs: bool,
}

#[cold]
fn malformed(cause: &str) -> Error {
    Error::Malformed(cause.into())
}

impl<'a> Decoder<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, skips_blobs: false }
    }

    #[inline]
    fn take<const COUNT: usize>(&mut self) -> Result<[u8; COUNT]> {
        let (taken, rest) =
            self.rest.split_first_chunk().ok_or_else(|| malformed("it ends too soon"))?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    fn is_next(&self, major: u8) -> bool {
        self.rest.first().is_some_and(|first| first & MAJOR_BITS == major)
    }

    /// The number or the length at the start of an item of this type.
    #[inline]
    fn head(&mut self, major: u8) -> Result<u64> {
        let [first] = self.take()?;
        // Any other type leaves a high bit set.
        match first ^ major {
            small @ ..24 => Ok(small.into()),
            24 => Ok(u8::from_be_bytes(self.take()?).into()),
            25 => Ok(u16::from_be_bytes(self.take()?).into()),
            26 => Ok(u32::from_be_bytes(self.take()?).into()),
            27 => Ok(u64::from_be_bytes(self.take()?)),
            _ => Err(malformed("an item has the wrong type")),
        }
    }

    #[inline]
    pub(super) fn bool(&mut self) -> Result<bool> {
        match self.take()? {
            [FALSE] => Ok(false),
            [TRUE] => Ok(true),
            _ => Err(malformed("an item is not true or false")),
        }
    }

    #[inline]
    pub(super) fn unsigned<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.head(UNSIGNED)?.try_into().map_err(|_| malformed("a number is too large"))
    }

    #[inline]
    pub(super) fn signed<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let is_negative = self.is_next(NEGATIVE);
        let size = i64::try_from(self.head(if is_negative { NEGATIVE } else { UNSIGNED })?).ok();
        let number = size.and_then(|size| T::try_from(if is_negative { !size } else { size }).ok());
        number.ok_or_else(|| malformed("a number is out of range"))
    }

    #[inline]
    pub(super) fn float(&mut self) -> Result<f64> {
        match self.take::<9>()? {
            [FLOAT, bits @ ..] => Ok(f64::from_be_bytes(bits)),
            _ => Err(malformed("an item is not a float")),
        }
    }

    /// Reads a null if that is next, and tells whether it was.
    #[inline]
    pub(super) fn take_null(&mut self) -> bool {
        self.rest.strip_prefix(&[NULL]).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    pub(super) fn is_array_next(&self) -> bool {
        self.is_next(ARRAY)
    }

    /// Reads the start of an array, and gives its length.
    #[inline]
    pub(super) fn array(&mut self) -> Result<u64> {
        self.head(ARRAY)
    }

    /// The contents of a string of bytes, or those of a text without checking them.
    #[inline]
    pub(super) fn string(&mut self, major: u8) -> Result<&'a [u8]> {
        let length = usize::try_from(self.head(major)?).unwrap_or(usize::MAX);
        self.rest.split_off(..length).ok_or_else(|| malformed("it ends too soon"))
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        self.string(BYTES)
    }

    #[inline]
    pub fn str(&mut self) -> Result<&'a str> {
        str::from_utf8(self.string(TEXT)?).map_err(|_| malformed("a text is not UTF-8"))
    }
}
