//! A job that is enqueued on a schedule.

use crate::job::{Blob, Interval, MICROS_PER_SECOND, QueueName, Spec, Timestamp};
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// `None` while it is paused.
    pub next_run_at: Option<Timestamp>,
    pub last_run_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub fields: Arc<str>,
    pub time_zone: Arc<str>,
}

#[derive(Debug, thiserror::Error)]
pub enum ScheduleError {
    #[error("{0}")]
    Fields(croner::errors::CronError),
    #[error("the time zone is not known")]
    Zone,
    #[error("no date matches it")]
    Never,
}

impl Cron {
    /// The job that a tick enqueues.
    pub fn spec(&self, now: Timestamp) -> Spec {
        Spec {
            queue: self.queue.clone(),
            kind: self.kind.clone(),
            payload: Blob::Inline(self.payload.clone()),
            priority: self.priority,
            strand: self.strand.clone(),
            unique_key: self.unique_key.clone(),
            timeout: self.timeout,
            max_attempts: self.max_attempts,
            ..Spec::new(now)
        }
    }
}

impl Schedule {
    /// The first tick that is later than `time`.
    pub fn next_after(&self, time: Timestamp) -> Result<Timestamp, ScheduleError> {
        // What runs every hour keeps to elapsed time, or it would stop for an hour each autumn.
        let is_hourly = self.fields.split_whitespace().nth_back(3) == Some("*")
            || self.fields.trim() == "@hourly";
        let rule = if is_hourly { FixedTimeRule::NoWildcard } else { FixedTimeRule::All };
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(rule).build();
        let ticks = parser.parse(&self.fields).map_err(ScheduleError::Fields)?;
        let zone = TimeZone::get(&self.time_zone)
            .ok()
            .filter(|zone| !zone.is_unknown())
            .ok_or(ScheduleError::Zone)?;
        let from = jiff::Timestamp::from_second(time.0.div_euclid(MICROS_PER_SECOND)).ok();
        let next = from
            .and_then(|from| ticks.find_next_occurrence(&from.to_zoned_datetime(zone), false).ok());
        Ok(Timestamp(next.ok_or(ScheduleError::Never)?.timestamp().as_microsecond()))
    }
}
