//! Reads intervals: `90s`, `1 day 02:30:00`, `1.5 hours ago` or ISO 8601's `P1DT2H`.

use super::{IntervalStyle, invalid};
use crate::queue::job::{Interval, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Type;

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
    parse(text, IntervalStyle::Postgres)
}

pub fn parse(text: &str, style: IntervalStyle) -> Result<Interval> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    let has_sign = |field: &str| field.starts_with(['+', '-']);
    let is_all_negative = style == IntervalStyle::SqlStandard
        && lower.starts_with('-')
        && !lower.split_ascii_whitespace().skip(1).any(has_sign);
    let mut terms = Terms::default();
    let read = match lower.strip_prefix('p') {
        Some(iso) => terms.read_iso(iso),
        None if is_all_negative => terms.read_words(&lower[1..], -1),
        None => terms.read_words(lower.trim_start_matches('@'), 1),
    };
    if read.is_none() || terms.0.is_empty() {
        return Err(invalid(text, Type::INTERVAL, "'30s', '5 minutes' or '1 day 02:30:00'"));
    }
    let mut sum = [0_i128; 3];
    for (amount, unit) in terms.0 {
        for (sum, part) in sum.iter_mut().zip(unit.spread(amount)) {
            *sum = sum.saturating_add(part);
        }
    }
    if let (Ok(months), Ok(days), Ok(micros)) =
        (sum[0].try_into(), sum[1].try_into(), sum[2].try_into())
    {
        return Ok(Interval { months, days, micros });
    }
    let hint = "Use a shorter interval.";
    Err(Refusal::new(SqlState::DATETIME_OVERFLOW, "interval out of range", hint))
}

/// A number as it was written. A float alone would lose the last digits of a long one.
#[derive(Clone, Copy)]
struct Amount {
    whole: i64,
    fraction: f64,
}

impl Amount {
    fn parse(text: &str, sign: i64) -> Option<Self> {
        let number: f64 = text.parse().ok()?;
        let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
        let whole = whole.parse().unwrap_or(number as i64).checked_mul(sign)?;
        let fraction = fraction.parse::<f64>().unwrap_or(0.0).copysign(number) * sign as f64;
        Some(Self { whole, fraction })
    }
}

impl Unit {
    /// As months, days and microseconds. A fraction of a month goes on to the days, and one of a
    /// day to the time.
    fn spread(self, Amount { whole, fraction }: Amount) -> [i128; 3] {
        // A half goes towards zero.
        let round = |micros: f64| ((micros.abs() - 0.5).ceil().copysign(micros)) as i128;
        let of_days = |days: f64| (days as i128, round(days.fract() * MICROS_PER_DAY as f64));
        let times = |size: i64| i128::from(whole) * i128::from(size);
        match self {
            Self::Micros(size) => [0, 0, times(size) + round(fraction * size as f64)],
            Self::Days(size) => {
                let (days, micros) = of_days(fraction * size as f64);
                [0, times(size) + days, micros]
            }
            Self::Months(1) => {
                let (days, micros) = of_days(fraction * 30.0);
                [times(1), days, micros]
            }
            Self::Months(size) => {
                [times(size) + (fraction * size as f64).round_ties_even() as i128, 0, 0]
            }
        }
    }
}

/// Amounts of units, none of which may come twice.
#[derive(Default)]
struct Terms(Vec<(Amount, Unit)>);

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

fn is_numeric(c: char) -> bool {
    c.is_ascii_digit() || ".:".contains(c)
}

impl Terms {
    /// `None` if the unit has come before.
    fn add(&mut self, amount: Amount, unit: Unit) -> Option<()> {
        if self.0.iter().any(|(_, seen)| *seen == unit) {
            return None;
        }
        self.0.push((amount, unit));
        if unit == Unit::Micros(MICROS_PER_SECOND) && amount.fraction != 0.0 {
            self.rule_out(&[1000, 1])?;
        }
        Some(())
    }

    /// A clock, or seconds with a fraction, stands for the smaller units too.
    fn rule_out(&mut self, sizes: &[i64]) -> Option<()> {
        let zero = Amount { whole: 0, fraction: 0.0 };
        sizes.iter().try_for_each(|&size| self.add(zero, Unit::Micros(size)))
    }

    fn read_words(&mut self, text: &str, direction: i64) -> Option<()> {
        let is_ago = text.ends_with("ago");
        let mut rest = text.strip_suffix("ago").unwrap_or(text);
        let direction = if is_ago { -direction } else { direction };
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
            // `1-2` is a year and two months.
            if let Some(after) = after.strip_prefix('-') {
                let months;
                (months, rest) = split_while(after, |c| c.is_ascii_digit());
                let months = months.parse::<i64>().ok().filter(|&months| months < 12)?;
                let whole = (i64::from(number.parse::<i32>().ok()?) * 12 + months) * sign;
                self.add(Amount { whole, fraction: 0.0 }, Unit::Months(1))?;
                continue;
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
                "" if after.is_empty() && !is_ago => Unit::Micros(MICROS_PER_SECOND),
                word => unit(word)?,
            };
            self.add(Amount::parse(number, sign)?, unit)?;
        }
    }

    /// `h:m:s`, `h:m`, or `m:s` if it has a fraction.
    fn read_clock(&mut self, clock: &str, sign: i64) -> Option<()> {
        let (hours, minutes, seconds) = match clock.splitn(4, ':').collect::<Vec<_>>()[..] {
            [minutes, seconds] if seconds.contains('.') => ("0", minutes, seconds),
            [hours, minutes] => (hours, minutes, "0"),
            [hours, minutes, seconds] => (hours, minutes, seconds),
            _ => return None,
        };
        let whole = |text: &str| Amount::parse(text, sign).filter(|_| !text.contains('.'));
        let seconds = Amount::parse(seconds, sign).filter(|it| it.whole.abs() <= 60)?;
        self.add(whole(hours)?, Unit::Micros(HOUR))?;
        self.add(whole(minutes).filter(|it| it.whole.abs() < 60)?, Unit::Micros(MINUTE))?;
        self.add(seconds, Unit::Micros(MICROS_PER_SECOND))?;
        if seconds.fraction == 0.0 { self.rule_out(&[1000, 1]) } else { Some(()) }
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
                self.add(Amount::parse(number, 1)?, unit(if letter == "m" { m } else { letter })?)?;
            }
        }
        Some(())
    }
}
