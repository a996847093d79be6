//! Counts an array's elements, and turns an array or an object into rows.

use super::{JSON, JSONB, TEXT, document, part, wrong_kind};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, Values, check_size, set, strict, table};
use crate::sql::refusal::Result;
use crate::sql::value::json::{Kind, decode, elements, members, to_text};
use crate::sql::value::{Type, Value};
use std::borrow::Cow;

pub static FUNCTIONS: &[Function] = &[
    strict("json_array_length", &[JSON], Type::INT4, length),
    strict("jsonb_array_length", &[JSONB], Type::INT4, length),
    set("json_object_keys", &[JSON], TEXT, object_keys::<false>),
    set("jsonb_object_keys", &[JSONB], TEXT, object_keys::<true>),
    table("json_array_elements", &[JSON], &[("value", JSON)], items::<false, false>),
    table("jsonb_array_elements", &[JSONB], &[("value", JSONB)], items::<true, false>),
    table("json_array_elements_text", &[JSON], &[("value", TEXT)], items::<false, true>),
    table("jsonb_array_elements_text", &[JSONB], &[("value", TEXT)], items::<true, true>),
    table("json_each", &[JSON], &[("key", TEXT), ("value", JSON)], each::<false, false>),
    table("jsonb_each", &[JSONB], &[("key", TEXT), ("value", JSONB)], each::<true, false>),
    table("json_each_text", &[JSON], &[("key", TEXT), ("value", TEXT)], each::<false, true>),
    table("jsonb_each_text", &[JSONB], &[("key", TEXT), ("value", TEXT)], each::<true, true>),
    // These two stand for `to_record`, or with `true`, for `to_recordset`.
    set("json_objects", &[JSON, Type::BOOL], JSON, objects),
    set("jsonb_objects", &[JSONB, Type::BOOL], JSONB, objects),
];

fn length(a: &[Value], _: &Context) -> Result<Value> {
    let json: &str = a[0].text()?;
    match Kind::of(json) {
        Kind::Array => Ok(Value::Int(elements(json).count() as i64)),
        Kind::Object => Err(wrong_kind("cannot get array length of a non-array")),
        _ => Err(wrong_kind("cannot get array length of a scalar")),
    }
}

/// Gathers the values at once, since a set cannot borrow from its arguments.
fn rows(values: impl Iterator<Item = Result<Value>>) -> Result<Values> {
    let mut rows: Vec<Result<Value>> = Vec::new();
    let mut bytes = 0;
    for value in values {
        let value = value?;
        // Only the texts count, so that a long array of small numbers passes.
        bytes += match &value {
            Value::Array(fields) => fields.iter().map(text_bytes).sum::<usize>(),
            other => text_bytes(other),
        };
        check_size(bytes)?;
        rows.push(Ok(value));
    }
    Ok(Box::new(rows.into_iter()))
}

fn text_bytes(value: &Value) -> usize {
    value.weight_bytes() - size_of::<Value>()
}

fn items<const IS_JSONB: bool, const AS_TEXT: bool>(a: &[Value], _: &Context) -> Result<Values> {
    let json = document(&a[0])?;
    match Kind::of(json) {
        Kind::Array => rows(elements(json).map(part::<IS_JSONB, AS_TEXT>)),
        Kind::Object => Err(wrong_kind("cannot extract elements from an object")),
        _ => Err(wrong_kind("cannot extract elements from a scalar")),
    }
}

fn objects(a: &[Value], _: &Context) -> Result<Values> {
    let json: &str = a[0].text()?;
    let object = |json: &str| match Kind::of(json) {
        Kind::Object => Ok(json.into()),
        _ => Err(wrong_kind("a record can only be made from an object")),
    };
    match (a[1].bool()?, Kind::of(json)) {
        (false, _) => rows(std::iter::once(object(json))),
        (true, Kind::Array) => rows(elements(json).map(object)),
        (true, _) => Err(wrong_kind("a set of records can only be made from an array")),
    }
}

type Pair<'a> = (Cow<'a, [u8]>, &'a str);

/// Decoded keys with their values, in the order that the type keeps them.
fn pairs<const IS_JSONB: bool>(value: &Value) -> Result<Vec<Pair<'_>>> {
    let json = document(value)?;
    if Kind::of(json) != Kind::Object {
        return Err(wrong_kind("cannot take the keys of a non-object"));
    }
    let mut pairs: Vec<_> = members(json).map(|(key, value)| (decode(key), value)).collect();
    if IS_JSONB {
        // Reversed, the last of equal keys comes first, and is the one that stays.
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.len().cmp(&b.0.len()).then_with(|| a.0.cmp(&b.0)));
        pairs.dedup_by(|a, b| a.0 == b.0);
    }
    Ok(pairs)
}

fn object_keys<const IS_JSONB: bool>(a: &[Value], _: &Context) -> Result<Values> {
    let pairs = pairs::<IS_JSONB>(&a[0])?;
    rows(pairs.iter().map(|(key, _)| Ok(Value::from(to_text(key)))))
}

fn each<const IS_JSONB: bool, const AS_TEXT: bool>(a: &[Value], _: &Context) -> Result<Values> {
    let pairs = pairs::<IS_JSONB>(&a[0])?;
    rows(pairs.iter().map(|(key, value)| -> Result<Value> {
        Ok(vec![Value::from(to_text(key)), part::<IS_JSONB, AS_TEXT>(value)?].into())
    }))
}
