//! The functions and operators of json and jsonb.
//!
//! Code that serves both types takes `IS_JSONB`: json keeps the text as it was written, and jsonb
//! gives it in its output form.

mod build;
mod contain;
mod edit;
mod expand;
mod extract;
mod path;

pub use build::{json_agg, json_object_agg, jsonb_agg, jsonb_object_agg, row_to_record};
pub use contain::contains;

use super::Function;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::json::{Kind, Node, normalize, unquote};
use crate::sql::value::{Type, Value};

pub static FUNCTIONS: &[&[Function]] = &[
    build::FUNCTIONS,
    contain::FUNCTIONS,
    edit::FUNCTIONS,
    expand::FUNCTIONS,
    extract::FUNCTIONS,
    path::FUNCTIONS,
];

const JSON: Type = Type::JSON;
const JSONB: Type = Type::JSONB;
const TEXT: Type = Type::TEXT;
const TEXTS: Type = Type::TEXT.array();

/// An argument that is to be taken apart.
fn document(value: &Value) -> Result<&str> {
    Ok(value.text()?.trim_ascii())
}

/// A part of a document, as a result. `AS_TEXT` is the difference between `->>` and `->`.
fn part<const IS_JSONB: bool, const AS_TEXT: bool>(json: &str) -> Result<Value> {
    Ok(match Kind::of(json) {
        Kind::Null if AS_TEXT => Value::Null,
        Kind::String if AS_TEXT => Value::from(&*unquote(json)),
        _ if IS_JSONB && !json.bytes().all(|byte| byte.is_ascii_digit()) => normalize(json)?.into(),
        _ => json.into(),
    })
}

fn tree(value: &Value) -> Result<Node<'_>> {
    Node::parse(value.text()?)
}

fn printed(node: &Node<'_>, indent: Option<usize>) -> Result<Value> {
    let mut out = String::new();
    node.write(indent, &mut out)?;
    Ok(out.into())
}

/// The elements of a `text[]` that are not NULL.
fn keys(array: &Value) -> Result<Vec<&[u8]>> {
    let present = array.array()?.iter().filter(|key| !key.is_null());
    present.map(|key| key.text().map(|text| text.as_bytes())).collect()
}

/// A step of a path as an array's index. Space may come before it, but not after.
fn parse_index(step: &str) -> Option<i64> {
    let digits = step.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    digits.parse::<i32>().ok().map(i64::from)
}

/// A negative index counts from the end. `None` if it lies before the start.
fn position(index: i64, length: impl FnOnce() -> usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length() as i64 } else { index }).ok()
}

fn invalid(message: impl Into<String>, hint: &'static str) -> Refusal {
    Refusal::new(SqlState::INVALID_PARAMETER, message, hint)
}

fn wrong_kind(message: impl Into<String>) -> Refusal {
    invalid(message, "Check what the value is first, with jsonb_typeof or json_typeof.")
}
