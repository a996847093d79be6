//! An ordered set that keeps each job type's members apart, so that a blocked type costs the others
//! nothing.

use super::sorted::Sorted;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Finds the least member of the types that are open, and that member's type, in one look.
pub struct ByType<T> {
    /// Each with whether its type is open.
    sets: FxHashMap<Arc<str>, (Sorted<T>, bool)>,
    /// The first of each open set.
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

    pub fn has(&self, kind: &Arc<str>) -> bool {
        self.sets.contains_key(kind)
    }

    pub fn first(&self) -> Option<&(T, Arc<str>)> {
        self.fronts.first()
    }

    /// In no order.
    pub fn by_type(&self) -> impl Iterator<Item = (&Arc<str>, &Sorted<T>)> {
        self.sets.iter().map(|(kind, (set, _))| (kind, set))
    }

    /// `is_open` is whether the type may hand out jobs from now on.
    pub fn change(&mut self, kind: &Arc<str>, is_open: bool, change: impl FnOnce(&mut Sorted<T>)) {
        // Looking first spares cloning the name of a set that exists.
        let (set, was_open) = match self.sets.get_mut(kind) {
            Some(entry) => entry,
            None => self.sets.entry(kind.clone()).or_default(),
        };
        let old = set.first().filter(|_| *was_open).cloned();
        change(set);
        *was_open = is_open;
        let new = set.first().filter(|_| is_open).cloned();
        if set.first().is_none() {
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
