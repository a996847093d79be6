//! The bytes of a value: a format version, then the fields in postcard's encoding.
//!
//! So the order of fields and variants in the stored types is the format. A test holds its bytes.

use super::claims::Claimants;
use super::{Fault, Result};
use crate::job::{Job, JobId, Progress, Spec, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;

const VERSION: u8 = 1;

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_onto(&mut bytes, value).map(|()| bytes)
}

pub fn encode_onto(bytes: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    bytes.push(VERSION);
    postcard::to_io(value, bytes).map(drop).map_err(|cause| Fault::Store(cause.to_string()))
}

/// A job that has made no progress is this one record.
pub fn spec(job: &Job) -> impl Serialize {
    (job.progress.run_at, &job.spec)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bytes.split_first() {
        Some((&VERSION, fields)) => postcard::from_bytes(fields)
            .map_err(|cause| Fault::Damaged(format!("a record cannot be read: {cause}"))),
        Some((version, _)) => {
            Err(Fault::UnknownFormat { what: "a record".into(), found: version.to_string() })
        }
        None => Err(Fault::Damaged("a record is empty".into())),
    }
}

pub fn decode_job(id: JobId, spec: &[u8], progress: Option<&[u8]>) -> Result<Job> {
    let (run_at, spec): (Timestamp, Spec) = decode(spec)?;
    let progress = progress.map_or_else(|| Ok(Progress::new(run_at)), decode)?;
    Ok(Job { id, spec: Arc::new(spec), progress })
}

/// Sorted ids as the gaps between them, which mostly take one byte each.
pub fn to_gaps(ids: impl IntoIterator<Item = JobId>) -> Vec<u64> {
    let mut last = 0;
    ids.into_iter().map(|id| id.0 - std::mem::replace(&mut last, id.0)).collect()
}

pub fn decode_ids(bytes: &[u8]) -> Result<Vec<JobId>> {
    let mut last = 0_u64;
    let next = |gap| {
        last = last.saturating_add(gap);
        JobId(last)
    };
    Ok(decode::<Vec<u64>>(bytes)?.into_iter().map(next).collect())
}

pub fn decode_claimants(bytes: Option<&[u8]>) -> Result<Claimants> {
    Ok(bytes.map(decode_ids).transpose()?.unwrap_or_default().into())
}
