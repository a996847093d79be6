//! Sets of characters, as PostgreSQL's "C.UTF-8" locale has them.

use super::{invalid, unsupported};
use crate::sql::expr::functions::text::case::{lower, upper};
use crate::sql::refusal::Result;

/// Each character of a range is looked up to find its other case.
const MAX_FOLDED_RANGE: u32 = 2000;

/// A summary of a set of characters, for asking whether two sets overlap. It is exact for ASCII,
/// and may be too large beyond it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct CharMask {
    ascii: u128,
    has_others: bool,
}

impl CharMask {
    pub fn union(self, other: Self) -> Self {
        Self { ascii: self.ascii | other.ascii, has_others: self.has_others || other.has_others }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.ascii & other.ascii != 0 || (self.has_others && other.has_others)
    }
}

/// A set of characters, such as `[a-z]`, `\d` or a single letter.
#[derive(Clone, Default, PartialEq)]
pub struct Class {
    /// What goes between the brackets, in the regex crate's syntax.
    pub members: String,
    pub mask: CharMask,
}

impl Class {
    pub fn range(first: char, last: char, ignores_case: bool) -> Result<Self> {
        if first > last {
            return Err(invalid("invalid character range"));
        }
        let mut class = Self::default();
        class.add_range(first, last);
        if ignores_case {
            if u32::from(last) - u32::from(first) > MAX_FOLDED_RANGE {
                return Err(unsupported("ignoring case in so wide a range"));
            }
            let others = (first..=last).flat_map(|c| [lower(c), upper(c)]);
            for other in others {
                if !(first..=last).contains(&other) {
                    class.add_range(other, other);
                }
            }
        }
        Ok(class)
    }

    /// A POSIX class, such as the `alpha` of `[[:alpha:]]`.
    pub fn named(name: &str, ignores_case: bool) -> Result<Self> {
        let name = if ignores_case && matches!(name, "lower" | "upper") { "alpha" } else { name };
        let (members, has_others, has_ascii): (&str, bool, fn(&u8) -> bool) = match name {
            "digit" => ("0-9", false, u8::is_ascii_digit),
            "xdigit" => ("0-9a-fA-F", false, u8::is_ascii_hexdigit),
            "ascii" => (r"\x00-\x7f", false, u8::is_ascii),
            "blank" => (r"\t\x20", false, |byte| matches!(*byte, b'\t' | b' ')),
            "cntrl" => (r"\x00-\x1f\x7f-\x9f", true, u8::is_ascii_control),
            "alpha" => (r"\p{Alphabetic}[\d--0-9]", true, u8::is_ascii_alphabetic),
            "alnum" => (r"\p{Alphabetic}\d", true, u8::is_ascii_alphanumeric),
            "word" => {
                (r"\p{Alphabetic}\d_", true, |byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            }
            "space" => {
                (r"[\s--[\x85\xa0\u2007\u202f]]", true, |byte| matches!(*byte, 9..=13 | b' '))
            }
            "lower" => (r"\p{Lowercase}\u01c5\u01c8\u01cb\u01f2", true, u8::is_ascii_lowercase),
            "upper" => (r"\p{Uppercase}\p{Lt}", true, u8::is_ascii_uppercase),
            "print" => (r"[^\p{Cc}\p{Cn}\p{Zl}\p{Zp}]", true, |byte| matches!(*byte, b' '..=b'~')),
            "graph" => (r"[^\p{Cc}\p{Cn}\s]\xa0\u2007\u202f", true, u8::is_ascii_graphic),
            "punct" => (
                r"[^\p{Cc}\p{Cn}\s\p{Alphabetic}\d]\xa0\u2007\u202f",
                true,
                u8::is_ascii_punctuation,
            ),
            _ => return Err(invalid("invalid character class")),
        };
        let ascii =
            (0..128_u8).filter(has_ascii).fold(0_u128, |bits, byte| bits | (1_u128 << byte));
        Ok(Self { members: members.to_owned(), mask: CharMask { ascii, has_others } })
    }

    pub fn add_range(&mut self, first: char, last: char) {
        let (first, last) = (u32::from(first), u32::from(last));
        self.members.push_str(&format!(r"\x{{{first:x}}}-\x{{{last:x}}}"));
        for code in first..=last.min(127) {
            self.mask.ascii |= 1_u128 << code;
        }
        self.mask.has_others |= last > 127;
    }

    pub fn add(&mut self, other: &Self) {
        self.members.push_str(&other.members);
        self.mask = self.mask.union(other.mask);
    }

    pub fn negated(&self) -> Self {
        let mask = CharMask { ascii: !self.mask.ascii, has_others: true };
        Self { members: format!("[^{}]", self.members), mask }
    }
}
