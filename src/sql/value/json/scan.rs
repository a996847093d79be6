//! Steps through valid JSON without checking it, recursing or allocating.

/// What a JSON value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

impl Kind {
    pub fn of(json: &str) -> Self {
        match json.trim_ascii_start().as_bytes().first() {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'n') => Self::Null,
            _ => Self::Number,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::String => "string",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

/// Gives brackets and scalars as they are written. Commas and colons count as space.
#[derive(Clone, Debug)]
pub struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// Starts after a container's opening bracket.
    pub fn inside(json: &'a str) -> Self {
        Self { json, at: json.len() - json.trim_ascii_start().len() + 1 }
    }

    /// What is still unread, from its first character that is not white space.
    pub fn rest(&self) -> &'a str {
        self.json.get(self.at..).unwrap_or("").trim_ascii_start()
    }

    /// The next bracket or scalar.
    pub fn token(&mut self) -> Option<&'a str> {
        let first = self.skip_separators()?;
        let (bytes, start) = (self.json.as_bytes(), self.at);
        self.take(match first {
            b'"' => string_end(bytes, start),
            b'{' | b'[' | b'}' | b']' => start + 1,
            _ => word_end(bytes, start),
        })
    }

    /// The next whole value or key. `None` also steps over the end of a container.
    #[inline(always)]
    pub fn value(&mut self) -> Option<&'a str> {
        let first = self.skip_separators()?;
        let (bytes, start) = (self.json.as_bytes(), self.at);
        self.take(match first {
            b'"' => string_end(bytes, start),
            b'{' | b'[' => container_end(bytes, start),
            b'}' | b']' => {
                self.at += 1;
                return None;
            }
            _ => word_end(bytes, start),
        })
    }

    #[inline]
    fn skip_separators(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                0..=b' ' | b',' | b':' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn take(&mut self, end: usize) -> Option<&'a str> {
        let start = std::mem::replace(&mut self.at, end);
        self.json.get(start..end)
    }
}

/// The elements of an array.
pub fn elements(array: &str) -> impl Iterator<Item = &str> {
    let mut scanner = Scanner::inside(array);
    std::iter::from_fn(move || scanner.value())
}

/// The keys, still quoted, and the values of an object, duplicates included.
pub fn members(object: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut scanner = Scanner::inside(object);
    std::iter::from_fn(move || Some((scanner.value()?, scanner.value()?)))
}

#[inline]
fn word_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while !matches!(bytes.get(at).copied(), None | Some(0..=b' ' | b',' | b'}' | b']')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at += plain_length(bytes.get(at..).unwrap_or_default());
        match bytes.get(at) {
            Some(b'"') => return at + 1,
            Some(_) => at += 2,
            None => return bytes.len(),
        }
    }
}

/// How many bytes come before the first quote or backslash. Most strings are short, and for those
/// a look at a word or two is quicker than a call to `memchr`.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets is the top one of the first byte that equals `byte`.
    let marks = |word: u64, byte: u8| {
        let differences = word ^ (ONES * u64::from(byte));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    for (index, &word) in bytes.as_chunks().0.iter().take(2).enumerate() {
        let word = u64::from_le_bytes(word);
        let found = marks(word, b'"') | marks(word, b'\\');
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())
}

fn container_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start + 1, 1_usize);
    while depth > 0 {
        match bytes.get(at) {
            Some(b'"') => at = string_end(bytes, at) - 1,
            Some(b'{' | b'[') => depth += 1,
            Some(b'}' | b']') => depth -= 1,
            Some(_) => {}
            None => break,
        }
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_ends_at_its_quote_wherever_an_escape_is() {
        for (before, after) in itertools::iproduct!(0..20, 0..20) {
            for middle in ["", "\\\"", "\\\\", "é", "#]"] {
                let string = format!("\"{}{middle}{}\"", "a".repeat(before), "!".repeat(after));
                let array = format!("[{string},{string}]");
                assert_eq!(Vec::from_iter(elements(&array)), [&string, &string]);
            }
        }
    }
}
