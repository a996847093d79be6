//! The functions of regular expressions. Each takes the text first, and then the pattern.

use super::compile::{Options, Pattern, for_extracting, for_matching};
use super::search::Spans;
use crate::sql::expr::Context;
use crate::sql::expr::functions::Values;
use crate::sql::expr::functions::text::{append, byte_offset, collect_array};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;
use itertools::Itertools;
use std::ops::Range;
use std::sync::Arc;

/// Every match in turn. Unlike the crate's iterators, it finds an empty one right after another.
struct Matches {
    pattern: Arc<Pattern>,
    text: Arc<str>,
    at: usize,
    cache: Option<regex_automata::hybrid::regex::Cache>,
    context: Context,
}

impl Matches {
    /// `start` counts characters from 1.
    fn new(a: &[Value], options: Options, start: i64, context: &Context) -> Result<Self> {
        let text = Arc::clone(a[0].text()?);
        let pattern = for_extracting(&text, a[1].text()?, options)?;
        let is_past_end = start > 1 && start - 1 > text.chars().count() as i64;
        let at = if is_past_end { usize::MAX } else { byte_offset(&text, start - 1) };
        Ok(Self { pattern, text, at, cache: None, context: context.clone() })
    }

    /// The whole match, and the spans of it and its groups.
    fn find_next(&mut self) -> Result<Option<(Range<usize>, Spans)>> {
        let Self { pattern, text, at, cache, context } = self;
        if *at > text.len() {
            return Ok(None);
        }
        let spans = pattern.searcher.captures_at(text, *at, cache, context)?.unwrap_or_default();
        let Some(whole) = spans.first().cloned().flatten() else { return Ok(None) };
        let width = text[whole.end..].chars().next().map_or(1, char::len_utf8);
        *at = whole.end + if whole.is_empty() { width } else { 0 };
        Ok(Some((whole, spans)))
    }
}

impl Iterator for Matches {
    type Item = Result<(Range<usize>, Spans)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.find_next().inspect_err(|_| self.at = usize::MAX).transpose()
    }
}

/// The flags are the last of the optional arguments.
fn options(optional: &[Value]) -> Result<Options> {
    match optional.last() {
        Some(Value::Text(flags)) => Options::parse(flags),
        _ => Ok(Options::default()),
    }
}

fn options_without_global(optional: &[Value]) -> Result<Options> {
    let options = options(optional)?;
    if options.is_global {
        let message = "this function does not support the \"global\" option";
        let hint = "Leave out the g. To get a row for each match, use regexp_matches.";
        return Err(Refusal::new(SqlState::INVALID_PARAMETER, message, hint));
    }
    Ok(options)
}

fn number(argument: Option<&Value>, name: &str, least: i64) -> Result<Option<i64>> {
    match argument {
        Some(&Value::Int(number)) if number < least => {
            let message = format!("invalid value for parameter \"{name}\": {number}");
            Err(Refusal::new(
                SqlState::INVALID_PARAMETER,
                message,
                format!("Give {least} or more."),
            ))
        }
        Some(&Value::Int(number)) => Ok(Some(number)),
        _ => Ok(None),
    }
}

fn test(a: &[Value], options: Options, context: &Context) -> Result<bool> {
    let text: &str = a[0].text()?;
    for_matching(text, a[1].text()?, options)?.searcher.is_match(text, context)
}

pub fn is_match(a: &[Value], flags: &str, context: &Context) -> Result<bool> {
    test(a, Options::parse(flags)?, context)
}

pub fn like(a: &[Value], context: &Context) -> Result<Value> {
    test(a, options_without_global(&a[2..])?, context).map(Value::Bool)
}

/// The groups, or the whole match if the pattern has none.
fn groups(text: &str, spans: Spans) -> impl Iterator<Item = Value> {
    let skipped = usize::from(spans.len() > 1);
    spans.into_iter().skip(skipped).map(move |span| Value::from(span.map(|span| &text[span])))
}

pub fn substring(a: &[Value], context: &Context) -> Result<Value> {
    let text = a[0].text()?;
    let found = Matches::new(a, Options::default(), 1, context)?.find_next()?;
    Ok(found.and_then(|(_, spans)| groups(text, spans).next()).unwrap_or_default())
}

pub fn first_match(a: &[Value], context: &Context) -> Result<Value> {
    match Matches::new(a, options_without_global(&a[2..])?, 1, context)?.find_next()? {
        Some((_, spans)) => collect_array(groups(a[0].text()?, spans)),
        None => Ok(Value::Null),
    }
}

