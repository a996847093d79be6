//! What a client reads: one commit, under its transaction's own writes.
//!
//! A view never changes, and can be read on any thread without the engine. Reading may wait for the
//! disk, so it does not belong on the event loop. A fault in the store stops the server.

use super::draft::Shadow;
use super::{JobScan, PolicyChanges, Worker};
use crate::queue::engine::{Candidate, CommittedView, Direction, JobFilter, JobOrder, QueueCounts};
use crate::queue::job::{
    Activity, BlobField, Job, JobError, JobId, JobRow, Outcome, Period, QueueName, Status,
    Timestamp,
};
use crate::queue::policy::{Kind, Policies};
use crate::queue::runtime::{self, Handle, NodeStatus};
use crate::queue::store::{self, Fault, Records};
use crate::queue::{Error, Result, validate};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The queue as one client saw it at one moment.
pub struct View {
    engine: Handle,
    /// Without it, `own` holds every job that was asked for.
    committed: Option<CommittedView>,
    pub(super) own: Shadow,
    pub(super) may_audit: bool,
    /// Nothing grows old on a read-only server.
    pub(super) is_frozen: bool,
    pub(super) workers: Vec<Worker>,
    pub(super) oldest_ready: BTreeMap<QueueName, Timestamp>,
}

/// They become part of a key, which one that no job could have may not fit.
fn drop_unfit_names(filter: &mut JobFilter) {
    for names in [&mut filter.flows, &mut filter.steps].into_iter().flatten() {
        names.retain(|name| validate::name(name).is_ok());
    }
}

impl View {
    fn new(committed: Option<CommittedView>, engine: &Handle) -> Self {
        let (own, workers, oldest_ready) = Default::default();
        Self {
            engine: engine.clone(),
            committed,
            own,
            may_audit: false,
            is_frozen: false,
            workers,
            oldest_ready,
        }
    }

    pub(super) fn committed(committed: CommittedView, engine: &Handle) -> Self {
        Self::new(Some(committed), engine)
    }

    pub(super) fn of_rows(rows: Vec<JobRow>, engine: &Handle) -> Self {
        let mut view = Self::new(None, engine);
        view.own.jobs = rows.into_iter().map(|row| (row.job.id, Some(row))).collect();
        view
    }

    /// With these long fields loaded.
    pub fn job(&self, id: JobId, fields: &[BlobField]) -> Result<Option<JobRow>> {
        let mut row = match (self.own.jobs.get(&id), &self.committed) {
            (Some(own), _) => own.clone(),
            (None, Some(committed)) => self.stored(committed.job(id))?,
            (None, None) => None,
        };
        if let Some(row) = &mut row {
            self.load(&mut row.job, fields)?;
        }
        Ok(row)
    }

    /// The jobs that match, with these long fields loaded. They are in order of id unless
    /// `is_sampled`, which makes the first few come sooner.
    pub fn jobs(
        self: &Arc<Self>,
        mut filter: JobFilter,
        fields: Vec<BlobField>,
        is_sampled: bool,
    ) -> Result<JobScan> {
        drop_unfit_names(&mut filter);
        let own = match &filter.ids {
            Some(ids) => {
                ids.iter().filter_map(|id| Some((*id, self.own.jobs.get(id)?.clone()))).collect()
            }
            None => self.own.jobs.clone(),
        };
        let committed = match &self.committed {
            Some(view) if is_sampled && own.is_empty() => {
                self.stored(view.records(&filter, Direction::Any))?
            }
            // Merging needs the order.
            Some(view) => self.stored(view.records(&filter, Direction::Oldest))?,
            None => Box::new(std::iter::empty()),
        };
        Ok(JobScan::new(self.clone(), filter, fields, committed, Box::new(own.into_iter())))
    }

