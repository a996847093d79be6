//! Copies the first entries of an index for a query. That is done on the event loop, so its work is
//! bounded, and a query that needs more reads the jobs instead.

use super::{Index, Place};
use crate::queue::engine::view::{Front, FrontQuery, JobOrder, OrderKey};
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// A few milliseconds of work.
const MAX_VISITS: usize = 20_000;

/// A key that neither this job nor one behind it sorts before.
fn bound_of(place: &Place, order: JobOrder) -> OrderKey {
    let highest = i32::MAX.into();
    if order == JobOrder::Urgency && place.priority >= highest {
        // The column does not tell these priorities apart.
        return [highest, i64::MIN, 0];
    }
    [place.priority, place.run_at.0, place.id.0.cast_signed()]
}

impl Index {
    /// `None` if it would take too long, or if jobs have been set aside.
    pub fn front(&self, query: &FrontQuery) -> Option<Front> {
        if query.order == JobOrder::Due {
            Some(self.soonest(query))
        } else {
            self.most_urgent(query)
        }
    }

    fn soonest(&self, query: &FrontQuery) -> Front {
        let mut jobs = Vec::new();
        for (visits, (run_at, id, labels)) in self.not_due.iter(&query.statuses).enumerate() {
            let key = [run_at.0, id.0.cast_signed(), 0];
            if query.accepts(&labels.queue, &labels.kind) {
                jobs.push((key, id));
            }
            if jobs.len() == query.size || visits == MAX_VISITS {
                return Front { jobs, end: Some(key) };
            }
        }
        Front { jobs, end: None }
    }

    /// Merges the sets that ready jobs are in. A lane can have one of the first jobs only if its own
    /// first is among the first offers, or if its strand holds that back, or takes turns.
    fn most_urgent(&self, query: &FrontQuery) -> Option<Front> {
        if !self.staged.queues.is_empty() {
            return None;
        }
        let held_back = self.state.blocked_strands.names().chain(self.state.strand_turns.keys());
        let mut strands: FxHashSet<_> = held_back.take(MAX_VISITS).collect();
        let (mut sets, mut visits) = (Vec::new(), strands.len());
        for (name, line) in self.queues.lines() {
            visits += 1;
            let plain = line.plain.by_type().filter(|(kind, _)| query.accepts(name, kind));
            sets.extend(plain.map(|(_, set)| set));
            let most = if self.queues.is_fair(name) { MAX_VISITS } else { query.size };
            let offers = line.offers.by_type().filter(|(kind, _)| query.accepts(name, kind));
            for (_, strand) in offers.map(|(_, offers)| offers.iter()).kmerge().take(most) {
                visits += 1;
                strands.insert(strand);
            }
            if visits + sets.len() >= MAX_VISITS {
                return None;
            }
        }
        if visits >= MAX_VISITS {
            return None;
        }
        sets.extend(strands.into_iter().flat_map(|name| self.strands.lanes_for(name, query)));
        let places =
            sets.into_iter().map(|set| set.iter()).kmerge().merge(self.withheld.parked.keys());
        let jobs = places
            .take(query.size)
            .map(|place| (bound_of(place, query.order), place.id))
            .collect_vec();
        Some(Front { end: jobs.get(query.size - 1).map(|(key, _)| *key), jobs })
    }
}
