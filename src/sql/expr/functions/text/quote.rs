//! Writing names and values as SQL, and reading qualified names.

use super::collect_array;
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, check_size, strict, typed};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Base, Type, Value, cast};
use std::collections::HashSet;
use std::sync::LazyLock;

const TEXT: Type = Type::TEXT;

/// The keywords that cannot stand as a name everywhere.
const KEYWORDS: &str = "\
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently \
    constraint create cross current_catalog current_date current_role current_schema \
    current_time current_timestamp current_user dec decimal default deferrable desc distinct do \
    else end except exists extract false fetch float for foreign freeze from full grant \
    greatest group grouping having ilike in initially inner inout int integer intersect \
    interval into is isnull join lateral leading least left like limit localtime localtimestamp \
    national natural nchar none normalize not notnull null nullif numeric offset on only or \
    order out outer overlaps overlay placing position precision primary real references \
    returning right row select session_user setof similar smallint some substring symmetric \
    table tablesample then time timestamp to trailing treat trim true union unique user using \
    values varchar variadic verbose when where window with xmlattributes xmlconcat xmlelement \
    xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

pub static FUNCTIONS: &[Function] = &[
    strict("quote_ident", &[TEXT], TEXT, |a, _| bounded(quote_ident(a[0].text()?))),
    typed("quote_literal", &[TEXT], TEXT, |a, types, cx| literal(&a[0], types[0], None, cx)),
    typed("quote_literal", &[Type::ANY], TEXT, |a, types, cx| literal(&a[0], types[0], None, cx)),
    typed("quote_nullable", &[TEXT], TEXT, |a, types, cx| {
        literal(&a[0], types[0], Some("NULL"), cx)
    }),
    typed("quote_nullable", &[Type::ANY], TEXT, |a, types, cx| {
        literal(&a[0], types[0], Some("NULL"), cx)
    }),
    strict("parse_ident", &[TEXT], TEXT.array(), |a, _| parse_ident(a[0].text()?, true)),
    strict("parse_ident", &[TEXT, Type::BOOL], TEXT.array(), |a, _| {
        parse_ident(a[0].text()?, a[1].bool()?)
    }),
];

/// The name as SQL, in double quotes only if it needs them.
pub fn quote_ident(name: &str) -> String {
    static RESERVED: LazyLock<HashSet<&str>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED.contains(name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The text as a SQL string. One with a backslash takes the `E'...'` form.
pub fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn bounded(text: String) -> Result<Value> {
    check_size(text.len())?;
    Ok(text.into())
}

fn literal(value: &Value, ty: Type, for_null: Option<&str>, cx: &Context) -> Result<Value> {
    if ty.base == Base::Record {
        return Err(Refusal::unsupported("quoting a row", "Quote its fields one by one."));
    }
    match cast(value.clone(), ty, TEXT, &cx.settings.style, cx.now)? {
        Value::Text(text) => bounded(quote_literal(&text)),
        _ => Ok(for_null.into()),
    }
}

/// Unless `is_strict`, anything may follow the last name.
fn parse_ident(text: &str, is_strict: bool) -> Result<Value> {
    let invalid = || {
        let message = format!("string is not a valid identifier: {}", quoted(text));
        let hint = "Separate names with dots, and put unusual ones in double quotes.";
        Refusal::new(SqlState::INVALID_PARAMETER, message, hint)
    };
    let mut names = Vec::new();
    let mut rest = text;
    loop {
        let (name, after) = first_name(rest.trim_ascii_start()).ok_or_else(invalid)?;
        names.push(Value::from(name));
        check_size(names.len() * size_of::<Value>())?;
        match after.trim_ascii_start().strip_prefix('.') {
            Some(next) => rest = next,
            None if is_strict && !after.trim_ascii().is_empty() => return Err(invalid()),
            None => return collect_array(names.into_iter()),
        }
    }
}

/// The name at the front, unquoted or else folded to lower case, and what follows it.
fn first_name(text: &str) -> Option<(String, &str)> {
    let Some(inner) = text.strip_prefix('"') else {
        let can_start = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
        let after =
            text.trim_start_matches(|c: char| can_start(c) || c.is_ascii_digit() || c == '$');
        let name = &text[..text.len() - after.len()];
        return name.starts_with(can_start).then(|| (name.to_ascii_lowercase(), after));
    };
    let mut end = inner.find('"')?;
    while inner[end..].starts_with("\"\"") {
        end += 2 + inner[end + 2..].find('"')?;
    }
    (end > 0).then(|| (inner[..end].replace("\"\"", "\""), &inner[end + 1..]))
}
