//! Lets Celery's workers answer control commands, such as `inspect ping`.
//!
//! A command names an exchange for its replies. Celery's PGMQ transport keeps that exchange's bindings
//! in the memory of the process that asked, so a worker finds no queue and drops its reply. Addressed
//! to the queue itself, the reply arrives.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// Commands are small, and this runs on the event loop.
const MAX_BYTES: usize = 64 << 10;

/// The message with its reply address changed. `None` unless it is a command that wants a reply.
pub fn with_direct_reply(routing_key: &str, message: &str) -> Option<String> {
    let is_command = routing_key.starts_with("kombu.fanout.") && routing_key.ends_with("-d-pidbox");
    if !is_command || message.len() > MAX_BYTES {
        return None;
    }
    let mut message: Value = serde_json::from_str(message).ok()?;
    let body = message.get_mut("body")?;
    let mut command: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(body.as_str()?).ok()?).ok()?;
    let address = command.get_mut("reply_to")?;
    let exchange = address["exchange"].as_str().filter(|name| !name.is_empty())?;
    let queue = format!("{}.{exchange}", address["routing_key"].as_str()?);
    *address = json!({"exchange": "", "routing_key": queue});
    *body = BASE64_STANDARD.encode(command.to_string()).into();
    Some(message.to_string())
}
