//! The order of jsonb values: null, strings, numbers, booleans, arrays, then objects.

use super::{Node, number};
use crate::sql::refusal::Result;
use crate::sql::value::order::write_integer_key;

/// Appends bytes that sort and compare as the jsonb does. No key is the start of another.
pub fn write_key(json: &str, out: &mut Vec<u8>) -> Result<()> {
    match Node::parse(json)? {
        // PostgreSQL puts an empty array below every scalar, but only at the top level.
        Node::Array(items) if items.is_empty() => out.push(0),
        node => node.write_key(out),
    }
    Ok(())
}

impl Node<'_> {
    /// The key of a value that lies within another.
    pub fn write_key(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(1),
            Self::String(bytes) => {
                out.push(2);
                write_string_key(bytes, out);
            }
            Self::Number(text) => {
                out.push(3);
                number::write_key(text, out);
            }
            Self::Boolean(flag) => out.extend([4, u8::from(*flag)]),
            Self::Array(items) => {
                out.push(5);
                write_integer_key(items.len() as i64, out);
                for item in items {
                    item.write_key(out);
                }
            }
            Self::Object(members) => {
                out.push(6);
                write_integer_key(members.len() as i64, out);
                for (key, value) in members {
                    write_string_key(key, out);
                    value.write_key(out);
                }
            }
        }
    }
}

/// The same as a text's key, for bytes that may hold half a surrogate pair.
fn write_string_key(decoded: &[u8], out: &mut Vec<u8>) {
    out.extend(decoded.iter().map(|byte| byte + 1));
    out.push(0);
}
