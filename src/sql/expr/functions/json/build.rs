//! Makes JSON from SQL values.
//!
//! Each json function spaces its text in its own way, as PostgreSQL's does. Its jsonb twin builds
//! the same text, and normalizes it.

use super::{JSON, JSONB, invalid};
use crate::sql::expr::Context;
use crate::sql::expr::functions::aggregates::Arguments;
use crate::sql::expr::functions::{Function, check_size, strict, typed};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::json::{Scanner, normalize, write_string, write_value};
use crate::sql::value::{Type, Value};

const ARRAY: Type = Type::ELEMENT.array();

pub static FUNCTIONS: &[Function] = &[
    typed("to_json", &[Type::ANY], JSON, to_json),
    typed("to_jsonb", &[Type::ANY], JSONB, |a, types, cx| jsonb(to_json(a, types, cx)?)),
    typed("array_to_json", &[ARRAY], JSON, to_json),
    typed("array_to_json", &[ARRAY, Type::BOOL], JSON, array_to_lines),
    strict("row_to_json", &[Type::RECORD], JSON, |a, _| Ok(a[0].clone())),
    strict("row_to_json", &[Type::RECORD, Type::BOOL], JSON, row_to_lines),
    typed("json_build_array", &[Type::ANY], JSON, build_array).variadic(),
    typed("jsonb_build_array", &[Type::ANY], JSONB, |a, types, cx| {
        jsonb(build_array(a, types, cx)?)
    })
    .variadic(),
    typed("json_build_object", &[Type::ANY], JSON, build_object).variadic(),
    typed("jsonb_build_object", &[Type::ANY], JSONB, |a, types, cx| {
        jsonb(build_object(a, types, cx)?)
    })
    .variadic(),
    // These stand for ABSENT ON NULL.
    typed("json_build_array_strict", &[Type::ANY], JSON, |a, types, cx| {
        let items = a.iter().zip(types).filter(|(item, _)| !item.is_null());
        BUILT_ARRAY.join(items, |(item, ty), out| write_value(item, *ty, &cx.settings.style, out))
    })
    .variadic(),
    typed("json_build_object_strict", &[Type::ANY], JSON, |a, types, cx| {
        let pairs = a.chunks(2).zip(types.chunks(2));
        BUILT_OBJECT.object(pairs.filter(|(pair, _)| !pair.get(1).is_some_and(Value::is_null)), cx)
    })
    .variadic(),
];

/// The punctuation of an array or an object.
struct Style {
    open: &'static str,
    comma: &'static str,
    colon: &'static str,
    close: &'static str,
}

const BUILT_ARRAY: Style = Style { open: "[", comma: ", ", colon: "", close: "]" };
const ARRAY_IN_LINES: Style = Style { comma: ",\n ", ..BUILT_ARRAY };
const BUILT_OBJECT: Style = Style { open: "{", comma: ", ", colon: " : ", close: "}" };
const AGGREGATED_OBJECT: Style = Style { open: "{ ", close: " }", ..BUILT_OBJECT };
const ROW: Style = Style { comma: ",", colon: ":", ..BUILT_OBJECT };

impl Style {
    fn join<T>(
        &self,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(T, &mut String) -> Result<()>,
    ) -> Result<Value> {
        let mut out = String::from(self.open);
        for (index, item) in items.enumerate() {
            if index > 0 {
                out.push_str(self.comma);
            }
            write(item, &mut out)?;
        }
        out.push_str(self.close);
        Ok(out.into())
    }

    /// Each of `pairs` is a key and a value, with their two types.
    fn object<'a>(
        &self,
        pairs: impl Iterator<Item = (&'a [Value], &'a [Type])>,
        cx: &Context,
    ) -> Result<Value> {
        self.join(pairs, |(pair, types), out| self.write_pair(pair, types, cx, out))
    }

    fn write_pair(
        &self,
        pair: &[Value],
        types: &[Type],
        cx: &Context,
        out: &mut String,
    ) -> Result<()> {
        let ([key, value], [key_type, value_type]) = (pair, types) else {
            let hint = "Give keys and values by turns.";
            return Err(invalid("argument list must have even number of elements", hint));
        };
        write_object_key(key, *key_type, cx, out)?;
        out.push_str(self.colon);
        write_value(value, *value_type, &cx.settings.style, out)
    }
}

