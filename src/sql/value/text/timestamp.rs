//! Dates and times as text.
//!
//! The year must come first, or the month be named, since `01/02/2026` has two meanings.

use super::{invalid, write_fraction};
use crate::queue::job::{Interval, Timestamp};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Style, Type, Value, Zone, cast};
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use std::fmt;

/// Reads a `date`, `timestamp` or `timestamptz`. Only the last heeds a zone in the text.
pub fn parse(text: &str, ty: Type, style: &Style, now: Timestamp) -> Result<Timestamp> {
    let convert = |time: Timestamp, from, to| cast(Value::Time(time), from, to, style, now)?.time();
    let word = text.trim_ascii();
    match word[..word.floor_char_boundary(12)].to_ascii_lowercase().as_str() {
        "infinity" | "+infinity" => return Ok(Timestamp::INFINITY),
        "-infinity" => return Ok(Timestamp::NEGATIVE_INFINITY),
        "epoch" => return Ok(Timestamp(0)),
        "now" | "now()" => return convert(now, Type::TIMESTAMPTZ, ty),
        _ => {}
    }
    let (first, clock) = word.split_once(' ').unwrap_or((word, ""));
    let named_days = [("yesterday", -1), ("today", 0), ("tomorrow", 1)];
    let spelt_out;
    let word = match named_days.iter().find(|(name, _)| first.eq_ignore_ascii_case(name)) {
        Some(&(_, days)) => {
            let today = convert(now, Type::TIMESTAMPTZ, Type::DATE)?;
            let date = Zone::UTC.add(today, Interval { days, ..Interval::default() })?;
            spelt_out = format!("{} {clock}", Zone::UTC.wall_clock(date)?.0.date());
            spelt_out.trim_ascii_end()
        }
        None => without_weekday(word),
    };
    let example = "'2026-12-25 10:30:00+01', with the year first";
    let fields = Fields::read(word).ok_or_else(|| invalid(text, ty, example))?;
    let wall_clock = fields.wall_clock().ok_or_else(|| {
        let message = format!("date/time field value out of range: {}", quoted(text));
        Refusal::new(
            SqlState::DATETIME_OVERFLOW,
            message,
            format!("Write a value such as {example}."),
        )
    })?;
    let given_zone = match fields.zone {
        "" => style.zone.clone(),
        name => read_zone(name).ok_or_else(|| invalid(text, ty, example))?,
    };
    match ty {
        Type::TIMESTAMPTZ => given_zone.instant(wall_clock),
        // The time is dropped first, or 24:00 would be the next day.
        Type::DATE => {
            let midnight = Fields { date: fields.date, ..Fields::default() }.wall_clock();
            Zone::UTC.instant(midnight.unwrap_or(wall_clock))
        }
        _ => convert(Zone::UTC.instant(wall_clock)?, Type::TIMESTAMP, ty),
    }
}

/// As in PostgreSQL, the day of the week is not checked against the date.
fn without_weekday(text: &str) -> &str {
    const DAYS: [&str; 7] =
        ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let Some((first, rest)) = text.split_once([' ', ',']) else { return text };
    let names = DAYS.iter().flat_map(|&day| [day, &day[..3]]);
    let is_day = names.chain(["tues", "thur", "thurs"]).any(|day| day.eq_ignore_ascii_case(first));
    if is_day { rest.trim_ascii_start() } else { text }
}

/// A time of day, as microseconds since midnight.
pub fn parse_time(text: &str) -> Result<i64> {
    let mut fields = Fields { date: [1970, 1, 1], ..Fields::default() };
    let mut rest = text.trim_ascii();
    let clock = fields
        .read_clock(&mut rest)
        .filter(|()| rest.is_empty())
        .and_then(|()| fields.wall_clock());
    Ok(Zone::UTC.instant(clock.ok_or_else(|| invalid(text, Type::TIME, "'10:30:00'"))?)?.0)
}

