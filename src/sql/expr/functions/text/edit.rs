//! Making new text out of text and numbers.

use super::byte_offset;
use crate::sql::expr::functions::{Function, check_size, strict};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::text::uuid;
use crate::sql::value::{Type, Value};
use std::collections::HashMap;

const TEXT: Type = Type::TEXT;
const INT4: Type = Type::INT4;

pub static FUNCTIONS: &[Function] = &[
    strict("||", &[TEXT, TEXT], TEXT, |a, _| {
        let (left, right): (&str, &str) = (a[0].text()?, a[1].text()?);
        check_size(left.len() + right.len())?;
        Ok([left, right].concat().into())
    }),
    strict("lpad", &[TEXT, INT4], TEXT, |a, _| pad(a, |text, padding| [padding, text].concat())),
    strict("lpad", &[TEXT, INT4, TEXT], TEXT, |a, _| {
        pad(a, |text, padding| [padding, text].concat())
    }),
    strict("rpad", &[TEXT, INT4], TEXT, |a, _| pad(a, |text, padding| [text, padding].concat())),
    strict("rpad", &[TEXT, INT4, TEXT], TEXT, |a, _| {
        pad(a, |text, padding| [text, padding].concat())
    }),
    strict("replace", &[TEXT, TEXT, TEXT], TEXT, |a, _| replace(a)),
    strict("translate", &[TEXT, TEXT, TEXT], TEXT, |a, _| translate(a)),
    strict("reverse", &[TEXT], TEXT, |a, _| {
        Ok(a[0].text()?.chars().rev().collect::<String>().into())
    }),
    strict("repeat", &[TEXT, INT4], TEXT, |a, _| {
        let (text, times) = (a[0].text()?, usize::try_from(a[1].int()?).unwrap_or(0));
        check_size(text.len().saturating_mul(times))?;
        Ok(text.repeat(times).into())
    }),
    strict("chr", &[INT4], TEXT, |a, _| character(a[0].int()?)),
    strict("ascii", &[TEXT], INT4, |a, _| {
        Ok(a[0].text()?.chars().next().map_or(0, u32::from).into())
    }),
    strict("md5", &[TEXT], TEXT, |a, _| {
        Ok(format!("{:x}", md5::compute(a[0].text()?.as_bytes())).into())
    }),
    strict("to_hex", &[INT4], TEXT, |a, _| Ok(format!("{:x}", a[0].int()? as i32).into())),
    strict("to_hex", &[Type::INT8], TEXT, |a, _| Ok(format!("{:x}", a[0].int()?).into())),
    strict("gen_random_uuid", &[], Type::UUID, |_, _| {
        // Six bits say that this is version 4 of the standard variant.
        let (fixed, marks): (u128, u128) = ((0xf << 76) | (0x3 << 62), (0x4 << 76) | (0x2 << 62));
        Ok(uuid((fastrand::u128(..) & !fixed) | marks))
    })
    .volatile(),
];

fn pad(a: &[Value], join: fn(&str, &str) -> String) -> Result<Value> {
    let (text, width): (&str, i64) = (a[0].text()?, a[1].int()?);
    let fill: &str = a.get(2).map(Value::text).transpose()?.map_or(" ", |fill| &**fill);
    let missing = usize::try_from(width - text.chars().count() as i64).unwrap_or(0);
    if missing == 0 || fill.is_empty() {
        return Ok(text[..byte_offset(text, width)].into());
    }
    let fill_length = fill.chars().count();
    let times = missing / fill_length;
    let tail = &fill[..byte_offset(fill, (missing % fill_length) as i64)];
    check_size(fill.len().saturating_mul(times).saturating_add(text.len() + tail.len()))?;
    Ok(join(text, &(fill.repeat(times) + tail)).into())
}

fn replace(a: &[Value]) -> Result<Value> {
    let (text, from, to): (&str, &str, &str) = (a[0].text()?, a[1].text()?, a[2].text()?);
    if from.is_empty() {
        return Ok(a[0].clone());
    }
    let count = text.matches(from).count();
    check_size(count.saturating_mul(to.len()).saturating_add(text.len() - count * from.len()))?;
    Ok(text.replace(from, to).into())
}

fn translate(a: &[Value]) -> Result<Value> {
    // A character with no replacement is deleted. Of one that is listed twice, the first counts.
    let mut table = HashMap::new();
    let mut replacements = a[2].text()?.chars();
    for from in a[1].text()?.chars() {
        table.entry(from).or_insert(replacements.next());
    }
    let translated = a[0].text()?.chars().filter_map(|c| table.get(&c).copied().unwrap_or(Some(c)));
    check_size(translated.clone().map(char::len_utf8).sum())?;
    Ok(translated.collect::<String>().into())
}

fn character(code: i64) -> Result<Value> {
    let found = u32::try_from(code).ok().and_then(char::from_u32).filter(|&c| c != '\0');
    found.map(|c| Value::from(c.to_string())).ok_or_else(|| {
        let state = if code < 0 { SqlState::INVALID_PARAMETER } else { SqlState::LIMIT_EXCEEDED };
        let message = format!("requested character not valid for encoding: {code}");
        Refusal::new(
            state,
            message,
            "Give a Unicode code point from 1 to 1114111 that is not a surrogate.",
        )
    })
}
