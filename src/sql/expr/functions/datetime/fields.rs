//! `extract`, which gives a field as a numeric, and `date_part`, which gives it as a float.

use super::unit::{Unit, not_for_type};
use super::{
    DATE, FLOAT8, INTERVAL, MICROS_PER_HOUR, MICROS_PER_MINUTE, TEXT, TIME, TIMESTAMP, TIMESTAMPTZ,
    WallClock,
};
use crate::queue::job::{Interval, MICROS_PER_SECOND, Timestamp};
use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, strict};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Type, Value, Zone};
use bigdecimal::BigDecimal;

pub static FUNCTIONS: &[Function] = &[
    strict("extract", &[TEXT, TIMESTAMPTZ], Type::NUMERIC, |a, cx| extract(a, TIMESTAMPTZ, cx)),
    strict("extract", &[TEXT, TIMESTAMP], Type::NUMERIC, |a, cx| extract(a, TIMESTAMP, cx)),
    strict("extract", &[TEXT, DATE], Type::NUMERIC, |a, cx| extract(a, DATE, cx)),
    strict("extract", &[TEXT, TIME], Type::NUMERIC, |a, cx| extract(a, TIME, cx)),
    strict("extract", &[TEXT, INTERVAL], Type::NUMERIC, |a, cx| extract(a, INTERVAL, cx)),
    strict("date_part", &[TEXT, TIMESTAMPTZ], FLOAT8, |a, cx| date_part(a, TIMESTAMPTZ, cx)),
    strict("date_part", &[TEXT, TIMESTAMP], FLOAT8, |a, cx| date_part(a, TIMESTAMP, cx)),
    // Unlike `extract`, it takes a date for its midnight.
    strict("date_part", &[TEXT, DATE], FLOAT8, |a, cx| date_part(a, TIMESTAMP, cx)),
    strict("date_part", &[TEXT, TIME], FLOAT8, |a, cx| date_part(a, TIME, cx)),
    strict("date_part", &[TEXT, INTERVAL], FLOAT8, |a, cx| date_part(a, INTERVAL, cx)),
    strict("isfinite", &[TIMESTAMPTZ], Type::BOOL, is_finite),
    strict("isfinite", &[TIMESTAMP], Type::BOOL, is_finite),
    strict("isfinite", &[DATE], Type::BOOL, is_finite),
    strict("isfinite", &[INTERVAL], Type::BOOL, |_, _| Ok(true.into())),
];

/// A field's value, in a form from which either function can give its own type.
enum Field {
    Null,
    Whole(i64),
    /// PostgreSQL adds the float up from parts, so it is not always the nearest to the digits.
    Decimal {
        digits: i128,
        scale: i64,
        float: f64,
    },
    /// A value that only `date_part` gives.
    FloatOnly(f64),
}

fn is_finite(arguments: &[Value], _: &Context) -> Result<Value> {
    Ok(arguments[0].time()?.is_finite().into())
}

fn extract(arguments: &[Value], ty: Type, context: &Context) -> Result<Value> {
    match field(arguments, ty, context)? {
        Field::Null => Ok(Value::Null),
        Field::Whole(number) => Ok(BigDecimal::from(number).into()),
        Field::Decimal { digits, scale, .. } => Ok(BigDecimal::new(digits.into(), scale).into()),
        Field::FloatOnly(_) => Err(Refusal::unsupported(
            "extract() of an infinity or of a fractional Julian day",
            "Use date_part(), which gives double precision.",
        )),
    }
}

fn date_part(arguments: &[Value], ty: Type, context: &Context) -> Result<Value> {
    Ok(match field(arguments, ty, context)? {
        Field::Null => Value::Null,
        Field::Whole(number) => Value::Float(number as f64),
        Field::Decimal { float, .. } | Field::FloatOnly(float) => Value::Float(float),
    })
}

fn field(arguments: &[Value], ty: Type, context: &Context) -> Result<Field> {
    let (word, value) = (arguments[0].text()?, &arguments[1]);
    let unit = Unit::of_field(word, ty)?;
    let field = match ty {
        TIME => of_clock(unit, value.int()?),
        INTERVAL => of_interval(unit, value.interval()?),
        DATE if unit.micros().is_some() || unit.is_of_zone() => None,
        _ if !value.time()?.is_finite() => Some(of_infinity(unit, value.time()?)),
        TIMESTAMP if unit.is_of_zone() => None,
        TIMESTAMPTZ => of_timestamp(unit, value.time()?, ty, &context.settings.style.zone)?,
        _ => of_timestamp(unit, value.time()?, ty, &Zone::UTC)?,
    };
    field.ok_or_else(|| not_for_type(word, ty))
}