/// The parts of a timestamp as they were written. Their ranges are not yet checked.
#[derive(Default)]
struct Fields<'a> {
    /// Year, month and day.
    date: [i32; 3],
    /// Hour, minute and second.
    clock: [i32; 3],
    fraction: f64,
    is_pm: Option<bool>,
    zone: &'a str,
}

/// Takes up to `most` digits from the front.
fn digits<'a>(rest: &mut &'a str, most: usize) -> &'a str {
    let (digits, after) =
        rest.split_at(rest.bytes().take(most).take_while(u8::is_ascii_digit).count());
    *rest = after;
    digits
}

fn skip(rest: &mut &str, any_of: &[char]) -> bool {
    let text = *rest;
    let Some(after) = text.strip_prefix(any_of) else { return false };
    *rest = after;
    true
}

/// `2026-01-05`, `2026/1/5` or `20260105`.
fn read_year_first(rest: &mut &str) -> Option<[i32; 3]> {
    let year = digits(rest, 4);
    if year.len() != 4 {
        return None;
    }
    let mut date: [i32; 3] = [year.parse().ok()?, 0, 0];
    let is_compact = rest.starts_with(|c: char| c.is_ascii_digit());
    for part in &mut date[1..] {
        let is_separated = skip(rest, &['-', '/', '.']);
        let number = digits(rest, 2);
        let is_clear = if is_compact { !is_separated && number.len() == 2 } else { is_separated };
        *part = number.parse().ok().filter(|_| is_clear)?;
    }
    Some(date)
}

/// `Jan 5 2026`, `January 5, 2026` or `05-Jan-2026`.
fn read_named_month(text: &mut &str) -> Option<[i32; 3]> {
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let mut rest = *text;
    let mut word = || {
        let start = rest.trim_start_matches([' ', ',', '-']);
        let word;
        (word, rest) = start.split_at(start.find([' ', ',', '-']).unwrap_or(start.len()));
        word
    };
    let (first, second, year) = (word(), word(), word());
    let (month, day) =
        if first.starts_with(char::is_alphabetic) { (first, second) } else { (second, first) };
    let (_, month) = MONTHS
        .iter()
        .zip(1..)
        .find(|(name, _)| [name, &name[..3]].iter().any(|name| name.eq_ignore_ascii_case(month)))?;
    let date = [
        year.parse().ok().filter(|_| year.len() == 4)?,
        month,
        day.parse::<u8>().ok().filter(|_| day.len() <= 2)?.into(),
    ];
    *text = rest;
    Some(date)
}

impl<'a> Fields<'a> {
    fn read(mut rest: &'a str) -> Option<Self> {
        let date = read_named_month(&mut rest).or_else(|| read_year_first(&mut rest))?;
        let mut fields = Self { date, ..Self::default() };
        let has_time = skip(&mut rest, &['T', 't', ' ']);
        rest = rest.trim_ascii_start();
        if has_time && rest.starts_with(|c: char| c.is_ascii_digit()) {
            fields.read_clock(&mut rest)?;
        }
        fields.zone = rest.trim_ascii_start();
        Some(fields)
    }