fn write_object_key(key: &Value, ty: Type, cx: &Context, out: &mut String) -> Result<()> {
    if key.is_null() {
        let hint = "Leave such keys out, or give them a name with coalesce.";
        return Err(invalid("object key must not be null", hint));
    }
    if ty.is_array || ty.is_json() || ty == Type::RECORD {
        let message = "key value must be scalar, not array, composite, or json";
        return Err(invalid(message, "Use text as the key. ->> gives text, where -> gives JSON."));
    }
    let start = out.len();
    write_value(key, ty, &cx.settings.style, out)?;
    if !out.ends_with('"') {
        let bare = out.split_off(start);
        write_string(&bare, out);
    }
    Ok(())
}

fn jsonb(json: Value) -> Result<Value> {
    if json.is_null() { Ok(json) } else { normalize(json.text()?).map(Value::from) }
}

fn to_json(a: &[Value], types: &[Type], cx: &Context) -> Result<Value> {
    if types[0] == Type::UNKNOWN {
        let message = "could not determine polymorphic type because input has type unknown";
        let hint = "Give the argument a type, as in 'a'::text.";
        return Err(Refusal::new(SqlState::DATATYPE_MISMATCH, message, hint));
    }
    if a[0].is_null() {
        return Ok(Value::Null);
    }
    let mut out = String::new();
    write_value(&a[0], types[0], &cx.settings.style, &mut out)?;
    Ok(out.into())
}

fn array_to_lines(a: &[Value], types: &[Type], cx: &Context) -> Result<Value> {
    if a.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    if !a[1].bool()? {
        return to_json(a, types, cx);
    }
    let (items, ty) = (a[0].array()?.iter(), types[0].element());
    ARRAY_IN_LINES.join(items, |item, out| write_value(item, ty, &cx.settings.style, out))
}

fn row_to_lines(a: &[Value], _: &Context) -> Result<Value> {
    if !a[1].bool()? {
        return Ok(a[0].clone());
    }
    let row: &str = a[0].text()?;
    let mut scanner = Scanner::inside(row);
    let mut copied = 0;
    let mut out = String::new();
    while scanner.value().is_some() {
        if let Some(rest) = scanner.rest().strip_prefix(',') {
            let end = row.len() - rest.len();
            out.push_str(&row[copied..end]);
            out.push_str("\n ");
            copied = end;
        }
    }
    out.push_str(&row[copied..]);
    check_size(out.len())?;
    Ok(out.into())
}

fn build_array(a: &[Value], types: &[Type], cx: &Context) -> Result<Value> {
    let items = a.iter().zip(types);
    BUILT_ARRAY.join(items, |(item, ty), out| write_value(item, *ty, &cx.settings.style, out))
}

fn build_object(a: &[Value], types: &[Type], cx: &Context) -> Result<Value> {
    BUILT_OBJECT.object(a.chunks(2).zip(types.chunks(2)), cx)
}

/// Takes name, value, name, value and so on, and gives the object as `row_to_json` prints it.
pub fn row_to_record(arguments: &[Value], types: &[Type], context: &Context) -> Result<Value> {
    ROW.object(arguments.chunks(2).zip(types.chunks(2)), context)
}

pub fn json_agg(rows: Arguments<'_>, types: &[Type], context: &Context) -> Result<Value> {
    let ty = types[0];
    BUILT_ARRAY.join(rows.enumerate(), |(index, row), out| {
        let row = row?;
        if index > 0 && !row[0].is_null() && (ty.is_array || ty == Type::RECORD) {
            out.push_str("\n ");
        }
        write_value(&row[0], ty, &context.settings.style, out)
    })
}

pub fn jsonb_agg(rows: Arguments<'_>, types: &[Type], context: &Context) -> Result<Value> {
    jsonb(json_agg(rows, types, context)?)
}

pub fn json_object_agg(rows: Arguments<'_>, types: &[Type], context: &Context) -> Result<Value> {
    AGGREGATED_OBJECT
        .join(rows, |row, out| AGGREGATED_OBJECT.write_pair(&row?, types, context, out))
}

pub fn jsonb_object_agg(rows: Arguments<'_>, types: &[Type], context: &Context) -> Result<Value> {
    jsonb(json_object_agg(rows, types, context)?)
}
