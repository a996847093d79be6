//! The settings that have an effect, and how each is read from text.

use crate::queue::validate::MAX_PREFETCH;
use crate::sql::refusal::{Refusal, SqlState, quoted};
use crate::sql::value::text::{IntervalStyle, parse_bool, parse_interval};
use crate::sql::value::{Style, Zone};
use std::time::Duration;

/// The settings that change what the server does.
#[derive(Clone, Debug)]
pub struct Effective {
    pub style: Style,
    pub synchronous_commit: bool,
    pub statement_timeout: Option<Duration>,
    pub lock_timeout: Option<Duration>,
    pub idle_in_transaction_timeout: Option<Duration>,
    pub idle_session_timeout: Option<Duration>,
    pub transaction_timeout: Option<Duration>,
    pub prefetch: u32,
    pub lease: Option<Duration>,
    pub default_read_only: bool,
    pub default_repeatable_read: bool,
    /// Whether `client_min_messages` lets warnings through.
    pub warnings: bool,
}

impl Default for Effective {
    fn default() -> Self {
        Self {
            style: Style::DEFAULT,
            synchronous_commit: true,
            statement_timeout: None,
            lock_timeout: None,
            idle_in_transaction_timeout: None,
            idle_session_timeout: None,
            transaction_timeout: None,
            prefetch: 1,
            lease: None,
            default_read_only: false,
            default_repeatable_read: false,
            warnings: true,
        }
    }
}

