//! Times made from the clock, from numbers, or from a time in another zone.

use super::intervals::{from_parts, whole};
use super::{
    DATE, FLOAT8, INT4, INTERVAL, MICROS_PER_HOUR, MICROS_PER_MINUTE, TEXT, TIME, TIMESTAMP,
    TIMESTAMPTZ, WallClock, date_at, midnight, overflow,
};
use crate::queue::job::{MICROS_PER_DAY, MICROS_PER_SECOND, Timestamp};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, strict};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Type, Value, Zone};

const FIELDS: &[Type] = &[INT4, INT4, INT4, INT4, INT4, FLOAT8];

pub static FUNCTIONS: &[Function] = &[
    strict("now", &[], TIMESTAMPTZ, |_, cx| Ok(cx.now.into())),
    strict("current_timestamp", &[], TIMESTAMPTZ, |_, cx| Ok(cx.now.into())),
    strict("transaction_timestamp", &[], TIMESTAMPTZ, |_, cx| Ok(cx.now.into())),
    strict("statement_timestamp", &[], TIMESTAMPTZ, |_, cx| Ok(cx.statement_time.into())),
    strict("clock_timestamp", &[], TIMESTAMPTZ, |_, cx| Ok((cx.clock)().into())).volatile(),
    strict("current_date", &[], DATE, |_, cx| {
        date_at(cx.now, &cx.settings.style.zone).map(Value::Time)
    }),
    strict("localtimestamp", &[], TIMESTAMP, |_, cx| {
        cx.settings.style.zone.move_to(&Zone::UTC, cx.now).map(Value::Time)
    }),
    strict("localtime", &[], TIME, |_, cx| {
        Ok(WallClock::at(cx.now, &cx.settings.style.zone)?.micros.into())
    }),
    strict("timezone", &[TEXT, TIMESTAMPTZ], TIMESTAMP, |a, _| at_time_zone(a, TIMESTAMP)),
    strict("timezone", &[INTERVAL, TIMESTAMPTZ], TIMESTAMP, |a, _| at_time_zone(a, TIMESTAMP)),
    strict("timezone", &[TEXT, TIMESTAMP], TIMESTAMPTZ, |a, _| at_time_zone(a, TIMESTAMPTZ)),
    strict("timezone", &[INTERVAL, TIMESTAMP], TIMESTAMPTZ, |a, _| at_time_zone(a, TIMESTAMPTZ)),
    strict("to_timestamp", &[FLOAT8], TIMESTAMPTZ, |a, _| {
        from_epoch(a[0].float()?).map(Value::Time)
    }),
    strict("make_date", &[INT4, INT4, INT4], DATE, |a, _| make_date(a).map(Value::Time)),
    strict("make_time", &[INT4, INT4, FLOAT8], TIME, |a, _| make_time(a).map(Value::Int)),
    strict("make_timestamp", FIELDS, TIMESTAMP, |a, _| make_timestamp(a).map(Value::Time)),
    strict("make_timestamptz", FIELDS, TIMESTAMPTZ, |a, cx| {
        Zone::UTC.move_to(&cx.settings.style.zone, make_timestamp(a)?).map(Value::Time)
    }),
    strict(
        "make_timestamptz",
        &[INT4, INT4, INT4, INT4, INT4, FLOAT8, TEXT],
        TIMESTAMPTZ,
        |a, _| {
            let time = make_timestamp(a)?;
            Zone::UTC.move_to(&offset_or_zone(a[6].text()?)?, time).map(Value::Time)
        },
    ),
    strict("make_interval", &[INT4, INT4, INT4, INT4, INT4, INT4, FLOAT8], INTERVAL, make_interval)
        .named(&["years", "months", "weeks", "days", "hours", "mins", "secs"]),
];