    fn read_clock(&mut self, rest: &mut &str) -> Option<()> {
        self.clock[0] = digits(rest, 2).parse().ok()?;
        if !skip(rest, &[':']) {
            return None;
        }
        self.clock[1] = digits(rest, 2).parse().ok()?;
        if skip(rest, &[':']) {
            self.clock[2] = digits(rest, 2).parse().ok()?;
            if skip(rest, &['.']) {
                self.fraction = format!("0.{}", digits(rest, 30)).parse().ok()?;
            }
        }
        let trimmed = rest.trim_ascii_start();
        let (word, after) = trimmed.split_once(' ').unwrap_or((trimmed, ""));
        self.is_pm =
            ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half)).map(|i| i == 1);
        if self.is_pm.is_some() {
            *rest = after;
        }
        Some(())
    }

    fn wall_clock(&self) -> Option<DateTime> {
        let ([year, month, day], [mut hour, minute, second]) = (self.date, self.clock);
        if let Some(is_pm) = self.is_pm {
            if hour > 12 {
                return None;
            }
            hour = hour % 12 + if is_pm { 12 } else { 0 };
        }
        let seconds = i64::from(hour * 3600 + minute * 60 + second);
        let micros = seconds * 1_000_000 + (self.fraction * 1e6).round_ties_even() as i64;
        // 24:00:00 and a leap second roll over.
        if minute >= 60 || second > 60 || micros > crate::queue::job::MICROS_PER_DAY {
            return None;
        }
        let midnight = DateTime::from(Date::new(year as i16, month as i8, day as i8).ok()?);
        midnight.checked_add(SignedDuration::from_micros(micros)).ok()
    }
}

/// An offset such as `+01`, `-0330` or `+05:30`, or a zone's name.
fn read_zone(text: &str) -> Option<Zone> {
    let mut rest = text;
    if !skip(&mut rest, &['+', '-']) {
        // `CET` and its kin are fixed offsets to PostgreSQL, but zones with DST in the database.
        let is_utc = ["z", "utc", "gmt"].iter().any(|utc| text.eq_ignore_ascii_case(utc));
        let named = || Zone::named(text).filter(|_| is_utc || text.contains('/'));
        // People mean other places by these than PostgreSQL does.
        let is_ambiguous =
            ["ist", "bst", "cst", "ast"].iter().any(|name| text.eq_ignore_ascii_case(name));
        return Zone::abbreviated(text).filter(|_| !is_ambiguous).or_else(named);
    }
    let hour_digits = if rest.len() == 3 { 1 } else { 2 };
    let mut seconds = digits(&mut rest, hour_digits).parse::<i32>().ok()? * 3600;
    for unit in [60, 1] {
        if skip(&mut rest, &[':']) || !rest.is_empty() {
            seconds += digits(&mut rest, 2).parse::<i32>().ok().filter(|&part| part < 60)? * unit;
        }
    }
    let seconds_east = if text.starts_with('-') { -seconds } else { seconds };
    Zone::fixed(seconds_east).filter(|_| rest.is_empty() && seconds < 16 * 3600)
}

pub fn write(time: Timestamp, ty: Type, zone: &Zone, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let zone = if ty == Type::TIMESTAMPTZ { zone } else { &Zone::UTC };
    // The last hours of 9999 are already 10000 in the east, so they are shown in UTC.
    let Ok((clock, offset)) = zone.wall_clock(time).or_else(|_| Zone::UTC.wall_clock(time)) else {
        return f.write_str(if time.0 < 0 { "-infinity" } else { "infinity" });
    };
    // The first hours of the year 1 are still the year before in the west, so they are too.
    let in_utc = Zone::UTC.wall_clock(time).ok().filter(|_| clock.year() < 1);
    let (clock, offset) = in_utc.unwrap_or((clock, offset));
    write!(f, "{:04}-{:02}-{:02}", clock.year(), clock.month(), clock.day())?;
    if ty == Type::DATE {
        return Ok(());
    }
    write!(f, " {:02}:{:02}:{:02}", clock.hour(), clock.minute(), clock.second())?;
    write_fraction(clock.subsec_nanosecond() as u64 / 1000, f)?;
    if ty == Type::TIMESTAMP {
        return Ok(());
    }
    let seconds = offset.abs();
    write!(f, "{}{:02}", if offset < 0 { '-' } else { '+' }, seconds / 3600)?;
    match (seconds / 60 % 60, seconds % 60) {
        (0, 0) => Ok(()),
        (minutes, 0) => write!(f, ":{minutes:02}"),
        (minutes, seconds) => write!(f, ":{minutes:02}:{seconds:02}"),
    }
}
