//! The ready jobs that have a strand. A queue sees only the first of each strand that may run one,
//! so the jobs behind a full strand cost a take nothing.
//!
//! A strand's limits span all queues, so it blocks and unblocks all of its lanes together. A strand
//! exists only while it has a job ready or in flight, and a lane only while it has one ready.

use super::Index;
use super::labels::Labels;
use super::queue::{Place, Rank};
use super::sorted::Sorted;
use crate::queue::job::{Blocker, QueueName, Subject};
use crate::queue::policy::{Kind, Limits, Policy, StrandRule};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The strands in use, and the rules that they are matched against.
#[derive(Default)]
pub struct Strands {
    /// Every strand that has a job ready or in flight, with a rule or not, as one may come.
    by_name: FxHashMap<Arc<str>, Strand>,
    /// In the order in which they are tried.
    rules: Vec<Arc<StrandRule>>,
}

/// One strand: the first rule that matches it, and its jobs in all queues.
pub struct Strand {
    pub in_flight: u32,
    rule: Option<Arc<StrandRule>>,
    blocker: Option<Blocker>,
    lanes: Vec<Lane>,
}

/// A strand's ready jobs of one type, in one line of one queue.
struct Lane {
    queue: QueueName,
    kind: Arc<str>,
    is_suspect: bool,
    places: Sorted<Place>,
    /// Its place in the rotation, if the queue is fair. A strand's lanes in one queue share it.
    turn: u64,
    /// What the queue has been told.
    offer: Option<Rank>,
}

impl Strands {
    fn rule_for(&self, name: &str) -> Option<Arc<StrandRule>> {
        self.rules.iter().find(|rule| rule.matcher.0.is_match(name)).cloned()
    }

    pub fn limits(&self, name: &str) -> Option<Limits> {
        match self.by_name.get(name) {
            Some(strand) => strand.rule.as_ref().map(|rule| rule.limits),
            None => self.rule_for(name).map(|rule| rule.limits),
        }
    }
}

impl Strand {
    fn lane(&mut self, labels: Labels) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| {
            (&lane.queue, &lane.kind, lane.is_suspect)
                == (labels.queue, labels.kind, labels.is_suspect)
        })
    }

    /// `turn` is for a strand that had no job in this queue.
    pub fn add(&mut self, labels: Labels, place: Place, turn: u64) {
        if let Some(lane) = self.lane(labels) {
            return lane.places.insert(place);
        }
        let beside = self.lanes.iter().find(|lane| lane.queue == *labels.queue);
        let mut lane = Lane {
            queue: labels.queue.clone(),
            kind: labels.kind.clone(),
            is_suspect: labels.is_suspect,
            places: Sorted::default(),
            turn: beside.map_or(turn, |lane| lane.turn),
            offer: None,
        };
        lane.places.insert(place);
        // Most strands have one lane, and a `Vec` would make room for four.
        self.lanes.reserve_exact(1);
        self.lanes.push(lane);
    }

    /// With a `turn`, the strand goes to the back of a fair queue.
    pub fn remove(&mut self, labels: Labels, place: Place, turn: Option<u64>) {
        let Some(lane) = self.lane(labels) else { unreachable!("a ready job has no lane") };
        lane.places.remove(&place);
        for lane in self.lanes.iter_mut().filter(|lane| lane.queue == *labels.queue) {
            lane.turn = turn.unwrap_or(lane.turn);
        }
    }
}

impl Index {
    /// The only way to change a strand, which keeps its queues and `blocked_by` true.
    pub(super) fn change_strand(&mut self, name: &Arc<str>, change: impl FnOnce(&mut Strand)) {
        let strand = match self.strands.by_name.get_mut(name) {
            Some(strand) => strand,
            None => {
                let new = Strand {
                    in_flight: 0,
                    rule: self.strands.rule_for(name),
                    blocker: None,
                    lanes: Vec::new(),
                };
                self.strands.by_name.entry(name.clone()).or_insert(new)
            }
        };
        change(strand);
        let has_ready = strand.lanes.iter().any(|lane| lane.places.first().is_some());
        let mut blocker = None;
        if has_ready && let Some(rule) = &strand.rule {
            if rule.limits.is_full(strand.in_flight) {
                blocker = Some(Blocker::StrandLimit);
            } else if self.windows.is_spent(&rule.limits, || Subject::Strand(name.clone())) {
                blocker = Some(Blocker::RateLimit);
            }
        }
        let before = std::mem::replace(&mut strand.blocker, blocker);
        if before != blocker {
            self.state.blocked_strands.set(name, blocker);
            self.has_unblocked |= blocker.is_none();
        }
        // Each lane renews its offer, and one that has emptied goes once its offer is withdrawn.
        strand.lanes.retain_mut(|lane| {
            let turn = if self.queues.is_fair(&lane.queue) { lane.turn } else { 0 };
            let offer =
                lane.places.first().filter(|_| blocker.is_none()).map(|place| place.rank(turn));
            let old = std::mem::replace(&mut lane.offer, offer);
            if old != offer {
                self.queues.change(&lane.queue, |queue| {
                    queue.line(lane.is_suspect).offers.change(&lane.kind, |offers| {
                        if let Some(old) = old {
                            offers.remove(&(old, name.clone()));
                        }
                        if let Some(offer) = offer {
                            offers.insert((offer, name.clone()));
                        }
                    });
                });
            }
            lane.places.first().is_some()
        });
        if !has_ready && strand.in_flight == 0 {
            self.strands.by_name.remove(name);
        }
    }

    /// Gives each strand its rule and its rank anew. This takes time for every strand.
    pub(super) fn review_strands(&mut self, has_fairness_changed: bool) {
        let rules =
            self.state.policies.of_kind(Kind::StrandRule).filter_map(|policy| match policy {
                Policy::StrandRule(rule) => Some(rule.clone()),
                _ => None,
            });
        let old = std::mem::replace(
            &mut self.strands.rules,
            rules.sorted_by_key(|rule| rule.position).collect(),
        );
        // If only limits have changed, no strand needs matching again.
        let patterns =
            |rules: &[Arc<StrandRule>]| rules.iter().map(|rule| rule.pattern.clone()).collect_vec();
        let has_same_patterns = patterns(&old) == patterns(&self.strands.rules);
        let replacements: Option<FxHashMap<_, _>> = has_same_patterns
            .then(|| old.iter().map(Arc::as_ptr).zip(&self.strands.rules).collect());
        let changed = self.strands.by_name.iter().filter_map(|(name, strand)| {
            let rule = match &replacements {
                Some(replacements) => strand
                    .rule
                    .as_ref()
                    .and_then(|old| replacements.get(&Arc::as_ptr(old)).copied().cloned()),
                None => self.strands.rule_for(name),
            };
            let is_same = rule.as_ref().map(Arc::as_ptr) == strand.rule.as_ref().map(Arc::as_ptr);
            (has_fairness_changed || !is_same).then(|| (name.clone(), rule))
        });
        for (name, rule) in changed.collect_vec() {
            self.change_strand(&name, |strand| strand.rule = rule);
        }
    }
}
