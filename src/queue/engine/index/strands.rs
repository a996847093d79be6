//! The ready jobs that have a strand. A queue sees only the first of each strand that may run one,
//! so the jobs behind a full strand cost a take nothing.
//!
//! A strand's limits span all queues, so it blocks and unblocks all of its lanes together. A strand
//! exists only while it has a job ready or in flight, or any waiting if it is ordered, and a lane only while it has one ready.

use super::Index;
use super::labels::{Class, Labels};
use super::order::Order;
use super::queue::{Place, Rank};
use super::rules::Rules;
use super::sorted::Sorted;
use crate::queue::engine::FrontQuery;
use crate::queue::job::{Blocker, JobId, QueueName, Subject};
use crate::queue::policy::{Kind, Policy, StrandRule};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Arc;

/// The strands in use, and the rules that they are matched against.
#[derive(Default)]
pub struct Strands {
    /// Every strand that has a job ready or in flight, with a rule or not, as one may come.
    /// A plain hash map would move and hash them all each time it grew.
    by_name: IndexMap<Arc<str>, Strand, FxBuildHasher>,
    rules: Rules,
    has_ordered_rule: bool,
}

/// One strand: the first rule that matches it, and its jobs in all queues.
pub struct Strand {
    pub in_flight: u32,
    rule: Option<Arc<StrandRule>>,
    blocker: Option<Blocker>,
    lanes: Vec<Lane>,
    /// Set if its rule is ordered.
    pub order: Option<Box<Order>>,
}

/// A strand's ready jobs of one type, in one line of one queue.
struct Lane {
    queue: QueueName,
    kind: Arc<str>,
    class: Class,
    places: Sorted<Place>,
    /// Its place in the rotation, if the queue is fair. A strand's lanes in one queue share it.
    turn: u64,
    /// What the queue has been told.
    offer: Option<Rank>,
}

impl Strands {
    fn rule_for(&self, name: &str) -> Option<Arc<StrandRule>> {
        self.rules.find(name).cloned()
    }

    pub fn rule(&self, name: &str) -> Option<Arc<StrandRule>> {
        self.by_name.get(name).map_or_else(|| self.rule_for(name), |strand| strand.rule.clone())
    }

    /// The strand's ready jobs in the queues and of the types that a query asks for.
    pub fn lanes_for(
        &self,
        name: &str,
        query: &FrontQuery,
    ) -> impl Iterator<Item = &Sorted<Place>> {
        let lanes = self.by_name.get(name).into_iter().flat_map(|strand| &strand.lanes);
        lanes.filter(|lane| query.accepts(&lane.queue, &lane.kind)).map(|lane| &lane.places)
    }

    pub fn is_ordered(&self, name: &str) -> bool {
        self.has_ordered_rule && self.rule(name).is_some_and(|rule| rule.is_ordered)
    }
}

impl Strand {
    /// If that makes it ordered, the jobs that are not in its lanes have yet to be added.
    fn set_rule(&mut self, rule: Option<Arc<StrandRule>>) {
        if !rule.as_ref().is_some_and(|rule| rule.is_ordered) {
            self.order = None;
        } else if self.order.is_none() {
            let order = self.order.insert(Box::default());
            for &place in self.lanes.iter().flat_map(|lane| lane.places.iter()) {
                order.insert(place.id, Some(place));
            }
        }
        self.rule = rule;
    }

    /// Whether it hands out its jobs as before under this rule, which then needs only setting.
    fn is_untouched_by(&self, rule: Option<&Arc<StrandRule>>, has_halts: bool) -> bool {
        let has_one_job = || {
            let ready = self.lanes.iter().flat_map(|lane| lane.places.iter());
            self.in_flight == 0 && ready.take(2).count() == 1
        };
        let is_open = |rule: &Arc<StrandRule>| {
            let limits = &rule.limits;
            let holds_none_back = !rule.is_ordered || (!has_halts && has_one_job());
            holds_none_back && !limits.is_full(self.in_flight) && limits.rate_limit != Some(0)
        };
        self.blocker.is_none() && self.order.is_none() && rule.is_none_or(is_open)
    }

    /// The job whose turn it is in an ordered strand. `first_halt` is its first halting job.
    fn turn(&self, first_halt: Option<JobId>) -> Option<(JobId, Option<Place>)> {
        let (id, place) = self.order.as_ref()?.first()?;
        let halts = self.rule.as_ref().is_some_and(|rule| rule.halts());
        let is_halted = halts && first_halt.is_some_and(|dead| dead < id);
        (self.in_flight == 0 && !is_halted).then_some((id, place))
    }

