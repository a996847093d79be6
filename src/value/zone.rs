//! Time zones, and calendar arithmetic as PostgreSQL does it.

use crate::job::{Interval, MICROS_PER_SECOND, Timestamp};
use crate::refusal::{Refusal, Result, SqlState};
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

#[derive(Clone, Debug, PartialEq)]
pub struct Zone(TimeZone);

pub fn out_of_range() -> Refusal {
    let hint = "Give a time in the years 1 to 9999, or 'infinity'.";
    Refusal::new(SqlState::DATETIME_OVERFLOW, "timestamp out of range", hint)
}

impl Timestamp {
    /// 0001-01-01.
    const EARLIEST: Self = Self(-62_135_596_800 * MICROS_PER_SECOND);

    /// Refuses a time that could not be shown.
    pub fn checked(micros: Option<i64>) -> Result<Self> {
        let time = micros.map(Self).filter(|time| (Self::EARLIEST..=Self::LATEST).contains(time));
        time.ok_or_else(out_of_range)
    }
}

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    pub fn fixed(seconds_east: i32) -> Option<Self> {
        Offset::from_seconds(seconds_east).ok().map(|offset| Self(TimeZone::fixed(offset)))
    }

    /// An IANA name, or a POSIX one such as `GMT+5`, whose offset counts westwards.
    pub fn named(name: &str) -> Option<Self> {
        if ["utc", "gmt", "z"].iter().any(|utc| name.eq_ignore_ascii_case(utc)) {
            return Some(Self::UTC);
        }
        TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok().map(Self)
    }

    pub fn iana_name(&self) -> Option<&str> {
        self.0.iana_name()
    }

    /// The wall clock at a finite `time`, and its offset in seconds east.
    pub fn wall_clock(&self, time: Timestamp) -> Result<(DateTime, i32)> {
        let instant = jiff::Timestamp::from_microsecond(time.0).map_err(|_| out_of_range())?;
        let offset = self.0.to_offset(instant);
        Ok((offset.to_datetime(instant), offset.seconds()))
    }

    /// A wall-clock time that DST skips or repeats means the later of its two readings.
    pub fn instant(&self, wall_clock: DateTime) -> Result<Timestamp> {
        let instant = self.0.to_ambiguous_timestamp(wall_clock).later().ok();
        Timestamp::checked(instant.map(jiff::Timestamp::as_microsecond))
    }

    /// The time at which `other` shows the wall clock that this zone shows at `time`.
    pub fn move_to(&self, other: &Self, time: Timestamp) -> Result<Timestamp> {
        if time.is_finite() { other.instant(self.wall_clock(time)?.0) } else { Ok(time) }
    }

    /// Months and days move the calendar, so a day can be 23 hours. The rest is elapsed time.
    pub fn add(&self, mut time: Timestamp, interval: Interval) -> Result<Timestamp> {
        if !time.is_finite() {
            return Ok(time);
        }
        let span = jiff::Span::new();
        for step in [span.try_months(interval.months), span.try_days(interval.days)] {
            let step = step.map_err(|_| out_of_range())?;
            if !step.is_zero() {
                let moved = self.wall_clock(time)?.0.checked_add(step);
                time = self.instant(moved.map_err(|_| out_of_range())?)?;
            }
        }
        Timestamp::checked(time.0.checked_add(interval.micros))
    }
}
