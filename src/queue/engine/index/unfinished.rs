//! The ids of the unfinished jobs, by queue and by type.
//!
//! Only queries read these sets, so changes to them are buffered. A job *flips* its id when it
//! joins a set and again when it leaves. Two flips cancel, so a job that finishes before the buffer
//! is applied never touches the set.

use crate::queue::job::{IdSet, JobId};
use imbl::OrdMap;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::hash::Hash;

/// About a tenth of a millisecond's work for one name, and a few for as many names.
const MAX_FLIPS: usize = 4096;

/// A set of ids for each name that has any.
pub type Unfinished<K> = OrdMap<K, IdSet>;

/// The ids that have joined or left since the sets were last brought up to date.
pub struct Flips<K> {
    by_name: IndexMap<K, SmallVec<[JobId; 2]>, FxBuildHasher>,
    /// The place of the last name, which is mostly the next one too.
    last: usize,
    count: usize,
}

impl<K> Default for Flips<K> {
    fn default() -> Self {
        Self { by_name: IndexMap::default(), last: 0, count: 0 }
    }
}

impl<K: Clone + Ord + Hash> Flips<K> {
    /// Adds an id that is absent, or removes one that is there.
    pub fn flip(&mut self, sets: &mut Unfinished<K>, name: &K, id: JobId) {
        if self.by_name.get_index(self.last).is_none_or(|(last, _)| last != name) {
            let entry = self.by_name.entry(name.clone());
            self.last = entry.index();
            entry.or_default();
        }
        self.by_name[self.last].push(id);
        self.count += 1;
        if self.count == MAX_FLIPS {
            self.apply(sets);
        }
    }

    pub fn apply(&mut self, sets: &mut Unfinished<K>) {
        self.count = 0;
        for (name, mut ids) in self.by_name.drain(..) {
            ids.sort();
            let odd = ids.chunk_by(JobId::eq).filter(|run| run.len() % 2 == 1).map(|run| run[0]);
            let mut odd = odd.peekable();
            if odd.peek().is_none() {
                continue;
            }
            let flipped = IdSet::from_sorted(odd);
            match sets.get_mut(&name) {
                Some(set) => {
                    set.flip(&flipped);
                    if set.is_empty() {
                        sets.remove(&name);
                    }
                }
                None => {
                    sets.insert(name, flipped);
                }
            }
        }
    }
}
