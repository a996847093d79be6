//! A `bytea`, which is held as its text in hex, such as `\x6869`. That sorts as the bytes do.

use super::invalid;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Type, Value, check_size};

pub fn of(bytes: &[u8]) -> Result<Value> {
    check_size(2 * bytes.len())?;
    Ok(format!(r"\x{}", hex::encode(bytes)).into())
}

/// Reads either of the two text forms.
pub fn bytes(text: &str) -> Result<Vec<u8>> {
    text.strip_prefix(r"\x").map_or_else(|| from_escapes(text), from_hex)
}

pub fn from_hex(text: &str) -> Result<Vec<u8>> {
    hex::decode(text.split_ascii_whitespace().collect::<String>()).map_err(|cause| {
        let message = format!("invalid hexadecimal data: {cause}");
        Refusal::new(SqlState::INVALID_PARAMETER, message, "Give two hex digits for each byte.")
    })
}

/// A backslash comes before another, or before three octal digits.
pub fn from_escapes(text: &str) -> Result<Vec<u8>> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), 4)
            }
            [b'\\', ..] => return Err(invalid(text, Type::BYTEA, r"'\x6869'")),
            [other, ..] => (other, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
