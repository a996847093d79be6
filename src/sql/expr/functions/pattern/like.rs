//! The patterns of the SQL standard: LIKE is matched here, and SIMILAR TO is translated.

use crate::sql::expr::Context;
use crate::sql::expr::functions::check_size;
use crate::sql::expr::functions::text::case::lower;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;

const INVALID_ESCAPE: SqlState = SqlState("22025");
const INVALID_ESCAPE_USE: SqlState = SqlState("2200C");

/// Matching can take the product of the two lengths.
const MAX_STEPS: usize = 1 << 29;
const STEPS_PER_CHECK: usize = 1 << 16;

pub fn like(a: &[Value], context: &Context) -> Result<bool> {
    is_like(a[0].text()?, a[1].text()?, context)
}

pub fn ilike(a: &[Value], context: &Context) -> Result<bool> {
    is_like(&folded(a[0].text()?), &folded(a[1].text()?), context)
}

fn folded(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(lower).collect() }
}

/// Walks the text and the pattern together. On a mismatch it goes back to the last `%`, and lets
/// that take one more character.
fn is_like(text: &str, pattern: &str, context: &Context) -> Result<bool> {
    // The commonest pattern is a search for fixed text, which takes linear time.
    let inner = pattern.strip_prefix('%').and_then(|rest| rest.strip_suffix('%'));
    if let Some(fixed) = inner.filter(|inner| !inner.contains(['%', '_', '\\'])) {
        return Ok(text.contains(fixed));
    }
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Only the latest `%` ever needs to take more, since it can take all that earlier ones could.
    let mut retry = None;
    let mut follows_percent = false;
    for step in 0..MAX_STEPS {
        if step % STEPS_PER_CHECK == 0 {
            context.check_alive()?;
        }
        let fits = match pattern.next() {
            Some('%') => {
                follows_percent |= !text.as_str().is_empty();
                retry = Some((text.clone(), pattern.clone()));
                continue;
            }
            None if follows_percent || text.as_str().is_empty() => return Ok(true),
            None => false,
            Some('\\') if follows_percent && pattern.as_str().is_empty() => {
                return Err(dangling_escape());
            }
            Some(wanted) => {
                let Some(found) = text.next() else { return Ok(false) };
                match wanted {
                    '_' => continue,
                    '\\' => pattern.next().ok_or_else(dangling_escape)? == found,
                    _ => wanted == found,
                }
            }
        };
        follows_percent = false;
        if !fits {
            let Some((text_after, pattern_after)) = &mut retry else { return Ok(false) };
            text_after.next();
            (text, pattern) = (text_after.clone(), pattern_after.clone());
        }
    }
    let hint = "Use a shorter pattern, or strpos() to look for fixed text.";
    Err(Refusal::new(SqlState::LIMIT_EXCEEDED, "LIKE pattern takes too long to match", hint))
}

fn dangling_escape() -> Refusal {
    let message = "LIKE pattern must not end with escape character";
    Refusal::new(INVALID_ESCAPE, message, "Write the escape character twice to match it.")
}

fn escape_character(a: &[Value]) -> Result<Option<char>> {
    let Some(escape) = a.get(1) else { return Ok(Some('\\')) };
    let mut characters = escape.text()?.chars();
    let first = characters.next();
    if characters.next().is_some() {
        let hint = "Escape string must be empty or one character.";
        return Err(Refusal::new(INVALID_ESCAPE, "invalid escape string", hint));
    }
    Ok(first)
}

/// Rewrites a LIKE pattern so that its escape character is the backslash.
pub fn with_backslashes(a: &[Value]) -> Result<Value> {
    let escape = escape_character(a)?;
    let mut out = String::new();
    let mut is_escaped = false;
    for c in a[0].text()?.chars() {
        let is_escape = !is_escaped && Some(c) == escape;
        match c {
            _ if is_escape => out.push('\\'),
            '\\' if !is_escaped => out.push_str("\\\\"),
            _ => out.push(c),
        }
        is_escaped = is_escape;
        check_size(out.len())?;
    }
    Ok(out.into())
}

/// Rewrites a SIMILAR TO pattern as a regular expression: `a%(b|c)` is `^(?:a.*(?:b|c))$`.
pub fn similar_as_regex(a: &[Value]) -> Result<Value> {
    let escape = escape_character(a)?;
    let mut characters = a[0].text()?.chars();
    // Two escaped double quotes mark the part that `substring` returns, which becomes a group.
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    // A `]` closes a bracket only after its first member.
    let mut depth = 0_usize;
    let mut has_member = false;
    let mut is_past_first = false;
    let mut out = String::from("^(?:");
    while let Some(c) = characters.next() {
        match c {
            _ if Some(c) == escape => match characters.next() {
                Some('"') if depth == 0 => {
                    out.push_str(separators.next().ok_or_else(extra_separator)?)
                }
                Some(escaped) => {
                    out.extend(['\\', escaped]);
                    has_member = true;
                }
                None => {}
            },
            _ if depth > 0 => {
                if c == '\\' {
                    out.push('\\');
                }
                out.push(c);
                depth = depth + usize::from(c == '[') - usize::from(c == ']' && has_member);
                has_member |= c != '^' || is_past_first;
                is_past_first = true;
            }
            '[' => {
                out.push(c);
                (depth, has_member, is_past_first) = (1, false, false);
            }
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '\\' | '.' | '^' | '$' => out.extend(['\\', c]),
            _ => out.push(c),
        }
        check_size(out.len())?;
    }
    Ok((out + ")$").into())
}

fn extra_separator() -> Refusal {
    let message =
        "SQL regular expression may not contain more than two escape-double-quote separators";
    Refusal::new(
        INVALID_ESCAPE_USE,
        message,
        "Mark only the start and the end of the part to return.",
    )
}
