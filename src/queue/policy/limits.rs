//! The settings of a queue and of a job type, and the rules for strands.

use crate::queue::job::{Interval, MICROS_PER_SECOND, QueueName, Timestamp};
use regex_automata::meta::{BuildError, Config, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::util::syntax;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How many jobs of a queue, a type or a strand may run at once, and how fast. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub max_in_flight: Option<u32>,
    /// The most takes in any `rate_period`.
    pub rate_limit: Option<u32>,
    pub rate_period: Interval,
}

/// A row of `queues`. A queue needs none to be used.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueSettings {
    pub name: QueueName,
    pub is_paused: bool,
    pub paused_until: Option<Timestamp>,
    pub limits: Limits,
    /// Whether its strands take turns, so that the backlog of one does not bury the others.
    pub is_fair: bool,
    /// `None` is the server's.
    pub keep_completed: Option<Interval>,
    /// `None` is until they are deleted.
    pub keep_dead: Option<Interval>,
}

/// A row of `job_types`. It holds for the type in all queues together.
#[derive(Clone, Debug, PartialEq)]
pub struct TypeSettings {
    pub name: Arc<str>,
    pub is_paused: bool,
    pub paused_until: Option<Timestamp>,
    pub limits: Limits,
}

/// Limits for the strands that match a pattern. Each strand is counted separately.
#[derive(Clone, Debug, PartialEq)]
pub struct StrandRule {
    pub pattern: Arc<str>,
    pub matcher: Matcher,
    pub limits: Limits,
    /// A strand gets the matching rule whose position is lowest.
    pub position: i32,
    /// Whether each strand runs one job at a time, in order of id.
    pub is_ordered: bool,
    /// Whether a job of an ordered strand that dies holds up the rest.
    pub halts_on_dead: bool,
}

/// A pattern in the syntax of the regex crate, anchored at both ends.
#[derive(Clone, Debug)]
pub struct Matcher {
    pub source: String,
    /// The engine mostly joins all patterns into one automaton, and then has no use for this.
    regex: OnceLock<Option<Regex>>,
}

impl Default for Limits {
    fn default() -> Self {
        let rate_period = Interval::from_micros(MICROS_PER_SECOND);
        Self { max_in_flight: None, rate_limit: None, rate_period }
    }
}

impl Limits {
    /// How long a take counts against the rate, if there is one.
    pub fn period(&self) -> Option<Duration> {
        self.rate_limit.map(|_| self.rate_period.duration())
    }

    pub fn is_full(&self, in_flight: u32) -> bool {
        self.max_in_flight.is_some_and(|most| in_flight >= most)
    }
}

impl QueueSettings {
    pub fn new(name: QueueName) -> Self {
        Self {
            name,
            is_paused: false,
            paused_until: None,
            limits: Limits::default(),
            is_fair: false,
            keep_completed: None,
            keep_dead: None,
        }
    }

    pub fn is_paused_at(&self, now: Timestamp) -> bool {
        self.is_paused || self.paused_until > Some(now)
    }
}

impl TypeSettings {
    pub fn new(name: Arc<str>) -> Self {
        Self { name, is_paused: false, paused_until: None, limits: Limits::default() }
    }
}

impl StrandRule {
    pub fn halts(&self) -> bool {
        self.is_ordered && self.halts_on_dead
    }
}

impl Matcher {
    /// For a pattern that compiled when its rule was made. It checks only the syntax, as to compile
    /// a thousand would hold up a follower's event loop.
    pub fn stored(source: String) -> Result<Self, String> {
        syntax::parse(&source).map_err(|cause| cause.to_string())?;
        Ok(Self { source, regex: OnceLock::new() })
    }

    /// Leaves out the engines that take long to build, and are of no use for a short name.
    pub fn quick_config() -> Config {
        let config = Regex::config().which_captures(WhichCaptures::Implicit);
        config.auto_prefilter(false).onepass(false).dfa(false)
    }

    fn compile(source: &str) -> Result<Regex, Box<BuildError>> {
        Ok(Regex::builder().configure(Self::quick_config()).build(source)?)
    }

    pub fn is_match(&self, strand: &str) -> bool {
        let regex = self.regex.get_or_init(|| Self::compile(&self.source).ok());
        regex.as_ref().is_some_and(|regex| regex.is_match(strand))
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl TryFrom<String> for Matcher {
    type Error = Box<BuildError>;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        let regex = Some(Self::compile(&source)?).into();
        Ok(Self { source, regex })
    }
}
