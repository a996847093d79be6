//! A job that is enqueued on a schedule. Each time that the schedule matches is a *tick*.
//!
//! croner finds the ticks. This module refuses the expressions that schedulers read in different
//! ways, and the time zones that differ from host to host.

use crate::queue::job::{Blob, Interval, MICROS_PER_SECOND, QueueName, Spec, Timestamp};
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use std::sync::Arc;
use std::time::Duration;

/// Files beside the zones, whose meaning depends on the host.
const HOST_ZONES: [&str; 3] = ["localtime", "posixrules", "Factory"];

/// A cron waits this long for a clock that has been set back, rather than repeat any tick.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// A row of `crons`: a schedule, and the job that each of its ticks enqueues.
#[derive(Clone, Debug, PartialEq)]
pub struct Cron {
    pub name: Arc<str>,
    pub schedule: Schedule,
    pub queue: QueueName,
    pub kind: Arc<str>,
    pub payload: Arc<str>,
    pub priority: i32,
    pub strand: Option<Arc<str>>,
    pub unique_key: Option<Arc<str>>,
    pub timeout: Option<Interval>,
    pub max_attempts: u32,
    pub meta: Option<Arc<str>>,
    /// How long after its tick each job expires.
    pub expires_after: Option<Interval>,
    /// `None` while it is paused.
    pub next_run_at: Option<Timestamp>,
    pub last_run_at: Option<Timestamp>,
}

/// A cron expression, and the time zone that it is read in.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub fields: Arc<str>,
    pub time_zone: Arc<str>,
}

/// Why a schedule has no next tick.
#[derive(Debug, thiserror::Error)]
pub enum ScheduleError {
    #[error("{0}")]
    Fields(croner::errors::CronError),
    #[error("a step cannot be longer than its field's range")]
    LongStep,
    #[error("schedulers disagree on what {0}")]
    Ambiguous(&'static str),
    #[error("the time zone is not known")]
    Zone,
    #[error("no date matches it")]
    Never,
}

impl Cron {
    /// This edit of `seen`, as if it had been made to `live`, which has ticked since.
    pub fn after_ticks(&self, seen: &Self, live: &Self) -> Self {
        let latest = |time: fn(&Self) -> Option<Timestamp>| {
            time(if time(self) == time(seen) { live } else { self })
        };
        Self {
            next_run_at: latest(|cron| cron.next_run_at),
            last_run_at: latest(|cron| cron.last_run_at),
            ..self.clone()
        }
    }

    /// The cron with its next tick counted from `now`, if the clock has gone back there from
    /// `latest` and it would otherwise fall silent.
    pub fn recalled(&self, latest: Timestamp, now: Timestamp) -> Option<Self> {
        let waits_for =
            self.next_run_at.filter(|&at| latest > now && at.since(now) > MAX_SILENCE)?;
        let is_set_by_hand = waits_for > self.schedule.next_after(latest).ok()?;
        let next = self.schedule.next_after(now).ok()?;
        // If it is only one tick ahead, that tick has just run, and must not run twice.
        let is_far_ahead = waits_for > self.schedule.next_after(next).ok()?;
        (is_far_ahead && !is_set_by_hand).then(|| Self { next_run_at: Some(next), ..self.clone() })
    }

    /// The job that a tick enqueues.
    pub fn spec(&self, tick: Timestamp, now: Timestamp) -> Spec {
        Spec {
            queue: self.queue.clone(),
            kind: self.kind.clone(),
            payload: Blob::Inline(self.payload.clone()),
            priority: self.priority,
            strand: self.strand.clone(),
            unique_key: self.unique_key.clone(),
            timeout: self.timeout,
            max_attempts: self.max_attempts,
            meta: self.meta.clone(),
            expires_at: self.expires_after.map(|span| tick.after(span.duration())),
            ..Spec::new(now)
        }
    }
}

/// The host's zone data is likely to be newer than the binary's, which stands in for what it lacks.
pub fn find_time_zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)).ok()
}

impl Schedule {
    /// The first tick that is later than `time`.
    pub fn next_after(&self, time: Timestamp) -> Result<Timestamp, ScheduleError> {
        // From last to first, so that the hour is at 3 whether or not there is a field of seconds.
        let fields: Vec<_> = self.fields.split_whitespace().rev().collect();
        check_unambiguous(&fields)?;
        // What runs every hour keeps to elapsed time, or it would stop for an hour each autumn.
        let is_hourly = matches!(fields.get(3), Some(&("*" | "*/1" | "0/1" | "0-23" | "0-23/1")))
            || self.fields.trim().eq_ignore_ascii_case("@hourly");
        let rule = if is_hourly { FixedTimeRule::NoWildcard } else { FixedTimeRule::All };
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(rule).build();
        // croner goes by the text, so the other ways of writing it have to become a star.
        let starred = fields
            .iter()
            .enumerate()
            .rev()
            .map(|(place, &field)| if is_hourly && place == 3 { "*" } else { field });
        let ticks = parser
            .parse(&starred.collect::<Vec<_>>().join(" ").to_lowercase())
            .map_err(ScheduleError::Fields)?;
        let zone = find_time_zone(&self.time_zone)
            .filter(|zone| !zone.is_unknown())
            .filter(|_| !HOST_ZONES.iter().any(|name| name.eq_ignore_ascii_case(&self.time_zone)))
            .ok_or(ScheduleError::Zone)?;
        let from = jiff::Timestamp::from_second(time.0.div_euclid(MICROS_PER_SECOND)).ok();
        let next = from
            .and_then(|from| ticks.find_next_occurrence(&from.to_zoned_datetime(zone), false).ok());
        Ok(Timestamp(next.ok_or(ScheduleError::Never)?.timestamp().as_microsecond()))
    }
}

/// Refuses what would run, but not when its writer meant. `fields` are from last to first.
fn check_unambiguous(fields: &[&str]) -> Result<(), ScheduleError> {
    let &[weekday, _, day, ..] = fields else { return Ok(()) };
    for (field, range) in fields.iter().zip([7, 12, 31, 24, 60, 60]) {
        let mut steps =
            field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok());
        if steps.any(|step| step > range) {
            return Err(ScheduleError::LongStep);
        }
    }
    let is_limited = |field| !matches!(field, "*" | "?");
    if day == "?" && weekday.starts_with(|c: char| c.is_ascii_digit()) {
        Err(ScheduleError::Ambiguous("a weekday's number means beside ?, so give its name"))
    } else if is_limited(day)
        && is_limited(weekday)
        && (day.starts_with('*') || weekday.starts_with('*'))
    {
        Err(ScheduleError::Ambiguous("*/n means when both days are given, so write it as a range"))
    } else {
        Ok(())
    }
}
