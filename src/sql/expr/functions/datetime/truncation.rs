//! Rounding down, to a unit of the calendar or to a multiple of a stride.

use super::intervals::too_long;
use super::unit::{Unit, not_for_type};
use super::{INTERVAL, TEXT, TIMESTAMP, TIMESTAMPTZ, WallClock, date_at, midnight, overflow};
use crate::queue::job::{Interval, MICROS_PER_DAY, Timestamp};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, strict};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Type, Value, Zone};

pub static FUNCTIONS: &[Function] = &[
    strict("date_trunc", &[TEXT, TIMESTAMPTZ], TIMESTAMPTZ, |a, cx| {
        truncate(a, TIMESTAMPTZ, &cx.settings.style.zone)
    }),
    strict("date_trunc", &[TEXT, TIMESTAMPTZ, TEXT], TIMESTAMPTZ, |a, _| {
        truncate(a, TIMESTAMPTZ, &Zone::from_argument(a[2].text()?)?)
    }),
    strict("date_trunc", &[TEXT, TIMESTAMP], TIMESTAMP, |a, _| truncate(a, TIMESTAMP, &Zone::UTC)),
    strict("date_trunc", &[TEXT, INTERVAL], INTERVAL, truncate_interval),
    strict("date_bin", &[INTERVAL, TIMESTAMPTZ, TIMESTAMPTZ], TIMESTAMPTZ, bin),
    strict("date_bin", &[INTERVAL, TIMESTAMP, TIMESTAMP], TIMESTAMP, bin),
];

fn truncate(arguments: &[Value], ty: Type, zone: &Zone) -> Result<Value> {
    let (word, time) = (arguments[0].text()?, arguments[1].time()?);
    let unit = Unit::of_length(word, ty)?;
    if !time.is_finite() {
        return Ok(time.into());
    }
    let clock = WallClock::at(time, zone)?;
    // Below a day the offset is kept, so the two hours that DST repeats stay apart.
    if let Some(size) = unit.micros() {
        return Timestamp::checked(Some(time.0 - clock.micros % size)).map(Value::Time);
    }
    let (year, month) = (i64::from(clock.date.year()), i64::from(clock.date.month()));
    let start = match unit {
        Unit::Day => date_at(time, zone)?,
        Unit::Week => {
            let days = i64::from(clock.date.weekday().to_monday_zero_offset());
            Timestamp(date_at(time, zone)?.0 - days * MICROS_PER_DAY)
        }
        Unit::Month => midnight(year, month, 1)?,
        Unit::Quarter => midnight(year, month - (month - 1) % 3, 1)?,
        Unit::Year => midnight(year, 1, 1)?,
        Unit::Decade => midnight(year - year % 10, 1, 1)?,
        Unit::Century => midnight(year - (year - 1) % 100, 1, 1)?,
        Unit::Millennium => midnight(year - (year - 1) % 1000, 1, 1)?,
        _ => return Err(not_for_type(word, ty)),
    };
    Zone::UTC.move_to(zone, start).map(Value::Time)
}

fn truncate_interval(arguments: &[Value], _: &Context) -> Result<Value> {
    let (word, span) = (arguments[0].text()?, arguments[1].interval()?);
    let unit = Unit::of_length(word, INTERVAL)?;
    Ok(Value::Interval(match (unit.months(), unit.micros()) {
        (Some(size), _) => Interval { months: span.months / size * size, days: 0, micros: 0 },
        (_, Some(size)) => Interval { micros: span.micros / size * size, ..span },
        _ if unit == Unit::Day => Interval { micros: 0, ..span },
        _ => return Err(not_for_type(word, INTERVAL)),
    }))
}

fn bin(arguments: &[Value], _: &Context) -> Result<Value> {
    let (stride, time, origin) =
        (arguments[0].interval()?, arguments[1].time()?, arguments[2].time()?);
    if !time.is_finite() {
        return Ok(time.into());
    }
    if !origin.is_finite() {
        return Err(overflow("origin out of range", "Give a finite origin, such as '2000-01-01'."));
    }
    if stride.months != 0 {
        let hint = "Give the stride in days, or use date_trunc().";
        return Err(Refusal::unsupported("a stride of months or years", hint));
    }
    let micros = i64::try_from(stride.total_micros()).map_err(|_| too_long())?;
    if micros <= 0 {
        return Err(overflow("stride must be greater than zero", "Give one such as '5 minutes'."));
    }
    Timestamp::checked(time.0.checked_sub((time.0 - origin.0).rem_euclid(micros))).map(Value::Time)
}
