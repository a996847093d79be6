//! Whether a jsonb holds a key, or contains another.

use super::extract::values_of;
use super::{JSONB, TEXT, TEXTS, keys};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, binary, strict};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::json::{
    Kind, Member, Node, decode, elements, find_member, is_string_of, members,
};
use crate::sql::value::{Type, Value};
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;
use std::collections::HashSet;

pub static FUNCTIONS: &[Function] = &[
    binary("@>", &[JSONB, JSONB], Type::BOOL, |whole, part| contains(whole.text()?, part.text()?)),
    binary("<@", &[JSONB, JSONB], Type::BOOL, |part, whole| contains(whole.text()?, part.text()?)),
    strict("?", &[JSONB, TEXT], Type::BOOL, exists),
    strict("?|", &[JSONB, TEXTS], Type::BOOL, exists_any),
    strict("?&", &[JSONB, TEXTS], Type::BOOL, exists_all),
    strict("jsonb_exists", &[JSONB, TEXT], Type::BOOL, exists),
    strict("jsonb_exists_any", &[JSONB, TEXTS], Type::BOOL, exists_any),
    strict("jsonb_exists_all", &[JSONB, TEXTS], Type::BOOL, exists_all),
];

/// Whether `test` holds for an object's key, a string in an array, or a string on its own.
fn any_key<'a>(json: &'a str, mut test: impl FnMut(&'a str) -> bool) -> bool {
    match Kind::of(json) {
        Kind::Object => members(json).any(|(key, _)| test(key)),
        Kind::Array => elements(json).any(|item| item.starts_with('"') && test(item)),
        Kind::String => test(json.trim_ascii()),
        _ => false,
    }
}

fn key_set(json: &str) -> HashSet<Cow<'_, [u8]>> {
    let mut set = HashSet::new();
    any_key(json, |key| {
        set.insert(decode(key));
        false
    });
    set
}

fn exists(a: &[Value], _: &Context) -> Result<Value> {
    let wanted: &str = a[1].text()?;
    Ok(any_key(a[0].text()?, |key| is_string_of(key, wanted)).into())
}

fn exists_any(a: &[Value], _: &Context) -> Result<Value> {
    let present = key_set(a[0].text()?);
    Ok(keys(&a[1])?.into_iter().any(|key| present.contains(key)).into())
}

fn exists_all(a: &[Value], _: &Context) -> Result<Value> {
    let present = key_set(a[0].text()?);
    Ok(keys(&a[1])?.into_iter().all(|key| present.contains(key)).into())
}

/// Whether one member of `part` shows that `whole` does not contain it. A search rejects most
/// payloads so, and builds no tree for them. The last member is one that no duplicate replaces.
fn plainly_lacks(whole: &str, part: &str) -> bool {
    if [whole, part].map(Kind::of) != [Kind::Object; 2] {
        return false;
    }
    let Some((key, wanted)) = members(part).last() else { return false };
    if key.contains('\\') {
        return false;
    }
    let Some(found) = values_of(whole, &key[1..key.len() - 1]).last() else { return true };
    found != wanted && has_one_spelling(wanted) && has_one_spelling(found)
}

/// Whether a value equals another such only if their texts are the same.
fn has_one_spelling(value: &str) -> bool {
    match Kind::of(value) {
        // JSON has no leading zeros.
        Kind::Number => value.bytes().all(|byte| byte.is_ascii_digit()),
        Kind::String => !value.contains('\\'),
        Kind::Null | Kind::Boolean => true,
        Kind::Array | Kind::Object => false,
    }
}

pub fn contains(whole: &str, part: &str) -> Result<Value> {
    if plainly_lacks(whole, part) {
        return Ok(false.into());
    }
    let mut search = Search { steps_left: SPARE_STEPS + 16 * (whole.len() + part.len()) };
    let part = Node::parse(part)?;
    if let (Kind::Object, Node::Object(wanted)) = (Kind::of(whole), &part) {
        return search.has_members(whole, wanted).map(Value::Bool);
    }
    let whole = Node::parse(whole)?;
    // Only at the top level does an array contain a bare scalar.
    let is_bare = matches!(whole, Node::Array(_)) && part.is_scalar();
    let part = if is_bare { Node::Array(vec![part]) } else { part };
    search.contains(&whole, &part).map(Value::Bool)
}

/// Enough to try each of a thousand small objects against each of another thousand.
const SPARE_STEPS: usize = 50_000_000;

/// The containers in two arrays can only be tried pair by pair, so the work has a bound.
struct Search {
    steps_left: usize,
}

impl Search {
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or_else(|| {
            let hint = "Look for fewer objects or arrays at a time.";
            Refusal::new(SqlState::LIMIT_EXCEEDED, "jsonb containment takes too many steps", hint)
        })?;
        Ok(())
    }

    fn key(&mut self, scalar: &Node<'_>) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        scalar.write_key(&mut key);
        self.spend(if let Node::Number(text) = scalar { 8 + text.len() } else { key.len() })?;
        Ok(key)
    }

    /// Parses only the members that are wanted, as a search passes over most of a payload.
    fn has_members(&mut self, object: &str, wanted: &[Member<'_>]) -> Result<bool> {
        let mut found: SmallVec<[_; 4]> = smallvec![None; wanted.len()];
        for (key, value) in members(object) {
            if let Ok(at) = find_member(wanted, &decode(key)) {
                found[at] = Some(value);
            }
        }
        for (value, (_, part)) in found.into_iter().zip(wanted) {
            let Some(value) = value else { return Ok(false) };
            if !self.contains(&Node::parse(value)?, part)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn contains(&mut self, whole: &Node<'_>, part: &Node<'_>) -> Result<bool> {
        self.spend(1)?;
        match (whole, part) {
            (Node::Object(present), Node::Object(wanted)) => {
                for (key, value) in wanted {
                    self.spend(key.len())?;
                    let Ok(at) = find_member(present, key) else { return Ok(false) };
                    if !self.contains(&present[at].1, value)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            (Node::Array(present), Node::Array(wanted)) => self.contains_all(present, wanted),
            (Node::String(one), Node::String(other)) => {
                self.spend(other.len()).map(|()| one == other)
            }
            (Node::Number(one), Node::Number(other))
                if has_one_spelling(one) && has_one_spelling(other) =>
            {
                self.spend(one.len() + other.len()).map(|()| one == other)
            }
            _ if whole.is_scalar() && part.is_scalar() => Ok(self.key(whole)? == self.key(part)?),
            _ => Ok(false),
        }
    }

    fn contains_all(&mut self, present: &[Node<'_>], wanted: &[Node<'_>]) -> Result<bool> {
        self.spend(present.len())?;
        let (mut scalars, mut containers) = (HashSet::new(), Vec::new());
        for item in present {
            if item.is_scalar() {
                scalars.insert(self.key(item)?);
            } else {
                containers.push(item);
            }
        }
        for item in wanted {
            let is_found = if item.is_scalar() {
                scalars.contains(&self.key(item)?)
            } else {
                self.any_contains(&containers, item)?
            };
            if !is_found {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn any_contains(&mut self, candidates: &[&Node<'_>], part: &Node<'_>) -> Result<bool> {
        for candidate in candidates {
            if self.contains(candidate, part)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
