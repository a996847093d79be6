//! The functions and operators that apply a `jsonpath`.
//!
//! Each takes a document and a path, and then perhaps an object of variables and `silent`. That
//! turns the errors that come of the document's shape into the end of the results.

mod walk;

use super::{JSONB, invalid};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, Values, check_size, set, strict};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::json::{Kind, normalize, path};
use crate::sql::value::{Type, Value};
use itertools::Itertools;
use walk::{Walk, is_suppressible};

const TWO: &[Type] = &[JSONB, Type::JSONPATH];
const THREE: &[Type] = &[JSONB, Type::JSONPATH, JSONB];
const FOUR: &[Type] = &[JSONB, Type::JSONPATH, JSONB, Type::BOOL];

pub static FUNCTIONS: &[Function] = &[
    strict("@?", TWO, Type::BOOL, |a, cx| exists(&silently(a), cx)),
    strict("@@", TWO, Type::BOOL, |a, cx| matches(&silently(a), cx)),
    strict("jsonb_path_exists", TWO, Type::BOOL, exists),
    strict("jsonb_path_exists", THREE, Type::BOOL, exists),
    strict("jsonb_path_exists", FOUR, Type::BOOL, exists),
    strict("jsonb_path_match", TWO, Type::BOOL, matches),
    strict("jsonb_path_match", THREE, Type::BOOL, matches),
    strict("jsonb_path_match", FOUR, Type::BOOL, matches),
    set("jsonb_path_query", TWO, JSONB, query),
    set("jsonb_path_query", THREE, JSONB, query),
    set("jsonb_path_query", FOUR, JSONB, query),
    strict("jsonb_path_query_array", TWO, JSONB, query_array),
    strict("jsonb_path_query_array", THREE, JSONB, query_array),
    strict("jsonb_path_query_array", FOUR, JSONB, query_array),
    strict("jsonb_path_query_first", TWO, JSONB, query_first),
    strict("jsonb_path_query_first", THREE, JSONB, query_first),
    strict("jsonb_path_query_first", FOUR, JSONB, query_first),
];

fn silently(a: &[Value]) -> [Value; 4] {
    [a[0].clone(), a[1].clone(), "{}".into(), true.into()]
}

fn is_silent(a: &[Value]) -> bool {
    a.get(3) == Some(&Value::Bool(true))
}

fn with_walk<T>(
    a: &[Value],
    context: &Context,
    work: impl FnOnce(&Walk) -> Result<T>,
) -> Result<T> {
    let variables = a.get(2).map_or(Ok("{}".into()), |it| normalize(it.text()?))?;
    if Kind::of(&variables) != Kind::Object {
        return Err(invalid(
            "\"vars\" argument is not an object",
            "Give one such as '{\"min\": 5}'.",
        ));
    }
    let (document, path) = (normalize(a[0].text()?)?, path::parse(a[1].text()?)?);
    work(&Walk::new(&path, &document, &variables, context))
}

fn items(a: &[Value], context: &Context) -> Result<Vec<String>> {
    with_walk(a, context, |walk| {
        let (items, outcome) = walk.items();
        outcome.or_else(|cause| {
            if is_silent(a) && is_suppressible(&cause) { Ok(()) } else { Err(cause) }
        })?;
        check_size(items.iter().map(|item| item.len()).sum())?;
        Ok(items.into_iter().map(String::from).collect())
    })
}

fn exists(a: &[Value], context: &Context) -> Result<Value> {
    match with_walk(a, context, |walk| Ok(walk.exists()))? {
        Err(cause) if is_silent(a) && is_suppressible(&cause) => Ok(Value::Null),
        found => found.map(Value::Bool),
    }
}

fn matches(a: &[Value], context: &Context) -> Result<Value> {
    match items(a, context)?.iter().map(String::as_str).exactly_one() {
        Ok(flag @ ("true" | "false")) => Ok((flag == "true").into()),
        Ok("null") => Ok(Value::Null),
        _ if is_silent(a) => Ok(Value::Null),
        _ => {
            let hint = "Give a condition, such as '$.a > 1'.";
            Err(Refusal::new(SqlState("22038"), "single boolean result is expected", hint))
        }
    }
}

fn query(a: &[Value], context: &Context) -> Result<Values> {
    Ok(Box::new(items(a, context)?.into_iter().map(|item| Ok(item.into()))))
}

fn query_array(a: &[Value], context: &Context) -> Result<Value> {
    Ok(format!("[{}]", items(a, context)?.join(", ")).into())
}

fn query_first(a: &[Value], context: &Context) -> Result<Value> {
    Ok(items(a, context)?.into_iter().next().into())
}
