//! The macros in which schemas are written, and the arrays of fields that they come to.

use super::cbor::{ARRAY, write_head};
use super::{Decoder, Error, Result, Stored};

/// Writes a struct or a variant, up to its last field that is not empty.
pub struct FieldWriter<'a> {
    out: &'a mut Vec<u8>,
    left: usize,
}

/// How many fields are written: all up to the last that is not empty.
fn kept_count(are_empty: &[bool]) -> usize {
    are_empty.iter().rposition(|&is_empty| !is_empty).map_or(0, |last| last + 1)
}

impl<'a> FieldWriter<'a> {
    #[inline]
    pub fn of_struct(out: &'a mut Vec<u8>, are_empty: &[bool]) -> Self {
        let left = kept_count(are_empty);
        write_head(out, ARRAY, left as u64);
        Self { out, left }
    }

    /// A variant is an array of its number and its fields, or the number alone if it keeps none.
    #[inline]
    pub fn of_variant(out: &'a mut Vec<u8>, number: u32, are_empty: &[bool]) -> Self {
        let left = kept_count(are_empty);
        if left > 0 {
            write_head(out, ARRAY, 1 + left as u64);
        }
        number.write(out);
        Self { out, left }
    }

    #[inline]
    pub fn put<T: Stored>(&mut self, field: &T) {
        if self.left > 0 {
            self.left -= 1;
            field.write(self.out);
        }
    }
}

/// Reads what a [`FieldWriter`] wrote.
pub struct FieldReader<'a, 'b> {
    input: &'a mut Decoder<'b>,
    left: u64,
}

impl<'a, 'b> FieldReader<'a, 'b> {
    #[inline]
    pub fn of_struct(input: &'a mut Decoder<'b>) -> Result<Self> {
        Ok(Self { left: input.array()?, input })
    }

    #[inline]
    pub fn of_variant(input: &'a mut Decoder<'b>) -> Result<(u32, Self)> {
        let left = if input.is_array_next() { input.array()? } else { 1 };
        let mut fields = Self { input, left };
        Ok((fields.take()?, fields))
    }

    /// The next field, or its empty value if the record has ended.
    #[inline]
    pub fn take<T: Stored>(&mut self) -> Result<T> {
        match self.next_field() {
            Some(input) => T::read(input),
            None => T::empty().ok_or_else(missing_field),
        }
    }

    /// Where the next field is to be read from. `None` if the record has ended.
    #[inline]
    pub(super) fn next_field(&mut self) -> Option<&mut Decoder<'b>> {
        self.left = self.left.checked_sub(1)?;
        Some(self.input)
    }

    /// Fails if a field is left. To skip one that is not known would lose it in silence.
    #[inline]
    pub fn end(self, name: &str) -> Result<()> {
        if self.left == 0 { Ok(()) } else { Err(new_field(name)) }
    }
}

#[cold]
pub(super) fn missing_field() -> Error {
    Error::Malformed("a field is missing".into())
}

#[cold]
fn new_field(name: &str) -> Error {
    Error::TooNew(format!("a new field of {name}"))
}

/// The schema of a struct: its fields, in their stored order. Add only at the end.
macro_rules! fields {
    ($name:ty { $($field:ident: $type:ty),* $(,)? }) => {
        impl $crate::queue::format::Stored for $name {
            fn write(&self, out: &mut Vec<u8>) {
                let Self { $($field),* } = self;
                let are_empty = [$(<$type as $crate::queue::format::Stored>::is_empty($field)),*];
                let mut fields = $crate::queue::format::FieldWriter::of_struct(out, &are_empty);
                $(fields.put::<$type>($field);)*
            }

            #[inline]
            fn read(input: &mut $crate::queue::format::Decoder) -> $crate::queue::format::Result<Self> {
                let mut fields = $crate::queue::format::FieldReader::of_struct(input)?;
                let value = Self { $($field: fields.take::<$type>()?),* };
                fields.end(stringify!($name))?;
                Ok(value)
            }
        }
    };
}

/// The schema of an enum: each variant's number, which is never used again, and its fields.
/// With `default` after them, the enum's default is its empty value.
macro_rules! variants {
    (@empty default) => {
        fn empty() -> Option<Self> {
            Some(Self::default())
        }

        fn is_empty(&self) -> bool {
            *self == Self::default()
        }
    };
    ($name:ty { $(
        $(#[$condition:meta])?
        $number:literal $variant:ident
        $(($($item:ident: $item_type:ty),*))?
        $({ $($field:ident: $type:ty),* $(,)? })?
    ),* $(,)? } $($empty:ident)?) => {
        #[allow(unused_mut, unused_variables, reason = "a variant may have no fields")]
        impl $crate::queue::format::Stored for $name {
            $($crate::queue::format::variants!(@empty $empty);)?

            fn write(&self, out: &mut Vec<u8>) {
                match self {$(
                    $(#[$condition])?
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        let are_empty: &[bool] = &[
                            $($(<$item_type as $crate::queue::format::Stored>::is_empty($item)),*)?
                            $($(<$type as $crate::queue::format::Stored>::is_empty($field)),*)?
                        ];
                        let mut fields =
                            $crate::queue::format::FieldWriter::of_variant(out, $number, are_empty);
                        $($(fields.put::<$item_type>($item);)*)?
                        $($(fields.put::<$type>($field);)*)?
                    }
                )*}
            }

            fn read(input: &mut $crate::queue::format::Decoder) -> $crate::queue::format::Result<Self> {
                let (number, mut fields) = $crate::queue::format::FieldReader::of_variant(input)?;
                let value = match number {
                    $(
                        $(#[$condition])?
                        $number => Self::$variant
                            $(($(fields.take::<$item_type>()?),*))?
                            $({ $($field: fields.take::<$type>()?),* })?,
                    )*
                    _ => {
                        let what = format!("variant {number} of {}", stringify!($name));
                        return Err($crate::queue::format::Error::TooNew(what));
                    }
                };
                fields.end(stringify!($name))?;
                Ok(value)
            }
        }
    };
}

/// The schemas of types that are stored as the one value that they wrap.
macro_rules! wraps {
    ($($name:ident($type:ty)),* $(,)?) => {$(
        impl $crate::queue::format::Stored for $name {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                <$type as $crate::queue::format::Stored>::write(&self.0, out);
            }

            #[inline]
            fn read(input: &mut $crate::queue::format::Decoder) -> $crate::queue::format::Result<Self> {
                <$type as $crate::queue::format::Stored>::read(input).map(Self)
            }
        }
    )*};
}

/// Declares kinds of record, each with its version.
macro_rules! records {
    ($($name:ty = $version:literal),* $(,)?) => {$(
        impl $crate::queue::format::Record for $name {
            const VERSION: u8 = $version;
        }
    )*};
}

pub(crate) use {fields, records, variants, wraps};
