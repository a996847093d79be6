//! An ordered set that keeps each job type's members apart.

use super::sorted::Sorted;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Finds its least member, and that member's type, in one look.
pub struct ByType<T> {
    sets: FxHashMap<Arc<str>, Sorted<T>>,
    /// The first of each set.
    fronts: Sorted<(T, Arc<str>)>,
}

impl<T> Default for ByType<T> {
    fn default() -> Self {
        Self { sets: FxHashMap::default(), fronts: Sorted::default() }
    }
}

impl<T: Clone + Ord> ByType<T> {
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    pub fn first(&self) -> Option<&(T, Arc<str>)> {
        self.fronts.first()
    }

    /// In no order.
    pub fn sets(&self) -> impl Iterator<Item = &Sorted<T>> {
        self.sets.values()
    }

    pub fn change(&mut self, kind: &Arc<str>, change: impl FnOnce(&mut Sorted<T>)) {
        // Looking first spares cloning the name of a set that exists.
        let set = match self.sets.get_mut(kind) {
            Some(set) => set,
            None => self.sets.entry(kind.clone()).or_default(),
        };
        let old = set.first().cloned();
        change(set);
        let new = set.first().cloned();
        if new.is_none() {
            self.sets.remove(kind);
        }
        if old != new {
            if let Some(old) = old {
                self.fronts.remove(&(old, kind.clone()));
            }
            if let Some(new) = new {
                self.fronts.insert((new, kind.clone()));
            }
        }
    }
}
