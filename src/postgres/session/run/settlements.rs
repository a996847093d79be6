//! Reads receipts, and what is to be done with them, from a call or from a notification's payload.

use crate::queue::Settlement;
use crate::queue::job::{Interval, Receipt};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, Verb};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::tables::check;
use crate::sql::value::{Type, Value, text};
use serde::Deserializer;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// What a statement settles, in the order of its calls.
pub type Settlements = Vec<(Receipt, Settlement)>;

/// A NULL receipt settles nothing.
pub fn of_call(verb: Verb, arguments: &[Value], out: &mut Settlements) -> Result<()> {
    if let Some(text) = arguments[0].non_null() {
        out.push((receipt(text.text()?)?, settlement(verb, arguments)?));
    }
    Ok(())
}

/// The payload is receipts with commas between, or a JSON object of the function's arguments.
pub fn of_payload(
    verb: Verb,
    function: &Function,
    payload: &str,
    context: &Context,
    out: &mut Settlements,
) -> Result<()> {
    let is_json = payload.trim_ascii_start().starts_with('{');
    let arguments = if is_json { named_arguments(function, payload, context)? } else { Vec::new() };
    let receipts = match arguments.first() {
        Some(Value::Text(receipts)) => receipts,
        _ => payload,
    };
    let how = settlement(verb, &arguments)?;
    for text in receipts.split(',') {
        out.push((receipt(text)?, how.clone()));
    }
    Ok(())
}

fn receipt(text: &str) -> Result<Receipt> {
    Receipt::parse(text.trim_ascii()).ok_or_else(|| {
        let id = text.trim_ascii().parse::<u64>().unwrap_or(42);
        let hint = format!("Use the receipt that came with the job, or SELECT ack(receipt) FROM jobs WHERE id = {id}");
        Refusal::new(SqlState::INVALID_TEXT, format!("invalid receipt: {}", quoted(text)), hint)
    })
}

fn settlement(verb: Verb, arguments: &[Value]) -> Result<Settlement> {
    let given = |index: usize| arguments.get(index).and_then(Value::non_null);
    let document = |name| given(1).map(check::document).transpose().map_err(|unfit| unfit.of(name));
    let error = |index| given(index).map(Value::text).transpose().map(Option::<&_>::cloned);
    let delay = |index| {
        given(index).map_or(Ok(Interval::default()), Value::interval).map(Interval::duration)
    };
    Ok(match verb {
        Verb::Ack => Settlement::Ack { result: document("result")? },
        Verb::Fail => Settlement::Fail {
            error: error(1)?,
            backtrace: error(2)?,
            retry_at: given(3).map(Value::time).transpose()?,
        },
        Verb::Bury => Settlement::Bury { error: error(1)?, backtrace: error(2)? },
        Verb::Release => Settlement::Release { delay: delay(1)? },
        Verb::Yield => Settlement::Yield {
            checkpoint: document("checkpoint")?,
            delay: delay(2)?,
            after: given(3).map(check::awaited).transpose().map_err(|unfit| unfit.of("after"))?,
        },
        Verb::Touch => Settlement::Touch { checkpoint: document("checkpoint")? },
    })
}

fn named_arguments(function: &Function, payload: &str, context: &Context) -> Result<Vec<Value>> {
    let refuse = |message: String| {
        let hint = format!(
            "The payload of {} can have the keys {}.",
            function.name,
            function.argument_names.join(", ")
        );
        Refusal::new(SqlState::INVALID_PARAMETER, message, hint)
    };
    text::check_json(payload)?;
    let object: BTreeMap<String, &RawValue> =
        serde_json::from_str(payload).map_err(|cause| refuse(cause.to_string()))?;
    let mut arguments = vec![Value::Null; function.takes.len()];
    for (key, json) in object {
        let place = function.argument_names.iter().position(|name| *name == key);
        let place = place
            .ok_or_else(|| refuse(format!("{} has no argument {}", function.name, quoted(&key))))?;
        arguments[place] = match (json.get(), function.takes[place]) {
            ("null", _) => Value::Null,
            (json, Type::JSONB) => json.into(),
            (json, ty) if ty.is_array && json.starts_with('[') => {
                let names: Vec<&RawValue> =
                    serde_json::from_str(json).map_err(|cause| refuse(cause.to_string()))?;
                let name = |json: &str| (json != "null").then(|| as_text(json)).into();
                names.into_iter().map(|json| name(json.get())).collect::<Vec<Value>>().into()
            }
            (json, ty) => text::parse(&as_text(json), ty, &context.settings.style, context.now)?,
        };
    }
    if arguments[0].is_null() {
        Err(refuse("the payload has no receipt".into()))
    } else {
        Ok(arguments)
    }
}

/// A JSON string's content, and any other JSON as it is written.
///
/// It is read as bytes, because an error's text may hold half a surrogate pair or a zero.
fn as_text(json: &str) -> String {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<String, E> {
            Ok(text::decode_lossily(bytes))
        }
    }
    serde_json::Deserializer::from_str(json)
        .deserialize_bytes(Lossy)
        .unwrap_or_else(|_| json.into())
}
