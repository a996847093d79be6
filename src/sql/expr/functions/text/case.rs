//! Letter case, changed one character for one as in PostgreSQL's "C.UTF-8" locale.

use crate::sql::expr::functions::{Function, check_size, strict};
use crate::sql::refusal::Result;
use crate::sql::value::{Type, Value};
use regex::Regex;
use std::sync::LazyLock;

pub static FUNCTIONS: &[Function] = &[
    strict("lower", &[Type::TEXT], Type::TEXT, |a, _| convert(a, lower)),
    strict("upper", &[Type::TEXT], Type::TEXT, |a, _| convert(a, upper)),
    strict("initcap", &[Type::TEXT], Type::TEXT, |a, _| {
        let mut is_in_word = false;
        convert(a, |c| {
            let changed = if is_in_word { lower(c) } else { upper(c) };
            is_in_word = c.is_alphabetic() || is_digit(c);
            changed
        })
    }),
];

fn convert(a: &[Value], change: impl FnMut(char) -> char) -> Result<Value> {
    let text: String = a[0].text()?.chars().map(change).collect();
    check_size(text.len())?;
    Ok(text.into())
}

pub fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub fn upper(c: char) -> char {
    // Greek letters with an iota below have a one-character capital besides their full one.
    let distance = match u32::from(c) {
        0x1f80..=0x1f87 | 0x1f90..=0x1f97 | 0x1fa0..=0x1fa7 => 8,
        0x1fb3 | 0x1fc3 | 0x1ff3 => 9,
        _ if c.to_uppercase().len() == 1 => return c.to_uppercase().next().unwrap_or(c),
        _ => 0,
    };
    char::from_u32(u32::from(c) + distance).unwrap_or(c)
}

/// `char::is_numeric` alone would take in fractions and superscripts.
fn is_digit(c: char) -> bool {
    static DIGIT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\d").ok());
    let is_decimal = |digit: &Regex| digit.is_match(c.encode_utf8(&mut [0; 4]));
    c.is_ascii_digit() || (c.is_numeric() && DIGIT.as_ref().is_some_and(is_decimal))
}
