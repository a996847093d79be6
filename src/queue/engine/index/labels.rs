//! What the index files a waiting job under.

use crate::queue::job::{Job, QueueName};
use std::sync::Arc;

/// All that decides which workers may have a job, and when.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub queue: &'a QueueName,
    pub kind: &'a Arc<str>,
    pub strand: Option<&'a Arc<str>>,
    pub class: Class,
}

/// The jobs of one class can be passed over together, at no cost for each.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Class {
    pub is_suspect: bool,
    pub can_expire: bool,
    /// Whether their places hide when they fell due.
    pub is_ahead: bool,
}

/// [`Labels`] that outlive the job's record.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OwnedLabels {
    pub queue: QueueName,
    pub kind: Arc<str>,
    pub strand: Option<Arc<str>>,
    pub class: Class,
}

impl<'a> Labels<'a> {
    pub fn of(job: &'a Job) -> Self {
        Self {
            queue: &job.spec.queue,
            kind: &job.spec.kind,
            strand: job.spec.strand.as_ref(),
            class: Class {
                is_suspect: job.progress.is_suspect(),
                can_expire: job.spec.expires_at.is_some(),
                is_ahead: job.is_ahead(),
            },
        }
    }

    pub fn owned(self) -> OwnedLabels {
        OwnedLabels {
            queue: self.queue.clone(),
            kind: self.kind.clone(),
            strand: self.strand.cloned(),
            class: self.class,
        }
    }
}

impl OwnedLabels {
    pub fn borrowed(&self) -> Labels<'_> {
        let Self { queue, kind, strand, class } = self;
        Labels { queue, kind, strand: strand.as_ref(), class: *class }
    }
}
