//! JSON strings and their escapes.
//!
//! A decoded string is bytes: UTF-8, in which half a surrogate pair takes three bytes as well.

use std::borrow::Cow;

const SURROGATE_BYTES: usize = 3;

#[inline]
fn without_quotes(quoted: &str) -> &str {
    quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or("")
}

/// Reads `\uXXXX` from the front.
fn code_unit(text: &str) -> Option<u32> {
    u32::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
}

/// The code point of the escape at the front, and how long the escape is.
fn read_escape(text: &str) -> (u32, usize) {
    if let Some(unit) = code_unit(text) {
        return match (unit, text.get(6..).and_then(code_unit)) {
            (0xd800..=0xdbff, Some(low @ 0xdc00..=0xdfff)) => {
                (0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00), 12)
            }
            _ => (unit, 6),
        };
    }
    let byte = match text.as_bytes().get(1).copied().unwrap_or(b'\\') {
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        other => other,
    };
    (u32::from(byte), 2)
}

/// Passes the decoded bytes to `take`: the plain stretches and the escapes, by turns.
fn decode_pieces(mut rest: &str, mut take: impl FnMut(&[u8])) {
    while let Some(at) = rest.find('\\') {
        take(&rest.as_bytes()[..at]);
        let (code, length) = read_escape(&rest[at..]);
        match char::from_u32(code) {
            Some(character) => take(character.encode_utf8(&mut [0; 4]).as_bytes()),
            None => take(&[0xed, 0x80 | ((code >> 6) & 0x3f) as u8, 0x80 | (code & 0x3f) as u8]),
        }
        rest = rest.get(at + length..).unwrap_or("");
    }
    take(rest.as_bytes());
}

/// The bytes that a JSON string stands for. It is borrowed unless it has escapes.
pub fn decode(quoted: &str) -> Cow<'_, [u8]> {
    let inner = without_quotes(quoted);
    if !inner.contains('\\') {
        return Cow::Borrowed(inner.as_bytes());
    }
    let mut bytes = Vec::with_capacity(inner.len());
    decode_pieces(inner, |piece| bytes.extend_from_slice(piece));
    Cow::Owned(bytes)
}

/// Whether a JSON string stands for this text. Allocates nothing.
#[inline]
pub fn is_string_of(quoted: &str, text: &str) -> bool {
    let inner = without_quotes(quoted);
    // Up to its first escape, a string is what it stands for.
    let same = inner.bytes().zip(text.bytes()).take_while(|&(a, b)| a == b && a != b'\\').count();
    if inner.as_bytes().get(same) != Some(&b'\\') {
        return same == inner.len() && same == text.len();
    }
    is_escaped_form_of(inner, text)
}

#[cold]
fn is_escaped_form_of(inner: &str, text: &str) -> bool {
    let mut rest = Some(text.as_bytes());
    decode_pieces(inner, |piece| rest = rest.and_then(|rest| rest.strip_prefix(piece)));
    rest.is_some_and(|rest| rest.is_empty())
}

/// A decoded string as SQL's text, which cannot hold a zero byte or half a surrogate pair. Each
/// becomes U+FFFD, since a refusal would fail every search that passes over the job.
pub fn to_text(mut decoded: &[u8]) -> String {
    let mut text = String::with_capacity(decoded.len());
    while let Some(chunk) = decoded.utf8_chunks().next() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.push(char::REPLACEMENT_CHARACTER);
        }
        decoded = decoded.get(chunk.valid().len() + SURROGATE_BYTES..).unwrap_or_default();
    }
    if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }
}

/// The text that a JSON string stands for.
pub fn unquote(quoted: &str) -> Cow<'_, str> {
    match decode(quoted) {
        Cow::Borrowed(_) => Cow::Borrowed(without_quotes(quoted)),
        Cow::Owned(bytes) => Cow::Owned(to_text(&bytes)),
    }
}

/// Appends the text as a JSON string.
pub fn write_string(text: &str, out: &mut String) {
    out.push('"');
    write_escaped(text, out);
    out.push('"');
}

/// The reverse of [`decode`]. What is not UTF-8 is half a surrogate pair, and is escaped again.
pub(super) fn write_decoded(mut rest: &[u8], out: &mut String) {
    out.push('"');
    while let Err(error) = str::from_utf8(rest) {
        let (valid, after) = rest.split_at(error.valid_up_to());
        write_escaped(str::from_utf8(valid).unwrap_or(""), out);
        if let &[_, high, low, ..] = after {
            let unit = 0xd000 | (u32::from(high & 0x3f) << 6) | u32::from(low & 0x3f);
            out.push_str(&format!("\\u{unit:04x}"));
        }
        rest = after.get(SURROGATE_BYTES..).unwrap_or(&[]);
    }
    write_escaped(str::from_utf8(rest).unwrap_or(""), out);
    out.push('"');
}

fn write_escaped(mut rest: &str, out: &mut String) {
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, 0..=0x1f | b'"' | b'\\')) {
        out.push_str(&rest[..at]);
        match rest.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            8 => out.push_str("\\b"),
            12 => out.push_str("\\f"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            other => out.push_str(&format!("\\u{other:04x}")),
        }
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
}
