//! The units that `extract` and `date_trunc` take, under all their spellings.

use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::Type;

/// A length of time, or from `Zone` on, a field that can only be extracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Zone,
    ZoneHour,
    ZoneMinute,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
}

const HINT: &str = "Give a unit that the type has, such as 'second', 'hour', 'day' or 'month'.";

/// PostgreSQL looks at ten letters only.
fn key(word: &str) -> String {
    word[..word.floor_char_boundary(10)].to_ascii_lowercase()
}

impl Unit {
    /// One that `date_trunc` recognizes.
    pub fn of_length(word: &str, ty: Type) -> Result<Self> {
        Ok(match key(word).as_str() {
            "microsecon" | "us" | "usec" | "usecs" | "usecond" | "useconds" => Self::Microsecond,
            "millisecon" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => Self::Millisecond,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "day" | "days" | "d" => Self::Day,
            "week" | "weeks" | "w" => Self::Week,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "quarter" | "qtr" => Self::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "decade" | "decades" | "dec" | "decs" => Self::Decade,
            "century" | "centuries" | "c" | "cent" => Self::Century,
            "millennium" | "millennia" | "mil" | "mils" => Self::Millennium,
            "timezone" => Self::Zone,
            "timezone_h" => Self::ZoneHour,
            "timezone_m" => Self::ZoneMinute,
            _ => {
                let message = format!("unit {} not recognized for type {ty}", quoted(word));
                return Err(Refusal::new(SqlState::INVALID_PARAMETER, message, HINT));
            }
        })
    }

    /// One that `extract` recognizes.
    pub fn of_field(word: &str, ty: Type) -> Result<Self> {
        Ok(match key(word).as_str() {
            "epoch" => Self::Epoch,
            "dow" => Self::Weekday,
            "isodow" => Self::IsoWeekday,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "julian" | "j" | "jd" => Self::Julian,
            "mm" => Self::Minute,
            _ => return Self::of_length(word, ty),
        })
    }

    /// The length of a unit below a day.
    pub fn micros(self) -> Option<i64> {
        Some(match self {
            Self::Microsecond => 1,
            Self::Millisecond => 1000,
            Self::Second => 1_000_000,
            Self::Minute => super::MICROS_PER_MINUTE,
            Self::Hour => super::MICROS_PER_HOUR,
            _ => return None,
        })
    }

    /// The length of a unit made of months.
    pub fn months(self) -> Option<i32> {
        Some(match self {
            Self::Month => 1,
            Self::Quarter => 3,
            Self::Year => 12,
            Self::Decade => 120,
            Self::Century => 1200,
            Self::Millennium => 12_000,
            _ => return None,
        })
    }

    pub fn is_of_zone(self) -> bool {
        matches!(self, Self::Zone | Self::ZoneHour | Self::ZoneMinute)
    }
}

pub fn not_for_type(word: &str, ty: Type) -> Refusal {
    let message = format!("unit {} not supported for type {ty}", quoted(word));
    Refusal::new(SqlState::FEATURE_NOT_SUPPORTED, message, HINT)
}
