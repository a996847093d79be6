//! What drivers ask about the server and the session.

use super::{Function, strict};
use crate::settings::SERVER_VERSION;
use crate::value::Type;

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
    // Pools call it on every reset. A session can hold no such lock, so there is none to free.
    strict("pg_advisory_unlock_all", &[], Type::VOID, |_, _| Ok("".into())),
];
