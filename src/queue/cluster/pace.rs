//! Tells when a follower applies the log more slowly than it gets it.
//!
//! Raft commits an entry once a majority has *stored* it, so nothing there keeps a leader from
//! running ahead of a follower's engine. That follower's clients wait for all that is in between.
//! So it says that it is *behind*, and the leader puts off the work that can wait, such as the next
//! piece of a large commit, as it does for its own store.

use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::Instant;

/// A follower is behind while a committed entry has waited this long.
const MAX_WAIT: Duration = Duration::from_millis(60);
/// If that has not helped in this time, the load is of another kind, and the leader's work goes on.
const MAX_SPELL: Duration = Duration::from_secs(2);
/// Beyond this many, entries go unnoted. The follower is far behind by then.
const MAX_NOTED: usize = 4096;

/// One follower's account of itself.
#[derive(Default)]
pub struct Pace {
    /// Entries that may not have been applied, each with when this node heard of its commit.
    committed: VecDeque<(u64, Instant)>,
    behind_since: Option<Instant>,
}

impl Pace {
    pub fn note_committed(&mut self, index: u64, now: Instant) {
        let is_news = self.committed.back().is_none_or(|&(last, _)| last < index);
        if is_news && self.committed.len() < MAX_NOTED {
            self.committed.push_back((index, now));
        }
    }

    /// Whether the leader is to wait for this node.
    pub fn is_behind(&mut self, applied: u64, is_store_lagging: bool, now: Instant) -> bool {
        while self.committed.pop_front_if(|(index, _)| *index <= applied).is_some() {}
        let is_late = self.committed.front().is_some_and(|&(_, at)| now - at > MAX_WAIT);
        if !is_late && !is_store_lagging {
            self.behind_since = None;
            return false;
        }
        now - *self.behind_since.get_or_insert(now) < MAX_SPELL
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_holds_up_the_leader_until_it_has_caught_up_but_not_for_long() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        pace.note_committed(5, at(0));
        pace.note_committed(6, at(50));
        assert!(!pace.is_behind(4, false, at(50)));
        assert!(pace.is_behind(4, false, at(100)));
        assert!(!pace.is_behind(5, false, at(100)));
        assert!(pace.is_behind(5, false, at(200)));
        assert!(!pace.is_behind(5, false, at(3000)));

        assert!(!pace.is_behind(6, false, at(3000)));
        assert!(pace.is_behind(6, true, at(3000)));
    }
}
