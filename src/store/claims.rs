//! The claimants of unique keys, for as many keys as fit. Keys come in no order, so looking one
//! up in the store costs more than all the rest of its job's life.

use crate::job::{JobId, UniqueKey};
use rustc_hash::FxHashMap;

pub struct Claims {
    known: FxHashMap<UniqueKey, Vec<JobId>>,
    room_bytes: usize,
    /// How many claimed keys are not among the known. While none is, a miss means a free key.
    unknown: u64,
}

fn weight_bytes(key: &UniqueKey) -> usize {
    200 + key.queue.as_str().len() + key.key.len()
}

impl Claims {
    pub fn new(stored: u64, room_bytes: usize) -> Self {
        Self { known: FxHashMap::default(), room_bytes, unknown: stored }
    }

    /// How many keys are claimed.
    pub fn count(&self) -> u64 {
        self.known.len() as u64 + self.unknown
    }

    /// `None` if only the store can tell.
    pub fn get(&self, key: &UniqueKey) -> Option<Vec<JobId>> {
        self.known.get(key).cloned().or((self.unknown == 0).then(Vec::new))
    }

    pub fn set(&mut self, key: &UniqueKey, was_claimed: bool, ids: &[JobId]) {
        if was_claimed && self.known.remove(key).is_some() {
            self.room_bytes += weight_bytes(key);
        } else {
            self.unknown = self.unknown.saturating_sub(was_claimed.into());
        }
        match self.room_bytes.checked_sub(weight_bytes(key)) {
            _ if ids.is_empty() => {}
            Some(left) => (self.room_bytes, _) = (left, self.known.insert(key.clone(), ids.into())),
            None => self.unknown += 1,
        }
    }
}
