//! Unique keys, and when a job holds one.

use super::{Job, Phase, QueueName, Spec};
use std::sync::Arc;

/// A key is unique within its queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UniqueKey {
    pub queue: QueueName,
    pub key: Arc<str>,
}

/// How long a job holds its unique key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UniqueWhile {
    /// While it waits, but not while it is in flight.
    Queued,
    /// Until it finishes.
    Active,
    /// Until it is deleted.
    Exists,
}

impl UniqueWhile {
    pub const ALL: [Self; 3] = [Self::Queued, Self::Active, Self::Exists];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Active => "active",
            Self::Exists => "exists",
        }
    }
}

impl Spec {
    pub fn key(&self) -> Option<UniqueKey> {
        self.unique_key.clone().map(|key| UniqueKey { queue: self.queue.clone(), key })
    }
}

impl Job {
    /// The key that it holds, or may hold again without a user's edit. The store indexes these,
    /// so that a take need not write.
    pub fn claim(&self) -> Option<UniqueKey> {
        self.spec
            .key()
            .filter(|_| self.finished().is_none() || self.spec.unique_while == UniqueWhile::Exists)
    }

    /// The key that it holds now, which no new job may have.
    pub fn held_key(&self) -> Option<UniqueKey> {
        let is_waiting =
            matches!(self.progress.phase, Phase::Waiting { .. } | Phase::Pending { .. });
        self.claim().filter(|_| is_waiting || self.spec.unique_while != UniqueWhile::Queued)
    }
}
