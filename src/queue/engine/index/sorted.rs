//! An ordered set for the many that mostly have one member.

use std::collections::BTreeSet;

/// Its least member is kept out of the tree, so a set of one allocates nothing.
pub struct Sorted<T> {
    first: Option<T>,
    others: BTreeSet<T>,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { first: None, others: BTreeSet::new() }
    }
}

impl<T: Ord> Sorted<T> {
    pub fn first(&self) -> Option<&T> {
        self.first.as_ref()
    }

    /// The least member that is greater than `bound`, which must not be less than the first.
    pub fn next_after(&self, bound: &T) -> Option<&T> {
        self.others.range(bound..).find(|member| *member > bound)
    }

    pub fn contains(&self, member: &T) -> bool {
        self.first.as_ref() == Some(member) || self.others.contains(member)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().chain(&self.others)
    }

    pub fn insert(&mut self, member: T) {
        match &mut self.first {
            Some(first) if member < *first => {
                self.others.insert(std::mem::replace(first, member));
            }
            Some(_) => {
                self.others.insert(member);
            }
            None => self.first = Some(member),
        }
    }

    /// It must be a member.
    pub fn remove(&mut self, member: &T) {
        if self.first.as_ref() == Some(member) {
            self.first = self.others.pop_first();
        } else {
            assert!(self.others.remove(member), "a job was not where the index put it");
        }
    }
}
