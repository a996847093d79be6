//! What the index files a waiting job under.

use crate::queue::job::{Job, QueueName};
use std::sync::Arc;

/// All that decides which workers may have a job, and when.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub queue: &'a QueueName,
    pub kind: &'a Arc<str>,
    pub strand: Option<&'a Arc<str>>,
    pub is_suspect: bool,
}

/// [`Labels`] that outlive the job's record.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OwnedLabels {
    pub queue: QueueName,
    pub kind: Arc<str>,
    pub strand: Option<Arc<str>>,
    pub is_suspect: bool,
}

impl<'a> Labels<'a> {
    pub fn of(job: &'a Job) -> Self {
        Self {
            queue: &job.spec.queue,
            kind: &job.spec.kind,
            strand: job.spec.strand.as_ref(),
            is_suspect: job.progress.is_suspect(),
        }
    }

    pub fn owned(self) -> OwnedLabels {
        OwnedLabels {
            queue: self.queue.clone(),
            kind: self.kind.clone(),
            strand: self.strand.cloned(),
            is_suspect: self.is_suspect,
        }
    }
}

impl OwnedLabels {
    pub fn borrowed(&self) -> Labels<'_> {
        let Self { queue, kind, strand, is_suspect } = self;
        Labels { queue, kind, strand: strand.as_ref(), is_suspect: *is_suspect }
    }
}