pub fn matches(a: &[Value], context: &Context) -> Result<Values> {
    let text = Arc::clone(a[0].text()?);
    let options = options(&a[2..])?;
    let found =
        Matches::new(a, options, 1, context)?.take(if options.is_global { usize::MAX } else { 1 });
    Ok(Box::new(found.map(move |found| collect_array(groups(&text, found?.1)))))
}

pub fn count(a: &[Value], context: &Context) -> Result<Value> {
    let start = number(a.get(2), "start", 1)?.unwrap_or(1);
    let found = Matches::new(a, options_without_global(&a[2..])?, start, context)?;
    found.process_results(|found| Value::Int(found.count() as i64))
}

pub fn nth_match(a: &[Value], context: &Context) -> Result<Value> {
    let start = number(a.get(2), "start", 1)?.unwrap_or(1);
    let nth = number(a.get(3), "n", 1)?.unwrap_or(1);
    let group = number(a.get(5), "subexpr", 0)?.unwrap_or(0) as usize;
    let options = options_without_global(a.get(4..5).unwrap_or_default())?;
    let found = Matches::new(a, options, start, context)?;
    let Some((_, spans)) = found.process_results(|mut found| found.nth(nth as usize - 1))? else {
        return Ok(Value::Null);
    };
    // In a pattern without groups, the first group is the whole match.
    let span = spans.get(if spans.len() == 1 && group == 1 { 0 } else { group });
    let text = a[0].text()?;
    Ok(span.cloned().flatten().map(|span| &text[span]).into())
}

pub fn replace(a: &[Value], context: &Context) -> Result<Value> {
    let (text, replacement): (&str, &str) = (a[0].text()?, a[2].text()?);
    let start = number(a.get(3), "start", 1)?.unwrap_or(1);
    let nth = number(a.get(4), "n", 0)?;
    let options = options(&a[3..])?;
    let (skipped, taken) = match nth.unwrap_or(i64::from(!options.is_global)) {
        0 => (0, usize::MAX),
        nth => (nth as usize - 1, 1),
    };
    let mut out = String::new();
    let mut copied = 0;
    let found = Matches::new(a, options, start, context)?;
    for (index, found) in found.take(taken.saturating_add(skipped)).enumerate() {
        let (whole, spans) = found?;
        if index < skipped {
            continue;
        }
        append(&mut out, &text[copied..whole.start])?;
        expand(replacement, text, &spans, &mut out)?;
        copied = whole.end;
    }
    append(&mut out, &text[copied..])?;
    Ok(out.into())
}

/// Appends the replacement, in which `\1` to `\9` are the groups and `\&` is the whole match.
fn expand(mut replacement: &str, text: &str, spans: &Spans, out: &mut String) -> Result<()> {
    let group =
        |index: u8| spans.get(usize::from(index)).cloned().flatten().map_or("", |span| &text[span]);
    while let Some((before, after)) = replacement.split_once('\\') {
        let (meaning, length) = match after.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            other => ("\\", usize::from(other == Some(b'\\'))),
        };
        append(out, before)?;
        append(out, meaning)?;
        replacement = &after[length..];
    }
    append(out, replacement)
}

/// The text between the matches.
fn pieces(
    a: &[Value],
    context: &Context,
) -> Result<impl Iterator<Item = Result<Value>> + Send + use<>> {
    let text = Arc::clone(a[0].text()?);
    let end = text.len();
    let mut last_end = 0;
    let mut from = 0;
    let found =
        Matches::new(a, options_without_global(&a[2..])?, 1, context)?.map_ok(|(whole, _)| whole);
    // An empty match splits nothing at either end of the text, or right after another match.
    let separators = found.filter_ok(move |whole| {
        let previous_end = std::mem::replace(&mut last_end, whole.end);
        whole.start < end && whole.end > previous_end
    });
    Ok(separators.chain(std::iter::once(Ok(end..end))).map_ok(move |separator| {
        let start = std::mem::replace(&mut from, separator.end);
        Value::from(&text[start..separator.start])
    }))
}

pub fn split(a: &[Value], context: &Context) -> Result<Value> {
    pieces(a, context)?.process_results(|pieces| collect_array(pieces))?
}

pub fn split_to_rows(a: &[Value], context: &Context) -> Result<Values> {
    Ok(Box::new(pieces(a, context)?))
}
