//! A job *claims* a unique key if it holds it, or may hold it again without a user's edit.
//!
//! This keeps the claimants of as many keys as fit in memory. Keys come in no order, so looking one
//! up in the store costs more than all the rest of its job's life.

use crate::queue::job::{JobId, UniqueKey};
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

/// An entry, and its share of a table that has just doubled.
const ENTRY_BYTES: usize = 128;

/// Stands for a unique key in the store. A key this short is compared without following a
/// pointer. Nothing checks for a collision, so the hash has to be a cryptographic one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim(pub(super) u128);

/// The jobs that claim one key, in order of id. See [`crate::queue::job::Job::claim`].
pub type Claimants = SmallVec<[JobId; 1]>;

impl Claim {
    pub fn of(key: &UniqueKey) -> Self {
        // No queue's name holds a zero byte.
        let hasher = Sha256::new().chain_update(key.queue.as_str()).chain_update([0]);
        let digest = hasher.chain_update(key.key.as_bytes()).finalize();
        Self(u128::from_be_bytes(std::array::from_fn(|place| digest[place])))
    }
}

/// A cache of claimants, which also counts the claimed keys that it lacks.
pub struct Claims {
    known: FxHashMap<Claim, Claimants>,
    max_known: usize,
    /// How many claimed keys are not among the known. While none is, a miss means a free key.
    unknown: u64,
}

impl Claims {
    pub fn new(stored: u64, room_bytes: usize) -> Self {
        Self { known: FxHashMap::default(), max_known: room_bytes / ENTRY_BYTES, unknown: stored }
    }

    /// How many keys are claimed.
    pub fn count(&self) -> u64 {
        self.known.len() as u64 + self.unknown
    }

    pub fn bytes(&self) -> usize {
        self.known.len() * ENTRY_BYTES
    }

    pub fn forget(&mut self) {
        self.unknown += std::mem::take(&mut self.known).len() as u64;
    }

    /// `None` if only the store can tell.
    pub fn get(&self, claim: Claim) -> Option<Claimants> {
        self.known.get(&claim).cloned().or((self.unknown == 0).then(Claimants::new))
    }

    /// Gives a key new claimants. `was_claimed` is whether it had any before.
    pub fn set(&mut self, claim: Claim, was_claimed: bool, ids: &[JobId]) {
        if was_claimed && self.known.remove(&claim).is_none() {
            self.unknown = self.unknown.saturating_sub(1);
        }
        if ids.is_empty() {
            return;
        }
        if self.known.len() < self.max_known {
            self.known.insert(claim, ids.into());
        } else {
            self.unknown += 1;
        }
    }
}
