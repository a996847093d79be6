//! Handing the most urgent ready jobs to a worker.

use super::{Change, Engine, Event, Reply, Scope, Take};
use crate::job::{
    BlobField, ClientId, Delivery, Holder, IdSet, Job, JobId, QueueName, Stamp, Status, Tenure,
    Timestamp,
};
use crate::store::{Records, Result};
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

/// A take stops here, short of its limit, so that one reply cannot fill the memory.
pub const MAX_TAKE_BYTES: usize = 64 << 20;

/// The jobs of one take, so far.
struct Haul<'a> {
    client: ClientId,
    take: &'a Take,
    jobs: Vec<Job>,
    bytes: usize,
}

impl Haul<'_> {
    fn has_room(&self) -> bool {
        self.jobs.len() < self.take.limit && self.bytes < MAX_TAKE_BYTES
    }
}

impl<R: Records> Engine<R> {
    /// `None` when the client is left waiting.
    pub(super) fn take(
        &mut self,
        now: Timestamp,
        client: ClientId,
        take: Take,
    ) -> Result<Option<Vec<Job>>> {
        let jobs = self.take_ready(now, client, &take)?;
        // No rows would tell the worker that the queue is empty, so it waits out an edit instead.
        if jobs.is_empty()
            && take.limit > 0
            && (take.wait || self.index.withholds_from(&take.scope))
        {
            self.held_up.extend((!take.wait).then_some(client));
            self.clients.start_waiting(client, take);
            return Ok(None);
        }
        Ok(Some(jobs))
    }

    pub(super) fn withhold(&mut self, now: Timestamp, client: ClientId, ids: IdSet) -> Result<()> {
        self.index.withhold(client, ids);
        self.dispatch(now)?;
        for client in std::mem::take(&mut self.held_up) {
            match self.clients.waiting_take(client).filter(|take| !take.wait) {
                Some(take) if self.index.withholds_from(&take.scope) => {
                    self.held_up.extend([client])
                }
                Some(_) => self.stop_waiting(client),
                None => {}
            }
        }
        Ok(())
    }

    pub(super) fn stop_waiting(&mut self, client: ClientId) {
        if self.clients.stop_waiting(client).is_some() {
            self.events.push((client, Event::Taken(Vec::new())));
        }
        if self.watchers.stop_waiting(client) || self.reservations.stop_waiting(client) {
            self.events.push((client, Event::Answered(Reply::Done)));
        }
    }

    pub(super) fn take_ready(
        &mut self,
        now: Timestamp,
        client: ClientId,
        take: &Take,
    ) -> Result<Vec<Job>> {
        let mut haul = Haul { client, take, jobs: Vec::new(), bytes: 0 };
        match &take.scope {
            Scope { ids: Some(ids), queues } => {
                self.take_by_id(now, &mut haul, ids, queues.as_ref())?
            }
            Scope { queues: Some(queues), .. } => self.take_from_queues(now, &mut haul, queues)?,
            Scope { .. } => {
                while haul.has_room()
                    && let Some((place, _)) = self.index.queues.first()
                {
                    self.add_to_haul(now, &mut haul, place.id)?;
                }
            }
        }
        Ok(haul.jobs)
    }

    fn take_from_queues(
        &mut self,
        now: Timestamp,
        haul: &mut Haul,
        queues: &BTreeSet<QueueName>,
    ) -> Result<()> {
        let head = |engine: &Self, queue| Some(Reverse((engine.index.queues.head(queue)?, queue)));
        let mut heads: BinaryHeap<_> =
            queues.iter().filter_map(|queue| head(self, queue)).collect();
        while haul.has_room()
            && let Some(Reverse((place, queue))) = heads.pop()
        {
            // A take from another queue may have filled the strand that was in front here.
            if self.index.queues.head(queue) == Some(place) {
                self.add_to_haul(now, haul, place.id)?;
            }
            heads.extend(head(self, queue));
        }
        Ok(())
    }

    fn take_by_id(
        &mut self,
        now: Timestamp,
        haul: &mut Haul,
        ids: &BTreeSet<JobId>,
        queues: Option<&BTreeSet<QueueName>>,
    ) -> Result<()> {
        let mut ready = Vec::new();
        for &id in ids {
            if let Some(row) = self.row(id)?
                && row.status == Status::Ready
                && !self.index.is_withheld(id)
                && haul.take.expected.get(&id).is_none_or(|seen| *seen == row.version())
                && queues.is_none_or(|queues| queues.contains(&row.job.spec.queue))
            {
                ready.push((super::index::Place::of(&row.job), row.job.spec));
            }
        }
        ready.sort_unstable_by_key(|(place, _)| *place);
        for (place, spec) in ready {
            if self.index.memory().blocker(&spec).is_some() {
                self.stalled.insert(haul.client);
            } else if haul.has_room() {
                self.add_to_haul(now, haul, place.id)?;
            }
        }
        Ok(())
    }

    fn add_to_haul(&mut self, now: Timestamp, haul: &mut Haul, id: JobId) -> Result<()> {
        let terms = Terms { tenure: haul.take.tenure, durable: haul.take.durable, pushed: false };
        let job = self.deliver(now, haul.client, id, terms)?;
        haul.bytes += job.weight_bytes();
        haul.jobs.push(job);
        Ok(())
    }

    /// Puts a ready job in flight, and returns it whole.
    pub(super) fn deliver(
        &mut self,
        now: Timestamp,
        client: ClientId,
        id: JobId,
        terms: Terms,
    ) -> Result<Job> {
        self.deliveries += 1;
        let delivery = Arc::new(Delivery {
            stamp: Stamp { epoch: self.stamps, counter: self.deliveries },
            holder: Holder { boot: self.epoch, client },
            worker: self.clients.worker(client),
            tenure: terms.tenure,
            pushed: terms.pushed,
            taken_at: now,
            touched_at: now,
        });
        let mut is_written = delivery.is_leased();
        let mut job = self.apply_take(now, id, delivery)?;
        for (subject, at, takes) in self.index.paces(now, &job.spec).into_iter().flatten() {
            self.apply(now, Change::Pace(subject, at, takes))?;
            is_written = true;
        }
        if terms.durable && is_written {
            self.records.require_sync();
        }
        self.count_taken(now, &job)?;
        self.records.load_blobs(&mut job, &BlobField::ALL)?;
        Ok(job)
    }
}

/// How a job is handed over.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub tenure: Tenure,
    pub durable: bool,
    pub pushed: bool,
}
