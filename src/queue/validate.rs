//! What each field of a job or a policy must be.
//!
//! [`Client`](super::Client) checks all that it is given. A front end may use the single rules
//! first, to say which of its values is at fault.

use super::engine::{Edit, NewJob, Settlement, Write};
use super::job::{Interval, QueueName, Spec, Timestamp};
use super::policy::{Limits, Policy};
use super::{Error, Result};
use serde::de::IgnoredAny;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// The limit on a queue's name, a type, a strand or a unique key.
pub const MAX_NAME_BYTES: usize = 1024;
/// The limit on a payload, a checkpoint or a result.
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// The most jobs that may be pushed to one client, and not settled.
pub const MAX_PREFETCH: u32 = 1_000_000;
/// A longer error is cut short, as refusing it would lose the failure too.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// Why a value does not fit its field.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unfit {
    #[error("must be {0}")]
    MustBe(&'static str),
    #[error("is {bytes} bytes, and the limit is {limit_bytes}")]
    TooLarge { bytes: usize, limit_bytes: usize },
}

type Verdict = std::result::Result<(), Unfit>;

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(Unfit::MustBe(rule)) }
}

fn at_most(limit_bytes: usize, text: &str) -> Verdict {
    match text.len() {
        bytes if bytes > limit_bytes => Err(Unfit::TooLarge { bytes, limit_bytes }),
        _ => Ok(()),
    }
}

pub fn name(text: &str) -> Verdict {
    at_most(MAX_NAME_BYTES, text)?;
    // A protocol may end a name with one.
    require(!text.contains('\0'), "free of zero bytes")
}

/// Checks only its size.
pub fn document(json: &str) -> Verdict {
    at_most(MAX_DOCUMENT_BYTES, json)
}

pub fn max_attempts(count: u32) -> Verdict {
    require(count >= 1, "1 or more")
}

pub fn exponent(power: f64) -> Verdict {
    require(power.is_finite() && power >= 0.0, "a finite number, 0 or more")
}

pub fn span(span: Interval) -> Verdict {
    require(span.total_micros() >= 0, "0 or more")
}

pub fn period(span: Interval) -> Verdict {
    require(span.total_micros() > 0, "more than 0")
}

fn field(field: &'static str, verdict: Verdict) -> Result<()> {
    verdict.map_err(|cause| Error::Unfit { field, cause })
}

fn optional<T>(name: &'static str, value: Option<T>, rule: fn(T) -> Verdict) -> Result<()> {
    field(name, value.map_or(Ok(()), rule))
}

pub(super) fn lease(length: Option<Duration>) -> Result<()> {
    field("lease", require(length != Some(Duration::ZERO), "more than 0"))
}

pub(super) fn subscription(queues: &BTreeSet<QueueName>, prefetch: u32) -> Result<()> {
    for queue in queues {
        field("queue", name(queue.as_str()))?;
    }
    field("prefetch", require(prefetch <= MAX_PREFETCH, "at most 1000000"))
}

/// Checks that the document which a write stores is JSON. Every reader counts on that.
pub(super) fn json_of(write: &Write) -> Result<()> {
    let (name, text) = match write {
        Write::Insert(NewJob { spec, .. }) | Write::Edit(_, Edit { spec: Some(spec), .. }) => {
            ("payload", spec.payload.text())
        }
        Write::SetPolicy(_, Some(Policy::Cron(cron))) => ("payload", Some(&cron.payload)),
        Write::Settle(_, Settlement::Ack { result }) => ("result", result.as_ref()),
        Write::Settle(
            _,
            Settlement::Touch { checkpoint } | Settlement::Yield { checkpoint, .. },
        ) => ("checkpoint", checkpoint.as_ref()),
        _ => return Ok(()),
    };
    optional(name, text, |text| require(serde_json::from_str::<IgnoredAny>(text).is_ok(), "JSON"))
}

/// A spec that was read without its long fields lacks its payload, which only an edit may leave out.
pub(super) fn new_spec(new: &Spec) -> Result<()> {
    field("payload", require(new.payload.text().is_some(), "given"))?;
    spec(new)
}

pub(super) fn spec(spec: &Spec) -> Result<()> {
    field("queue", name(spec.queue.as_str()))?;
    field("type", name(&spec.kind))?;
    optional("payload", spec.payload.text().map(|json| &**json), document)?;
    optional("unique_key", spec.unique_key.as_deref(), name)?;
    optional("strand", spec.strand.as_deref(), name)?;
    field("max_attempts", max_attempts(spec.max_attempts))?;
    field("backoff_base", span(spec.backoff.base))?;
    field("backoff_exponent", exponent(spec.backoff.exponent))?;
    field("backoff_jitter", span(spec.backoff.jitter))?;
    optional("timeout", spec.timeout, period)
}

/// Also cuts long errors short.
pub(super) fn settlement(how: &mut Settlement) -> Result<()> {
    match how {
        Settlement::Ack { result } => optional("result", result.as_deref(), document)?,
        Settlement::Touch { checkpoint } | Settlement::Yield { checkpoint, .. } => {
            optional("checkpoint", checkpoint.as_deref(), document)?;
        }
        Settlement::Fail { error, backtrace, .. } => {
            shorten(error);
            shorten(backtrace);
        }
        Settlement::Bury { error } => shorten(error),
        Settlement::Release { .. } => {}
        Settlement::Confirm | Settlement::Unsent | Settlement::Lose(_) | Settlement::TimeOut => {
            return Err(Error::Internal("only the queue itself settles a job in this way"));
        }
    }
    Ok(())
}

fn shorten(error: &mut Option<Arc<str>>) {
    if let Some(text) = error
        && text.len() > MAX_ERROR_BYTES
    {
        *text = text[..text.floor_char_boundary(MAX_ERROR_BYTES)].into();
    }
}

pub(super) fn policy(policy: &Policy, now: Timestamp) -> Result<()> {
    let limits = |limits: &Limits| field("rate_period", period(limits.rate_period));
    field("name", name(&policy.key().name))?;
    match policy {
        Policy::User(_) => Ok(()),
        Policy::Queue(queue) => {
            optional("keep_completed", queue.keep_completed, span)?;
            optional("keep_dead", queue.keep_dead, span)?;
            limits(&queue.limits)
        }
        Policy::StrandRule(rule) => limits(&rule.limits),
        Policy::Cron(cron) => {
            let has_tick = cron.schedule.next_after(now).is_ok();
            field("schedule", require(has_tick, "a cron expression that some date matches"))?;
            spec(&cron.spec(now))
        }
    }
}
