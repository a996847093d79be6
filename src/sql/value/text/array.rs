//! Arrays of one dimension as text: `{a,"b c",NULL}`.

use super::Shown;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Style, Type, Value};
use std::fmt;

pub fn multidimensional() -> Refusal {
    Refusal::unsupported("an array of arrays", "Use an array of one dimension.")
}

pub fn parse(text: &str, parse_item: impl Fn(&str) -> Result<Value>) -> Result<Value> {
    let malformed = || {
        let message = format!("malformed array literal: {}", quoted(text));
        Refusal::new(
            SqlState::INVALID_TEXT,
            message,
            "Write an array as '{a,b}' or ARRAY['a', 'b'].",
        )
    };
    let inner = text.trim_ascii().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let mut rest = inner.ok_or_else(malformed)?.trim_ascii_start();
    if rest.starts_with('{') {
        return Err(multidimensional());
    }
    let mut items = Vec::new();
    while !rest.is_empty() {
        if !items.is_empty() {
            rest = rest.strip_prefix(',').ok_or_else(malformed)?.trim_ascii_start();
        }
        let (item, length) = read_item(rest).ok_or_else(malformed)?;
        let is_null = rest[..length].trim_ascii_end().eq_ignore_ascii_case("null");
        items.push(if is_null { Value::Null } else { parse_item(&item)? });
        rest = rest[length..].trim_ascii_start();
    }
    Ok(items.into())
}

/// The first item without its quotes and escapes, and how many bytes it took.
fn read_item(text: &str) -> Option<(String, usize)> {
    let is_quoted = text.starts_with('"');
    let mut chars = text.char_indices().skip(usize::from(is_quoted));
    let mut item = String::new();
    // Its length without the space at its end, which counts only if it is quoted or escaped.
    let mut kept = 0;
    let end = loop {
        match chars.next() {
            Some((_, '\\')) => item.push(chars.next()?.1),
            Some((at, '"')) if is_quoted => return Some((item, at + 1)),
            Some((_, other)) if is_quoted => item.push(other),
            None if is_quoted => return None,
            None => break text.len(),
            Some((at, ',')) => break at,
            Some((_, '"' | '{' | '}')) => return None,
            Some((_, space)) if space.is_ascii_whitespace() => {
                item.push(space);
                continue;
            }
            Some((_, other)) => item.push(other),
        }
        kept = item.len();
    };
    item.truncate(kept);
    (kept > 0).then_some((item, end))
}

pub fn write(items: &[Value], ty: Type, style: &Style, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str("{")?;
    for (index, value) in items.iter().enumerate() {
        f.write_str(if index > 0 { "," } else { "" })?;
        let item = Shown { value, ty, style }.to_string();
        let is_special = |c: char| c.is_ascii_whitespace() || "{},\"\\".contains(c);
        let looks_null = !value.is_null() && item.eq_ignore_ascii_case("null");
        if item.is_empty() || looks_null || item.contains(is_special) {
            write!(f, "\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""))?;
        } else {
            f.write_str(&item)?;
        }
    }
    f.write_str("}")
}
