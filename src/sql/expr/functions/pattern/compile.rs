//! Turns a pattern and its flags into a `Regex`, and keeps the latest few.

use super::ambiguity::matches_alike;
use super::search::Searcher;
use super::syntax::{self, Node};
use super::unsupported;
use crate::queue::policy::Matcher;
use crate::sql::refusal::{Refusal, Result, SqlState};
use regex::Regex;
use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

const MAX_PATTERN_BYTES: usize = 10_000;
const CACHED_PATTERNS: usize = 16;

thread_local! {
    /// The most recently used comes last.
    static CACHE: RefCell<Vec<Arc<Pattern>>> = const { RefCell::new(Vec::new()) };
}

/// The flags of a regular expression, such as the `gi` of `regexp_replace`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    pub is_global: bool,
    pub ignores_case: bool,
    pub is_literal: bool,
    /// Whether `.` and `[^x]` leave out the newline.
    pub stops_at_lines: bool,
    /// Whether `^` and `$` match at each line.
    pub anchors_at_lines: bool,
}

impl Options {
    pub fn parse(flags: &str) -> Result<Self> {
        let mut options = Self::default();
        for letter in flags.chars() {
            if letter == 'g' {
                options.is_global = true;
            } else if !options.set(letter)? {
                let message = format!("invalid regular expression option: \"{letter}\"");
                let hint = "Use flags such as i to ignore case, n to match by line, and g for all matches.";
                return Err(Refusal::new(SqlState::INVALID_PARAMETER, message, hint));
            }
        }
        if options.is_literal && (options.stops_at_lines || options.anchors_at_lines) {
            return Err(super::invalid("invalid argument to regex function"));
        }
        Ok(options)
    }

    /// Says whether the letter is an option.
    pub fn set(&mut self, letter: char) -> Result<bool> {
        match letter {
            'i' | 'c' => self.ignores_case = letter == 'i',
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.stops_at_lines = matches!(letter, 'm' | 'n' | 'p');
                self.anchors_at_lines = matches!(letter, 'm' | 'n' | 'w');
            }
            'q' => self.is_literal = true,
            't' => {}
            'b' | 'e' | 'x' => return Err(unsupported(&format!("the option {letter}"))),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// A compiled pattern, with what is known of where it may differ from PostgreSQL's.
pub struct Pattern {
    source: String,
    options: Options,
    pub searcher: Searcher,
    matches_alike: bool,
    has_word_boundary: bool,
}

/// For asking only whether `text` matches.
pub fn for_matching(text: &str, source: &str, options: Options) -> Result<Arc<Pattern>> {
    // The crate's word boundaries count these as part of a word, and PostgreSQL's do not.
    static DISPUTED: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"[\w--[\p{Alphabetic}\d_]]").ok());
    let pattern = cached(source, options)?;
    if pattern.has_word_boundary
        && !text.is_ascii()
        && DISPUTED.as_ref().is_none_or(|marks| marks.is_match(text))
    {
        let what = "looking for a word boundary in text with combining marks or joiners";
        return Err(Refusal::unsupported(
            what,
            r"Match the neighbours instead, as in (^|\W)word(\W|$).",
        ));
    }
    Ok(pattern)
}

/// For asking which parts of `text` match.
pub fn for_extracting(text: &str, source: &str, options: Options) -> Result<Arc<Pattern>> {
    let pattern = for_matching(text, source, options)?;
    if !pattern.matches_alike {
        return Err(Refusal::unsupported(
            "extracting with a regular expression that can match in several ways",
            "Make the next character settle each choice, as [^,]* does in place of .* or .*? before a comma.",
        ));
    }
    Ok(pattern)
}

/// One that matches only a text as a whole.
pub fn for_whole_texts(source: &str) -> Result<Matcher> {
    let pattern = compile(source, Options::default())?;
    Matcher::try_from(format!(r"\A(?:{})\z", pattern.searcher.source)).map_err(|_| too_large())
}

fn too_large() -> Refusal {
    let hint = "Shorten the pattern, lower its repeat counts, or split it into several.";
    Refusal::unsupported("so large a regular expression", hint)
}

fn cached(source: &str, options: Options) -> Result<Arc<Pattern>> {
    CACHE.with_borrow_mut(|cache| -> Result<Arc<Pattern>> {
        let found = cache
            .iter()
            .rposition(|pattern| pattern.options == options && pattern.source == source);
        let pattern = match found {
            Some(index) => cache.remove(index),
            None => Arc::new(compile(source, options)?),
        };
        if cache.len() == CACHED_PATTERNS {
            cache.remove(0);
        }
        cache.push(Arc::clone(&pattern));
        Ok(pattern)
    })
}

fn compile(source: &str, options: Options) -> Result<Pattern> {
    if source.len() > MAX_PATTERN_BYTES {
        return Err(too_large());
    }
    let tree = syntax::parse(source, options)?;
    let mut translated = String::new();
    write(&tree.root, &mut translated);
    Ok(Pattern {
        source: source.to_owned(),
        options,
        searcher: Searcher::new(translated, positions(&tree.root)).ok_or_else(too_large)?,
        matches_alike: matches_alike(&tree),
        has_word_boundary: tree.has_word_boundary,
    })
}

/// How many characters the pattern names, with its repeats written out.
fn positions(node: &Node) -> usize {
    match node {
        Node::Class(_) | Node::Assertion(_) => 1,
        Node::Sequence(parts) | Node::Choice(parts) => {
            parts.iter().map(positions).fold(0, usize::saturating_add)
        }
        Node::Capture(body) => positions(body).saturating_add(1),
        Node::Repeat { body, min, max, .. } => {
            positions(body).saturating_mul(max.unwrap_or(*min).max(1) as usize)
        }
    }
}

/// Writes the tree in the regex crate's syntax.
fn write(node: &Node, out: &mut String) {
    match node {
        Node::Class(class) => out.extend(["[", class.members.as_str(), "]"]),
        Node::Assertion(assertion) => out.push_str(assertion),
        Node::Sequence(parts) | Node::Choice(parts) => {
            out.push_str("(?:");
            for (index, part) in parts.iter().enumerate() {
                if index > 0 && matches!(node, Node::Choice(_)) {
                    out.push('|');
                }
                write(part, out);
            }
            out.push(')');
        }
        Node::Capture(body) => {
            out.push('(');
            write(body, out);
            out.push(')');
        }
        Node::Repeat { body, min, max, is_lazy } => {
            write(body, out);
            out.push_str(&format!(
                "{{{min},{}}}",
                max.map(|max| max.to_string()).unwrap_or_default()
            ));
            out.push_str(if *is_lazy == Some(true) { "?" } else { "" });
        }
    }
}