    fn lane(&mut self, labels: Labels) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| {
            (&lane.queue, &lane.kind, lane.class) == (labels.queue, labels.kind, labels.class)
        })
    }

    /// `turn` is for a strand that had no job in this queue.
    pub fn add(&mut self, labels: Labels, place: Place, turn: u64) {
        if let Some(order) = &mut self.order {
            order.insert(place.id, Some(place));
        }
        if let Some(lane) = self.lane(labels) {
            return lane.places.insert(place);
        }
        let beside = self.lanes.iter().find(|lane| lane.queue == *labels.queue);
        let mut lane = Lane {
            queue: labels.queue.clone(),
            kind: labels.kind.clone(),
            class: labels.class,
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
        if let Some(order) = &mut self.order {
            order.insert(place.id, None);
        }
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
                let mut new = Strand {
                    in_flight: 0,
                    rule: None,
                    blocker: None,
                    lanes: Vec::new(),
                    order: None,
                };
                new.set_rule(self.strands.rule_for(name));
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
        let is_ordered = strand.order.is_some();
        let in_turn = if is_ordered { strand.turn(self.halts.first(name)) } else { None };
        let holds_any_back =
            |order: &Order| has_ready && (in_turn.is_none() || order.has_several());
        let shown =
            strand.order.as_deref().is_some_and(holds_any_back).then(|| in_turn.map(|it| it.0));
        if self.state.strand_turns.get(name) != shown.as_ref() {
            match shown {
                Some(turn) => self.state.strand_turns.insert(name.clone(), turn),
                None => self.state.strand_turns.remove(name),
            };
            self.has_unblocked = true;
        }
        // Each lane renews its offer, and one that has emptied goes once its offer is withdrawn.
        strand.lanes.retain_mut(|lane| {
            let turn = if self.queues.is_fair(&lane.queue) { lane.turn } else { 0 };
            let first = if is_ordered {
                in_turn.and_then(|(_, place)| place).filter(|place| lane.places.contains(place))
            } else {
                lane.places.first().copied()
            };
            let offer = first.filter(|_| blocker.is_none()).map(|place| place.rank(turn));
            let old = std::mem::replace(&mut lane.offer, offer);
            if old != offer {
                let is_open = self.types.is_open_in(&lane.kind, &lane.queue);
                self.queues.change(&lane.queue, |queue| {
                    queue.line(lane.class).offers.change(&lane.kind, is_open, |offers| {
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
        let has_waiting =
            has_ready || strand.order.as_ref().is_some_and(|order| order.first().is_some());
        if !has_waiting && strand.in_flight == 0 {
            self.strands.by_name.swap_remove(name);
        }
    }

    /// Gives each strand its rule and its rank anew. This takes time for every strand.
    pub(super) fn review_strands(&mut self, has_fairness_changed: bool) {
        let rules =
            self.state.policies.of_kind(Kind::StrandRule).filter_map(|policy| match policy {
                Policy::StrandRule(rule) => Some(rule.clone()),
                _ => None,
            });
        let Strands { by_name, rules: current, has_ordered_rule } = &mut self.strands;
        // If only limits have changed, no strand needs matching again.
        let old = current.replace(rules.sorted_by_key(|rule| rule.position).collect());
        *has_ordered_rule = current.all.iter().any(|rule| rule.is_ordered);
        let has_same_orders = |old: &Vec<Arc<StrandRule>>| {
            old.iter().zip(&current.all).all(|(old, new)| old.is_ordered == new.is_ordered)
        };
        let may_order_more = *has_ordered_rule && !old.as_ref().is_some_and(has_same_orders);
        let replacements: Option<FxHashMap<_, _>> =
            old.as_ref().map(|old| old.iter().map(Arc::as_ptr).zip(&current.all).collect());
        let changed = by_name.iter_mut().filter_map(|(name, strand)| {
            let rule = match (&replacements, &strand.rule) {
                (Some(replacements), Some(old)) => replacements.get(&Arc::as_ptr(old)).copied(),
                (Some(_), None) => None,
                (None, _) => current.find(name),
            };
            let is_same = rule.map(Arc::as_ptr) == strand.rule.as_ref().map(Arc::as_ptr);
            // The caller goes on to check each strand that has recent takes against its rate.
            let has_halts = || self.halts.first(name).is_some();
            if !has_fairness_changed && (is_same || strand.is_untouched_by(rule, has_halts())) {
                strand.set_rule(rule.cloned());
                return None;
            }
            Some((name.clone(), rule.cloned()))
        });
        for (name, rule) in changed.collect_vec() {
            self.change_strand(&name, |strand| strand.set_rule(rule));
        }
        self.review_orders(may_order_more);
    }
}
