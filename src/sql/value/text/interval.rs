//! Intervals as text: `90s`, `1 day 02:30:00`, `1.5 hours ago` or ISO 8601's `P1DT2H`.

use super::{invalid, write_fraction};
use crate::queue::job::{Interval, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Type;
use std::fmt;

const MINUTE: i64 = 60 * MICROS_PER_SECOND;
const HOUR: i64 = 60 * MINUTE;

/// An interval has three separate fields. A unit is so many of one of them.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Micros(i64),
    Days(i64),
    Months(i64),
}

fn unit(word: &str) -> Option<Unit> {
    Some(match word {
        "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Unit::Micros(1),
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Unit::Micros(1000),
        "s" | "sec" | "secs" | "second" | "seconds" => Unit::Micros(MICROS_PER_SECOND),
        "m" | "min" | "mins" | "minute" | "minutes" => Unit::Micros(MINUTE),
        "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Micros(HOUR),
        "d" | "day" | "days" => Unit::Days(1),
        "w" | "week" | "weeks" => Unit::Days(7),
        "mon" | "mons" | "month" | "months" => Unit::Months(1),
        "y" | "yr" | "yrs" | "year" | "years" => Unit::Months(12),
        "decade" | "decades" => Unit::Months(120),
        "century" | "centuries" => Unit::Months(1200),
        "millennium" | "millennia" => Unit::Months(12_000),
        _ => return None,
    })
}

pub fn parse_interval(text: &str) -> Result<Interval> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    let mut terms = Terms::default();
    let read = match lower.strip_prefix('p') {
        Some(iso) => terms.read_iso(iso),
        None => terms.read_words(lower.trim_start_matches('@')),
    };
    if read.is_none() || terms.0.is_empty() {
        return Err(invalid(text, Type::INTERVAL, "'30s', '5 minutes' or '1 day 02:30:00'"));
    }
    let (mut months, mut days, mut micros) = (0.0, 0.0, 0.0);
    for (amount, unit) in terms.0 {
        match unit {
            Unit::Micros(size) => micros += amount * size as f64,
            Unit::Days(size) => days += amount * size as f64,
            Unit::Months(1) => months += amount,
            Unit::Months(size) => months += (amount * size as f64).round_ties_even(),
        }
    }
    cascade(months, days, micros)
}

/// Builds an interval, passing a fraction of a month on to the days and of a day on to the time.
fn cascade(months: f64, days: f64, micros: f64) -> Result<Interval> {
    // Rounded, or 0.1 of a month would come to just under 3 days.
    let month_days = (months.fract() * 30e6).round() / 1e6;
    let day_micros = ((days.fract() + month_days.fract()) * MICROS_PER_DAY as f64).round();
    let carried = (day_micros / MICROS_PER_DAY as f64).trunc();
    let days = days.trunc() + month_days.trunc() + carried;
    let micros = (micros + day_micros - carried * MICROS_PER_DAY as f64).round_ties_even();
    if months.abs() <= i32::MAX.into()
        && days.abs() <= i32::MAX.into()
        && micros.abs() < i64::MAX as f64
    {
        return Ok(Interval { months: months as i32, days: days as i32, micros: micros as i64 });
    }
    Err(Refusal::new(
        SqlState::DATETIME_OVERFLOW,
        "interval out of range",
        "Use a shorter interval.",
    ))
}

/// Amounts of units, none of which may come twice.
#[derive(Default)]
struct Terms(Vec<(f64, Unit)>);

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

fn is_numeric(c: char) -> bool {
    c.is_ascii_digit() || ".:".contains(c)
}

impl Terms {
    /// `None` if the unit has come before.
    fn add(&mut self, amount: f64, unit: Unit) -> Option<()> {
        if self.0.iter().any(|(_, seen)| *seen == unit) {
            return None;
        }
        self.0.push((amount, unit));
        Some(())
    }

    fn read_words(&mut self, text: &str) -> Option<()> {
        let (mut rest, direction) =
            text.strip_suffix("ago").map_or((text, 1.0), |rest| (rest, -1.0));
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\n', ',']);
            if rest.is_empty() {
                return Some(());
            }
            let sign = if rest.starts_with('-') { -direction } else { direction };
            let (number, after) = split_while(
                rest.strip_prefix(['+', '-']).unwrap_or(rest).trim_ascii_start(),
                is_numeric,
            );
            // `1-2` is a year and two months to PostgreSQL. It must not be read as two terms.
            if after.starts_with('-') {
                return None;
            }
            let (word, after) = split_while(after.trim_ascii_start(), |c| c.is_ascii_alphabetic());
            rest = after;
            if number.contains(':') {
                if !word.is_empty() {
                    return None;
                }
                self.read_clock(number, sign)?;
                continue;
            }
            let is_before_clock =
                split_while(after.trim_start_matches(['+', '-']), is_numeric).0.contains(':');
            let unit = match word {
                "" if is_before_clock => Unit::Days(1),
                "" if after.is_empty() => Unit::Micros(MICROS_PER_SECOND),
                word => unit(word)?,
            };
            self.add(sign * number.parse::<f64>().ok()?, unit)?;
        }
    }

    /// `h:m:s`, `h:m`, or `m:s` if it has a fraction.
    fn read_clock(&mut self, clock: &str, sign: f64) -> Option<()> {
        let parts: Vec<&str> = clock.splitn(4, ':').collect();
        let sizes = match parts[..] {
            [_, last] if last.contains('.') => &[MINUTE, MICROS_PER_SECOND][..],
            [_, _] => &[HOUR, MINUTE],
            [_, _, _] => &[HOUR, MINUTE, MICROS_PER_SECOND],
            _ => return None,
        };
        for (part, &size) in parts.iter().zip(sizes) {
            let amount =
                part.parse::<f64>().ok().filter(|&amount| size == HOUR || amount <= 60.0)?;
            self.add(sign * amount, Unit::Micros(size))?;
        }
        Some(())
    }

    /// What follows the `P`. An `M` is months before the `T`, and minutes after it.
    fn read_iso(&mut self, text: &str) -> Option<()> {
        let (date, time) = text.split_once('t').unwrap_or((text, ""));
        for (part, letters, m) in [(date, "ymwd", "mon"), (time, "hms", "min")] {
            for term in part.split_inclusive(|c: char| c.is_ascii_alphabetic()) {
                let (number, letter) = term.split_at_checked(term.len() - 1)?;
                if !letters.contains(letter) {
                    return None;
                }
                self.add(number.parse().ok()?, unit(if letter == "m" { m } else { letter })?)?;
            }
        }
        Some(())
    }
}

pub fn write(interval: Interval, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Interval { months, days, micros } = interval;
    // What goes before a positive part: a space after any part, and a plus after a negative one.
    let mut gap = "";
    for (amount, name) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if amount != 0 {
            let before = if amount < 0 { gap.trim_end_matches('+') } else { gap };
            write!(f, "{before}{amount} {name}{}", if amount == 1 { "" } else { "s" })?;
            gap = if amount < 0 { " +" } else { " " };
        }
    }
    if micros == 0 && !gap.is_empty() {
        return Ok(());
    }
    let (before, sign) = if micros < 0 { (gap.trim_end_matches('+'), "-") } else { (gap, "") };
    let seconds = micros.unsigned_abs() / 1_000_000;
    write!(f, "{before}{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    write_fraction(micros.unsigned_abs() % 1_000_000, f)
}
