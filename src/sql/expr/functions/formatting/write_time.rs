//! `to_char` for timestamps and intervals.

use super::template::{self, DAYS, MONTHS, Pattern, Piece};
use crate::queue::job::{Interval, MICROS_PER_SECOND, Timestamp};
use crate::sql::expr::functions::datetime::{MICROS_PER_HOUR, MICROS_PER_MINUTE, WallClock};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Value, Zone};

const ROMAN_MONTHS: [&str; 12] =
    ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

/// What timestamps and intervals both have. Any of them can be negative in an interval.
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    day_of_year: i64,
    micros: i64,
}

/// `zone` is `None` for a `timestamp` without one.
pub fn timestamp(time: Timestamp, zone: Option<&Zone>, template: &str) -> Result<Value> {
    if !time.is_finite() {
        return Ok(Value::Null);
    }
    let (clock, abbreviation) = match zone {
        Some(zone) => (WallClock::at(time, zone)?, zone.abbreviation(time)?),
        None => (WallClock::at(time, &Zone::UTC)?, String::new()),
    };
    let fields = Fields {
        year: clock.date.year().into(),
        month: clock.date.month().into(),
        day: clock.date.day().into(),
        day_of_year: clock.date.day_of_year().into(),
        micros: clock.micros,
    };
    fill(template, |pattern| {
        let text = common(pattern, &fields)
            .or_else(|| calendar_number(pattern, &clock, &fields))
            .or_else(|| calendar_word(pattern, &clock, &abbreviation));
        text.ok_or_else(|| Refusal::internal(format!("the pattern {} has no writer", pattern.key)))
    })
}

pub fn interval(interval: Interval, template: &str) -> Result<Value> {
    let (months, day) = (i64::from(interval.months), i64::from(interval.days));
    let fields = Fields {
        year: months / 12,
        month: months % 12,
        day,
        day_of_year: months * 30 + day,
        micros: interval.micros,
    };
    fill(template, |pattern| {
        common(pattern, &fields).ok_or_else(|| {
            let hint = "An interval has no calendar date. Use patterns such as DD HH24:MI:SS.";
            match pattern.key {
                "CC" | "IDDD" | "IW" | "IYYY" | "IYY" | "IY" | "I" | "J" | "Q" | "RM" | "WW"
                | "W" | "Y,YYY" => {
                    Refusal::unsupported(format!("{} for an interval", pattern.key), hint)
                }
                _ => {
                    let message = "invalid format specification for an interval value";
                    Refusal::new(SqlState::INVALID_DATETIME, message, hint)
                }
            }
        })
    })
}

fn fill(template: &str, write: impl Fn(Pattern) -> Result<String>) -> Result<Value> {
    let mut text = String::new();
    for piece in template::parse(template)? {
        match piece {
            Piece::Pattern(pattern) => text.push_str(&write(pattern)?),
            Piece::Separator(c) | Piece::Literal(c) => text.push(c),
        }
    }
    Ok(if template.is_empty() { Value::Null } else { text.into() })
}

fn padded(pattern: Pattern, number: i64, width: usize) -> String {
    let width = if pattern.is_unpadded { 0 } else { width };
    with_ordinal(pattern, format!("{number:0width$}"), number)
}

