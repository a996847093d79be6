//! Time zones, and calendar arithmetic as PostgreSQL does it.
//!
//! A wall clock is a date and a time of day, with no zone. An instant is a `Timestamp`. A zone maps
//! each to the other. A `timestamp` without a zone is held as the instant at which UTC shows it, so
//! [`Zone::move_to`], to or from UTC, converts between `timestamptz` and `timestamp`.

use crate::queue::job::{Interval, MICROS_PER_SECOND, Timestamp};
use crate::queue::policy::find_time_zone;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use std::sync::Arc;

/// A time zone: one of IANA's, a POSIX rule, or a fixed offset.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone {
    rules: TimeZone,
    /// Set where the rules would not give the one that PostgreSQL shows.
    abbreviation: Option<Arc<str>>,
}

/// Minutes east. `CET`, `EET`, `MET` and `WET` hide the IANA zones, which have DST.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i32)] = &[
    ("ACDT", 630), ("ACST", 570), ("ADT", -180), ("AEDT", 660), ("AEST", 600), ("AKDT", -480),
    ("AKST", -540), ("AST", -240), ("AWST", 480), ("BRT", -180), ("BST", 60), ("CDT", -300),
    ("CEST", 120), ("CET", 60), ("CST", -360), ("EAT", 180), ("EDT", -240), ("EEST", 180),
    ("EET", 120), ("EST", -300), ("HKT", 480), ("HST", -600), ("IST", 120), ("JST", 540),
    ("KST", 540), ("MDT", -360), ("MESZ", 120), ("MET", 60), ("MEZ", 60), ("MST", -420),
    ("NDT", -150), ("NST", -210), ("NZDT", 780), ("NZST", 720), ("PDT", -420), ("PKT", 300),
    ("PST", -480), ("SAST", 120), ("UT", 0), ("WAT", 60), ("WET", 0), ("Z", 0), ("ZULU", 0),
];

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// jiff's instants end a day short of 9999-12-31, which people use to mean never.
fn nearest_instant(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(time.0).unwrap_or(jiff::Timestamp::MAX)
}

pub fn out_of_range() -> Refusal {
    let hint = "Give a time in the years 1 to 9999, or 'infinity'.";
    Refusal::new(SqlState::DATETIME_OVERFLOW, "timestamp out of range", hint)
}

impl Timestamp {
    /// 0001-01-01.
    const EARLIEST: Self = Self(-62_135_596_800 * MICROS_PER_SECOND);

    const YEAR_10000: Self = Self(253_402_300_800 * MICROS_PER_SECOND);

    /// Refuses a time that could not be shown.
    pub fn checked(micros: Option<i64>) -> Result<Self> {
        let time =
            micros.map(Self).filter(|time| (Self::EARLIEST..Self::YEAR_10000).contains(time));
        time.ok_or_else(out_of_range)
    }
}

impl Zone {
    pub const UTC: Self = Self { rules: TimeZone::UTC, abbreviation: None };

    pub fn fixed(seconds_east: i32) -> Option<Self> {
        let offset = Offset::from_seconds(seconds_east).ok()?;
        Some(Self {
            rules: TimeZone::fixed(offset),
            abbreviation: (seconds_east == 0).then(|| "+00".into()),
        })
    }

    /// An IANA name, or a POSIX one such as `GMT+5` or `+05:30`, whose offset counts westwards.
    pub fn named(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("utc") || name.eq_ignore_ascii_case("z") {
            return Some(Self::UTC);
        }
        let upper = name.to_ascii_uppercase();
        if upper == "GMT" {
            return Some(Self { rules: TimeZone::UTC, abbreviation: Some(upper.into()) });
        }
        if let Some(zone) = find_time_zone(name) {
            return (!zone.is_unknown()).then_some(Self { rules: zone, abbreviation: None });
        }
        Self::posix_offset(&upper)
            .or_else(|| Some(Self { rules: TimeZone::posix(&upper).ok()?, abbreviation: None }))
    }

    /// A POSIX name without DST. PostgreSQL lets its abbreviation be short, or missing.
    fn posix_offset(name: &str) -> Option<Self> {
        let (abbreviation, offset) = match name.strip_prefix('<') {
            Some(rest) => rest.split_once('>')?,
            None => name.split_at(name.find(|c: char| c.is_ascii_digit() || "+-,".contains(c))?),
        };
        let mut parts = offset.strip_prefix(['+', '-']).unwrap_or(offset).split(':');
        let mut seconds = 0;
        for (unit, part) in [3600, 60, 1].into_iter().zip(&mut parts) {
            let amount = part.parse::<u8>().ok().filter(|&n| n < 60 && !part.starts_with('+'))?;
            seconds += i32::from(amount) * unit;
        }
        let zone = Self::fixed(if offset.starts_with('-') { seconds } else { -seconds })?;
        let is_whole = parts.next().is_none() && name.len() < 256 && !name.starts_with(':');
        is_whole.then(|| Self { rules: zone.rules, abbreviation: Some(abbreviation.into()) })
    }

    /// The fixed offset that an abbreviation such as `PST` stands for.
    pub fn abbreviated(name: &str) -> Option<Self> {
        let (_, minutes_east) =
            ABBREVIATIONS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known))?;
        Self::fixed(minutes_east * 60)
    }

    /// A zone given to a function, where an abbreviation comes before a name.
    pub fn from_argument(name: &str) -> Result<Self> {
        Self::abbreviated(name).or_else(|| Self::named(name)).ok_or_else(|| {
            let what = format!("time zone {}", quoted(name));
            let hint = "Give a zone such as 'UTC' or 'Europe/Paris'.";
            // PostgreSQL knows rarer abbreviations, and looser POSIX names.
            let upper = name.to_ascii_uppercase();
            let may_exist = (name.len() <= 6 && upper.ends_with('T'))
                || matches!(upper.as_str(), "BRA" | "MSD" | "MSK")
                || name.contains(|c: char| c.is_ascii_digit());
            if may_exist {
                return Refusal::unsupported(what, hint);
            }
            Refusal::new(SqlState::INVALID_PARAMETER, format!("{what} not recognized"), hint)
        })
    }

    /// What the zone is called at a finite `time`, such as `CEST`.
    pub fn abbreviation(&self, time: Timestamp) -> Result<String> {
        let info = self.rules.to_offset_info(nearest_instant(time));
        Ok(self.abbreviation.as_deref().unwrap_or(info.abbreviation()).to_owned())
    }

    pub fn iana_name(&self) -> Option<&str> {
        self.rules.iana_name()
    }

    /// The wall clock at a finite `time`, and its offset in seconds east.
    pub fn wall_clock(&self, time: Timestamp) -> Result<(DateTime, i32)> {
        let offset = self.rules.to_offset(nearest_instant(time));
        let clock = EPOCH
            .checked_add(SignedDuration::from_micros(time.0) + offset.duration_since(Offset::UTC));
        Ok((clock.map_err(|_| out_of_range())?, offset.seconds()))
    }

    /// A wall-clock time that DST skips or repeats means the later of its two readings.
    pub fn instant(&self, wall_clock: DateTime) -> Result<Timestamp> {
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { after: offset, .. }) =
            self.rules.to_ambiguous_timestamp(wall_clock).offset();
        let elapsed = wall_clock.duration_since(EPOCH) - offset.duration_since(Offset::UTC);
        Timestamp::checked(elapsed.as_micros().try_into().ok())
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
