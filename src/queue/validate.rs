//! What each field of a job or a policy must be.
//!
//! [`Client`](super::Client) checks all that it is given. A front end may use the single rules
//! first, to say which of its values is at fault.

use super::engine::{Edit, NewJob, Settlement, Write};
use super::job::{Awaited, Interval, QueueName, Spec, Timestamp, is_signal};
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
pub const MAX_META_BYTES: usize = 64 << 10;
/// Queries read JSON by recursion, which this keeps within any thread's stack.
pub const MAX_JSON_DEPTH: usize = 200;
const MAX_POSITION_BYTES: usize = 256 << 10;
/// The most steps and signals that a job may wait for.
pub const MAX_AWAITED: usize = 1000;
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
    #[error("has {count} items, and the limit is {limit}")]
    TooMany { count: usize, limit: usize },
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

/// Checks only its size.
pub fn meta(json: &str) -> Verdict {
    at_most(MAX_META_BYTES, json)
}

/// A bookmark's.
pub fn position(text: &str) -> Verdict {
    at_most(MAX_POSITION_BYTES, text)
}

/// Whether valid JSON is nested no deeper than [`MAX_JSON_DEPTH`].
pub fn is_shallow(json: &str) -> bool {
    // Most documents have too few brackets to need a scan.
    if memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_JSON_DEPTH).is_none() {
        return true;
    }
    let (mut depth, mut is_in_string, mut bytes) = (0_usize, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            b'[' | b'{' if !is_in_string && depth == MAX_JSON_DEPTH => return false,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    true
}

pub fn step(text: &str) -> Verdict {
    name(text)?;
    require(!is_signal(text), "a name that does not start with @, which marks a signal")
}

pub fn awaited(names: &Awaited) -> Verdict {
    if names.len() > MAX_AWAITED {
        return Err(Unfit::TooMany { count: names.len(), limit: MAX_AWAITED });
    }
    names.iter().try_for_each(|text| name(text))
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
            optional("meta", spec.meta.as_ref(), json)?;
            ("payload", spec.payload.text())
        }
        Write::SetPolicy(_, Some(Policy::Cron(cron))) => {
            optional("meta", cron.meta.as_ref(), json)?;
            ("payload", Some(&cron.payload))
        }
        Write::Signal(signal) => ("result", signal.result.as_ref()),
        Write::Settle(_, Settlement::Ack { result }) => ("result", result.as_ref()),
        Write::Settle(
            _,
            Settlement::Touch { checkpoint } | Settlement::Yield { checkpoint, .. },
        ) => ("checkpoint", checkpoint.as_ref()),
        _ => return Ok(()),
    };
    optional(name, text, json)
}

fn json(text: &Arc<str>) -> Verdict {
    require(serde_json::from_str::<IgnoredAny>(text).is_ok() && is_shallow(text), "JSON")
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
    optional("meta", spec.meta.as_deref(), meta)?;
    if let Some(member) = &spec.member {
        field("flow", name(&member.flow))?;
        field("step", step(&member.step))?;
        optional("after", member.after.as_ref(), awaited)?;
    }
    optional("timeout", spec.timeout, period)
}

/// `step` is the signal's name with its `@`.
pub(super) fn signal(flow: &str, step: &str, result: Option<&str>) -> Result<()> {
    field("flow", name(flow))?;
    field("name", name(step))?;
    optional("result", result, document)
}

/// Also cuts long errors short.
pub(super) fn settlement(how: &mut Settlement) -> Result<()> {
    match how {
        Settlement::Ack { result } => optional("result", result.as_deref(), document)?,
        Settlement::Touch { checkpoint } => {
            optional("checkpoint", checkpoint.as_deref(), document)?
        }
        Settlement::Yield { checkpoint, after, .. } => {
            optional("checkpoint", checkpoint.as_deref(), document)?;
            after.take_if(|names| names.is_empty());
            optional("after", after.as_ref(), awaited)?;
        }
        Settlement::Fail { error, backtrace, .. } | Settlement::Bury { error, backtrace } => {
            shorten(error);
            shorten(backtrace);
        }
        Settlement::Release { .. } | Settlement::GiveBack { .. } | Settlement::SetAside { .. } => {}
        _ => {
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
        Policy::User(_) | Policy::Database(_) | Policy::MessageQueue(_) | Policy::Binding(_) => {
            Ok(())
        }
        Policy::Bookmark(bookmark) => field("position", position(&bookmark.position)),
        Policy::Queue(queue) => {
            optional("keep_completed", queue.keep_completed, span)?;
            optional("keep_dead", queue.keep_dead, span)?;
            limits(&queue.limits)
        }
        Policy::Type(settings) => limits(&settings.limits),
        Policy::StrandRule(rule) => limits(&rule.limits),
        Policy::Cron(cron) => {
            let has_tick = cron.schedule.next_after(now).is_ok();
            field("schedule", require(has_tick, "a cron expression that some date matches"))?;
            optional("expires_after", cron.expires_after, period)?;
            spec(&cron.spec(now, now))
        }
    }
}
