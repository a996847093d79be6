//! What the engine keeps in memory about jobs: keys and ids, never their records.

mod kept;
mod positions;
mod queue;
mod withheld;

pub use positions::Positions;
pub use queue::Place;

use super::Memory;
use crate::job::{
    Delivery, IdSet, Job, JobId, Lapse, Outcome, Phase, QueueName, Receipt, Timestamp,
};
use crate::store::Tally;
use crossbeam_skiplist::SkipMap;
use queue::Queue;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use withheld::Withheld;

pub struct Index {
    /// Every queue that has a job.
    queues: FxHashMap<QueueName, Queue>,
    /// The first ready job of each queue.
    heads: BTreeMap<Place, QueueName>,
    /// Scheduled and retrying jobs, with the priority and queue that promoting them needs.
    not_due: SkipMap<(Timestamp, JobId), (i32, QueueName)>,
    /// Deliveries that can run out of time.
    deadlines: SkipMap<(Timestamp, JobId), Lapse>,
    positions: Positions,
    withheld: Withheld,
    unfinished_by_type: imbl::OrdMap<Arc<str>, IdSet>,
    keep_completed: Duration,
    /// When each queue next has kept jobs to delete.
    expiries: BTreeSet<(Timestamp, QueueName, Outcome)>,
    changed_tallies: BTreeSet<QueueName>,
    /// Since the last dispatch: queues that gained a first ready job, and jobs that became ready.
    opened_queues: Vec<QueueName>,
    readied_jobs: Vec<JobId>,
}

impl Index {
    pub fn new(keep_completed: Duration, tallies: Vec<(QueueName, Tally)>) -> Self {
        let mut index = Self {
            queues: FxHashMap::default(),
            heads: BTreeMap::new(),
            not_due: SkipMap::new(),
            deadlines: SkipMap::new(),
            positions: Positions::default(),
            withheld: Withheld::default(),
            unfinished_by_type: imbl::OrdMap::new(),
            keep_completed,
            expiries: BTreeSet::new(),
            changed_tallies: BTreeSet::new(),
            opened_queues: Vec::new(),
            readied_jobs: Vec::new(),
        };
        for (queue, tally) in tallies {
            for outcome in Outcome::ALL {
                index.change_kept(&queue, outcome, |kept| *kept = tally[outcome]);
            }
        }
        index.changed_tallies.clear();
        index
    }

    /// Moves a job from where its stored record `before` put it to where `after` belongs.
    /// Returns the delivery that it had.
    pub fn update(
        &mut self,
        now: Timestamp,
        before: Option<&Job>,
        after: Option<&Job>,
    ) -> Option<Arc<Delivery>> {
        let [was_unfinished, is_unfinished] =
            [before, after].map(|job| job.filter(|job| job.finished().is_none()));
        let ended = was_unfinished.and_then(|job| self.unplace(job));

        let labels = |job: Option<&Job>| job.map(|job| Arc::as_ptr(&job.spec));
        if labels(was_unfinished) != labels(is_unfinished) {
            was_unfinished.inspect(|job| self.remove_unfinished(job));
            is_unfinished.inspect(|job| self.add_unfinished(job));
        }
        before.inspect(|job| self.remove_kept(job));
        after.inspect(|job| self.add_kept(job));

        is_unfinished.inspect(|job| self.place(now, job));
        if let Some(job) = before
            && self.queues.get(&job.spec.queue).is_some_and(Queue::is_empty)
        {
            self.queues.remove(&job.spec.queue);
        }
        ended
    }

    fn queue_mut(&mut self, name: &QueueName) -> &mut Queue {
        self.queues.entry(name.clone()).or_insert_with(|| Queue::new(name.clone()))
    }

    fn add_unfinished(&mut self, job: &Job) {
        self.queue_mut(&job.spec.queue).unfinished.insert(job.id);
        match self.unfinished_by_type.get_mut(&job.spec.kind) {
            Some(ids) => ids.insert(job.id),
            None => {
                self.unfinished_by_type.entry(job.spec.kind.clone()).or_default().insert(job.id)
            }
        }
    }

    fn remove_unfinished(&mut self, job: &Job) {
        self.queue_mut(&job.spec.queue).unfinished.remove(job.id);
        let ids = self.unfinished_by_type.get_mut(&job.spec.kind);
        if ids.is_some_and(|ids| ids.remove(job.id) && ids.is_empty()) {
            self.unfinished_by_type.remove(&job.spec.kind);
        }
    }

