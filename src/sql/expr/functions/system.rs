//! What drivers ask about the server and the session, and the internal functions that the binder
//! calls in place of some syntax.

use super::{Function, json, strict, typed};
use crate::queue::Purpose;
use crate::queue::job::{Interval, Timestamp};
use crate::sql::expr::Context;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::settings::SERVER_VERSION;
use crate::sql::value::text::Shown;
use crate::sql::value::{EPOCH_MICROS, Type, Value};
use bigdecimal::RoundingMode;
use itertools::Itertools;

pub static FUNCTIONS: &[Function] = &[
    strict("version", &[], Type::TEXT, |_, _| {
        Ok(format!("PostgreSQL {SERVER_VERSION} (jobwire {})", env!("CARGO_PKG_VERSION")).into())
    }),
    strict("pg_backend_pid", &[], Type::INT4, |_, cx| Ok(cx.login.number.into())),
    strict("pg_cancel_backend", &[Type::INT4], Type::BOOL, cancel_backend).volatile(),
    strict("pg_terminate_backend", &[Type::INT4], Type::BOOL, terminate_backend).volatile(),
    strict("jobwire_disk_bytes", &[], Type::INT8, |_, cx| {
        Ok(cx.login.disk_bytes().map(|(size, _)| size.cast_signed()).into())
    }),
    strict("jobwire_disk_spare_bytes", &[], Type::INT8, |_, cx| {
        Ok(cx.login.disk_bytes().map(|(_, spare)| spare.cast_signed()).into())
    })
    .volatile(),
    strict("current_user", &[], Type::NAME, |_, cx| Ok(cx.login.user.as_str().into())),
    strict("session_user", &[], Type::NAME, |_, cx| Ok(cx.login.user.as_str().into())),
    strict("user", &[], Type::NAME, |_, cx| Ok(cx.login.user.as_str().into())),
    strict("current_database", &[], Type::NAME, |_, cx| Ok(cx.login.database.as_str().into())),
    strict("current_catalog", &[], Type::NAME, |_, cx| Ok(cx.login.database.as_str().into())),
    strict("current_schema", &[], Type::NAME, |_, _| Ok("public".into())),
    strict("current_setting", &[Type::TEXT], Type::TEXT, |a, cx| {
        Ok(cx.settings.get(a[0].text()?)?.into())
    }),
    strict("current_setting", &[Type::TEXT, Type::BOOL], Type::TEXT, |a, cx| {
        match cx.settings.get(a[0].text()?) {
            Err(_) if a[1].bool()? => Ok(None::<&str>.into()),
            found => Ok(found?.into()),
        }
    }),
    // These stand for ROW(...), a table's name as a value, and casts to timestamp(p) and numeric(p, s).
    typed("row_of", &[Type::ANY], Type::ROW, row_of).variadic(),
    typed("row_to_record", &[Type::ANY], Type::RECORD, json::row_to_record).variadic(),
    strict("round_seconds", &[Type::ELEMENT, Type::INT4], Type::ELEMENT, round_seconds),
    strict("numeric", &[Type::NUMERIC, Type::INT4, Type::INT4], Type::NUMERIC, |a, _| {
        let (digits, scale) = (a[1].int()?.clamp(1, 1000), a[2].int()?.clamp(-1000, 1000));
        let rounded = a[0].numeric()?.with_scale_round(scale, RoundingMode::HalfUp);
        if rounded.digits() > digits.cast_unsigned() {
            return Err(Type::NUMERIC.out_of_range());
        }
        Ok(rounded.with_scale(scale.max(0)).into())
    }),
    // Pools call it on every reset. A session can hold no such lock, so there is none to free.
    strict("pg_advisory_unlock_all", &[], Type::VOID, |_, _| Ok("".into())),
];

fn cancel_backend(arguments: &[Value], context: &Context) -> Result<Value> {
    wait_for_signal(context.login.cancel(arguments[0].int()? as i32))
}

fn terminate_backend(arguments: &[Value], context: &Context) -> Result<Value> {
    let statement = context.statement.clone();
    let purpose = Purpose { command: "TERMINATE", relation: None, statement, rest_digest: None };
    wait_for_signal(context.login.end(arguments[0].int()? as i32, &purpose))
}

/// It may have to ask another node, or wait for the disk. Such a call never runs on the event loop.
fn wait_for_signal(signal: impl Future<Output = crate::queue::Result<bool>>) -> Result<Value> {
    let is_sent = futures::executor::block_on(signal)
        .map_err(Refusal::during("stopping another user's or another node's session"))?;
    Ok(is_sent.into())
}

fn round_seconds(arguments: &[Value], _: &Context) -> Result<Value> {
    let unit = 10_i64.pow(6 - arguments[1].int()?.clamp(0, 6) as u32);
    let round = |micros: i64| micros.saturating_add(micros.signum() * (unit / 2)) / unit * unit;
    Ok(match arguments[0] {
        // A half rounds away from PostgreSQL's own epoch.
        Value::Time(time) if time.is_finite() => {
            Timestamp::checked(Some(round(time.0 - EPOCH_MICROS) + EPOCH_MICROS))?.into()
        }
        Value::Interval(span) => Interval { micros: round(span.micros), ..span }.into(),
        Value::Int(micros) => round(micros).into(),
        ref other => other.clone(),
    })
}

/// A row as PostgreSQL prints it, such as `(1,"a b",)`, whose last field is NULL.
fn row_of(fields: &[Value], types: &[Type], context: &Context) -> Result<Value> {
    crate::sql::value::check_size(2 * fields.iter().map(Value::weight_bytes).sum::<usize>())?;
    let field = |(value, &ty): (&Value, &Type)| {
        let Some(value) = value.non_null() else { return String::new() };
        let text = Shown { value, ty, style: &context.settings.style }.to_string();
        let is_bare =
            !text.is_empty() && !text.contains(|c: char| "\"\\(), \t\n\r\x0b\x0c".contains(c));
        if is_bare {
            text
        } else {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\"\""))
        }
    };
    Ok(format!("({})", fields.iter().zip(types).map(field).join(",")).into())
}
