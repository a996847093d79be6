//! Which ids are unfinished jobs, stored by range, so that a start never reads the history.

use crate::queue::job::JobId;
use std::ops::RangeInclusive;

pub const IDS_PER_RANGE: u64 = 512;

/// One bit for each id of a range.
pub type Bits = [u64; 8];

pub fn range_of(id: JobId) -> u64 {
    id.0 / IDS_PER_RANGE
}

pub fn span(range: u64) -> RangeInclusive<JobId> {
    JobId(range * IDS_PER_RANGE)..=JobId((range + 1) * IDS_PER_RANGE - 1)
}

pub fn set(bits: &mut Bits, id: JobId, is_live: bool) {
    let word = &mut bits[(id.0 % IDS_PER_RANGE / 64) as usize];
    let bit = 1 << (id.0 % 64);
    *word = if is_live { *word | bit } else { *word & !bit };
}

pub fn ids(range: u64, bits: Bits) -> impl Iterator<Item = JobId> {
    (0..IDS_PER_RANGE)
        .filter(move |offset| bits[(offset / 64) as usize] >> (offset % 64) & 1 == 1)
        .map(move |offset| JobId(range * IDS_PER_RANGE + offset))
}
