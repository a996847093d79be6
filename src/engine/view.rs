//! The whole queue as of one commit, for queries to read away from the engine.

use super::Memory;
use crate::job::{JobId, JobRow, Outcome, QueueName, Status, Timestamp};
use crate::store::{Result, Snapshot};
use itertools::Itertools;
use roaring::{MultiOps, RoaringTreemap};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone)]
pub struct View {
    pub memory: Arc<Memory>,
    pub snapshot: Snapshot,
}

/// The conditions on jobs that indexes can serve. `None` is any.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    pub ids: Option<BTreeSet<JobId>>,
    pub queues: Option<BTreeSet<QueueName>>,
    pub kinds: Option<BTreeSet<Arc<str>>>,
    pub statuses: Option<BTreeSet<Status>>,
}

fn allows<T: Ord>(set: &Option<BTreeSet<T>>, value: &T) -> bool {
    set.as_ref().is_none_or(|set| set.contains(value))
}

/// The entries with these names, or all.
fn named<'a, K: Ord, V>(
    map: &'a imbl::OrdMap<K, V>,
    names: &'a Option<BTreeSet<K>>,
) -> impl Iterator<Item = (&'a K, &'a V)> {
    let all = names.is_none().then(|| map.iter()).into_iter().flatten();
    all.chain(names.iter().flatten().filter_map(|name| map.get_key_value(name)))
}

impl JobFilter {
    pub fn matches(&self, row: &JobRow) -> bool {
        allows(&self.ids, &row.job.id)
            && allows(&self.queues, &row.job.spec.queue)
            && allows(&self.kinds, &row.job.spec.kind)
            && allows(&self.statuses, &row.status)
    }
}

type Rows = Box<dyn Iterator<Item = Result<JobRow>> + Send>;

impl View {
    /// The jobs that may match, in order of id, without their long fields.
    pub fn jobs(&self, filter: &JobFilter) -> Result<Rows> {
        const IDS_PER_READ: usize = 256;
        let (memory, snapshot) = (self.memory.clone(), self.snapshot.clone());
        let jobs: Box<dyn Iterator<Item = _> + Send> = match self.candidates(filter)? {
            None => Box::new(snapshot.jobs(JobId(0)..=JobId(JobId::LIMIT))),
            Some(ids) => {
                let mut ids = ids.into_iter().map(JobId);
                let chunks = std::iter::from_fn(move || {
                    let chunk: Vec<_> = ids.by_ref().take(IDS_PER_READ).collect();
                    (!chunk.is_empty()).then(|| snapshot.jobs_among(&chunk))
                });
                Box::new(chunks.flatten_ok())
            }
        };
        Ok(Box::new(jobs.map_ok(move |job| memory.positions.row(job))))
    }

    /// A superset of the matching ids, or `None` if no index narrows them down.
    fn candidates(&self, filter: &JobFilter) -> Result<Option<RoaringTreemap>> {
        if let Some(ids) = &filter.ids {
            return Ok(Some(ids.iter().map(|id| id.0).collect()));
        }
        if filter.queues.is_none() && filter.statuses.is_none() {
            return Ok(None);
        }
        let mut ids =
            named(&self.memory.by_queue.0, &filter.queues).map(|(_, ids)| ids.bits()).union();
        if filter.kinds.is_some() {
            ids &= named(&self.memory.by_type.0, &filter.kinds).map(|(_, ids)| ids.bits()).union();
        }
        if let Some(statuses) = &filter.statuses {
            ids = statuses.iter().map(|&status| self.memory.positions.among(&ids, status)).union();
        }
        for (queue, tally) in named(&self.memory.tallies, &filter.queues) {
            for outcome in
                Outcome::ALL.into_iter().filter(|o| allows(&filter.statuses, &o.status()))
            {
                let from = tally[outcome].oldest.unwrap_or(Timestamp::INFINITY);
                for group in self.snapshot.finished_groups(queue, outcome, from) {
                    ids.extend(group?.1.into_iter().map(|id| id.0));
                }
            }
        }
        Ok(Some(ids))
    }
}
