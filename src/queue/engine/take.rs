//! Handing the most urgent ready jobs to a worker.
//!
//! A take's scope is any queue, some queues, or some jobs by id. One that finds nothing may join
//! the wait lists, and `dispatch` then answers it. Takes and pushes both end in
//! [`Engine::deliver`].

use super::index::{Cause, Place, Suspects};
use super::{Change, Engine, Event, Reply, Scope, Take};
use crate::queue::job::{
    BlobField, ClientId, Delivery, Holder, IdSet, Job, JobId, QueueName, Stamp, Status, Tenure,
    Timestamp,
};
use crate::queue::store::{Records, Result, Store};
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

/// A take stops here, short of its limit, so that one reply cannot fill the memory.
pub const MAX_TAKE_BYTES: usize = 64 << 20;

/// The jobs of one take, so far.
struct Gathered<'a> {
    client: ClientId,
    take: &'a Take,
    jobs: Vec<Job>,
    bytes: usize,
    /// It stops at this much, once it has a job.
    max_bytes: usize,
}

impl Gathered<'_> {
    fn has_room(&self) -> bool {
        self.jobs.len() < self.take.limit && (self.jobs.is_empty() || self.bytes < self.max_bytes)
    }
}

impl<R: Store> Engine<R> {
    /// `None` when the client is left waiting.
    pub(super) fn take(
        &mut self,
        now: Timestamp,
        client: ClientId,
        take: Take,
    ) -> Result<Option<Vec<Job>>> {
        self.keep_expired_from_workers(now)?;
        let jobs = self.take_ready(now, client, &take)?;
        // An empty reply would tell the worker that the queue is empty, so it waits out an edit
        // instead.
        if jobs.is_empty()
            && take.limit > 0
            && (take.wait || self.db.index.withholds_from(&take.scope))
        {
            if !take.wait {
                self.db.waiting_out_edits.insert(client);
            }
            self.db.clients.start_waiting(client, take);
            return Ok(None);
        }
        Ok(Some(jobs))
    }

    /// Replaces what the client withholds.
    pub(super) fn withhold(&mut self, now: Timestamp, client: ClientId, ids: IdSet) -> Result<()> {
        self.db.index.withhold(client, Cause::Edit, ids);
        self.answer_takes_that_waited_out_edits(now)
    }

    pub(super) fn answer_takes_that_waited_out_edits(&mut self, now: Timestamp) -> Result<()> {
        self.dispatch(now)?;
        for client in std::mem::take(&mut self.db.waiting_out_edits) {
            match self.db.clients.waiting_take(client).filter(|take| !take.wait) {
                Some(take) if self.db.index.withholds_from(&take.scope) => {
                    self.db.waiting_out_edits.insert(client);
                }
                Some(_) => self.stop_waiting(client),
                None => {}
            }
        }
        Ok(())
    }

    /// Gives an empty answer to whatever the client waits for: jobs, a result or unique keys.
    pub(super) fn stop_waiting(&mut self, client: ClientId) {
        if self.db.clients.stop_waiting(client).is_some() {
            self.events.push((client, Event::Taken(Vec::new())));
        }
        if self.db.watchers.stop_waiting(client) || self.db.reservations.stop_waiting(client) {
            self.events.push((client, Event::Answered(Reply::Done)));
        }
    }

    /// Delivers what the take can have now, which may be nothing.
    pub(super) fn take_ready(
        &mut self,
        now: Timestamp,
        client: ClientId,
        take: &Take,
    ) -> Result<Vec<Job>> {
        let max_bytes =
            take.room_bytes.saturating_sub(self.unsealed_take_bytes).min(MAX_TAKE_BYTES);
        let mut gathered = Gathered { client, take, jobs: Vec::new(), bytes: 0, max_bytes };
        match &take.scope {
            Scope { ids: Some(ids), queues } => {
                self.take_by_id(now, &mut gathered, ids, queues.as_ref())?
            }
            Scope { queues: Some(queues), .. } => {
                self.take_from_queues(now, &mut gathered, queues)?
            }
            Scope { .. } => {
                while gathered.has_room()
                    && let Some((place, _)) = self.db.index.queues.first(self.suspects_for(client))
                {
                    self.gather(now, &mut gathered, place.id)?;
                }
            }
        }
        self.unsealed_take_bytes += gathered.bytes;
        Ok(gathered.jobs)
    }

    /// Merges the queues by urgency, with a heap of their heads.
    fn take_from_queues(
        &mut self,
        now: Timestamp,
        gathered: &mut Gathered,
        queues: &BTreeSet<QueueName>,
    ) -> Result<()> {
        let client = gathered.client;
        let head = |engine: &Self, queue| {
            Some(Reverse((engine.db.index.queues.head(queue, engine.suspects_for(client))?, queue)))
        };
        let mut heads: BinaryHeap<_> =
            queues.iter().filter_map(|queue| head(self, queue)).collect();
        while gathered.has_room()
            && let Some(Reverse((place, queue))) = heads.pop()
        {
            // A take from another queue may have filled the strand that was in front here.
            if head(self, queue) == Some(Reverse((place, queue))) {
                self.gather(now, gathered, place.id)?;
            }
            if let Some(next) = head(self, queue) {
                heads.push(next);
            }
        }
        Ok(())
    }

    fn take_by_id(
        &mut self,
        now: Timestamp,
        gathered: &mut Gathered,
        ids: &BTreeSet<JobId>,
        queues: Option<&BTreeSet<QueueName>>,
    ) -> Result<()> {
        let mut ready = Vec::new();
        for &id in ids {
            if let Some(row) = self.row(id)?
                && row.status == Status::Ready
                && !self.db.index.is_withheld(id)
                && gathered.take.expected.get(&id).is_none_or(|seen| *seen == row.version())
                && queues.is_none_or(|queues| queues.contains(&row.job.spec.queue))
            {
                ready.push(row.job);
            }
        }
        ready.sort_unstable_by_key(Place::of);
        for job in ready {
            if job.progress.is_suspect() && self.suspects_for(gathered.client) == Suspects::Barred {
                continue;
            }
            let is_held = job.spec.expires_at.is_some()
                && self.db.index.queues.holds_expiring(&job.spec.queue);
            if is_held || self.db.index.state().blocker(&job).is_some() {
                self.db.blocked_by_limits.insert(gathered.client);
            } else if gathered.has_room() {
                self.gather(now, gathered, job.id)?;
            }
        }
        Ok(())
    }

    fn gather(&mut self, now: Timestamp, gathered: &mut Gathered, id: JobId) -> Result<()> {
        let terms =
            Terms { tenure: gathered.take.tenure, durable: gathered.take.durable, pushed: false };
        let job = self.deliver(now, gathered.client, id, terms)?;
        gathered.bytes += job.weight_bytes();
        gathered.jobs.push(job);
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
            worker: self.db.clients.worker(client),
            tenure: terms.tenure,
            pushed: terms.pushed,
            taken_at: now,
            touched_at: now,
            is_outdated: false,
            has_new_work: false,
        });
        let mut is_written = delivery.is_leased();
        let mut job = self.apply_take(now, id, delivery)?;
        for (subject, at, takes) in self.db.index.recent_takes(now, &job.spec) {
            self.apply(now, Change::RecentTakes(subject, at, takes))?;
            is_written = true;
        }
        if terms.durable && is_written {
            self.db.records.require_sync();
        }
        self.count_taken(now, &job)?;
        self.db.records.load_blobs(&mut job, &BlobField::ALL)?;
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
