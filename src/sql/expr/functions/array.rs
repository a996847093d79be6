//! The functions and operators of arrays, which have one dimension and count from 1.

use super::text::{append, append_shown, collect_array};
use super::{Function, Values, set, strict, typed};
use crate::sql::expr::Context;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Type, Value};
use std::collections::HashSet;

const ELEMENT: Type = Type::ELEMENT;
const ARRAY: Type = Type::ELEMENT.array();
const INT4: Type = Type::INT4;

pub static FUNCTIONS: &[Function] = &[
    typed("width_bucket", &[ELEMENT, ARRAY], INT4, |a, types, _| bucket(a, types[0])),
    typed("||", &[ARRAY, ARRAY], ARRAY, |a, _, _| concatenate(a)),
    typed("||", &[ARRAY, ELEMENT], ARRAY, |a, _, _| chain(items(&a[0]), &a[1..])),
    typed("||", &[ELEMENT, ARRAY], ARRAY, |a, _, _| chain(&a[..1], items(&a[1]))),
    typed("array_cat", &[ARRAY, ARRAY], ARRAY, |a, _, _| concatenate(a)),
    typed("array_append", &[ARRAY, ELEMENT], ARRAY, |a, _, _| chain(items(&a[0]), &a[1..])),
    typed("array_prepend", &[ELEMENT, ARRAY], ARRAY, |a, _, _| chain(&a[..1], items(&a[1]))),
    typed("@>", &[ARRAY, ARRAY], Type::BOOL, |a, types, _| contains(&a[0], &a[1], types[0])),
    typed("<@", &[ARRAY, ARRAY], Type::BOOL, |a, types, _| contains(&a[1], &a[0], types[0])),
    typed("&&", &[ARRAY, ARRAY], Type::BOOL, |a, types, _| {
        Ok(count_found(&a[0], &a[1], types[0])?.map(|found| found > 0).into())
    }),
    strict("array_length", &[ARRAY, INT4], INT4, |a, _| Ok(length(a)?.into())),
    strict("array_upper", &[ARRAY, INT4], INT4, |a, _| Ok(length(a)?.into())),
    strict("array_lower", &[ARRAY, INT4], INT4, |a, _| Ok(length(a)?.map(|_| 1_i64).into())),
    strict("array_ndims", &[ARRAY], INT4, |a, _| Ok(a[0].array()?.first().map(|_| 1_i64).into())),
    strict("cardinality", &[ARRAY], INT4, |a, _| Ok(Value::Int(a[0].array()?.len() as i64))),
    typed("array_position", &[ARRAY, ELEMENT], INT4, |a, types, _| position(a, types[0])),
    typed("array_position", &[ARRAY, ELEMENT, INT4], INT4, |a, types, _| position(a, types[0])),
    typed("array_remove", &[ARRAY, ELEMENT], ARRAY, |a, types, _| replace(a, types[0])),
    typed("array_replace", &[ARRAY, ELEMENT, ELEMENT], ARRAY, |a, types, _| replace(a, types[0])),
    typed("array_to_string", &[ARRAY, Type::TEXT], Type::TEXT, join),
    typed("array_to_string", &[ARRAY, Type::TEXT, Type::TEXT], Type::TEXT, join),
    set("unnest", &[ARRAY], ELEMENT, |a, _| unnest(a)),
    set("generate_subscripts", &[ARRAY, INT4], INT4, |a, _| subscripts(a)),
    set("generate_subscripts", &[ARRAY, INT4, Type::BOOL], INT4, |a, _| subscripts(a)),
    strict("array_lower", &[Type::INT2VECTOR, INT4], INT4, |a, _| {
        Ok(last_of_vector(a)?.map(|_| 0_i64).into())
    }),
    strict("array_lower", &[Type::OIDVECTOR, INT4], INT4, |a, _| {
        Ok(last_of_vector(a)?.map(|_| 0_i64).into())
    }),
    strict("array_upper", &[Type::INT2VECTOR, INT4], INT4, |a, _| Ok(last_of_vector(a)?.into())),
    strict("array_upper", &[Type::OIDVECTOR, INT4], INT4, |a, _| Ok(last_of_vector(a)?.into())),
    set("generate_subscripts", &[Type::INT2VECTOR, INT4], INT4, |a, _| vector_subscripts(a)),
    set("generate_subscripts", &[Type::OIDVECTOR, INT4], INT4, |a, _| vector_subscripts(a)),
    typed("num_nulls", &[Type::ANY, Type::ANY], INT4, |a, _, _| {
        Ok(Value::Int(a.iter().filter(|value| value.is_null()).count() as i64))
    })
    .variadic(),
    typed("num_nonnulls", &[Type::ANY, Type::ANY], INT4, |a, _, _| {
        Ok(Value::Int(a.iter().filter_map(Value::non_null).count() as i64))
    })
    .variadic(),
];

/// A NULL array has none.
fn items(array: &Value) -> &[Value] {
    match array {
        Value::Array(items) => items,
        _ => &[],
    }
}

fn chain(first: &[Value], second: &[Value]) -> Result<Value> {
    collect_array(first.iter().chain(second).cloned())
}

fn concatenate(a: &[Value]) -> Result<Value> {
    if a.iter().all(Value::is_null) { Ok(Value::Null) } else { chain(items(&a[0]), items(&a[1])) }
}