/// Why a setting cannot take a value. Each holds its hint.
pub enum BadValue {
    Invalid(&'static str),
    Unsupported(&'static str),
}

impl BadValue {
    pub fn refusal(self, name: &str, value: &str) -> Refusal {
        let value = quoted(value);
        match self {
            Self::Invalid(hint) => {
                let message = format!("invalid value for parameter \"{name}\": {value}");
                Refusal::new(SqlState::INVALID_PARAMETER, message, hint)
            }
            Self::Unsupported(hint) => Refusal::unsupported(format!("{name} {value}"), hint),
        }
    }
}

/// A value as `SHOW` will give it, once it has been checked and put into effect.
type Shown = Result<String, BadValue>;

fn boolean(value: &str) -> Result<bool, BadValue> {
    parse_bool(value).ok_or(BadValue::Invalid("Use on or off."))
}

fn on_off(flag: bool) -> String {
    if flag { "on" } else { "off" }.into()
}

/// Zero is `None`. A bare number counts in `unit`.
fn duration(value: &str, unit: &str) -> Result<(Option<Duration>, String), BadValue> {
    let unit = if value.parse::<f64>().is_ok() { unit } else { "" };
    let interval =
        parse_interval(&format!("{value}{unit}")).ok().filter(|span| span.total_micros() >= 0);
    let span = interval
        .ok_or(BadValue::Invalid("Give a duration such as '500ms' or '5min', or 0."))?
        .duration();
    let millis = span.as_micros().div_ceil(1000);
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    let (size, name) = units.into_iter().find(|(size, _)| millis % size == 0).unwrap_or((1, "ms"));
    Ok(if millis == 0 {
        (None, "0".into())
    } else {
        (Some(span), format!("{}{name}", millis / size))
    })
}

pub fn prefetch(effective: &mut Effective, value: &str) -> Shown {
    let count = value.parse().ok().filter(|&count| count <= MAX_PREFETCH);
    effective.prefetch =
        count.ok_or(BadValue::Invalid("Give a whole number from 0 to 1000000."))?;
    Ok(effective.prefetch.to_string())
}

pub fn lease(effective: &mut Effective, value: &str) -> Shown {
    let (lease, shown) = duration(if value.is_empty() { "0" } else { value }, "s")?;
    effective.lease = lease;
    Ok(shown)
}

fn timeout(limit: &mut Option<Duration>, value: &str) -> Shown {
    let (timeout, shown) = duration(value, "ms")?;
    *limit = timeout;
    Ok(shown)
}

pub fn statement_timeout(effective: &mut Effective, value: &str) -> Shown {
    timeout(&mut effective.statement_timeout, value)
}

pub fn lock_timeout(effective: &mut Effective, value: &str) -> Shown {
    timeout(&mut effective.lock_timeout, value)
}

pub fn idle_in_transaction_timeout(effective: &mut Effective, value: &str) -> Shown {
    timeout(&mut effective.idle_in_transaction_timeout, value)
}

pub fn idle_session_timeout(effective: &mut Effective, value: &str) -> Shown {
    timeout(&mut effective.idle_session_timeout, value)
}

pub fn transaction_timeout(effective: &mut Effective, value: &str) -> Shown {
    timeout(&mut effective.transaction_timeout, value)
}

pub fn synchronous_commit(effective: &mut Effective, value: &str) -> Shown {
    let level = value.to_ascii_lowercase();
    let is_level = ["local", "remote_write", "remote_apply"].contains(&level.as_str());
    effective.synchronous_commit = is_level || boolean(value)?;
    Ok(if is_level { level } else { on_off(effective.synchronous_commit) })
}

/// Short and printable, as in PostgreSQL, since it is copied into every delivery.
pub fn application_name(_: &mut Effective, value: &str) -> Shown {
    Ok(value[..value.floor_char_boundary(63)].replace(char::is_control, "?"))
}

pub fn time_zone(effective: &mut Effective, value: &str) -> Shown {
    let zone = match value.parse::<f64>() {
        Ok(hours_east) => {
            Zone::fixed((hours_east * 3600.0) as i32).filter(|_| hours_east.is_finite())
        }
        Err(_) => Zone::named(value),
    };
    effective.style.zone =
        zone.ok_or(BadValue::Invalid("Give a zone such as 'UTC' or 'Europe/Paris'."))?;
    let name = effective.style.zone.iana_name().filter(|name| name.eq_ignore_ascii_case(value));
    Ok(name.unwrap_or(value).into())
}

pub fn date_style(_: &mut Effective, value: &str) -> Shown {
    let mut order = "MDY";
    for word in value.split([',', ' ']).filter(|word| !word.is_empty()) {
        order = match word.to_ascii_uppercase().as_str() {
            "ISO" => order,
            "MDY" | "US" => "MDY",
            "DMY" | "EURO" | "EUROPEAN" => "DMY",
            "YMD" => "YMD",
            "SQL" | "POSTGRES" | "GERMAN" => return Err(BadValue::Unsupported("Use ISO.")),
            _ => return Err(BadValue::Invalid("Use ISO.")),
        };
    }
    Ok(format!("ISO, {order}"))
}

pub fn interval_style(effective: &mut Effective, value: &str) -> Shown {
    let name = value.to_ascii_lowercase();
    effective.style.intervals = IntervalStyle::named(&name)
        .ok_or(BadValue::Invalid("Use postgres, postgres_verbose, sql_standard or iso_8601."))?;
    Ok(name)
}

pub fn bytea_output(_: &mut Effective, value: &str) -> Shown {
    if !value.eq_ignore_ascii_case("hex") {
        return Err(BadValue::Unsupported("Use hex, or encode(bytes, 'escape')."));
    }
    Ok("hex".into())
}

pub fn client_encoding(_: &mut Effective, value: &str) -> Shown {
    match value.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase().as_str() {
        "utf8" | "unicode" => Ok("UTF8".into()),
        // It means no conversion. psql asks for it under the C locale.
        "sqlascii" => Ok("SQL_ASCII".into()),
        _ => Err(BadValue::Unsupported("Use UTF8.")),
    }
}

pub fn always_on(_: &mut Effective, value: &str) -> Shown {
    if boolean(value)? { Ok(on_off(true)) } else { Err(BadValue::Unsupported("Leave it on.")) }
}

pub fn always_scram(_: &mut Effective, value: &str) -> Shown {
    if !value.eq_ignore_ascii_case("scram-sha-256") {
        return Err(BadValue::Unsupported("Leave it at scram-sha-256."));
    }
    Ok(value.to_ascii_lowercase())
}

pub fn scram_iterations(_: &mut Effective, value: &str) -> Shown {
    if value.trim() != "4096" {
        return Err(BadValue::Unsupported("Leave it at 4096, or give a verifier as the password."));
    }
    Ok("4096".into())
}

/// One who names only another schema expects other tables, and would take these tables' jobs.
pub fn search_path(_: &mut Effective, value: &str) -> Shown {
    let mut schemas = value.split(',').map(|schema| schema.trim().trim_matches(['"', '\'']));
    let is_for_catalogs = |schema| matches!(schema, "" | "pg_catalog" | "pg_temp");
    if !schemas.clone().all(is_for_catalogs) && !schemas.any(|it| it.eq_ignore_ascii_case("public"))
    {
        return Err(BadValue::Unsupported("Include public, which is the only schema of tables."));
    }
    Ok(value.into())
}

/// From 1 up, PostgreSQL shows the shortest text that reads back exactly. Below that it rounds.
pub fn extra_float_digits(_: &mut Effective, value: &str) -> Shown {
    match value.trim().parse::<i32>() {
        Ok(digits @ 1..=3) => Ok(digits.to_string()),
        Ok(-15..=0) => Err(BadValue::Unsupported("Leave it at 1, and round in the query.")),
        _ => Err(BadValue::Invalid("Use 1, 2 or 3.")),
    }
}

pub fn client_min_messages(effective: &mut Effective, value: &str) -> Shown {
    let level = value.to_ascii_lowercase();
    if !level.starts_with("debug")
        && !["log", "info", "notice", "warning", "error"].contains(&level.as_str())
    {
        return Err(BadValue::Invalid("Use notice, warning or error."));
    }
    effective.warnings = level != "error";
    Ok(level)
}

pub fn default_read_only(effective: &mut Effective, value: &str) -> Shown {
    effective.default_read_only = boolean(value)?;
    Ok(on_off(effective.default_read_only))
}

pub fn default_isolation(effective: &mut Effective, value: &str) -> Shown {
    const HINT: &str = "Use read committed or repeatable read.";
    let level = value.to_ascii_lowercase();
    effective.default_repeatable_read = match level.as_str() {
        "read committed" | "read uncommitted" => false,
        "repeatable read" => true,
        "serializable" => return Err(BadValue::Unsupported(HINT)),
        _ => return Err(BadValue::Invalid(HINT)),
    };
    Ok(level)
}
