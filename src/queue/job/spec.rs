//! The part of a job that its producer gives. Only a user's edit changes it.

use super::{Awaited, Backoff, Blob, Interval, Member, QueueName, RunIf, Timestamp, UniqueWhile};
use std::sync::{Arc, LazyLock};

/// What to run, in which queue, and how to retry it.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub queue: QueueName,
    /// The `type` column.
    pub kind: Arc<str>,
    /// Lower runs first.
    pub priority: i32,
    /// How much more it is, if `priority` is at its maximum.
    pub excess_priority: u32,
    pub max_attempts: u32,
    pub backoff: Backoff,
    pub timeout: Option<Interval>,
    pub unique_key: Option<Arc<str>>,
    pub unique_while: UniqueWhile,
    pub strand: Option<Arc<str>>,
    pub created_at: Timestamp,
    pub payload: Blob,
    /// JSON that is about the job, and not its input.
    pub meta: Option<Arc<str>>,
    /// No delivery starts after this.
    pub expires_at: Option<Timestamp>,
    pub member: Option<Arc<Member>>,
    pub run_if: RunIf,
}

static DEFAULTS: LazyLock<Spec> = LazyLock::new(|| Spec {
    queue: "default".into(),
    kind: "".into(),
    priority: 0,
    excess_priority: 0,
    max_attempts: 25,
    backoff: Backoff::DEFAULT,
    timeout: None,
    unique_key: None,
    unique_while: UniqueWhile::Active,
    strand: None,
    created_at: Timestamp(0),
    payload: Blob::Inline("{}".into()),
    meta: None,
    expires_at: None,
    member: None,
    run_if: RunIf::Completed,
});

impl Spec {
    /// Every column at its default. `kind` has none, and is left empty.
    pub fn new(created_at: Timestamp) -> Self {
        Self { created_at, ..DEFAULTS.clone() }
    }

    pub fn after(&self) -> Option<&Awaited> {
        self.member.as_ref()?.after.as_ref()
    }

    pub fn text_bytes(&self) -> usize {
        let optional = [
            self.payload.text(),
            self.unique_key.as_ref(),
            self.strand.as_ref(),
            self.meta.as_ref(),
        ];
        let texts = optional.into_iter().flatten().chain([&self.queue.0, &self.kind]);
        let member_bytes = self.member.as_ref().map_or(0, |member| {
            // Each name also has an entry in the flow's indexes.
            let names = member.after.iter().flat_map(|names| names.iter()).chain([&member.step]);
            names.map(|name| 32 + member.flow.len() + name.len()).sum()
        });
        texts.map(|text| text.len()).sum::<usize>() + member_bytes
    }
}