/// An empty array has no dimension to measure.
fn length(a: &[Value]) -> Result<Option<i64>> {
    let length = a[0].array()?.len() as i64;
    Ok((a[1].int()? == 1 && length > 0).then_some(length))
}

fn comparable_element(array: Type) -> Result<Type> {
    let ty = array.element();
    let hint = "Cast the elements to text or jsonb.";
    match ty {
        _ if ty.is_comparable() => Ok(ty),
        Type::RECORD => Err(Refusal::unsupported("searching an array of rows", hint)),
        _ => {
            let message = format!("could not identify an equality operator for type {ty}");
            Err(Refusal::new(SqlState::UNDEFINED_FUNCTION, message, hint))
        }
    }
}

/// How many of `sought` are in `array`. A NULL element is never found.
fn count_found(array: &Value, sought: &Value, ty: Type) -> Result<Option<usize>> {
    if array.is_null() || sought.is_null() {
        return Ok(None);
    }
    let ty = comparable_element(ty)?;
    let present = items(array).iter().filter_map(Value::non_null);
    let keys = present.map(|item| item.key(ty)).collect::<Result<HashSet<_>>>()?;
    let mut found = 0;
    for item in items(sought) {
        found += usize::from(keys.contains(&item.key(ty)?));
    }
    Ok(Some(found))
}

fn contains(array: &Value, sought: &Value, ty: Type) -> Result<Value> {
    Ok(count_found(array, sought, ty)?.map(|found| found == items(sought).len()).into())
}

fn position(a: &[Value], ty: Type) -> Result<Value> {
    let array = items(&a[0]);
    if array.is_empty() || (a[1].is_null() && !array.iter().any(Value::is_null)) {
        return Ok(Value::Null);
    }
    if a.get(2).is_some_and(Value::is_null) {
        let (message, hint) = ("initial position must not be null", "Leave it out to start at 1.");
        return Err(Refusal::new(SqlState::NULL_NOT_ALLOWED, message, hint));
    }
    let ty = comparable_element(ty)?;
    let start = a.get(2).map_or(Ok(1), Value::int)?;
    let sought = a[1].key(ty)?;
    for (position, item) in (1_i64..).zip(array) {
        if position >= start && item.key(ty)? == sought {
            return Ok(Value::Int(position));
        }
    }
    Ok(Value::Null)
}

/// Without a third argument, what is found is removed.
fn replace(a: &[Value], ty: Type) -> Result<Value> {
    if items(&a[0]).is_empty() {
        return Ok(a[0].clone());
    }
    let ty = comparable_element(ty)?;
    let sought = a[1].key(ty)?;
    let mut kept = Vec::new();
    for item in items(&a[0]) {
        if item.key(ty)? != sought {
            kept.push(item);
        } else if let Some(replacement) = a.get(2) {
            kept.push(replacement);
        }
    }
    collect_array(kept.into_iter().cloned())
}

fn join(a: &[Value], types: &[Type], cx: &Context) -> Result<Value> {
    let (Value::Array(array), Value::Text(separator)) = (&a[0], &a[1]) else {
        return Ok(Value::Null);
    };
    let for_null = a.get(2).and_then(Value::non_null).map(|text| (text, Type::TEXT));
    let shown = array
        .iter()
        .filter_map(|item| item.non_null().map(|item| (item, types[0].element())).or(for_null));
    let mut out = String::new();
    for (index, (item, ty)) in shown.enumerate() {
        if index > 0 {
            append(&mut out, separator)?;
        }
        append_shown(&mut out, item, ty, cx)?;
    }
    Ok(out.into())
}

fn unnest(a: &[Value]) -> Result<Values> {
    let array = a[0].clone();
    Ok(Box::new((0..items(&array).len()).map(move |index| Ok(items(&array)[index].clone()))))
}

fn subscripts(a: &[Value]) -> Result<Values> {
    let last = length(a)?.unwrap_or(0);
    let is_reversed = a.get(2).map_or(Ok(false), Value::bool)?;
    Ok(Box::new(
        (1..=last).map(move |n| Ok(Value::Int(if is_reversed { last + 1 - n } else { n }))),
    ))
}

/// A vector of the catalog counts from 0.
fn last_of_vector(a: &[Value]) -> Result<Option<i64>> {
    Ok((a[1].int()? == 1).then_some(a[0].array()?.len() as i64 - 1))
}

fn vector_subscripts(a: &[Value]) -> Result<Values> {
    Ok(Box::new((0..=last_of_vector(a)?.unwrap_or(-1)).map(|n| Ok(Value::Int(n)))))
}

/// How many of the thresholds, which must be in order, the value has reached.
fn bucket(a: &[Value], ty: Type) -> Result<Value> {
    if a.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let thresholds = a[1].array()?;
    if thresholds.iter().any(Value::is_null) {
        let message = "thresholds array must not contain NULLs";
        return Err(Refusal::new(SqlState("22004"), message, "Remove them with array_remove."));
    }
    let (mut low, mut high) = (0, thresholds.len());
    while low < high {
        let middle = low.midpoint(high);
        if a[0].compare(&thresholds[middle], ty)?.is_lt() {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Ok(Value::Int(low as i64))
}
