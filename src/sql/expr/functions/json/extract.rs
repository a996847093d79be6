//! Takes one part out of a document, in a pass over its text that builds no tree.

use super::{JSON, JSONB, TEXT, TEXTS, document, parse_index, part, position};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, binary, strict};
use crate::sql::refusal::Result;
use crate::sql::value::json::{Kind, check_depth, elements, is_string_of, members};
use crate::sql::value::{Type, Value};

pub static FUNCTIONS: &[Function] = &[
    binary("->", &[JSON, TEXT], JSON, by_key::<false, false>),
    binary("->", &[JSONB, TEXT], JSONB, by_key::<true, false>),
    binary("->>", &[JSON, TEXT], TEXT, by_key::<false, true>),
    binary("->>", &[JSONB, TEXT], TEXT, by_key::<true, true>),
    strict("->", &[JSON, Type::INT4], JSON, by_index::<false, false>),
    strict("->", &[JSONB, Type::INT4], JSONB, by_index::<true, false>),
    strict("->>", &[JSON, Type::INT4], TEXT, by_index::<false, true>),
    strict("->>", &[JSONB, Type::INT4], TEXT, by_index::<true, true>),
    strict("#>", &[JSON, TEXTS], JSON, by_path::<false, false>),
    strict("#>", &[JSONB, TEXTS], JSONB, by_path::<true, false>),
    strict("#>>", &[JSON, TEXTS], TEXT, by_path::<false, true>),
    strict("#>>", &[JSONB, TEXTS], TEXT, by_path::<true, true>),
    // The first step is declared apart, since a call needs at least one.
    strict("json_extract_path", &[JSON, TEXT, TEXT], JSON, by_steps::<false, false>).variadic(),
    strict("jsonb_extract_path", &[JSONB, TEXT, TEXT], JSONB, by_steps::<true, false>).variadic(),
    strict("json_extract_path_text", &[JSON, TEXT, TEXT], TEXT, by_steps::<false, true>).variadic(),
    strict("jsonb_extract_path_text", &[JSONB, TEXT, TEXT], TEXT, by_steps::<true, true>)
        .variadic(),
    strict("json_typeof", &[JSON], TEXT, type_of),
    strict("jsonb_typeof", &[JSONB], TEXT, type_of),
];

fn type_of(a: &[Value], _: &Context) -> Result<Value> {
    Ok(Kind::of(a[0].text()?).name().into())
}

pub(super) fn values_of<'a>(object: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    members(object).filter(move |member| is_string_of(member.0, key)).map(|member| member.1)
}

fn element(array: &str, index: i64) -> Option<&str> {
    elements(array).nth(position(index, || elements(array).count())?)
}

fn by_key<const IS_JSONB: bool, const AS_TEXT: bool>(json: &Value, key: &Value) -> Result<Value> {
    let json = document(json)?;
    let found = match Kind::of(json) {
        Kind::Object => values_of(json, key.text()?).last(),
        _ => None,
    };
    found.map_or(Ok(Value::Null), part::<IS_JSONB, AS_TEXT>)
}

fn by_index<const IS_JSONB: bool, const AS_TEXT: bool>(a: &[Value], _: &Context) -> Result<Value> {
    let (json, index) = (document(&a[0])?, a[1].int()?);
    let found = match Kind::of(json) {
        Kind::Array => element(json, index),
        Kind::Object => None,
        // PostgreSQL stores a jsonb scalar as an array of one, and here that shows.
        _ => (IS_JSONB && matches!(index, 0 | -1)).then_some(json),
    };
    found.map_or(Ok(Value::Null), part::<IS_JSONB, AS_TEXT>)
}

fn by_path<const IS_JSONB: bool, const AS_TEXT: bool>(a: &[Value], _: &Context) -> Result<Value> {
    follow::<IS_JSONB, AS_TEXT>(&a[0], a[1].array()?)
}

fn by_steps<const IS_JSONB: bool, const AS_TEXT: bool>(a: &[Value], _: &Context) -> Result<Value> {
    follow::<IS_JSONB, AS_TEXT>(&a[0], &a[1..])
}

fn follow<const IS_JSONB: bool, const AS_TEXT: bool>(
    json: &Value,
    path: &[Value],
) -> Result<Value> {
    if path.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let found = descend::<IS_JSONB>(document(json)?, path, 0)?;
    found.map_or(Ok(Value::Null), part::<IS_JSONB, AS_TEXT>)
}

fn descend<'a, const IS_JSONB: bool>(
    json: &'a str,
    path: &[Value],
    depth: usize,
) -> Result<Option<&'a str>> {
    let Some(step) = path.get(depth) else { return Ok(Some(json)) };
    check_depth(depth)?;
    let step: &str = step.text()?;
    let next = match Kind::of(json) {
        Kind::Array => parse_index(step).and_then(|index| element(json, index)),
        Kind::Object if IS_JSONB => values_of(json, step).last(),
        // json keeps duplicate keys, and the last one under which the whole path exists wins.
        Kind::Object => {
            let mut found = None;
            for value in values_of(json, step) {
                found = descend::<IS_JSONB>(value, path, depth + 1)?.or(found);
            }
            return Ok(found);
        }
        _ => None,
    };
    next.map_or(Ok(None), |value| descend::<IS_JSONB>(value, path, depth + 1))
}
