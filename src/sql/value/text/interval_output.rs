//! Intervals written in each of PostgreSQL's styles.

use super::write_fraction;
use crate::queue::job::Interval;
use std::fmt;

/// A value of the setting `IntervalStyle`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IntervalStyle {
    /// `1 day 02:30:00`
    Postgres,
    /// `@ 1 day 2 hours 30 mins`
    PostgresVerbose,
    /// `1 2:30:00`. In input too, a single leading minus then applies to every field.
    SqlStandard,
    /// `P1DT2H30M`
    Iso8601,
}

impl IntervalStyle {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "postgres" => Some(Self::Postgres),
            "postgres_verbose" => Some(Self::PostgresVerbose),
            "sql_standard" => Some(Self::SqlStandard),
            "iso_8601" => Some(Self::Iso8601),
            _ => None,
        }
    }

    pub fn write(self, interval: Interval, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Postgres => postgres(interval, f),
            Self::PostgresVerbose => verbose(interval, f),
            Self::SqlStandard => sql_standard(interval, f),
            Self::Iso8601 => iso_8601(interval, f),
        }
    }
}

/// Years, months, days, hours and minutes, and then the microseconds that are left.
fn fields(Interval { months, days, micros }: Interval) -> ([i64; 5], i64) {
    let (months, minutes) = (i64::from(months), micros / 60_000_000);
    ([months / 12, months % 12, days.into(), minutes / 60, minutes % 60], micros % 60_000_000)
}

fn minus_if(is_negative: bool) -> &'static str {
    if is_negative { "-" } else { "" }
}

/// Without a sign.
fn seconds(micros: i64, digits: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "{:0digits$}", micros.unsigned_abs() / 1_000_000)?;
    write_fraction(micros.unsigned_abs() % 1_000_000, f)
}

/// Without a sign.
fn clock(interval: Interval, hour_digits: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let ([.., hours, minutes], micros) = fields(interval);
    write!(f, "{:0hour_digits$}:{:02}:", hours.abs(), minutes.abs())?;
    seconds(micros, 2, f)
}

fn postgres(interval: Interval, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    // What goes before a positive part: a space after any part, and a plus after a negative one.
    let mut gap = "";
    for (amount, name) in fields(interval).0.into_iter().zip(["year", "mon", "day"]) {
        if amount != 0 {
            let before = if amount < 0 { gap.trim_end_matches('+') } else { gap };
            write!(f, "{before}{amount} {name}{}", if amount == 1 { "" } else { "s" })?;
            gap = if amount < 0 { " +" } else { " " };
        }
    }
    match interval.micros {
        0 if !gap.is_empty() => return Ok(()),
        0.. => f.write_str(gap)?,
        _ => write!(f, "{}-", gap.trim_end_matches('+'))?,
    }
    clock(interval, 2, f)
}

fn verbose(interval: Interval, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (whole, micros) = fields(interval);
    let Some(first) = whole.into_iter().chain([micros]).find(|&amount| amount != 0) else {
        return f.write_str("@ 0");
    };
    f.write_str("@")?;
    for (amount, name) in whole.into_iter().zip(["year", "mon", "day", "hour", "min"]) {
        match amount * first.signum() {
            0 => {}
            1 => write!(f, " 1 {name}")?,
            amount => write!(f, " {amount} {name}s")?,
        }
    }
    if micros != 0 {
        write!(f, " {}", minus_if(micros.signum() != first.signum()))?;
        seconds(micros, 1, f)?;
        f.write_str(if micros.abs() == 1_000_000 { " sec" } else { " secs" })?;
    }
    f.write_str(if first < 0 { " ago" } else { "" })
}

fn sql_standard(interval: Interval, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Interval { months, days, micros } = interval;
    let year_month = format!("{}-{}", (months / 12).abs(), (months % 12).abs());
    let has_both_kinds = months != 0 && (days != 0 || micros != 0);
    if has_both_kinds || i64::from(days.signum()) * micros.signum() < 0 {
        // The standard has no such value, so each part gets a sign.
        let sign = |is_negative| if is_negative { '-' } else { '+' };
        write!(f, "{}{year_month} {days:+} {}", sign(months < 0), sign(micros < 0))?;
        return clock(interval, 1, f);
    }
    f.write_str(minus_if(months < 0 || days < 0 || micros < 0))?;
    match (months, days, micros) {
        (0, 0, 0) => f.write_str("0"),
        (0, 0, _) => clock(interval, 1, f),
        (0, ..) => write!(f, "{} ", days.unsigned_abs()).and_then(|()| clock(interval, 1, f)),
        _ => f.write_str(&year_month),
    }
}

fn iso_8601(interval: Interval, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if interval == Interval::default() {
        return f.write_str("PT0S");
    }
    let (whole, micros) = fields(interval);
    f.write_str("P")?;
    for (amount, letter) in whole.into_iter().zip(['Y', 'M', 'D', 'H', 'M']) {
        if letter == 'H' && interval.micros != 0 {
            f.write_str("T")?;
        }
        if amount != 0 {
            write!(f, "{amount}{letter}")?;
        }
    }
    if micros != 0 {
        f.write_str(minus_if(micros < 0))?;
        seconds(micros, 1, f)?;
        f.write_str("S")?;
    }
    Ok(())
}
