//! Sending, reading and ending messages.

use super::{Call, raised};
use crate::postgres::session::offload_if;
use crate::queue::job::{Job, JobId, Timestamp};
use crate::queue::{self, Client, Ending, Message, Reading};
use crate::sql::expr::functions::contains;
use crate::sql::pgmq::Operation;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A message can be NULL, and a payload cannot. No other message is stored with a space at its end.
const NULL_MESSAGE: &str = "null ";
/// More JSON than this is rewritten away from the event loop.
const MAX_INLINE_BYTES: usize = 64 << 10;

/// The call's `msg` or `msgs`, with their headers, in the form in which PostgreSQL shows a jsonb.
pub async fn given(call: &Call<'_>) -> Result<Vec<Message>> {
    let headers = call.value("headers");
    let pairs: Vec<(Value, Value)> = match call.argument("msg") {
        Some(message) => vec![(message.clone(), headers.cloned().unwrap_or_default())],
        None => {
            let messages = call.value("msgs").map(Value::array).transpose()?.unwrap_or_default();
            if messages.is_empty() {
                return Err(raised("msgs cannot be NULL or empty", "Give at least one message."));
            }
            let headers = headers.map(Value::array).transpose()?;
            if let Some(count) = headers.map(<[_]>::len).filter(|&count| count != messages.len()) {
                let message = format!(
                    "headers array length ({count}) must match msgs array length ({})",
                    messages.len()
                );
                return Err(raised(message, "Give NULL for a message that has none."));
            }
            let headers =
                headers.into_iter().flatten().cloned().chain(std::iter::repeat(Value::Null));
            messages.iter().cloned().zip(headers).collect()
        }
    };
    let bytes: usize =
        pairs.iter().map(|(one, other)| one.weight_bytes() + other.weight_bytes()).sum();
    let normal = |value: &Value| -> Result<Option<Arc<str>>> {
        value.non_null().map(|json| Ok(json::normalize(json.text()?)?.into())).transpose()
    };
    let message = move |(body, headers): &(Value, Value)| {
        Ok(Message {
            body: normal(body)?.unwrap_or(NULL_MESSAGE.into()),
            headers: normal(headers)?,
        })
    };
    offload_if(bytes > MAX_INLINE_BYTES, move || pairs.iter().map(message).collect()).await
}

pub fn id_value(id: JobId) -> Value {
    Value::Int(id.0.cast_signed())
}

pub async fn send(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let (messages, queue) = (given(call).await?, call.queue()?);
    let ids = client.send(queue, messages, call.time("delay")?).await.map_err(call.refused())?;
    Ok(ids.into_iter().map(id_value).collect())
}

/// A row of `pgmq.message_record`.
fn record(job: &Job, reads: u32, visible_at: Timestamp) -> Value {
    let Job { id, spec, progress } = job;
    vec![
        id_value(*id),
        reads.into(),
        spec.created_at.into(),
        progress.taken_at.filter(|_| reads > 0).into(),
        visible_at.into(),
        spec.payload.text().filter(|&json| **json != *NULL_MESSAGE).cloned().into(),
        spec.meta.clone().into(),
    ]
    .into()
}

/// `read`, `read_with_poll` and `pop`.
pub async fn read(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let queue = call.queue()?;
    let wait = match call.argument("max_poll_seconds") {
        None => Duration::ZERO,
        Some(Value::Null) => Duration::MAX,
        Some(seconds) => match u64::try_from(seconds.int()?) {
            Ok(seconds @ 1..) => Duration::from_secs(seconds),
            // Its time is up before its first look.
            _ => return Ok(Vec::new()),
        },
    };
    let limit = call.value("qty").map_or(Ok(i64::MAX), Value::int)?;
    let limit = usize::try_from(limit).map_err(|_| {
        Refusal::new(
            SqlState::INVALID_LIMIT,
            "LIMIT must not be negative",
            "Give a qty of 0 or more.",
        )
    })?;
    let is_pop = call.routine.operation == Operation::Pop;
    let vt_seconds = (!is_pop).then(|| call.seconds("vt")).transpose()?;
    let hidden_for = vt_seconds.map(|seconds| Duration::from_secs(seconds.max(0).cast_unsigned()));
    let jobs = match call.text("conditional")?.map(json::normalize).transpose()? {
        Some(part) if part != "{}" => poll(client, call, limit, hidden_for, wait, part).await?,
        _ => {
            let reading = Reading { limit, hidden_for, wait, condition: None };
            client.read_messages(queue, reading).await.map_err(call.refused())?
        }
    };
    let row = |job: &Job| match (vt_seconds, job.progress.taken_at) {
        (Some(seconds), Some(at)) => {
            record(job, job.progress.deliveries, Timestamp(at.0 + seconds * 1_000_000))
        }
        // A pop is not counted as a read.
        _ => record(job, job.progress.deliveries - 1, job.progress.run_at),
    };
    Ok(jobs.iter().map(row).collect())
}

/// The engine cannot wait for a message that contains `part`, so this looks again and again.
async fn poll(
    client: &mut Client,
    call: &Call<'_>,
    limit: usize,
    hidden_for: Option<Duration>,
    wait: Duration,
    part: String,
) -> Result<Vec<Job>> {
    let until = queue::deadline_after(Some(wait));
    let millis = call.value("poll_interval_ms").map_or(Ok(0), Value::int)?;
    let period = Duration::from_millis(millis.max(10).cast_unsigned());
    let has_part = Arc::new(move |body: &str| {
        body != NULL_MESSAGE && contains(body, &part).is_ok_and(|it| it == Value::Bool(true))
    });
    loop {
        let reading =
            Reading { limit, hidden_for, wait: Duration::ZERO, condition: Some(has_part.clone()) };
        let jobs = client.read_messages(call.queue()?, reading).await.map_err(call.refused())?;
        let left = until.map_or(period, |until| until.saturating_duration_since(Instant::now()));
        if !jobs.is_empty() || left.is_zero() || client.interrupt().is_gone() {
            return Ok(jobs);
        }
        let pause = async {
            tokio::time::sleep(period.min(left)).await;
            Result::Ok(())
        };
        client.interruptible(pause).await?;
    }
}

/// The call's `msg_id` or `msg_ids`, less any that no job can have.
fn ids(call: &Call) -> Result<Vec<JobId>> {
    let many = call.value("msg_ids").map(Value::array).transpose()?.unwrap_or_default();
    let given = many.iter().chain(call.value("msg_id")).filter_map(Value::non_null);
    given.filter_map(|id| id.int().map(JobId::from_i64).transpose()).collect()
}

pub async fn set_visibility(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let (queue, until) = (call.queue()?, call.time("vt")?);
    let jobs = client.postpone_messages(queue, ids(call)?, until).await.map_err(call.refused())?;
    Ok(jobs.iter().map(|job| record(job, job.progress.deliveries, until)).collect())
}

/// `delete` and `archive`.
pub async fn end(client: &mut Client, call: &Call<'_>, ending: Ending) -> Result<Vec<Value>> {
    let ended =
        client.end_messages(call.queue()?, ids(call)?, ending).await.map_err(call.refused())?;
    if call.gives_one_value() {
        return Ok(vec![(!ended.is_empty()).into()]);
    }
    Ok(ended.into_iter().map(id_value).collect())
}
