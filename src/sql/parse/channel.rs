//! The channels of `LISTEN` and `NOTIFY`.

use crate::queue::job::QueueName;
use crate::queue::validate::MAX_NAME_BYTES;
use crate::sql::expr::functions::{self, Action, Body, Function};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use itertools::Itertools;

/// What a client can listen to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    AllJobs,
    Queue(QueueName),
    Revoked,
    Heartbeat,
}

impl std::fmt::Display for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::AllJobs => f.write_str("jobs"),
            Self::Queue(name) => write!(f, "jobs:{}", name.as_str()),
            Self::Revoked => f.write_str("revoked"),
            Self::Heartbeat => f.write_str("heartbeat"),
        }
    }
}

impl Channel {
    pub fn parse(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("jobs:")) {
            ("jobs", _) => Ok(Self::AllJobs),
            ("revoked", _) => Ok(Self::Revoked),
            ("heartbeat", _) => Ok(Self::Heartbeat),
            (_, Some(queue)) if queue.len() <= MAX_NAME_BYTES => Ok(Self::Queue(queue.into())),
            (_, Some(queue)) => Err(Refusal::too_large("queue", queue.len(), MAX_NAME_BYTES)),
            _ => Err(unknown(name, "LISTEN")),
        }
    }
}

/// The function that a notification on this channel calls.
pub fn notify_function(channel: &str) -> Result<&'static Function> {
    let channel = if channel == "ack_all" { "ack" } else { channel };
    notify_functions()
        .find(|function| function.name == channel)
        .ok_or_else(|| unknown(channel, "NOTIFY"))
}

fn notify_functions() -> impl Iterator<Item = &'static Function> {
    functions::ACTIONS.iter().filter(|function| {
        matches!(function.body, Body::Action(Action::Settle(_) | Action::ReleaseAll))
    })
}

fn unknown(name: &str, command: &str) -> Refusal {
    let verbs = notify_functions().map(|function| function.name).join(", ");
    Refusal::new(
        SqlState::UNDEFINED_OBJECT,
        format!("channel {} does not exist for {command}", quoted(name)),
        format!(
            "LISTEN takes jobs, \"jobs:<queue>\", revoked and heartbeat. NOTIFY takes {verbs}."
        ),
    )
}