    /// The jobs that match, for a caller that wants only the first in an order. `None` if the
    /// transaction has jobs of its own, which no index knows.
    pub fn first_jobs(
        self: &Arc<Self>,
        mut filter: JobFilter,
        fields: Vec<BlobField>,
        order: JobOrder,
    ) -> Result<Option<impl Iterator<Item = Result<Candidate<JobRow>>> + use<>>> {
        let Some(committed) = self.only_committed() else {
            return Ok(None);
        };
        drop_unfit_names(&mut filter);
        let view = self.clone();
        Ok(Some(self.stored(committed.candidates(&filter, order))?.map(move |candidate| {
            let Candidate { item, bound } = view.stored(candidate)?;
            let index_state = &view.whole()?.index_state;
            let mut item = item.map(|job| index_state.row(job)).filter(|row| filter.matches(row));
            if let Some(row) = &mut item {
                view.load(&mut row.job, &fields)?;
            }
            Ok(Candidate { item, bound })
        })))
    }

    /// The same for the latest failures, whose key is the complement of `failed_at`.
    pub fn latest_errors(
        self: &Arc<Self>,
    ) -> Result<Option<impl Iterator<Item = Result<Candidate<JobError>>> + use<>>> {
        if !self.own.jobs.is_empty() {
            return Ok(None);
        }
        let (snapshot, view) = (self.whole()?.snapshot.clone(), self.clone());
        let ranges = self.stored(snapshot.last_failures())?.into_iter();
        let errors = ranges.sorted_by_key(|(_, at)| !at.0).flat_map(move |(ids, at)| {
            let bound = [!at.0, 0, 0];
            snapshot.errors(ids).map_ok(move |error| Candidate { item: Some(error), bound })
        });
        Ok(Some(errors.map(move |error| view.stored(error))))
    }

    /// The committed dead jobs that halt their strands, with those.
    pub fn halts(
        self: &Arc<Self>,
    ) -> Result<impl Iterator<Item = Result<(JobId, Arc<str>)>> + use<>> {
        let view = self.clone();
        Ok(self.whole()?.snapshot.halts().map(move |halt| view.stored(halt)))
    }

    /// The lowest and the highest id, for a caller that splits a scan by [`JobFilter::id_range`].
    /// `None` if there are no jobs, or if it cannot be split as it has jobs of its own.
    pub fn id_span(&self) -> Result<Option<(JobId, JobId)>> {
        self.only_committed().map_or(Ok(None), |view| self.stored(view.snapshot.id_span()))
    }

    /// Whether the filter goes only by queue and status, and a large share of all jobs match.
    pub fn is_broad(&self, filter: &JobFilter) -> bool {
        self.committed.as_ref().is_some_and(|view| view.is_broad(filter))
    }

    /// The counts of these queues, or of all that have jobs.
    pub fn counts(&self, queues: &Option<BTreeSet<QueueName>>) -> Result<Vec<QueueCounts>> {
        let committed = self.whole()?;
        let mut counts = committed.counts(queues);
        let mut add = |row: &JobRow, change| {
            let queue = &row.job.spec.queue;
            let counts =
                counts.entry(queue.clone()).or_insert_with(|| QueueCounts::new(queue.clone()));
            counts.add(row.status, change);
        };
        for (&id, own) in &self.own.jobs {
            if let Some(before) = self.stored(committed.job(id))? {
                add(&before, -1);
            }
            if let Some(after) = own {
                add(after, 1);
            }
        }
        let mut counts = counts.into_values().collect_vec();
        counts.retain(|row| {
            queues.as_ref().is_none_or(|queues| queues.contains(&row.queue))
                && Status::ALL.iter().any(|&status| row.of(status) > 0)
        });
        for row in &mut counts {
            row.oldest_ready_at = self.oldest_ready.get(&row.queue).copied();
        }
        Ok(counts)
    }

    /// Whether the queue has a committed job that is unfinished or dead. This reads no disk.
    pub fn has_open_jobs(&self, queue: &QueueName) -> Result<bool> {
        let state = &self.whole()?.index_state;
        let has_dead = state.tallies.get(queue).is_some_and(|it| it[Outcome::Dead].count > 0);
        Ok(has_dead || state.by_queue.contains_key(queue))
    }

