//! Makes a changed copy of a document.

use super::{
    JSON, JSONB, TEXT, TEXTS, invalid, keys, parse_index, position, printed, tree, wrong_kind,
};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, check_size, strict};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::json::{Member, Node, Scanner, find_member, unquote, write_string};
use crate::sql::value::{Type, Value};
use std::borrow::Cow;
use std::collections::HashSet;

pub static FUNCTIONS: &[Function] = &[
    strict("||", &[JSONB, JSONB], JSONB, concatenate),
    strict("-", &[JSONB, TEXT], JSONB, |a, _| delete_keys(&a[0], vec![a[1].text()?.as_bytes()])),
    strict("-", &[JSONB, TEXTS], JSONB, |a, _| delete_keys(&a[0], keys(&a[1])?)),
    strict("-", &[JSONB, Type::INT4], JSONB, delete_index),
    strict("#-", &[JSONB, TEXTS], JSONB, |a, _| edit(a, Edit::Delete)),
    strict("jsonb_set", &[JSONB, TEXTS, JSONB], JSONB, set),
    strict("jsonb_set", &[JSONB, TEXTS, JSONB, Type::BOOL], JSONB, set),
    strict("jsonb_insert", &[JSONB, TEXTS, JSONB], JSONB, insert),
    strict("jsonb_insert", &[JSONB, TEXTS, JSONB, Type::BOOL], JSONB, insert),
    strict("jsonb_pretty", &[JSONB], TEXT, |a, _| printed(&tree(&a[0])?, Some(0))),
    strict("json_strip_nulls", &[JSON], JSON, strip_text),
    strict("jsonb_strip_nulls", &[JSONB], JSONB, |a, _| {
        let mut node = tree(&a[0])?;
        strip_tree(&mut node);
        printed(&node, None)
    }),
];

fn concatenate(a: &[Value], _: &Context) -> Result<Value> {
    let joined = match (tree(&a[0])?, tree(&a[1])?) {
        (Node::Object(mut left), Node::Object(right)) => {
            left.extend(right);
            Node::object(left)
        }
        (left, right) => Node::Array([left, right].into_iter().flat_map(into_items).collect()),
    };
    printed(&joined, None)
}

fn into_items(node: Node<'_>) -> Vec<Node<'_>> {
    match node {
        Node::Array(items) => items,
        other => vec![other],
    }
}

fn delete_keys(json: &Value, keys: Vec<&[u8]>) -> Result<Value> {
    let keys: HashSet<&[u8]> = keys.into_iter().collect();
    let mut node = tree(json)?;
    match &mut node {
        Node::Object(members) => members.retain(|(key, _)| !keys.contains(&key[..])),
        Node::Array(items) => {
            items.retain(|item| !matches!(item, Node::String(text) if keys.contains(&text[..])));
        }
        _ => return Err(wrong_kind("cannot delete from scalar")),
    }
    printed(&node, None)
}

fn delete_index(a: &[Value], _: &Context) -> Result<Value> {
    let mut node = tree(&a[0])?;
    match &mut node {
        Node::Array(items) => {
            if let Some(at) = position(a[1].int()?, || items.len()).filter(|&at| at < items.len()) {
                items.remove(at);
            }
        }
        Node::Object(_) => return Err(wrong_kind("cannot delete from object using integer index")),
        _ => return Err(wrong_kind("cannot delete from scalar")),
    }
    printed(&node, None)
}

/// What happens at the end of a path.
enum Edit<'a> {
    Delete,
    /// Only if something is there.
    Replace(Node<'a>),
    Set(Node<'a>),
    Insert {
        value: Node<'a>,
        is_after: bool,
    },
}

fn set(a: &[Value], _: &Context) -> Result<Value> {
    let value = tree(&a[2])?;
    let creates = a.get(3).map_or(Ok(true), Value::bool)?;
    edit(a, if creates { Edit::Set(value) } else { Edit::Replace(value) })
}

fn insert(a: &[Value], _: &Context) -> Result<Value> {
    let is_after = a.get(3).map_or(Ok(false), Value::bool)?;
    edit(a, Edit::Insert { value: tree(&a[2])?, is_after })
}

/// The first two arguments are the document and the path.
fn edit<'a>(a: &'a [Value], change: Edit<'a>) -> Result<Value> {
    let mut root = tree(&a[0])?;
    let is_empty = match &root {
        Node::Array(items) => items.is_empty(),
        Node::Object(members) => members.is_empty(),
        _ if matches!(change, Edit::Delete) => {
            return Err(wrong_kind("cannot delete path in scalar"));
        }
        _ => return Err(wrong_kind("cannot set path in scalar")),
    };
    // With nothing to change, PostgreSQL does not even check the path.
    if !(is_empty && matches!(change, Edit::Delete | Edit::Replace(_))) {
        descend(&mut root, a[1].array()?, 0, change)?;
    }
    printed(&root, None)
}

/// Follows the path from `depth` on, and makes the change at its end. A dead end changes nothing.
fn descend<'a>(
    node: &mut Node<'a>,
    path: &'a [Value],
    depth: usize,
    change: Edit<'a>,
) -> Result<()> {
    let Some(step) = path.get(depth) else { return Ok(()) };
    let number = depth + 1;
    if step.is_null() {
        let message = format!("path element at position {number} is null");
        let hint = "Give a key or an index for every step of the path.";
        return Err(Refusal::new(SqlState::NULL_NOT_ALLOWED, message, hint));
    }
    let step: &'a str = step.text()?;
    let is_last = number == path.len();
    let child = match node {
        Node::Object(members) => {
            if is_last {
                return edit_object(members, step, change);
            }
            let Ok(at) = find_member(members, step.as_bytes()) else { return Ok(()) };
            members.get_mut(at).map(|member| &mut member.1)
        }
        Node::Array(items) => {
            let index = parse_index(step).ok_or_else(|| not_an_index(step, number))?;
            let at = position(index, || items.len());
            if is_last {
                edit_array(items, at, change);
                return Ok(());
            }
            let Some(at) = at else { return Ok(()) };
            items.get_mut(at)
        }
        _ => None,
    };
    let Some(child) = child else { return Ok(()) };
    descend(child, path, number, change)
}

