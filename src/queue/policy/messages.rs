//! Queues of messages, and bookmarks: the policies that programs keep for themselves.
//!
//! A *message queue* is a queue that a client has declared. Its jobs are *messages*, which whoever
//! knows an id may delete or put off, with no receipt. That is why no other queue can be used so.

use super::{Kind, Policies, Policy, PolicyKey};
use crate::queue::job::{QueueName, Timestamp};
use std::sync::Arc;

/// A queue that has been declared.
#[derive(Clone, Debug, PartialEq)]
pub struct MessageQueue {
    pub name: QueueName,
    pub created_at: Timestamp,
    /// Whether its maker was willing to lose its messages in a crash. They are kept even so.
    pub is_unlogged: bool,
    /// How many messages it has been sent. The engine counts them.
    pub sent: u64,
}

/// Has a message queue sent a copy of each message whose topic matches a pattern.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// It has no space.
    pub pattern: Arc<str>,
    pub queue: QueueName,
    pub bound_at: Timestamp,
}

/// How far a producer has got in its own source. It commits with the jobs, and outlasts them.
#[derive(Clone, Debug, PartialEq)]
pub struct Bookmark {
    pub name: Arc<str>,
    pub position: Arc<str>,
}

impl MessageQueue {
    /// Names that differ only in case are one queue's.
    pub fn key_of(name: &str) -> PolicyKey {
        Kind::MessageQueue.key(name.to_lowercase())
    }
}

impl Binding {
    pub fn key_of(pattern: &str, queue: &str) -> PolicyKey {
        Kind::Binding.key(format!("{pattern} {queue}"))
    }
}

impl Policies {
    pub fn message_queue(&self, name: &str) -> Option<&Arc<MessageQueue>> {
        match self.get(&MessageQueue::key_of(name))? {
            Policy::MessageQueue(queue) => Some(queue),
            _ => None,
        }
    }

    pub fn message_queues(&self) -> impl Iterator<Item = &Arc<MessageQueue>> {
        self.of_kind(Kind::MessageQueue).filter_map(|policy| match policy {
            Policy::MessageQueue(queue) => Some(queue),
            _ => None,
        })
    }

    /// In order of pattern.
    pub fn bindings(&self) -> impl Iterator<Item = &Arc<Binding>> {
        self.of_kind(Kind::Binding).filter_map(|policy| match policy {
            Policy::Binding(binding) => Some(binding),
            _ => None,
        })
    }
}
