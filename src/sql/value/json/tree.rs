//! A jsonb as a tree, for the work that needs its keys in order, and the text that it prints as.

use super::string::{decode, write_decoded};
use super::{Kind, Scanner, check_depth, number};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::check_size;
use std::borrow::Cow;

/// A decoded key, and its value.
pub type Member<'a> = (Cow<'a, [u8]>, Node<'a>);

/// A parsed JSON value, which borrows from its text where it can.
#[derive(Debug)]
pub enum Node<'a> {
    Null,
    String(Cow<'a, [u8]>),
    /// As it was written.
    Number(&'a str),
    Boolean(bool),
    Array(Vec<Node<'a>>),
    /// Each key comes once, in order of length and then of bytes.
    Object(Vec<Member<'a>>),
}

/// Where the key is, or else where it belongs.
pub fn find_member(members: &[Member<'_>], key: &[u8]) -> std::result::Result<usize, usize> {
    members.binary_search_by(|(other, _)| key_order(other).cmp(&key_order(key)))
}

fn key_order(key: &[u8]) -> (usize, &[u8]) {
    (key.len(), key)
}

impl<'a> Node<'a> {
    pub fn parse(json: &'a str) -> Result<Self> {
        Self::read(&mut Scanner::new(json), 0)?.ok_or_else(|| Refusal::internal("JSON is empty"))
    }

    /// `None` at the end of a container.
    fn read(scanner: &mut Scanner<'a>, depth: usize) -> Result<Option<Self>> {
        let Some(token) = scanner.token().filter(|token| !matches!(*token, "]" | "}")) else {
            return Ok(None);
        };
        check_depth(depth)?;
        Ok(Some(match Kind::of(token) {
            Kind::Null => Self::Null,
            Kind::String => Self::String(decode(token)),
            Kind::Number => Self::Number(token),
            Kind::Boolean => Self::Boolean(token == "true"),
            Kind::Array => {
                let mut items = Vec::new();
                while let Some(item) = Self::read(scanner, depth + 1)? {
                    items.push(item);
                }
                Self::Array(items)
            }
            Kind::Object => {
                let mut members = Vec::new();
                while let Some(key) = scanner.value() {
                    if let Some(node) = Self::read(scanner, depth + 1)? {
                        members.push((decode(key), node));
                    }
                }
                Self::object(members)
            }
        }))
    }

    /// Of members with the same key, the last one stays.
    pub fn object(mut members: Vec<Member<'a>>) -> Self {
        // The sort is stable, and `dedup_by` keeps the first.
        members.reverse();
        members.sort_by(|a, b| key_order(&a.0).cmp(&key_order(&b.0)));
        members.dedup_by(|a, b| a.0 == b.0);
        Self::Object(members)
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// Writes one line, or with an `indent` in levels, a line for each element and member.
    pub fn write(&self, indent: Option<usize>, out: &mut String) -> Result<()> {
        let inner = indent.map(|levels| levels + 1);
        match self {
            Self::Null => out.push_str("null"),
            Self::String(bytes) => write_decoded(bytes, out),
            Self::Number(text) => number::write(text, out),
            Self::Boolean(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Self::Array(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    separate(index > 0, inner, out);
                    item.write(inner, out)?;
                }
                separate(false, indent, out);
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (index, (key, value)) in members.iter().enumerate() {
                    separate(index > 0, inner, out);
                    write_decoded(key, out);
                    out.push_str(": ");
                    value.write(inner, out)?;
                }
                separate(false, indent, out);
                out.push('}');
            }
        }
        // Checked as it grows, since the 8 bytes of 1e100000 print as 100,001.
        check_size(out.len())
    }
}

fn separate(has_comma: bool, indent: Option<usize>, out: &mut String) {
    match indent {
        Some(levels) => {
            out.push_str(if has_comma { ",\n" } else { "\n" });
            out.extend(std::iter::repeat_n("    ", levels));
        }
        None if has_comma => out.push_str(", "),
        None => {}
    }
}