fn seconds(micros: i64) -> Field {
    Field::Decimal { digits: micros.into(), scale: 6, float: micros as f64 / 1e6 }
}

fn of_clock(unit: Unit, micros: i64) -> Option<Field> {
    let digits = i128::from(micros % MICROS_PER_MINUTE);
    let (second, fraction) = ((digits / 1_000_000) as f64, (digits % 1_000_000) as f64);
    Some(match unit {
        Unit::Microsecond => Field::Whole(micros % MICROS_PER_MINUTE),
        Unit::Millisecond => {
            Field::Decimal { digits, scale: 3, float: second * 1e3 + fraction / 1e3 }
        }
        Unit::Second => Field::Decimal { digits, scale: 6, float: second + fraction / 1e6 },
        Unit::Minute => Field::Whole(micros / MICROS_PER_MINUTE % 60),
        Unit::Hour => Field::Whole(micros / MICROS_PER_HOUR),
        Unit::Epoch => seconds(micros),
        _ => return None,
    })
}

fn of_interval(unit: Unit, interval: Interval) -> Option<Field> {
    let (months, days) = (i64::from(interval.months), i64::from(interval.days));
    Some(match unit {
        Unit::Day => Field::Whole(days),
        Unit::Month => Field::Whole(months % 12),
        Unit::Quarter => {
            Field::Whole((months.abs() % 12 / 3 + 1) * if months < 0 { -1 } else { 1 })
        }
        Unit::Year | Unit::Decade | Unit::Century | Unit::Millennium => {
            Field::Whole(months / i64::from(unit.months()?))
        }
        Unit::Epoch => {
            // A year is 365.25 days here, and a month 30.
            let parts = [months / 12 * 31_557_600, months % 12 * 2_592_000, days * 86_400];
            let whole_seconds: i64 = parts.iter().sum();
            Field::Decimal {
                digits: i128::from(whole_seconds) * 1_000_000 + i128::from(interval.micros),
                scale: 6,
                float: parts.iter().fold(interval.micros as f64 / 1e6, |sum, &n| sum + n as f64),
            }
        }
        _ => return of_clock(unit, interval.micros),
    })
}

/// Fields that only grow are infinite. Those that go round have no value.
fn of_infinity(unit: Unit, time: Timestamp) -> Field {
    let grows =
        matches!(unit, Unit::Epoch | Unit::Julian | Unit::IsoYear) || unit.months() >= Some(12);
    if grows { Field::FloatOnly(f64::INFINITY.copysign(time.0 as f64)) } else { Field::Null }
}

fn of_timestamp(unit: Unit, time: Timestamp, ty: Type, zone: &Zone) -> Result<Option<Field>> {
    let clock = WallClock::at(time, zone)?;
    let (date, year) = (clock.date, i64::from(clock.date.year()));
    let number: i64 = match unit {
        Unit::Epoch if ty == DATE => time.0 / MICROS_PER_SECOND,
        Unit::Epoch => return Ok(Some(seconds(time.0))),
        Unit::Julian if ty == DATE => clock.julian_day(),
        Unit::Julian => {
            let (second, fraction) = (clock.micros / 1_000_000, clock.micros % 1_000_000);
            let part_of_day = (second as f64 + fraction as f64 / 1e6) / 86_400.0;
            return Ok(Some(Field::FloatOnly(clock.julian_day() as f64 + part_of_day)));
        }
        Unit::Day => date.day().into(),
        Unit::Week => date.iso_week_date().week().into(),
        Unit::Month => date.month().into(),
        Unit::Quarter => (i64::from(date.month()) + 2) / 3,
        Unit::Year => year,
        Unit::Decade => year / 10,
        Unit::Century => (year + 99) / 100,
        Unit::Millennium => (year + 999) / 1000,
        Unit::Zone => clock.seconds_east,
        Unit::ZoneHour => clock.seconds_east / 3600,
        Unit::ZoneMinute => clock.seconds_east / 60 % 60,
        Unit::Weekday => date.weekday().to_sunday_zero_offset().into(),
        Unit::IsoWeekday => date.weekday().to_monday_one_offset().into(),
        Unit::DayOfYear => date.day_of_year().into(),
        Unit::IsoYear => date.iso_week_date().year().into(),
        _ => return Ok(of_clock(unit, clock.micros)),
    };
    Ok(Some(Field::Whole(number)))
}
