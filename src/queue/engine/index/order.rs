//! Ordered strands, which run one job at a time, in order of id.
//!
//! Their ready jobs are in lanes like any others, but only the job whose *turn* it is gets offered.
//! That is the waiting job with the lowest id, even if it is not due, and none while one is in flight.

use super::Index;
use super::queue::Place;
use crate::queue::job::{Job, JobId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The waiting jobs of one ordered strand. Each has its place while it is in a lane.
#[derive(Default)]
pub struct Order {
    /// The lowest id is kept out of the tree, so that a strand with one job needs no node.
    first: Option<(JobId, Option<Place>)>,
    later: BTreeMap<JobId, Option<Place>>,
}

impl Order {
    pub fn first(&self) -> Option<(JobId, Option<Place>)> {
        self.first
    }

    pub fn has_several(&self) -> bool {
        !self.later.is_empty()
    }

    /// Adds the job, or replaces its place.
    pub fn insert(&mut self, id: JobId, place: Option<Place>) {
        if self.first.is_some_and(|(first, _)| first < id) {
            self.later.insert(id, place);
        } else {
            self.later.extend(self.first.replace((id, place)).filter(|&(first, _)| first != id));
        }
    }

    fn remove(&mut self, id: JobId) {
        if self.first.is_some_and(|(first, _)| first == id) {
            self.first = self.later.pop_first();
        } else {
            self.later.remove(&id);
        }
    }
}

/// The dead jobs that halt their strands.
#[derive(Default)]
pub struct Halts {
    by_strand: FxHashMap<Arc<str>, BTreeSet<JobId>>,
    /// Those whose strand's rule no longer halts, which retention may have again.
    pub lifted: BTreeSet<JobId>,
}

impl Halts {
    pub fn first(&self, strand: &str) -> Option<JobId> {
        self.by_strand.get(strand)?.first().copied()
    }
}

impl Index {
    /// A job has begun to wait, or with `joins` false, has stopped.
    pub(super) fn set_in_order(&mut self, job: &Job, joins: bool) {
        let Some(name) = job.spec.strand.as_ref().filter(|name| self.strands.is_ordered(name))
        else {
            return;
        };
        self.change_strand(name, |strand| {
            let Some(order) = &mut strand.order else { return };
            if joins {
                order.insert(job.id, None);
            } else {
                order.remove(job.id);
            }
        });
    }

    pub(super) fn set_halt(&mut self, id: JobId, strand: &Arc<str>, is_halting: bool) {
        let ids = self.halts.by_strand.entry(strand.clone()).or_default();
        if is_halting {
            ids.insert(id);
        } else if ids.remove(&id) && ids.is_empty() {
            self.halts.by_strand.remove(strand);
        }
        self.halts.lifted.remove(&id);
        if is_halting && !self.halts_on_dead(strand) {
            self.halts.lifted.insert(id);
        }
        self.change_strand(strand, |_| {});
    }

    pub fn halts_on_dead(&self, strand: &str) -> bool {
        self.strands.is_ordered(strand)
            && self.strands.rule(strand).is_some_and(|rule| rule.halts())
    }

    /// To be called when the rules have changed. It fills the orders of the strands that have just
    /// become ordered, which takes time for every job that is not due.
    pub(super) fn review_orders(&mut self, may_be_new: bool) {
        let lifted = self.halts.by_strand.iter().filter(|(strand, _)| !self.halts_on_dead(strand));
        self.halts.lifted = lifted.flat_map(|(_, ids)| ids).copied().collect();
        if !may_be_new {
            return;
        }
        let parked =
            self.withheld.parked.iter().map(|(place, labels)| (place.id, labels.strand.clone()));
        let aside = self.staged.strands.iter().map(|(&id, strand)| (id, strand.clone()));
        let outside_lanes = self
            .not_due
            .strands()
            .chain(parked)
            .filter_map(|(id, strand)| Some((id, strand?)))
            .chain(aside);
        let ordered: Vec<_> =
            outside_lanes.filter(|(_, name)| self.strands.is_ordered(name)).collect();
        for (id, name) in ordered {
            self.change_strand(&name, |strand| {
                if let Some(order) = &mut strand.order {
                    order.insert(id, None);
                }
            });
        }
    }
}