fn not_an_index(step: &str, number: usize) -> Refusal {
    let message = format!("path element at position {number} is not an integer: {}", quoted(step));
    let hint = "This step leads into an array. Give an index, counting from 0.";
    Refusal::new(SqlState::INVALID_TEXT, message, hint)
}

fn edit_object<'a>(members: &mut Vec<Member<'a>>, key: &'a str, change: Edit<'a>) -> Result<()> {
    match (find_member(members, key.as_bytes()), change) {
        (Ok(at), Edit::Delete) => {
            members.remove(at);
        }
        (Ok(at), Edit::Replace(value) | Edit::Set(value)) => members[at].1 = value,
        (Ok(_), Edit::Insert { .. }) => {
            return Err(invalid("cannot replace existing key", "Use jsonb_set to replace it."));
        }
        (Err(at), Edit::Set(value) | Edit::Insert { value, .. }) => {
            members.insert(at, (Cow::Borrowed(key.as_bytes()), value));
        }
        (Err(_), Edit::Delete | Edit::Replace(_)) => {}
    }
    Ok(())
}

/// A value for a place beyond either end goes to that end.
fn edit_array<'a>(items: &mut Vec<Node<'a>>, at: Option<usize>, change: Edit<'a>) {
    let length = items.len();
    match (at.filter(|&at| at < length), change) {
        (Some(at), Edit::Delete) => {
            items.remove(at);
        }
        (Some(at), Edit::Replace(value) | Edit::Set(value)) => items[at] = value,
        (Some(at), Edit::Insert { value, is_after }) => {
            items.insert(at + usize::from(is_after), value)
        }
        (None, Edit::Set(value) | Edit::Insert { value, .. }) => {
            items.insert(if at.is_some() { length } else { 0 }, value);
        }
        (None, Edit::Delete | Edit::Replace(_)) => {}
    }
}

fn strip_tree(node: &mut Node<'_>) {
    match node {
        Node::Array(items) => {
            for item in items {
                strip_tree(item);
            }
        }
        Node::Object(members) => {
            members.retain(|(_, value)| !matches!(value, Node::Null));
            for (_, value) in members {
                strip_tree(value);
            }
        }
        _ => {}
    }
}

/// Keeps the keys' order and the numbers' spelling, but not the space or the choice of escapes.
fn strip_text(a: &[Value], _: &Context) -> Result<Value> {
    let mut scanner = Scanner::new(a[0].text()?);
    let mut out = String::new();
    while let Some(token) = scanner.token() {
        let text = if token.starts_with('"') { Some(unquote(token)) } else { None };
        let after_colon = scanner.rest().strip_prefix(':');
        if after_colon.is_some_and(|value| value.trim_ascii_start().starts_with('n')) {
            scanner.token();
            continue;
        }
        if !(out.is_empty() || out.ends_with(['{', '[', ':']) || matches!(token, "}" | "]")) {
            out.push(',');
        }
        match text {
            Some(text) => write_string(&text, &mut out),
            None => out.push_str(token),
        }
        if after_colon.is_some() {
            out.push(':');
        }
    }
    check_size(out.len())?;
    Ok(out.into())
}
