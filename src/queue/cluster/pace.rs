//! Tells when a follower applies the log more slowly than it gets it.
//!
//! Raft commits an entry once a majority has *stored* it, so nothing there keeps a leader from
//! running ahead of a follower's engine. That follower's clients wait for all that is in between.
//! So it says that it is *behind*, and the leader puts off the work that can wait, such as the next
//! piece of a large commit, as it does for its own store.

use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::Instant;

/// A follower is behind while an entry has waited this long.
const MAX_WAIT: Duration = Duration::from_millis(60);
/// If that has not helped in this time, the load is of another kind, and the leader's work goes on.
const MAX_SPELL: Duration = Duration::from_secs(2);
/// Beyond this many, entries go unnoted. The follower is far behind by then.
const MAX_NOTED: usize = 4096;

/// One follower's account of itself.
#[derive(Default)]
pub struct Pace {
    /// The last entry of each call that may not have been applied, and when it came.
    received: VecDeque<(u64, Instant)>,
    behind_since: Option<Instant>,
}

impl Pace {
    pub fn note_received(&mut self, last_index: u64, now: Instant) {
        // A new leader may have replaced some.
        while self.received.pop_back_if(|(index, _)| *index >= last_index).is_some() {}
        if self.received.len() < MAX_NOTED {
            self.received.push_back((last_index, now));
        }
    }

    /// Whether the leader is to wait for this node.
    pub fn is_behind(&mut self, applied: u64, is_store_lagging: bool, now: Instant) -> bool {
        while self.received.pop_front_if(|(index, _)| *index <= applied).is_some() {}
        let is_late = self.received.front().is_some_and(|&(_, at)| now - at > MAX_WAIT);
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
        pace.note_received(5, at(0));
        pace.note_received(6, at(50));
        assert!(!pace.is_behind(4, false, at(50)));
        assert!(pace.is_behind(4, false, at(100)));
        assert!(!pace.is_behind(5, false, at(100)));
        assert!(pace.is_behind(5, false, at(200)));
        assert!(!pace.is_behind(5, false, at(3000)));

        assert!(!pace.is_behind(6, false, at(3000)));
        assert!(pace.is_behind(6, true, at(3000)));
    }
}
