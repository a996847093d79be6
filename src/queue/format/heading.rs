//! The first fields of a job's record, read in place. Most reports want no others.

use super::job::{Enqueued, read_inline_text};
use super::schema::missing_field;
use super::{FieldReader, Result, open};
use crate::queue::job::Timestamp;

/// What every job has, and only an edit changes. `T` is how it holds a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heading<T> {
    pub queue: T,
    pub kind: T,
    pub created_at: Timestamp,
    /// `None` if it is stored apart, or was not wanted.
    pub payload: Option<T>,
}

impl<'a> Heading<&'a str> {
    /// Reads the start of an [`Enqueued`] record. It follows the schemas of that and of `Spec`.
    pub fn read(record: &'a [u8], wants_payload: bool) -> Result<Self> {
        let mut input = open::<Enqueued>(record)?;
        let mut enqueued = FieldReader::of_struct(&mut input)?;
        enqueued.take::<Timestamp>()?;
        let mut spec = FieldReader::of_struct(enqueued.next_field().ok_or_else(missing_field)?)?;
        let queue = spec.next_field().ok_or_else(missing_field)?.str()?;
        let kind = spec.next_field().ok_or_else(missing_field)?.str()?;
        let created_at = spec.take()?;
        let payload = if wants_payload {
            read_inline_text(spec.next_field().ok_or_else(missing_field)?, |input| input.str())?
        } else {
            None
        };
        Ok(Self { queue, kind, created_at, payload })
    }
}
