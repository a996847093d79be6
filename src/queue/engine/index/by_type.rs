//! An ordered set that keeps each job type's members apart, so that a blocked type costs the others
//! nothing.

use super::sorted::Sorted;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Finds the least member of the types that are open, and that member's type, in one look.
///
/// A queue that keeps up is made and dropped for nearly every job, so one type allocates nothing.
#[derive(Default)]
pub enum ByType<T> {
    #[default]
    Empty,
    One(Arc<str>, Set<T>),
    /// It stays so until it is empty.
    Several(Box<Several<T>>),
}

/// One type's members. There is at least one.
pub struct Set<T> {
    members: Sorted<T>,
    is_open: bool,
}

/// The sets of any number of types.
pub struct Several<T> {
    sets: FxHashMap<Arc<str>, Set<T>>,
    /// The first of each open set.
    fronts: Sorted<(T, Arc<str>)>,
}

impl<T: Ord> Set<T> {
    fn new() -> Self {
        Self { members: Sorted::default(), is_open: false }
    }

    fn front(&self) -> Option<&T> {
        self.members.first().filter(|_| self.is_open)
    }

    /// Returns whether it has a member left.
    fn change(&mut self, is_open: bool, change: impl FnOnce(&mut Sorted<T>)) -> bool {
        change(&mut self.members);
        self.is_open = is_open;
        self.members.first().is_some()
    }
}

impl<T: Clone + Ord> ByType<T> {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn has(&self, kind: &Arc<str>) -> bool {
        match self {
            Self::Empty => false,
            Self::One(own, _) => own == kind,
            Self::Several(several) => several.sets.contains_key(kind),
        }
    }

    pub fn first(&self) -> Option<(&T, &Arc<str>)> {
        match self {
            Self::Empty => None,
            Self::One(kind, set) => Some((set.front()?, kind)),
            Self::Several(several) => several.fronts.first().map(|(member, kind)| (member, kind)),
        }
    }

    /// In no order.
    pub fn by_type(&self) -> impl Iterator<Item = (&Arc<str>, &Sorted<T>)> {
        let (one, several) = match self {
            Self::Empty => (None, None),
            Self::One(kind, set) => (Some((kind, set)), None),
            Self::Several(several) => (None, Some(&several.sets)),
        };
        one.into_iter().chain(several.into_iter().flatten()).map(|(kind, set)| (kind, &set.members))
    }

    /// `is_open` is whether the type may hand out jobs from now on.
    pub fn change(&mut self, kind: &Arc<str>, is_open: bool, change: impl FnOnce(&mut Sorted<T>)) {
        if !matches!(self, Self::Several(_)) && !self.has(kind) {
            *self = match std::mem::take(self) {
                Self::One(other, set) => Self::Several(Several::of(other, set).into()),
                _ => Self::One(kind.clone(), Set::new()),
            };
        }
        let has_any = match self {
            Self::Empty => false,
            Self::One(_, set) => set.change(is_open, change),
            Self::Several(several) => several.change(kind, is_open, change),
        };
        if !has_any {
            *self = Self::Empty;
        }
    }
}

impl<T: Clone + Ord> Several<T> {
    fn of(kind: Arc<str>, set: Set<T>) -> Self {
        let mut fronts = Sorted::default();
        if let Some(front) = set.front() {
            fronts.insert((front.clone(), kind.clone()));
        }
        Self { sets: [(kind, set)].into_iter().collect(), fronts }
    }

    /// Returns whether it has a member left.
    fn change(
        &mut self,
        kind: &Arc<str>,
        is_open: bool,
        change: impl FnOnce(&mut Sorted<T>),
    ) -> bool {
        // Looking first spares cloning the name of a set that exists.
        let set = match self.sets.get_mut(kind) {
            Some(set) => set,
            None => self.sets.entry(kind.clone()).or_insert_with(Set::new),
        };
        let old = set.front().cloned();
        let has_any = set.change(is_open, change);
        let new = set.front().cloned();
        if !has_any {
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
        !self.sets.is_empty()
    }
}
