//! What drivers ask about the server and the session.

use super::{Function, json, strict, typed};
use crate::settings::SERVER_VERSION;
use crate::value::Type;
use bigdecimal::RoundingMode;

pub static FUNCTIONS: &[Function] = &[
    strict("version", &[], Type::TEXT, |_, _| {
        Ok(format!("PostgreSQL {SERVER_VERSION} (jobwire {})", env!("CARGO_PKG_VERSION")).into())
    }),
    strict("pg_backend_pid", &[], Type::INT4, |_, cx| Ok(cx.login.pid.into())),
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
    // These two stand for a table's name as a value, and for a cast to numeric(p, s).
    typed("row_to_record", &[Type::ANY], Type::RECORD, json::row_to_record).variadic(),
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