    fn place(&mut self, now: Timestamp, job: &Job) {
        let run_at = job.progress.run_at;
        match &job.progress.phase {
            Phase::InFlight(delivery) => {
                if let Some((at, lapse)) = delivery.deadline(job.spec.timeout) {
                    self.deadlines.insert((at, job.id), lapse);
                }
                self.positions.flights.insert(job.id, delivery.clone());
            }
            Phase::Waiting { retrying, .. } if run_at > now => {
                // The queue's own copy of its name, so that a million entries share one.
                let queue = self.queue_mut(&job.spec.queue).name.clone();
                self.not_due.insert((run_at, job.id), (job.spec.priority, queue));
                self.positions.add_not_due(job.id, *retrying);
            }
            _ => self.add_ready(&job.spec.queue, Place::of(job)),
        }
    }

    fn unplace(&mut self, job: &Job) -> Option<Arc<Delivery>> {
        if let Some(delivery) = self.positions.flights.remove(&job.id) {
            if let Some((at, _)) = delivery.deadline(job.spec.timeout) {
                self.deadlines.remove(&(at, job.id));
            }
            return Some(delivery);
        }
        if self.positions.remove_not_due(job.id) {
            self.not_due.remove(&(job.progress.run_at, job.id));
        } else if self.withheld.parked.remove(&Place::of(job)).is_none()
            && let Some(queue) = self.queues.get_mut(&job.spec.queue)
        {
            queue.remove_ready(Place::of(job), &mut self.heads);
            self.withheld.park_heads(queue, &mut self.heads);
        }
        None
    }

    fn add_ready(&mut self, name: &QueueName, place: Place) {
        if let Some(queue) = self.queues.get_mut(name) {
            if queue.head().is_none() {
                self.opened_queues.push(name.clone());
            }
            queue.add_ready(place, &mut self.heads);
            self.withheld.park_heads(queue, &mut self.heads);
            self.readied_jobs.push(place.id);
        }
    }

    /// Makes up to `limit` due jobs ready. Their records do not change.
    pub fn promote(&mut self, now: Timestamp, limit: usize) {
        for _ in 0..limit {
            let due = self.not_due.front().filter(|entry| entry.key().0 <= now).map(|entry| {
                entry.remove();
                (*entry.key(), entry.value().clone())
            });
            let Some(((run_at, id), (priority, queue))) = due else { break };
            self.positions.remove_not_due(id);
            self.add_ready(&queue, Place { priority, run_at, id });
        }
    }

    pub fn first_overdue(&self, now: Timestamp) -> Option<(Receipt, Lapse)> {
        let entry = self.deadlines.front().filter(|entry| entry.key().0 <= now)?;
        Some((self.receipt(entry.key().1)?, *entry.value()))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let due = self.not_due.front().map(|entry| entry.key().0);
        let overdue = self.deadlines.front().map(|entry| entry.key().0);
        let expiry = self.expiries.first().map(|(at, ..)| *at);
        [due, overdue, expiry].into_iter().flatten().min()
    }

    pub fn head(&self, queue: &QueueName) -> Option<Place> {
        self.queues.get(queue)?.head()
    }

    /// The most urgent ready job of all.
    pub fn first_ready(&self) -> Option<(Place, &QueueName)> {
        self.heads.first_key_value().map(|(place, queue)| (*place, queue))
    }

    pub fn positions(&self) -> &Positions {
        &self.positions
    }

    pub fn receipt(&self, id: JobId) -> Option<Receipt> {
        self.positions.flight(id).map(|delivery| Receipt { id, stamp: delivery.stamp })
    }

    pub fn drain_opened_queues(&mut self) -> Vec<QueueName> {
        std::mem::take(&mut self.opened_queues)
    }

    pub fn drain_readied_jobs(&mut self) -> Vec<JobId> {
        std::mem::take(&mut self.readied_jobs)
    }

    pub fn memory(&self) -> Memory {
        let queues =
            self.queues.values().map(|q| (q.name.clone(), (q.unfinished.clone(), q.tally)));
        Memory {
            positions: self.positions.clone(),
            unfinished_by_type: self.unfinished_by_type.clone(),
            queues: queues.collect(),
        }
    }
}
