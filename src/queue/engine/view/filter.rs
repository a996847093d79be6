//! What a query asks of the indexes.

use crate::queue::job::{JobId, JobRow, QueueName, Status, Timestamp};
use crate::queue::store::Sought;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The conditions on jobs that indexes can serve. `None` is any.
#[derive(Clone, Debug)]
pub struct JobFilter {
    pub ids: Option<BTreeSet<JobId>>,
    pub id_range: RangeInclusive<JobId>,
    pub queues: Option<BTreeSet<QueueName>>,
    pub kinds: Option<BTreeSet<Arc<str>>>,
    pub statuses: Option<BTreeSet<Status>>,
    pub flows: Option<BTreeSet<Arc<str>>>,
    /// An index serves it only together with `flows`.
    pub steps: Option<BTreeSet<Arc<str>>>,
    pub strands: Option<BTreeSet<Arc<str>>>,
    pub unique_keys: Option<BTreeSet<Arc<str>>>,
    /// It only spares reads: jobs outside it may be given too.
    pub created: RangeInclusive<Timestamp>,
}

const ALL_TIME: RangeInclusive<Timestamp> = Timestamp::NEGATIVE_INFINITY..=Timestamp::INFINITY;

impl Default for JobFilter {
    fn default() -> Self {
        Self {
            ids: None,
            id_range: JobId(0)..=JobId(JobId::LIMIT),
            queues: None,
            kinds: None,
            statuses: None,
            flows: None,
            steps: None,
            strands: None,
            unique_keys: None,
            created: ALL_TIME,
        }
    }
}

pub(super) fn allows<T: Ord>(set: &Option<BTreeSet<T>>, value: &T) -> bool {
    set.as_ref().is_none_or(|set| set.contains(value))
}

impl JobFilter {
    /// Whether it names strands or unique keys, which mostly have few jobs.
    pub(super) fn has_labels(&self) -> bool {
        self.strands.is_some() || self.unique_keys.is_some()
    }

    /// Whether an index leads straight to the few jobs that may match.
    pub(super) fn is_narrow(&self) -> bool {
        self.ids.is_some() || self.flows.is_some() || self.has_labels()
    }

    /// Whether it names queues or statuses, whose jobs are in lists.
    pub(super) fn is_listed(&self) -> bool {
        self.queues.is_some() || self.statuses.is_some()
    }

    /// Whether no index but those lists can serve it.
    pub(super) fn is_only_listed(&self) -> bool {
        !self.is_narrow() && !self.has_times() && self.kinds.is_none()
    }

    pub(super) fn has_times(&self) -> bool {
        self.created != ALL_TIME
    }

    pub(super) fn sought(&self) -> Sought {
        Sought::new(&self.queues, [&self.kinds, &self.strands, &self.unique_keys], &self.created)
    }

    /// The same, for only those of its statuses that `is_kept` picks.
    pub(super) fn with_statuses(&self, is_kept: impl Fn(Status) -> bool) -> Self {
        let statuses =
            Status::ALL.into_iter().filter(|&it| allows(&self.statuses, &it) && is_kept(it));
        Self { statuses: Some(statuses.collect()), ..self.clone() }
    }

    fn has_id(&self, id: JobId) -> bool {
        self.id_range.contains(&id) && allows(&self.ids, &id)
    }

    /// Whether a job's id and heading are enough to tell if it matches.
    pub fn goes_by_heading(&self) -> bool {
        self.statuses.is_none()
            && self.flows.is_none()
            && self.steps.is_none()
            && !self.has_labels()
    }

    /// Only for a filter that [goes by that](Self::goes_by_heading).
    #[inline]
    pub fn matches_heading(&self, id: JobId, queue: &str, kind: &str) -> bool {
        self.has_id(id)
            && self.queues.as_ref().is_none_or(|queues| queues.contains(queue))
            && self.kinds.as_ref().is_none_or(|kinds| kinds.contains(kind))
    }

    pub fn matches(&self, row: &JobRow) -> bool {
        let has = |set: &Option<BTreeSet<Arc<str>>>, label: &Option<Arc<str>>| {
            label.as_ref().map_or(set.is_none(), |label| allows(set, label))
        };
        self.has_id(row.job.id)
            && allows(&self.queues, &row.job.spec.queue)
            && allows(&self.kinds, &row.job.spec.kind)
            && allows(&self.statuses, &row.status)
            && has(&self.strands, &row.job.spec.strand)
            && has(&self.unique_keys, &row.job.spec.unique_key)
            && match &row.job.spec.member {
                Some(member) => {
                    allows(&self.flows, &member.flow) && allows(&self.steps, &member.step)
                }
                None => self.flows.is_none() && self.steps.is_none(),
            }
    }
}