fn with_ordinal(pattern: Pattern, digits: String, number: i64) -> String {
    let Some(case) = pattern.ordinal else { return digits };
    let ending = match (number.unsigned_abs() / 10 % 10, number.unsigned_abs() % 10) {
        (1, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    digits + case.apply(ending).as_str()
}

/// Writes a pattern that intervals have too. `None` for any other.
fn common(pattern: Pattern, fields: &Fields) -> Option<String> {
    let &Fields { year, month, day, day_of_year, micros } = fields;
    let (hour, minute) = (micros / MICROS_PER_HOUR, micros / MICROS_PER_MINUTE % 60);
    let second = micros / MICROS_PER_SECOND % 60;
    // A minus sign takes no digit's place, except in days and fractions.
    let signed = |number: i64, width: usize, whole: i64| {
        padded(pattern, number, width + usize::from(whole < 0))
    };
    let fraction = |width: usize| {
        let number = micros % MICROS_PER_SECOND / 10_i64.pow(6 - width as u32);
        with_ordinal(pattern, format!("{number:0width$}"), number)
    };
    let is_pm = hour % 24 >= 12;
    Some(match pattern.key {
        "YYYY" => signed(year, 4, year),
        "YYY" => signed(year % 1000, 3, year),
        "YY" => signed(year % 100, 2, year),
        "Y" => padded(pattern, year % 10, 1),
        "MM" => signed(month, 2, month),
        "DDD" => padded(pattern, day_of_year, 3),
        "DD" => padded(pattern, day, 2),
        "HH24" => signed(hour, 2, hour),
        "HH12" | "HH" => signed(if hour % 12 == 0 { 12 } else { hour % 12 }, 2, hour),
        "MI" => signed(minute, 2, minute),
        "SS" => signed(second, 2, second),
        "SSSS" | "SSSSS" => padded(pattern, micros / MICROS_PER_SECOND, 1),
        "FF1" => fraction(1),
        "FF2" => fraction(2),
        "FF3" | "MS" => fraction(3),
        "FF4" => fraction(4),
        "FF5" => fraction(5),
        "FF6" | "US" => fraction(6),
        "AM" | "PM" => pattern.case.apply(if is_pm { "PM" } else { "AM" }),
        "A.M." | "P.M." => pattern.case.apply(if is_pm { "P.M." } else { "A.M." }),
        "FX" => String::new(),
        _ => return None,
    })
}

fn calendar_number(pattern: Pattern, clock: &WallClock, fields: &Fields) -> Option<String> {
    let (iso, year) = (clock.date.iso_week_date(), fields.year);
    let (iso_year, iso_week) = (i64::from(iso.year()), i64::from(iso.week()));
    let iso_day = i64::from(iso.weekday().to_monday_one_offset());
    let (number, width) = match pattern.key {
        "CC" => ((year + 99) / 100, 2),
        "Q" => ((fields.month + 2) / 3, 1),
        "WW" => ((fields.day_of_year + 6) / 7, 2),
        "W" => ((fields.day + 6) / 7, 1),
        "D" => (iso_day % 7 + 1, 1),
        "J" => (clock.julian_day(), 1),
        "IYYY" => (iso_year, 4),
        "IYY" => (iso_year % 1000, 3),
        "IY" => (iso_year % 100, 2),
        "I" => (iso_year % 10, 1),
        "IW" => (iso_week, 2),
        "IDDD" => ((iso_week - 1) * 7 + iso_day, 3),
        "ID" => (iso_day, 1),
        "Y,YYY" => {
            return Some(with_ordinal(
                pattern,
                format!("{},{:03}", year / 1000, year % 1000),
                year,
            ));
        }
        _ => return None,
    };
    Some(padded(pattern, number, width))
}

fn calendar_word(pattern: Pattern, clock: &WallClock, abbreviation: &str) -> Option<String> {
    let month = (clock.date.month() - 1) as usize;
    let day = clock.date.weekday().to_sunday_zero_offset() as usize;
    let sign = if clock.seconds_east < 0 { '-' } else { '+' };
    let (hours, seconds) = (clock.seconds_east.abs() / 3600, clock.seconds_east.abs() % 3600);
    let (word, width): (&str, usize) = match pattern.key {
        "MONTH" => (MONTHS[month], 9),
        "MON" => (&MONTHS[month][..3], 0),
        "RM" => (ROMAN_MONTHS[month], 4),
        "DAY" => (DAYS[day], 9),
        "DY" => (&DAYS[day][..3], 0),
        "AD" | "BC" => ("AD", 0),
        "A.D." | "B.C." => ("A.D.", 0),
        "TZ" if pattern.case == template::Case::Upper => return Some(abbreviation.to_owned()),
        "TZ" => (abbreviation, 0),
        "TZH" => return Some(format!("{sign}{hours:02}")),
        "TZM" => return Some(format!("{:02}", seconds / 60)),
        "OF" => {
            let width: usize = if pattern.is_unpadded { 0 } else { 2 };
            let minutes =
                if seconds == 0 { String::new() } else { format!(":{:02}", seconds / 60) };
            return Some(format!("{sign}{hours:0width$}{minutes}"));
        }
        _ => return None,
    };
    let width = if pattern.is_unpadded { 0 } else { width };
    Some(format!("{:width$}", pattern.case.apply(word)))
}
