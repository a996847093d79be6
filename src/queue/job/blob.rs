//! The fields of a job that can be large, and so may be stored apart from its record.

use super::Job;
use std::sync::Arc;

/// A long text, or a note that the store holds it under its own key.
///
/// Keeping it apart means that taking or finishing a job never copies its payload.
#[derive(Clone, Debug, PartialEq)]
pub enum Blob {
    Inline(Arc<str>),
    Apart,
}

impl Blob {
    pub fn text(&self) -> Option<&Arc<str>> {
        match self {
            Self::Inline(text) => Some(text),
            Self::Apart => None,
        }
    }
}

/// Which of a job's long fields. The numbers are part of the store's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlobField {
    Payload = 0,
    Checkpoint = 1,
    Result = 2,
    LastError = 3,
}

impl BlobField {
    pub const ALL: [Self; 4] = [Self::Payload, Self::Checkpoint, Self::Result, Self::LastError];
}

impl Job {
    pub fn blob(&self, field: BlobField) -> Option<&Blob> {
        match field {
            BlobField::Payload => Some(&self.spec.payload),
            BlobField::Checkpoint => self.progress.checkpoint.as_ref(),
            BlobField::Result => self.progress.result.as_ref(),
            BlobField::LastError => self.progress.last_error.as_ref(),
        }
    }

    pub fn is_apart(&self, field: BlobField) -> bool {
        matches!(self.blob(field), Some(Blob::Apart))
    }

    pub fn set_blob(&mut self, field: BlobField, blob: Blob) {
        match field {
            BlobField::Payload => Arc::make_mut(&mut self.spec).payload = blob,
            BlobField::Checkpoint => self.progress.checkpoint = Some(blob),
            BlobField::Result => self.progress.result = Some(blob),
            BlobField::LastError => self.progress.last_error = Some(blob),
        }
    }
}
