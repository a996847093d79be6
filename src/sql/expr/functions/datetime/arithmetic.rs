//! Moving points in time, measuring between them, and stepping from one to another.

use super::intervals::{from_parts, negate};
use super::{DATE, INT4, INTERVAL, TIME, TIMESTAMP, TIMESTAMPTZ, WallClock, date_at, overflow};
use crate::queue::job::{Interval, MICROS_PER_DAY, Timestamp};
use crate::sql::expr::functions::{Function, Values, set, strict};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Value, Zone};

pub static FUNCTIONS: &[Function] = &[
    strict("+", &[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, |a, cx| {
        add(&a[0], &a[1], &cx.settings.style.zone)
    }),
    strict("+", &[INTERVAL, TIMESTAMPTZ], TIMESTAMPTZ, |a, cx| {
        add(&a[1], &a[0], &cx.settings.style.zone)
    }),
    strict("-", &[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, |a, cx| {
        subtract(a, &cx.settings.style.zone)
    }),
    strict("-", &[TIMESTAMPTZ, TIMESTAMPTZ], INTERVAL, |a, _| difference(a).map(Value::Interval)),
    strict("+", &[TIMESTAMP, INTERVAL], TIMESTAMP, |a, _| add(&a[0], &a[1], &Zone::UTC)),
    strict("+", &[INTERVAL, TIMESTAMP], TIMESTAMP, |a, _| add(&a[1], &a[0], &Zone::UTC)),
    strict("-", &[TIMESTAMP, INTERVAL], TIMESTAMP, |a, _| subtract(a, &Zone::UTC)),
    strict("-", &[TIMESTAMP, TIMESTAMP], INTERVAL, |a, _| difference(a).map(Value::Interval)),
    strict("+", &[DATE, INTERVAL], TIMESTAMP, |a, _| add(&a[0], &a[1], &Zone::UTC)),
    strict("+", &[INTERVAL, DATE], TIMESTAMP, |a, _| add(&a[1], &a[0], &Zone::UTC)),
    strict("-", &[DATE, INTERVAL], TIMESTAMP, |a, _| subtract(a, &Zone::UTC)),
    strict("+", &[DATE, INT4], DATE, |a, _| advance(&a[0], a[1].int()?, MICROS_PER_DAY)),
    strict("+", &[INT4, DATE], DATE, |a, _| advance(&a[1], a[0].int()?, MICROS_PER_DAY)),
    strict("-", &[DATE, INT4], DATE, |a, _| advance(&a[0], a[1].int()?, -MICROS_PER_DAY)),
    strict("-", &[DATE, DATE], INT4, |a, _| Ok(difference(a)?.days.into())),
    strict("+", &[DATE, TIME], TIMESTAMP, |a, _| advance(&a[0], a[1].int()?, 1)),
    strict("+", &[TIME, DATE], TIMESTAMP, |a, _| advance(&a[1], a[0].int()?, 1)),
    strict("+", &[TIME, INTERVAL], TIME, |a, _| add_to_time(&a[0], &a[1], 1)),
    strict("+", &[INTERVAL, TIME], TIME, |a, _| add_to_time(&a[1], &a[0], 1)),
    strict("-", &[TIME, INTERVAL], TIME, |a, _| add_to_time(&a[0], &a[1], -1)),
    strict("-", &[TIME, TIME], INTERVAL, |a, _| {
        Ok(Interval::from_micros(a[0].int()? - a[1].int()?).into())
    }),
    strict("age", &[TIMESTAMPTZ, TIMESTAMPTZ], INTERVAL, |a, cx| {
        age(a[0].time()?, a[1].time()?, &cx.settings.style.zone)
    }),
    strict("age", &[TIMESTAMP, TIMESTAMP], INTERVAL, |a, _| {
        age(a[0].time()?, a[1].time()?, &Zone::UTC)
    }),
    strict("age", &[TIMESTAMPTZ], INTERVAL, |a, cx| {
        let zone = &cx.settings.style.zone;
        age(Zone::UTC.move_to(zone, date_at(cx.now, zone)?)?, a[0].time()?, zone)
    }),
    strict("age", &[TIMESTAMP], INTERVAL, |a, cx| {
        age(date_at(cx.now, &cx.settings.style.zone)?, a[0].time()?, &Zone::UTC)
    }),
    set("generate_series", &[TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, |a, cx| {
        series(a, cx.settings.style.zone.clone())
    }),
    set("generate_series", &[TIMESTAMP, TIMESTAMP, INTERVAL], TIMESTAMP, |a, _| {
        series(a, Zone::UTC)
    }),
];

fn add(time: &Value, interval: &Value, zone: &Zone) -> Result<Value> {
    zone.add(time.time()?, interval.interval()?).map(Value::Time)
}

fn subtract(arguments: &[Value], zone: &Zone) -> Result<Value> {
    zone.add(arguments[0].time()?, negate(arguments[1].interval()?)?).map(Value::Time)
}

fn advance(date: &Value, count: i64, unit_micros: i64) -> Result<Value> {
    let date = date.time()?;
    if !date.is_finite() {
        return Ok(date.into());
    }
    let moved = count.checked_mul(unit_micros).and_then(|micros| date.0.checked_add(micros));
    Timestamp::checked(moved).map(Value::Time)
}

/// A `time` wraps around at midnight, so the interval's days and months do not count.
fn add_to_time(time: &Value, by: &Value, sign: i64) -> Result<Value> {
    let micros = by.interval()?.micros % MICROS_PER_DAY;
    Ok((time.int()? + sign * micros).rem_euclid(MICROS_PER_DAY).into())
}

/// Elapsed time, with each 24 hours as a day.
fn difference(arguments: &[Value]) -> Result<Interval> {
    let (end, start) = (arguments[0].time()?, arguments[1].time()?);
    if !end.is_finite() || !start.is_finite() {
        let hint = "Leave them out with isfinite().";
        return Err(overflow("cannot subtract infinite dates or timestamps", hint));
    }
    let micros = end.0 - start.0;
    from_parts([0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY].map(i128::from))
}

/// Subtracts field by field. A borrowed month is as long as that of the earlier time.
fn age(end: Timestamp, start: Timestamp, zone: &Zone) -> Result<Value> {
    if !end.is_finite() || !start.is_finite() {
        let hint = "Leave it out with isfinite().";
        return Err(Refusal::unsupported("the age of an infinite timestamp", hint));
    }
    let earlier = WallClock::at(start.min(end), zone)?;
    let later = WallClock::at(start.max(end), zone)?;
    let month = |date: jiff::civil::Date| i64::from(date.year()) * 12 + i64::from(date.month());
    let micros = later.micros - earlier.micros;
    let mut days = i64::from(later.date.day() - earlier.date.day()) - i64::from(micros < 0);
    let mut months = month(later.date) - month(earlier.date);
    if days < 0 {
        days += i64::from(earlier.date.days_in_month());
        months -= 1;
    }
    let sign: i64 = if end < start { -1 } else { 1 };
    let parts = [months, days, micros.rem_euclid(MICROS_PER_DAY)];
    from_parts(parts.map(|part| i128::from(sign * part))).map(Value::Interval)
}

fn series(arguments: &[Value], zone: Zone) -> Result<Values> {
    let (start, end, step) = (arguments[0].time()?, arguments[1].time()?, arguments[2].interval()?);
    if step.total_micros() == 0 {
        let hint = "Give a step such as '1 hour'.";
        return Err(Refusal::new(SqlState::INVALID_PARAMETER, "step size cannot equal zero", hint));
    }
    let is_rising = step.total_micros() > 0;
    let times = std::iter::successors(Some(Ok(start)), move |last: &Result<Timestamp>| {
        Some(zone.add(*last.as_ref().ok()?, step))
    });
    let times = times.take_while(move |time| match time {
        Ok(time) if is_rising => *time <= end,
        Ok(time) => *time >= end,
        // A step out of the range of years has passed any finite end.
        Err(_) => !end.is_finite(),
    });
    Ok(Box::new(times.map(|time| time.map(Value::Time))))
}