    /// The types that committed jobs which are not finished have.
    pub fn unfinished_types(&self) -> Result<impl Iterator<Item = Arc<str>>> {
        Ok(self.whole()?.index_state.by_type.keys().cloned())
    }

    /// The failures of these jobs, or of all. Many of those before `since` are left out.
    pub fn errors(
        self: &Arc<Self>,
        ids: Option<BTreeSet<JobId>>,
        since: Timestamp,
    ) -> Result<impl Iterator<Item = Result<JobError>> + use<>> {
        let (snapshot, own) = (self.whole()?.snapshot.clone(), self.own.errors.clone());
        let ranges = match ids {
            Some(ids) => ids.into_iter().map(|id| id..=id).collect(),
            None if since.is_finite() && own.is_empty() => {
                let ranges = self.stored(snapshot.last_failures())?.into_iter();
                ranges.filter(|(_, last)| *last >= since).map(|(ids, _)| ids).collect()
            }
            None => vec![JobId(0)..=JobId(JobId::LIMIT)],
        };
        let errors = ranges.into_iter().flat_map(move |range| {
            let own = own.range((*range.start(), 0)..=(*range.end(), u32::MAX));
            let own = own.map(|(_, error)| Ok(error.clone())).collect_vec();
            snapshot.errors(range).chain(own)
        });
        let view = self.clone();
        Ok(errors.filter_map(move |error| match view.stored(error) {
            Ok(error) if matches!(view.own.jobs.get(&JobId(error.job_id)), Some(None)) => None,
            other => Some(other),
        }))
    }

    /// The sums of each minute from `first_minute` on.
    pub fn history(
        self: &Arc<Self>,
        first_minute: Timestamp,
    ) -> Result<impl Iterator<Item = Result<(Period, Activity)>> + use<>> {
        let view = self.clone();
        let first_minute = self.kept_from(first_minute, Period::horizon);
        Ok(self.whole()?.snapshot.history(first_minute).map(move |sums| view.stored(sums)))
    }

    /// Leaves out the rows that are too old to keep, and only wait for a commit to delete them.
    pub(super) fn kept_from(
        &self,
        from: Timestamp,
        horizon: fn(Timestamp) -> Timestamp,
    ) -> Timestamp {
        if self.is_frozen { from } else { from.max(horizon(runtime::now())) }
    }

    pub fn policies(&self) -> Result<Policies> {
        Ok(self.own.over(&self.whole()?.index_state.policies))
    }

    /// Without the transaction's own changes.
    pub(in crate::queue) fn committed_policies(&self) -> Result<Policies> {
        Ok(self.whole()?.index_state.policies.clone())
    }

    /// Starts from the policies in this view.
    pub fn policy_changes(&self, kind: Kind) -> Result<PolicyChanges> {
        Ok(PolicyChanges::new(kind, self.policies()?))
    }

    /// Empty unless they were asked for.
    pub fn workers(&self) -> &[Worker] {
        &self.workers
    }

    /// As the leader last told of them. A single server has none.
    pub fn nodes(&self) -> Vec<NodeStatus> {
        self.engine.nodes.lock().clone()
    }

    /// `None` if it has jobs of its own.
    pub(super) fn only_committed(&self) -> Option<&CommittedView> {
        self.committed.as_ref().filter(|_| self.own.jobs.is_empty())
    }

    pub(super) fn whole(&self) -> Result<&CommittedView> {
        self.committed.as_ref().ok_or(Error::Internal("a view of a few jobs was asked for more"))
    }

    pub(super) fn stored<T>(&self, result: store::Result<T>) -> Result<T> {
        result.map_err(|fault| self.engine.fail(fault))
    }

    pub(super) fn load(&self, job: &mut Job, fields: &[BlobField]) -> Result<()> {
        let Some(committed) = &self.committed else { return Ok(()) };
        match committed.snapshot.load_blobs(job, fields) {
            // The transaction read the job from an earlier view, and its text has been deleted since.
            Err(Fault::Damaged(_)) if self.own.jobs.contains_key(&job.id) => {
                Err(Error::ConcurrentUpdate)
            }
            loaded => self.stored(loaded),
        }
    }
}
