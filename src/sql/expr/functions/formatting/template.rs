//! Splits a template for dates and times into its patterns and its plain text.

use crate::sql::refusal::{Refusal, Result};

const MAX_TEMPLATE_BYTES: usize = 1 << 16;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Each comes before any that is its prefix.
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2",
    "FF3", "FF4", "FF5", "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY", "IY",
    "I", "J", "MI", "MM", "MONTH", "MON", "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS", "SSSS",
    "SS", "TZH", "TZM", "TZ", "US", "WW", "W", "Y,YYY", "YYYY", "YYY", "YY", "Y",
];

/// How a pattern is spelled, which its output follows: `MON` gives `JAN`, and `Mon` gives `Jan`.
#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Upper,
    Lower,
    Title,
}

impl Case {
    /// `word` is in title case already, if it has one.
    pub fn apply(self, word: &str) -> String {
        match self {
            Self::Upper => word.to_ascii_uppercase(),
            Self::Lower => word.to_ascii_lowercase(),
            Self::Title => word.to_owned(),
        }
    }
}

/// A field of a template, such as `DD`, with its modifiers.
#[derive(Clone, Copy)]
pub struct Pattern {
    /// In upper case.
    pub key: &'static str,
    pub case: Case,
    /// `FM`.
    pub is_unpadded: bool,
    /// `TH` or `th`.
    pub ordinal: Option<Case>,
}

/// A pattern, or one character of plain text.
#[derive(Clone, Copy)]
pub enum Piece {
    Pattern(Pattern),
    /// A space or a punctuation mark outside quotes.
    Separator(char),
    Literal(char),
}

pub fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}

pub fn is_separator(c: char) -> bool {
    is_space(c) || c.is_ascii_punctuation()
}

/// Takes `word` from the front, if it is there all in one case.
fn take(rest: &mut &str, word: &str) -> Option<Case> {
    let (front, after) = rest.split_at_checked(word.len())?;
    let case = match front {
        _ if front == word => Case::Upper,
        _ if !front.eq_ignore_ascii_case(word) => return None,
        "Day" | "Dy" | "Month" | "Mon" => Case::Title,
        _ if front.bytes().any(|byte| byte.is_ascii_uppercase()) => return None,
        _ => Case::Lower,
    };
    *rest = after;
    Some(case)
}

fn next(rest: &mut &str) -> Option<char> {
    let first = rest.chars().next()?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

pub fn parse(mut rest: &str) -> Result<Vec<Piece>> {
    if rest.len() > MAX_TEMPLATE_BYTES {
        return Err(Refusal::too_large("a template", rest.len(), MAX_TEMPLATE_BYTES));
    }
    let modifier = |name: &str| {
        let hint = "Leave it out, or put it in double quotes if it is plain text.";
        Refusal::unsupported(format!("the template modifier {name}"), hint)
    };
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        if take(&mut rest, "TM").is_some() {
            return Err(modifier("TM"));
        }
        let is_unpadded = take(&mut rest, "FM").is_some();
        if let Some((key, case)) = KEYS.iter().find_map(|&key| Some((key, take(&mut rest, key)?))) {
            if rest.starts_with("SP") {
                return Err(modifier("SP"));
            }
            let ordinal = take(&mut rest, "TH");
            pieces.push(Piece::Pattern(Pattern { key, case, is_unpadded, ordinal }));
            continue;
        }
        match next(&mut rest) {
            Some('"') => {
                while let Some(c) = next(&mut rest).filter(|&c| c != '"') {
                    let escaped = if c == '\\' { next(&mut rest) } else { None };
                    pieces.push(Piece::Literal(escaped.unwrap_or(c)));
                }
            }
            Some('\\') if rest.starts_with('"') => {
                rest = &rest[1..];
                pieces.push(Piece::Separator('"'));
            }
            Some(c) if is_separator(c) => pieces.push(Piece::Separator(c)),
            Some(c) => pieces.push(Piece::Literal(c)),
            None => {}
        }
    }
    Ok(pieces)
}