fn at_time_zone(arguments: &[Value], to: Type) -> Result<Value> {
    let time = arguments[1].time()?;
    if !time.is_finite() {
        return Ok(time.into());
    }
    if let Value::Interval(offset) = &arguments[0] {
        if offset.months != 0 || offset.days != 0 {
            let message = "interval time zone must not include months or days";
            let hint = "Give hours and minutes, such as interval '-05:30'.";
            return Err(Refusal::new(SqlState::INVALID_PARAMETER, message, hint));
        }
        let east = offset.micros / MICROS_PER_SECOND * MICROS_PER_SECOND;
        let moved = time.0.checked_add(if to == TIMESTAMP { east } else { -east });
        return Timestamp::checked(moved).map(Value::Time);
    }
    let zone = Zone::from_argument(arguments[0].text()?)?;
    let moved = if to == TIMESTAMP {
        zone.move_to(&Zone::UTC, time)
    } else {
        Zone::UTC.move_to(&zone, time)
    };
    moved.map(Value::Time)
}

/// `make_timestamptz` counts a bare offset eastwards, unlike `timezone`.
fn offset_or_zone(name: &str) -> Result<Zone> {
    let hint = "Give an offset such as '+02' or '-05:30', or a zone such as 'Europe/Paris'.";
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        let message = format!("invalid input syntax for type numeric time zone: {}", quoted(name));
        return Err(Refusal::new(SqlState::INVALID_PARAMETER, message, hint));
    }
    let Some(offset) = name.strip_prefix(['+', '-']) else { return Zone::from_argument(name) };
    let read = || {
        let compact = || offset.split_at_checked(2).filter(|_| offset.len() == 4);
        let (hours, minutes) = offset.split_once(':').or_else(compact).unwrap_or((offset, "0"));
        let number = |digits: &str, limit: u8| {
            let is_plain = digits.len() <= 2 && !digits.starts_with('+');
            digits.parse::<u8>().ok().filter(|&n| is_plain && n < limit).map(i32::from)
        };
        let seconds = number(hours, 16)? * 3600 + number(minutes, 60)? * 60;
        Zone::fixed(if name.starts_with('-') { -seconds } else { seconds })
    };
    read().ok_or_else(|| Refusal::unsupported(format!("time zone {}", quoted(name)), hint))
}

fn from_epoch(seconds: f64) -> Result<Timestamp> {
    // PostgreSQL counts from 2000 before it rounds, which can change the last digit.
    const YEAR_2000_SECONDS: i64 = 946_684_800;
    if seconds.is_nan() {
        return Err(overflow("timestamp cannot be NaN", "Give a number of seconds since 1970."));
    }
    if seconds.is_infinite() {
        return Ok(if seconds > 0.0 { Timestamp::INFINITY } else { Timestamp::NEGATIVE_INFINITY });
    }
    let micros = ((seconds - YEAR_2000_SECONDS as f64) * 1e6).round_ties_even() as i64;
    Timestamp::checked(micros.checked_add(YEAR_2000_SECONDS * MICROS_PER_SECOND))
}

fn make_date(fields: &[Value]) -> Result<Timestamp> {
    midnight(fields[0].int()?, fields[1].int()?, fields[2].int()?)
}

fn make_time(fields: &[Value]) -> Result<i64> {
    let (hour, minute, second) = (fields[0].int()?, fields[1].int()?, fields[2].float()?);
    let micros = (second * 1e6).round_ties_even();
    let fits =
        (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60e6).contains(&micros);
    let total = fits.then(|| hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + micros as i64);
    total.filter(|&total| total <= MICROS_PER_DAY).ok_or_else(|| {
        let message = format!("time field value out of range: {hour}:{minute:02}:{second:02}");
        overflow(message, "Give a time from 00:00:00 to 24:00:00.")
    })
}

fn make_timestamp(fields: &[Value]) -> Result<Timestamp> {
    Timestamp::checked(make_date(fields)?.0.checked_add(make_time(&fields[3..])?))
}

fn make_interval(arguments: &[Value], _: &Context) -> Result<Value> {
    let given = |index: usize| arguments.get(index);
    let int = |index: usize| given(index).map_or(Ok(0), Value::int).map(i128::from);
    let seconds = given(6).map_or(Ok(0.0), Value::float)?;
    let minutes = int(4)? * 60 + int(5)?;
    let micros = minutes * 60_000_000 + whole((seconds * 1e6).round_ties_even())?;
    from_parts([int(0)? * 12 + int(1)?, int(2)? * 7 + int(3)?, micros]).map(Value::Interval)
}
