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
    /// A name is listed again unless it is the last, as most flips cancel before it is looked up.
    names: Vec<K>,
    /// Each with the place of its name.
    flips: Vec<(JobId, usize)>,
}

impl<K> Default for Flips<K> {
    fn default() -> Self {
        Self { names: Vec::new(), flips: Vec::new() }
    }
}

impl<K: Clone + Ord + Hash> Flips<K> {
    /// Adds an id that is absent, or removes one that is there.
    pub fn flip(&mut self, sets: &mut Unfinished<K>, name: &K, id: JobId) {
        if self.names.last() != Some(name) {
            self.names.push(name.clone());
        }
        self.flips.push((id, self.names.len() - 1));
        if self.flips.len() == MAX_FLIPS {
            self.apply(sets);
        }
    }

    pub fn apply(&mut self, sets: &mut Unfinished<K>) {
        let Self { names, mut flips } = std::mem::take(self);
        // It is stable. A job is in one set at a time, so flips that cancel end up side by side.
        flips.sort_by_key(|&(id, _)| id);
        let mut left = Vec::<(JobId, usize)>::new();
        for (id, place) in flips {
            let cancels = |last: &mut (JobId, usize)| {
                last.0 == id && (last.1 == place || names[last.1] == names[place])
            };
            if left.pop_if(cancels).is_none() {
                left.push((id, place));
            }
        }
        let mut by_name = IndexMap::<&K, SmallVec<[JobId; 2]>, FxBuildHasher>::default();
        for run in left.chunk_by(|one, next| one.1 == next.1) {
            by_name.entry(&names[run[0].1]).or_default().extend(run.iter().map(|&(id, _)| id));
        }
        for (name, ids) in by_name {
            let flipped = IdSet::from_sorted(ids.into_iter());
            match sets.get_mut(name) {
                Some(set) => {
                    set.flip(&flipped);
                    if set.is_empty() {
                        sets.remove(name);
                    }
                }
                None => {
                    sets.insert(name.clone(), flipped);
                }
            }
        }
    }
}
