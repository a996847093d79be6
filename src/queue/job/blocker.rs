//! What holds a ready or a pending job back.

use super::QueueName;
use std::sync::Arc;

/// The `blocked_by` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    Paused,
    QueueLimit,
    RateLimit,
    StrandLimit,
    TypePaused,
    TypeLimit,
    StrandOrder,
    Step,
    Signal,
}

impl Blocker {
    pub fn name(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::QueueLimit => "queue_limit",
            Self::RateLimit => "rate_limit",
            Self::StrandLimit => "strand_limit",
            Self::TypePaused => "type_paused",
            Self::TypeLimit => "type_limit",
            Self::StrandOrder => "strand_order",
            Self::Step => "step",
            Self::Signal => "signal",
        }
    }
}

/// Something that a rate limit counts takes for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Queue(QueueName),
    Strand(Arc<str>),
    Type(Arc<str>),
}
