//! Functions and operators on dates, times and intervals.
//!
//! A `date` and a `timestamp` are held as if they were in UTC. So one piece of code serves them and
//! `timestamptz`: it is given UTC for the first two, and the session's zone for the last.
//! [`WallClock`] splits a time into its fields, once infinities have been dealt with.

mod arithmetic;
mod construction;
mod fields;
mod intervals;
mod overlap;
mod truncation;
mod unit;

pub use intervals::{add_intervals, divide_interval, multiply_interval, subtract_intervals};

use super::Function;
use crate::queue::job::{MICROS_PER_DAY, MICROS_PER_SECOND, Timestamp};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Type, Zone, time_out_of_range};
use jiff::civil::{Date, DateTime};

pub static FUNCTIONS: &[&[Function]] = &[
    arithmetic::FUNCTIONS,
    construction::FUNCTIONS,
    fields::FUNCTIONS,
    intervals::FUNCTIONS,
    overlap::FUNCTIONS,
    truncation::FUNCTIONS,
];

const DATE: Type = Type::DATE;
const FLOAT8: Type = Type::FLOAT8;
const INT4: Type = Type::INT4;
const INTERVAL: Type = Type::INTERVAL;
const TEXT: Type = Type::TEXT;
const TIME: Type = Type::TIME;
const TIMESTAMP: Type = Type::TIMESTAMP;
const TIMESTAMPTZ: Type = Type::TIMESTAMPTZ;

pub(super) const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub(super) const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;

/// A finite time as it reads in some zone.
pub(super) struct WallClock {
    pub date: Date,
    /// Since midnight.
    pub micros: i64,
    pub seconds_east: i64,
    days_since_1970: i64,
}

impl WallClock {
    pub fn at(time: Timestamp, zone: &Zone) -> Result<Self> {
        let (clock, offset) = zone.wall_clock(time)?;
        // West of Greenwich, the earliest times fall in 1 BC.
        if clock.year() < 1 {
            return Err(time_out_of_range());
        }
        let seconds_east = i64::from(offset);
        let local = time.0 + seconds_east * MICROS_PER_SECOND;
        Ok(Self {
            date: clock.date(),
            micros: local.rem_euclid(MICROS_PER_DAY),
            seconds_east,
            days_since_1970: local.div_euclid(MICROS_PER_DAY),
        })
    }

    pub fn julian_day(&self) -> i64 {
        self.days_since_1970 + 2_440_588
    }
}

/// The start of a day, as a `date` or a `timestamp`.
pub(super) fn midnight(year: i64, month: i64, day: i64) -> Result<Timestamp> {
    let year = i16::try_from(year).ok().filter(|year| (1..=9999).contains(year));
    let year = year.ok_or_else(time_out_of_range)?;
    let date = || Date::new(year, i8::try_from(month).ok()?, i8::try_from(day).ok()?).ok();
    let date = date().ok_or_else(|| {
        let message = format!("date field value out of range: {year}-{month:02}-{day:02}");
        overflow(message, "Give a month from 1 to 12, and a day that it has.")
    })?;
    Zone::UTC.instant(DateTime::from(date))
}

pub(super) fn overflow(message: impl Into<String>, hint: &'static str) -> Refusal {
    Refusal::new(SqlState::DATETIME_OVERFLOW, message, hint)
}

/// The `date` that `zone` shows at a finite `time`.
fn date_at(time: Timestamp, zone: &Zone) -> Result<Timestamp> {
    Timestamp::checked(Some(WallClock::at(time, zone)?.days_since_1970 * MICROS_PER_DAY))
}
