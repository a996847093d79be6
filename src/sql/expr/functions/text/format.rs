//! Writing values of any type into text: `concat`, `concat_ws` and `format`.

use super::quote::{quote_ident, quote_literal};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, check_size, typed};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::text::{Shown, parse};
use crate::sql::value::{Base, Type, Value};

pub static FUNCTIONS: &[Function] = &[
    typed("concat", &[Type::ANY, Type::ANY], Type::TEXT, |a, types, cx| join("", a, types, cx))
        .variadic(),
    typed("concat_ws", &[Type::TEXT, Type::ANY, Type::ANY], Type::TEXT, |a, types, cx| {
        match &a[0] {
            Value::Text(separator) => join(separator, &a[1..], &types[1..], cx),
            _ => Ok(Value::Null),
        }
    })
    .variadic(),
    typed("format", &[Type::TEXT, Type::ANY], Type::TEXT, format).variadic(),
];

/// Adds to a text, unless that makes it too large.
pub fn append(out: &mut String, text: &str) -> Result<()> {
    check_size(out.len() + text.len())?;
    out.push_str(text);
    Ok(())
}

/// Adds a value as a client would be sent it.
pub fn append_shown(out: &mut String, value: &Value, ty: Type, cx: &Context) -> Result<()> {
    if ty.base == Base::Record {
        return Err(Refusal::unsupported(
            "a row as text",
            "Use to_json(), or give the fields one by one.",
        ));
    }
    append(out, &Shown { value, ty, style: &cx.settings.style }.to_string())
}

fn join(separator: &str, values: &[Value], types: &[Type], cx: &Context) -> Result<Value> {
    let mut out = String::new();
    let present = values.iter().zip(types).filter(|(value, _)| !value.is_null());
    for (index, (value, &ty)) in present.enumerate() {
        append(&mut out, if index == 0 { "" } else { separator })?;
        append_shown(&mut out, value, ty, cx)?;
    }
    Ok(out.into())
}

fn invalid(message: &str) -> Refusal {
    let hint = "Write %s, %I or %L for each argument, as in %2$-10s, and %% for a single \"%\".";
    Refusal::new(SqlState::INVALID_PARAMETER, message, hint)
}

/// What follows a `%`: `[position$][-][width]kind`.
struct Specifier {
    position: Option<usize>,
    is_left_aligned: bool,
    width: Width,
    kind: char,
}

enum Width {
    Given(i64),
    /// The argument at this position, or else the next.
    Argument(Option<usize>),
}

fn take(rest: &mut &str, sign: char) -> bool {
    let text = *rest;
    *rest = text.strip_prefix(sign).unwrap_or(text);
    rest.len() < text.len()
}

fn take_number(rest: &mut &str) -> Result<Option<i64>> {
    let text = *rest;
    let (digits, after) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    if digits.is_empty() {
        return Ok(None);
    }
    digits
        .parse::<i32>()
        .map(|number| Some(i64::from(number)))
        .map_err(|_| Type::INT4.out_of_range())
}

/// Reads nothing unless the digits are followed by `$`.
fn take_position(rest: &mut &str) -> Result<Option<usize>> {
    let mut after = *rest;
    let Some(position) = take_number(&mut after)? else { return Ok(None) };
    if !take(&mut after, '$') {
        return Ok(None);
    }
    if position == 0 {
        return Err(invalid("format specifies argument 0, but arguments are numbered from 1"));
    }
    *rest = after;
    Ok(Some(position as usize))
}

fn take_specifier(rest: &mut &str) -> Result<Specifier> {
    let position = take_position(rest)?;
    let mut is_left_aligned = false;
    while take(rest, '-') {
        is_left_aligned = true;
    }
    let width = if take(rest, '*') {
        Width::Argument(take_position(rest)?)
    } else {
        Width::Given(take_number(rest)?.unwrap_or(0))
    };
    let kind = ['s', 'I', 'L'].into_iter().find(|&kind| take(rest, kind));
    let kind = kind.ok_or_else(|| invalid("unrecognized format() type specifier"))?;
    Ok(Specifier { position, is_left_aligned, width, kind })
}

fn format(a: &[Value], types: &[Type], cx: &Context) -> Result<Value> {
    let Value::Text(template) = &a[0] else { return Ok(Value::Null) };
    let mut last = 0;
    let mut argument = |position: Option<usize>| -> Result<Option<String>> {
        last = position.unwrap_or(last + 1);
        let found = a.get(last).zip(types.get(last));
        let (value, &ty) = found.ok_or_else(|| invalid("too few arguments for format()"))?;
        if value.is_null() {
            return Ok(None);
        }
        let mut text = String::new();
        append_shown(&mut text, value, ty, cx)?;
        Ok(Some(text))
    };
    let mut out = String::new();
    let mut rest: &str = template;
    while let Some((before, after)) = rest.split_once('%') {
        append(&mut out, before)?;
        rest = after;
        if take(&mut rest, '%') {
            append(&mut out, "%")?;
            continue;
        }
        let specifier = take_specifier(&mut rest)?;
        let width = match specifier.width {
            Width::Given(width) => width,
            Width::Argument(position) => match argument(position)? {
                Some(text) => parse(&text, Type::INT4, &cx.settings.style, cx.now)?.int()?,
                None => 0,
            },
        };
        let text = convert(specifier.kind, argument(specifier.position)?)?;
        let missing = (Type::INT4.integer(Some(width.abs()))?.int()? as usize)
            .saturating_sub(text.chars().count());
        check_size(out.len() + text.len() + missing)?;
        let padding = " ".repeat(missing);
        let is_left_aligned = specifier.is_left_aligned || width < 0;
        out.extend(if is_left_aligned { [text, padding] } else { [padding, text] });
    }
    append(&mut out, rest)?;
    Ok(out.into())
}

fn convert(kind: char, text: Option<String>) -> Result<String> {
    match (kind, text) {
        ('I', Some(text)) => Ok(quote_ident(&text)),
        ('I', None) => Err(Refusal::new(
            SqlState::NULL_NOT_ALLOWED,
            "null values cannot be formatted as an SQL identifier",
            "Give a name for NULL with COALESCE.",
        )),
        ('L', Some(text)) => Ok(quote_literal(&text)),
        ('L', None) => Ok("NULL".to_owned()),
        (_, text) => Ok(text.unwrap_or_default()),
    }
}
