//! The strand rules, and which of them a strand has.

use crate::queue::policy::{Matcher, StrandRule};
use regex_automata::meta::Regex;
use std::sync::Arc;

/// Building a larger automaton would hold up the event loop.
const MAX_JOINED_BYTES: usize = 4 << 20;

/// The rules, in the order in which they are tried.
#[derive(Default)]
pub struct Rules {
    pub all: Vec<Arc<StrandRule>>,
    /// Tries all patterns in one pass over a name, and prefers the first. `None` if it is too large.
    joined: Option<Regex>,
}

impl Rules {
    /// Returns the rules that it had, if only their limits differ from these.
    pub fn replace(&mut self, all: Vec<Arc<StrandRule>>) -> Option<Vec<Arc<StrandRule>>> {
        let old = std::mem::replace(&mut self.all, all);
        if old.iter().map(|rule| &rule.matcher).eq(self.all.iter().map(|rule| &rule.matcher)) {
            return Some(old);
        }
        let patterns: Vec<_> = self.all.iter().map(|rule| &rule.matcher.source).collect();
        let config = Matcher::quick_config().nfa_size_limit(Some(MAX_JOINED_BYTES));
        self.joined = Regex::builder().configure(config).build_many(&patterns).ok();
        None
    }

    /// The first that matches. Each pattern is anchored at both ends, so all matches are as long.
    pub fn find(&self, strand: &str) -> Option<&Arc<StrandRule>> {
        match &self.joined {
            _ if self.all.is_empty() => None,
            Some(joined) => self.all.get(joined.search_half(&strand.into())?.pattern().as_usize()),
            None => self.all.iter().find(|rule| rule.matcher.is_match(strand)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::policy::Limits;

    fn rules(patterns: &[&str]) -> Rules {
        let rule = |pattern: &&str| StrandRule {
            pattern: (*pattern).into(),
            matcher: Matcher::stored(format!("^(?:{pattern})$")).unwrap(),
            limits: Limits::default(),
            position: 0,
            is_ordered: false,
            halts_on_dead: false,
        };
        let mut rules = Rules::default();
        rules.replace(patterns.iter().map(rule).map(Arc::new).collect());
        rules
    }

    #[test]
    fn a_strand_has_the_first_rule_that_matches_all_of_it_however_large_the_rules_are() {
        let small = ["a", "a:1|a:22", "(?i)B.*", "a:.*", "é+", ".*2"];
        let large = [&small[..], &[r"\w{100}", r"\w{101}", r"\w{102}"]].concat();
        for (rules, is_joined) in [(rules(&small), true), (rules(&large), false)] {
            assert_eq!(rules.joined.is_some(), is_joined);
            let found = ["a", "a:22", "a:2", "b2", "éé", "é2", "aa", ""]
                .map(|strand| rules.find(strand).map_or("none", |rule| &rule.pattern));
            assert_eq!(found, ["a", "a:1|a:22", "a:.*", "(?i)B.*", "é+", ".*2", "none", "none"]);
        }
    }
}
