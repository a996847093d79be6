//! The keys of flows. No name holds a zero byte, so one ends each name.

use super::Result;
use super::key::{CHORE, FLOW, LINK, malformed};
use crate::queue::job::JobId;
use smallvec::SmallVec;
use std::sync::Arc;

/// Most are short enough to need no allocation.
pub type FlowKey = SmallVec<[u8; 46]>;

/// How a job is tied to a step.
#[derive(Clone, Copy)]
pub enum Link {
    /// It is one of the step's jobs.
    Member = b'm' as isize,
    /// It waited for the step, and has been cancelled for a failure.
    Doomed = b'd' as isize,
}

fn joined(parts: &[&[u8]]) -> FlowKey {
    let mut key = FlowKey::new();
    for part in parts {
        key.extend_from_slice(part);
    }
    key
}

/// The keys of its steps follow it, and start with it.
pub fn flow(flow: &str) -> FlowKey {
    joined(&[&[FLOW], flow.as_bytes(), &[0]])
}

pub fn step(flow: &str, step: &str) -> FlowKey {
    joined(&[&[FLOW], flow.as_bytes(), &[0], step.as_bytes(), &[0]])
}

/// What the links of one step start with, or with `None`, those of all steps.
pub fn links(flow: &str, link: Link, step: Option<&str>) -> FlowKey {
    let mut key = joined(&[&[LINK], flow.as_bytes(), &[0, link as u8]]);
    if let Some(step) = step {
        key.extend_from_slice(step.as_bytes());
        key.push(0);
    }
    key
}

pub fn link(flow: &str, link: Link, step: &str, id: JobId) -> FlowKey {
    let mut key = links(flow, link, Some(step));
    key.extend_from_slice(&id.0.to_be_bytes());
    key
}

/// With a step, the chore is to revive what its failure cancelled. Without, it is to tidy the flow.
pub fn chore(flow: &str, revived_step: Option<&str>) -> FlowKey {
    let mut key = revived_step.map_or_else(|| self::flow(flow), |name| step(flow, name));
    key[0] = CHORE;
    key
}

/// The flow and the step that the key of a flow, a step or a chore names.
pub fn names(key: &[u8]) -> Result<(Arc<str>, Option<Arc<str>>)> {
    let text = key.get(1..).and_then(|names| str::from_utf8(names).ok());
    let (flow, rest) = text.and_then(|text| text.split_once('\0')).ok_or_else(|| malformed(key))?;
    Ok((flow.into(), rest.strip_suffix('\0').map(Arc::from)))
}

pub fn linked_job(key: &[u8]) -> Result<JobId> {
    Ok(JobId(u64::from_be_bytes(*key.last_chunk().ok_or_else(|| malformed(key))?)))
}

/// A key that comes after all that start with `prefix`, and before the rest that are greater.
pub fn end_of(prefix: &[u8]) -> FlowKey {
    // No name starts with this byte, which is not UTF-8, and no id does.
    joined(&[prefix, &[u8::MAX]])
}

/// The least key that is greater.
pub fn next_after(key: &[u8]) -> FlowKey {
    joined(&[key, &[0]])
}
