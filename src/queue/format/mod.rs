//! The bytes of all that is stored or sent to another node.
//!
//! A *record* is one byte, the version of its kind, and then a value in CBOR (RFC 8949). No type
//! derives its encoding. A *schema* lists the type's fields, with their types, in their stored
//! order. So renaming or reordering a live type changes no byte, and a field that is added to it,
//! or retyped, does not compile until its schema says what that means.
//!
//! A struct is an array of its fields. Fields at its end that are *empty* (`None`, false, zero, or
//! a collection with nothing in it) are left out, and read back as empty. So a schema can gain a
//! field at its end, and an enum a variant, with no new version: old records still read, and a
//! record that does not use the addition has the bytes that it always had. One that does use it is
//! refused by an older reader, and never misread. Any other change needs a new version of the kind.
//!
//! The schemas of jobs and policies are here. Those of the layers above, which this one cannot
//! name, are in `queue::store::format` and `queue::cluster::format`.

mod alike;
mod cbor;
mod heading;
mod job;
mod policy;
mod schema;
#[cfg(test)]
pub mod tests;
mod values;

pub use alike::AlikeDecoder;
pub use cbor::Decoder;
pub use heading::Heading;
pub use job::Enqueued;
pub use schema::{FieldReader, FieldWriter};
pub(crate) use schema::{fields, records, variants, wraps};
pub use values::write_pair;

/// The newest version of what nodes send and log that this release can read. A release that adds
/// to any schema raises it. A cluster starts at [`FIRST_CLUSTER_VERSION`], and moves to a later one
/// only once every node can read that.
pub const CLUSTER_VERSION: u32 = 2;
/// The version that a cluster has until it moves to a later one.
pub const FIRST_CLUSTER_VERSION: u32 = 2;

/// What was read, or why it cannot be.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a record cannot be read. Writing one cannot fail.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a record cannot be read: {0}")]
    Malformed(String),
    #[error("a later version of jobwire has written {0}, which this one cannot read")]
    TooNew(String),
}

/// A value that has a schema.
pub trait Stored: Sized {
    fn write(&self, out: &mut Vec<u8>);

    fn read(input: &mut Decoder) -> Result<Self>;

    /// What a field that was left out reads as. `None` if this type is never left out.
    fn empty() -> Option<Self> {
        None
    }

    /// Whether it is what [`Self::empty`] gives, and so can be left out.
    fn is_empty(&self) -> bool {
        false
    }
}

/// A value that is stored or sent by itself, behind the version of its kind.
pub trait Record: Stored {
    const VERSION: u8;
}

pub fn encode(record: &impl Record) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_onto(&mut bytes, record);
    bytes
}

pub fn encode_onto<R: Record>(bytes: &mut Vec<u8>, record: &R) {
    bytes.push(R::VERSION);
    record.write(bytes);
}

/// Reads a record that takes up all of `bytes`.
#[inline]
pub fn decode<R: Record>(bytes: &[u8]) -> Result<R> {
    read_to_end(open::<R>(bytes)?)
}

/// The same, but it copies none of a job's long fields. Each reads as if it were stored apart,
/// which it may not be, so none may be loaded afterwards.
#[inline]
pub fn decode_without_blobs<R: Record>(bytes: &[u8]) -> Result<R> {
    read_to_end(Decoder { skips_blobs: true, ..open::<R>(bytes)? })
}

/// Also gives what follows the record.
pub fn decode_first<R: Record>(bytes: &[u8]) -> Result<(R, &[u8])> {
    let mut input = open::<R>(bytes)?;
    Ok((R::read(&mut input)?, input.rest))
}

#[inline]
fn read_to_end<R: Record>(mut input: Decoder) -> Result<R> {
    let record = R::read(&mut input);
    if record.is_ok() && !input.rest.is_empty() {
        return Err(Error::Malformed("more follows its end".into()));
    }
    record
}

/// Checks a record's version, and gives its value to be read.
#[inline]
fn open<R: Record>(bytes: &[u8]) -> Result<Decoder<'_>> {
    match bytes.split_first() {
        Some((&version, value)) if version == R::VERSION => Ok(Decoder::new(value)),
        Some((&version, _)) if version > R::VERSION => {
            Err(Error::TooNew(format!("version {version} of a record")))
        }
        _ => Err(Error::Malformed("it has no version".into())),
    }
}
