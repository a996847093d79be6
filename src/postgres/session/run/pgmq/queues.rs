//! Making, listing, measuring and dropping queues.

use super::{Call, raised, void};
use crate::queue::job::{MICROS_PER_SECOND, Timestamp};
use crate::queue::policy::MessageQueue;
use crate::queue::{Client, MessageMetrics};
use crate::sql::refusal::Result;
use crate::sql::value::Value;
use itertools::Itertools;

const MAX_NAME_CHARACTERS: usize = 47;

pub fn check_length(name: Option<&str>) -> Result<()> {
    if name.is_some_and(|name| name.chars().count() > MAX_NAME_CHARACTERS) {
        let message =
            format!("queue name is too long, maximum length is {MAX_NAME_CHARACTERS} characters");
        return Err(raised(message, "Use a shorter name."));
    }
    Ok(())
}

/// Unlike PGMQ's, it takes a long name, such as that of Celery's queue for replies.
pub async fn create(client: &mut Client, call: &Call<'_>, is_unlogged: bool) -> Result<Vec<Value>> {
    let (name, purpose) = (call.queue()?, call.purpose("CREATE QUEUE"));
    client.declare_queue(name, is_unlogged, &purpose).await.map_err(call.refused())?;
    Ok(void())
}

pub async fn drop(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let was_there = call.value("queue_name").is_some()
        && client
            .drop_queue(call.queue()?, &call.purpose("DROP QUEUE"))
            .await
            .map_err(call.refused())?;
    // The older overload always says true.
    Ok(vec![(was_there || call.argument("partitioned").is_some()).into()])
}

pub async fn purge(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let count = client.purge_messages(call.queue()?, &call.purpose("PURGE QUEUE")).await;
    Ok(vec![Value::Int(count.map_err(call.refused())? as i64)])
}

pub async fn list(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let policies = client.policies().await.map_err(call.refused())?;
    let row = |MessageQueue { name, is_unlogged, created_at, .. }: &MessageQueue| {
        vec![name.0.clone().into(), false.into(), (*is_unlogged).into(), Value::from(*created_at)]
            .into()
    };
    Ok(policies.message_queues().sorted_by_key(|it| it.created_at).map(|it| row(it)).collect())
}

pub async fn metrics(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let asked = call.argument("queue_name").map(|_| call.queue()).transpose()?;
    let now = call.run.context.now;
    let age = |at: Timestamp| ((now.0 - at.0) as f64 / MICROS_PER_SECOND as f64).round() as i64;
    let row = |MessageMetrics { queue, length, visible, sent, span }| {
        let [oldest, newest] = [0, 1].map(|end| span.map(|span: [_; 2]| age(span[end])).into());
        let name = asked.unwrap_or(queue.as_str()).into();
        let sent = Value::Int(sent.cast_signed());
        vec![name, length.into(), newest, oldest, sent, now.into(), visible.into(), Value::Null]
            .into()
    };
    Ok(client.message_metrics(asked).await.map_err(call.refused())?.into_iter().map(row).collect())
}
