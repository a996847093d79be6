//! Measuring text, searching it, and taking parts of it.

use crate::sql::expr::functions::{Function, check_size, strict, typed};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Type, Value};
use std::collections::HashSet;

const SUBSTRING_ERROR: SqlState = SqlState("22011");
const TEXT: Type = Type::TEXT;
const INT4: Type = Type::INT4;

pub static FUNCTIONS: &[Function] = &[
    strict("length", &[TEXT], INT4, |a, _| length(a)),
    strict("char_length", &[TEXT], INT4, |a, _| length(a)),
    strict("character_length", &[TEXT], INT4, |a, _| length(a)),
    strict("octet_length", &[TEXT], INT4, |a, _| Ok(Value::Int(a[0].text()?.len() as i64))),
    // It counts the padding, which a cast to text would drop.
    strict("octet_length", &[Type::BPCHAR], INT4, |a, _| Ok(Value::Int(a[0].text()?.len() as i64))),
    strict("^@", &[TEXT, TEXT], Type::BOOL, |a, _| starts_with(a)),
    strict("starts_with", &[TEXT, TEXT], Type::BOOL, |a, _| starts_with(a)),
    strict("strpos", &[TEXT, TEXT], INT4, |a, _| {
        let (text, sought): (&str, &str) = (a[0].text()?, a[1].text()?);
        Ok(Value::Int(text.find(sought).map_or(0, |at| text[..at].chars().count() as i64 + 1)))
    }),
    strict("btrim", &[TEXT], TEXT, |a, _| trim(a, Ends::Both)),
    strict("btrim", &[TEXT, TEXT], TEXT, |a, _| trim(a, Ends::Both)),
    strict("ltrim", &[TEXT], TEXT, |a, _| trim(a, Ends::Left)),
    strict("ltrim", &[TEXT, TEXT], TEXT, |a, _| trim(a, Ends::Left)),
    strict("rtrim", &[TEXT], TEXT, |a, _| trim(a, Ends::Right)),
    strict("rtrim", &[TEXT, TEXT], TEXT, |a, _| trim(a, Ends::Right)),
    strict("left", &[TEXT, INT4], TEXT, |a, _| {
        let (text, count): (&str, i64) = (a[0].text()?, a[1].int()?);
        let kept = if count < 0 { text.chars().count() as i64 + count } else { count };
        Ok(text[..byte_offset(text, kept)].into())
    }),
    strict("right", &[TEXT, INT4], TEXT, |a, _| {
        let (text, count): (&str, i64) = (a[0].text()?, a[1].int()?);
        let skipped = if count < 0 { -count } else { text.chars().count() as i64 - count };
        Ok(text[byte_offset(text, skipped)..].into())
    }),
    strict("substr", &[TEXT, INT4], TEXT, |a, _| substring(a)),
    strict("substr", &[TEXT, INT4, INT4], TEXT, |a, _| substring(a)),
    strict("substring", &[TEXT, INT4], TEXT, |a, _| substring(a)),
    strict("substring", &[TEXT, INT4, INT4], TEXT, |a, _| substring(a)),
    strict("split_part", &[TEXT, TEXT, INT4], TEXT, |a, _| split_part(a)),
    typed("string_to_array", &[TEXT, TEXT], TEXT.array(), |a, _, _| split(a)),
    typed("string_to_array", &[TEXT, TEXT, TEXT], TEXT.array(), |a, _, _| split(a)),
];

enum Ends {
    Left,
    Right,
    Both,
}

/// Where the first so many characters end, kept within the text.
pub fn byte_offset(text: &str, characters: i64) -> usize {
    let characters = usize::try_from(characters).unwrap_or(0);
    text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at)
}

/// Builds an array, and stops as soon as it is too large.
pub fn collect_array(items: impl Iterator<Item = Value>) -> Result<Value> {
    let mut array = Vec::new();
    let mut bytes = 0;
    for item in items {
        bytes += item.weight_bytes();
        check_size(bytes)?;
        array.push(item);
    }
    Ok(array.into())
}

fn length(a: &[Value]) -> Result<Value> {
    Ok(Value::Int(a[0].text()?.chars().count() as i64))
}

fn starts_with(a: &[Value]) -> Result<Value> {
    let (text, prefix): (&str, &str) = (a[0].text()?, a[1].text()?);
    Ok(text.starts_with(prefix).into())
}

fn trim(a: &[Value], ends: Ends) -> Result<Value> {
    let listed: Option<HashSet<char>> =
        a.get(1).map(Value::text).transpose()?.map(|list| list.chars().collect());
    let is_trimmed = |c: char| listed.as_ref().map_or(c == ' ', |listed| listed.contains(&c));
    let text: &str = a[0].text()?;
    Ok(Value::from(match ends {
        Ends::Left => text.trim_start_matches(is_trimmed),
        Ends::Right => text.trim_end_matches(is_trimmed),
        Ends::Both => text.trim_matches(is_trimmed),
    }))
}

fn substring(a: &[Value]) -> Result<Value> {
    let (text, skipped): (&str, i64) = (a[0].text()?, a[1].int()? - 1);
    let rest = &text[byte_offset(text, skipped)..];
    match a.get(2).map(Value::int).transpose()? {
        None => Ok(rest.into()),
        Some(count) if count >= 0 => Ok(rest[..byte_offset(rest, count + skipped.min(0))].into()),
        Some(_) => {
            let hint = "Give a length of zero or more. left(text, -n) drops the last n characters.";
            Err(Refusal::new(SUBSTRING_ERROR, "negative substring length not allowed", hint))
        }
    }
}

fn split_part(a: &[Value]) -> Result<Value> {
    let (text, separator, field): (&str, &str, i64) = (a[0].text()?, a[1].text()?, a[2].int()?);
    if field == 0 {
        let hint = "Count from 1 for the first field, or from -1 for the last.";
        return Err(Refusal::new(
            SqlState::INVALID_PARAMETER,
            "field position must not be zero",
            hint,
        ));
    }
    if separator.is_empty() {
        return Ok(Value::from(if field.abs() == 1 { text } else { "" }));
    }
    // Separators can overlap, so they are found from the left even for a negative field.
    let index = if field > 0 { field - 1 } else { text.split(separator).count() as i64 + field };
    let part = usize::try_from(index).ok().and_then(|index| text.split(separator).nth(index));
    Ok(part.unwrap_or("").into())
}

fn split(a: &[Value]) -> Result<Value> {
    let Value::Text(text) = &a[0] else { return Ok(Value::Null) };
    let item = |part: &str| match a.get(2) {
        Some(Value::Text(null)) if **null == *part => Value::Null,
        _ => Value::from(part),
    };
    match &a[1] {
        _ if text.is_empty() => collect_array(std::iter::empty()),
        Value::Text(separator) if separator.is_empty() => {
            collect_array(std::iter::once(item(text)))
        }
        Value::Text(separator) => collect_array(text.split(&**separator).map(item)),
        _ => collect_array(text.split_inclusive(|_: char| true).map(item)),
    }
}
