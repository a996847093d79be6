//! Topics. A *routing key* is words with dots between them. In a *pattern*, `*` stands for the rest of
//! a word, and `#` for any text. A message goes to each queue that has a pattern which its key matches.

use super::{Call, celery, messages, raised, void};
use crate::postgres::session::offload_if;
use crate::queue::Client;
use crate::queue::policy::{Binding, Policies};
use crate::sql::refusal::Result;
use crate::sql::value::Value;
use itertools::Itertools;
use std::cmp::Reverse;
use std::sync::Arc;

const MAX_CHARACTERS: usize = 255;
const HINT: &str = "Write words with dots between them, such as orders.eu.created.";

fn given<'a>(call: &'a Call, name: &str) -> Result<&'a str> {
    let text = call.text(name)?.filter(|text| !text.is_empty());
    text.ok_or_else(|| raised(format!("{name} cannot be NULL or empty"), HINT))
}

/// `wildcards` may be in it, and `allowed` says so.
fn checked<'a>(call: &'a Call, name: &str, wildcards: &str, allowed: &str) -> Result<&'a str> {
    let text = given(call, name)?;
    let count = text.chars().count();
    if count > MAX_CHARACTERS {
        let message = format!(
            "{name} length cannot exceed {MAX_CHARACTERS} characters, got {count} characters"
        );
        return Err(raised(message, HINT));
    }
    let is_allowed =
        |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || wildcards.contains(c);
    let fault = if !text.chars().all(is_allowed) {
        &format!(
            "contains invalid characters. Only alphanumeric, dots, hyphens, {allowed} are allowed"
        )
    } else if text.starts_with('.') {
        "cannot start with a dot"
    } else if text.ends_with('.') {
        "cannot end with a dot"
    } else if text.contains("..") {
        "cannot contain consecutive dots"
    } else if text.contains("**") {
        "cannot contain consecutive stars (**). Use # for multi-segment matching"
    } else if text.contains("##") {
        "cannot contain consecutive hashes (##). A single # already matches zero or more segments"
    } else if text.contains("*#") || text.contains("#*") {
        "cannot contain adjacent wildcards (*# or #*). Separate wildcards with dots"
    } else {
        return Ok(text);
    };
    Err(raised(format!("{name} {fault}. Got: {text}"), HINT))
}

pub fn routing_key<'a>(call: &'a Call) -> Result<&'a str> {
    checked(call, "routing_key", "", "and underscores")
}

pub fn pattern<'a>(call: &'a Call) -> Result<&'a str> {
    checked(call, "pattern", "*#", "underscores, *, and #")
}

/// The pattern as a regular expression, which PGMQ shows.
fn compiled(pattern: &str) -> Value {
    format!("^{}$", pattern.replace('.', r"\.").replace('*', "[^.]+").replace('#', ".*")).into()
}

/// Follows each length of the key's start that the pattern so far can match.
fn matches(pattern: &str, key: &str) -> bool {
    if !pattern.contains(['*', '#']) {
        return pattern == key;
    }
    let mut reached = vec![false; key.len() + 1];
    reached[0] = true;
    for wanted in pattern.bytes() {
        let mut next = vec![false; key.len() + 1];
        next[0] = wanted == b'#' && reached[0];
        for (at, found) in key.bytes().enumerate() {
            next[at + 1] = match wanted {
                b'#' => next[at] || reached[at + 1],
                b'*' => found != b'.' && (next[at] || reached[at]),
                _ => found == wanted && reached[at],
            };
        }
        reached = next;
    }
    reached[key.len()]
}

async fn policies(client: &mut Client, call: &Call<'_>) -> Result<Policies> {
    client.policies().await.map_err(call.refused())
}

/// The bindings that the call's key matches, in order of pattern.
async fn routes(client: &mut Client, call: &Call<'_>) -> Result<Vec<Arc<Binding>>> {
    let (key, policies) = (routing_key(call)?.to_owned(), policies(client, call).await?);
    offload_if(true, move || {
        // A transaction that has dropped a queue still sees its bindings.
        let exists = |it: &&Arc<Binding>| policies.message_queue(it.queue.as_str()).is_some();
        Ok(policies
            .bindings()
            .filter(|it| matches(&it.pattern, &key))
            .filter(exists)
            .cloned()
            .collect())
    })
    .await
}

pub async fn bind(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let (pattern, queue) = (pattern(call)?, given(call, "queue_name")?);
    if policies(client, call).await?.message_queue(queue).is_none_or(|it| it.name.as_str() != queue)
    {
        let message =
            format!("Queue \"{queue}\" does not exist. Create the queue first using pgmq.create()");
        return Err(raised(message, "pgmq.list_queues() lists them."));
    }
    client.bind(pattern, queue, &call.purpose("BIND TOPIC")).await.map_err(call.refused())?;
    Ok(void())
}

pub async fn unbind(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let (pattern, queue) = (given(call, "pattern")?, given(call, "queue_name")?);
    let unbound = client.unbind(pattern, queue, &call.purpose("UNBIND TOPIC")).await;
    Ok(vec![unbound.map_err(call.refused())?.into()])
}

pub async fn list(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let (policies, only) = (policies(client, call).await?, call.argument("queue_name"));
    let row = |Binding { pattern, queue, bound_at }: &Binding| {
        let queue = Value::from(queue.0.clone());
        let is_wanted = only.is_none_or(|only| *only == queue);
        is_wanted.then(|| {
            vec![pattern.clone().into(), queue, (*bound_at).into(), compiled(pattern)].into()
        })
    };
    Ok(policies
        .bindings()
        .sorted_by_key(|it| Reverse(it.bound_at))
        .filter_map(|it| row(it))
        .collect())
}

pub async fn test_routing(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let row = |Binding { pattern, queue, .. }: &Binding| {
        vec![pattern.clone().into(), queue.0.clone().into(), compiled(pattern)].into()
    };
    Ok(routes(client, call).await?.iter().map(|it| row(it)).collect())
}

/// `send_topic` gives how many queues it reached, and `send_batch_topic` a row for each copy.
pub async fn send(client: &mut Client, call: &Call<'_>) -> Result<Vec<Value>> {
    let routes = routes(client, call).await?;
    if call.gives_one_value() {
        check_single(call)?;
    }
    let (mut messages, mut rows) = (messages::given(call).await?, Vec::new());
    if let [only] = &mut messages[..]
        && let Some(body) = celery::with_direct_reply(routing_key(call)?, &only.body)
    {
        only.body = body.into();
    }
    for queue in routes.iter().map(|it| &it.queue).sorted().dedup() {
        let sent = client.send(queue.as_str(), messages.clone(), call.time("delay")?).await;
        let row = |id| Value::from(vec![queue.0.clone().into(), messages::id_value(id)]);
        rows.extend(sent.map_err(call.refused())?.into_iter().map(row));
    }
    Ok(if call.gives_one_value() { vec![Value::Int(rows.len() as i64)] } else { rows })
}

fn check_single(call: &Call) -> Result<()> {
    if call.value("msg").is_none() {
        return Err(raised("msg cannot be NULL", "Give some JSON."));
    }
    match call.value("delay").map(Value::int).transpose()? {
        Some(delay @ ..0) => {
            Err(raised(format!("delay cannot be negative, got: {delay}"), "Give 0 or more."))
        }
        _ => Ok(()),
    }
}
