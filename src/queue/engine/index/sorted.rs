//! An ordered set whose members mostly come in order, and leave from the front. Most such sets
//! have one member, and some have millions.
//!
//! It is a list of sorted *runs*, so both ends are reached with no search, and members that come in
//! order fill their memory. A B-tree searches at every level, and leaves its nodes half empty.

use std::collections::VecDeque;

/// To add a member in the middle moves up to half of a run, and now and then half of the list.
const MAX_RUN: usize = if cfg!(all(test, debug_assertions)) { 4 } else { 256 };

/// Its least member is kept out of the runs, so a set of one allocates nothing.
pub struct Sorted<T> {
    first: Option<T>,
    /// None is empty.
    runs: VecDeque<VecDeque<T>>,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { first: None, runs: VecDeque::new() }
    }
}

impl<T: Ord> Sorted<T> {
    pub fn first(&self) -> Option<&T> {
        self.first.as_ref()
    }

    /// The least member that is greater than `bound`, which must not be less than the first.
    pub fn next_after(&self, bound: &T) -> Option<&T> {
        let run = self.runs.get(self.runs.partition_point(|run| run.back() <= Some(bound)))?;
        run.get(run.partition_point(|member| member <= bound))
    }

    pub fn contains(&self, member: &T) -> bool {
        self.first.as_ref() == Some(member) || self.find(member).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().chain(self.runs.iter().flatten())
    }

    /// The first run that does not end before `member`.
    fn run_for(&self, member: &T) -> usize {
        self.runs.partition_point(|run| run.back() < Some(member))
    }

    /// Its run, and its place in that.
    fn find(&self, member: &T) -> Option<(usize, usize)> {
        let run = self.run_for(member);
        Some((run, self.runs.get(run)?.binary_search(member).ok()?))
    }

    /// It must not be a member.
    pub fn insert(&mut self, mut member: T) {
        let Some(first) = &mut self.first else {
            self.first = Some(member);
            return;
        };
        if member < *first {
            std::mem::swap(first, &mut member);
        }
        match self.runs.back_mut() {
            Some(last) if last.back() > Some(&member) => self.insert_within(member),
            Some(last) if last.len() < MAX_RUN => last.push_back(member),
            _ => self.runs.push_back([member].into()),
        }
    }

    /// For one that comes before the last.
    fn insert_within(&mut self, member: T) {
        let mut index = self.run_for(&member);
        if self.runs[index].len() == MAX_RUN {
            let later = self.runs[index].split_off(MAX_RUN / 2);
            self.runs.insert(index + 1, later);
            index += usize::from(self.runs[index].back() < Some(&member));
        }
        let run = &mut self.runs[index];
        run.insert(run.partition_point(|other| *other < member), member);
    }

    /// It must be a member.
    pub fn remove(&mut self, member: &T) {
        if self.first.as_ref() == Some(member) {
            self.first = self.take(0, 0);
        } else {
            let Some((run, place)) = self.find(member) else {
                unreachable!("a job was not where the index put it")
            };
            self.take(run, place);
        }
    }

    fn take(&mut self, index: usize, place: usize) -> Option<T> {
        let run = self.runs.get_mut(index)?;
        let member = run.remove(place);
        if run.is_empty() {
            self.runs.remove(index);
        } else if index > 0 && run.len() < run.capacity() / 4 {
            // Runs are not joined, so a few members that stay must not hold a whole run's memory.
            run.shrink_to(2 * run.len());
        }
        member
    }
}
