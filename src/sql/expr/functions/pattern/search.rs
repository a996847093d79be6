//! Runs a compiled pattern so that a cancel is noticed.
//!
//! A search of the regex crate cannot be stopped, and may take a step for each *position* of the
//! pattern at each byte of the text. `a{3}b+` has four. If that could take long, the crate's lazy
//! automaton is walked here instead, with a check every few bytes.

use crate::sql::expr::Context;
use crate::sql::refusal::{Refusal, Result, SqlState};
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::{Anchored, Input, Span, hybrid, meta};
use std::ops::Range;
use std::sync::OnceLock;

/// Under half a second's work, at worst.
const MAX_UNCHECKED_STEPS: usize = 16 << 20;

/// Where a match is, and then each of its groups.
pub type Spans = Vec<Option<Range<usize>>>;

/// A pattern in the regex crate's syntax.
pub struct Searcher {
    pub source: String,
    regex: meta::Regex,
    positions: usize,
    lazy: OnceLock<Option<hybrid::regex::Regex>>,
}

fn too_slow() -> Refusal {
    let message = "the regular expression is too large for so long a text";
    let hint =
        "Lower its repeat counts, leave out its groups and word boundaries, or shorten the text.";
    Refusal::new(SqlState::LIMIT_EXCEEDED, message, hint)
}

impl Searcher {
    /// `None` if it is too large.
    pub fn new(source: String, positions: usize) -> Option<Self> {
        let regex = meta::Regex::new(&source).ok()?;
        Some(Self { source, regex, positions: positions.max(1), lazy: OnceLock::new() })
    }

    fn is_quick(&self, input: &Input) -> bool {
        input.get_span().len().saturating_mul(self.positions) <= MAX_UNCHECKED_STEPS
    }

    fn lazy(&self) -> Result<&hybrid::regex::Regex> {
        let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let build = || hybrid::regex::Regex::builder().dfa(config).build(&self.source).ok();
        self.lazy.get_or_init(build).as_ref().ok_or_else(too_slow)
    }

    pub fn is_match(&self, text: &str, context: &Context) -> Result<bool> {
        context.check_alive()?;
        let input = Input::new(text).earliest(true);
        if self.is_quick(&input) {
            return Ok(self.regex.is_match(input));
        }
        Ok(self.find_end(&input, &mut None, context)?.is_some())
    }

    /// The first match from `at` on. `cache` is kept from one search of a text to the next.
    pub fn captures_at(
        &self,
        text: &str,
        at: usize,
        cache: &mut Option<hybrid::regex::Cache>,
        context: &Context,
    ) -> Result<Option<Spans>> {
        context.check_alive()?;
        let mut input = Input::new(text).range(at..);
        if !self.is_quick(&input) {
            let Some(end) = self.find_end(&input, cache, context)? else { return Ok(None) };
            input = input.range(at..end).anchored(Anchored::Yes);
            let start = self.find_start(&input, cache, context)?.unwrap_or(end);
            if self.regex.captures_len() == 1 {
                return Ok(Some(vec![Some(start..end)]));
            }
            input = input.range(start..end);
            if !self.is_quick(&input) {
                return Err(too_slow());
            }
        }
        let mut captures = self.regex.create_captures();
        self.regex.search_captures(&input, &mut captures);
        let spans = captures.iter().map(|group| group.as_ref().map(Span::range));
        Ok(captures.is_match().then(|| spans.collect()))
    }

    fn find_end(
        &self,
        input: &Input,
        cache: &mut Option<hybrid::regex::Cache>,
        context: &Context,
    ) -> Result<Option<usize>> {
        let lazy = self.lazy()?;
        let (dfa, cache) =
            (lazy.forward(), cache.get_or_insert_with(|| lazy.create_cache()).forward_mut());
        let state = dfa.start_state_forward(cache, input).map_err(|_| too_slow())?;
        let bytes = input.haystack()[input.start()..].iter().copied().map(Some).chain([None]);
        let walked = walk(dfa, cache, state, bytes, input.get_earliest(), context)?;
        Ok(walked.map(|length| input.start() + length))
    }

    fn find_start(
        &self,
        input: &Input,
        cache: &mut Option<hybrid::regex::Cache>,
        context: &Context,
    ) -> Result<Option<usize>> {
        let lazy = self.lazy()?;
        let (dfa, cache) =
            (lazy.reverse(), cache.get_or_insert_with(|| lazy.create_cache()).reverse_mut());
        let state = dfa.start_state_reverse(cache, input).map_err(|_| too_slow())?;
        let bytes = input.haystack()[..input.end()].iter().rev().copied().map(Some).chain([None]);
        let bytes = bytes.take(input.get_span().len() + 1);
        Ok(walk(dfa, cache, state, bytes, false, context)?.map(|length| input.end() - length))
    }
}

/// Gives how many of the bytes the match covers. `None` among them is the edge of the text.
fn walk(
    dfa: &DFA,
    cache: &mut Cache,
    mut state: hybrid::LazyStateID,
    bytes: impl Iterator<Item = Option<u8>>,
    stops_at_first: bool,
    context: &Context,
) -> Result<Option<usize>> {
    let mut found = None;
    for (count, byte) in bytes.enumerate() {
        if count % 64 == 0 {
            context.check_alive()?;
        }
        let next = match byte {
            Some(byte) => dfa.next_state(cache, state, byte),
            None => dfa.next_eoi_state(cache, state),
        };
        // It quits at a word boundary beside a letter that is not ASCII.
        state = next.ok().filter(|state| !state.is_quit()).ok_or_else(too_slow)?;
        // A state tells of a match one byte late.
        if state.is_match() {
            found = Some(count);
        }
        if state.is_dead() || (stops_at_first && found.is_some()) {
            break;
        }
    }
    Ok(found)
}
