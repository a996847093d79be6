//! What the engine keeps in memory about jobs: keys and ids, never their records.

mod kept;
mod memory;
mod positions;
mod queue;
mod withheld;

pub use memory::Memory;
pub use positions::Positions;
pub use queue::Place;

use crate::job::{Delivery, Job, JobId, Lapse, Outcome, Phase, QueueName, Receipt, Timestamp};
use crate::store::Tally;
use crossbeam_skiplist::SkipMap;
use queue::Queue;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use withheld::Withheld;

pub struct Index {
    /// Every queue that has a job to hand out.
    queues: FxHashMap<QueueName, Queue>,
    /// The first ready job of each queue.
    heads: BTreeMap<Place, QueueName>,
    /// Scheduled and retrying jobs, with the priority and queue that promoting them needs.
    not_due: SkipMap<(Timestamp, JobId), (i32, QueueName)>,
    /// Deliveries that can run out of time.
    deadlines: SkipMap<(Timestamp, JobId), Lapse>,
    memory: Memory,
    withheld: Withheld,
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
            memory: Memory::default(),
            withheld: Withheld::default(),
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
        ended
    }

    fn add_unfinished(&mut self, job: &Job) {
        self.memory.by_queue.add(&job.spec.queue, job.id);
        self.memory.by_type.add(&job.spec.kind, job.id);
    }

    fn remove_unfinished(&mut self, job: &Job) {
        self.memory.by_queue.remove(&job.spec.queue, job.id);
        self.memory.by_type.remove(&job.spec.kind, job.id);
    }

    fn place(&mut self, now: Timestamp, job: &Job) {
        let run_at = job.progress.run_at;
        match &job.progress.phase {
            Phase::InFlight(delivery) => {
                if let Some((at, lapse)) = delivery.deadline(job.spec.timeout) {
                    self.deadlines.insert((at, job.id), lapse);
                }
                self.memory.positions.flights.insert(job.id, delivery.clone());
            }
            Phase::Waiting { retrying } if run_at > now => {
                let queue = self.memory.by_queue.shared(&job.spec.queue);
                self.not_due.insert((run_at, job.id), (job.spec.priority, queue));
                self.memory.positions.add_not_due(job.id, *retrying);
            }
            _ => self.add_ready(&job.spec.queue, Place::of(job)),
        }
    }

    fn unplace(&mut self, job: &Job) -> Option<Arc<Delivery>> {
        if let Some(delivery) = self.memory.positions.flights.remove(&job.id) {
            if let Some((at, _)) = delivery.deadline(job.spec.timeout) {
                self.deadlines.remove(&(at, job.id));
            }
            return Some(delivery);
        }
        if self.memory.positions.remove_not_due(job.id) {
            self.not_due.remove(&(job.progress.run_at, job.id));
        } else if self.withheld.parked.remove(&Place::of(job)).is_none() {
            self.change_queue(&job.spec.queue, |queue, heads| {
                queue.remove_ready(Place::of(job), heads)
            });
        }
        None
    }

    fn add_ready(&mut self, name: &QueueName, place: Place) {
        if !self.queues.contains_key(name) {
            self.queues.insert(name.clone(), Queue::new(name.clone()));
            self.opened_queues.push(name.clone());
        }
        self.change_queue(name, |queue, heads| queue.add_ready(place, heads));
        self.readied_jobs.push(place.id);
    }

    fn change_queue(
        &mut self,
        name: &QueueName,
        change: impl FnOnce(&mut Queue, &mut BTreeMap<Place, QueueName>),
    ) {
        let Some(queue) = self.queues.get_mut(name) else {
            unreachable!("a ready job has no queue")
        };
        change(queue, &mut self.heads);
        self.withheld.park_heads(queue, &mut self.heads);
        if queue.head().is_none() {
            self.queues.remove(name);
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
            self.memory.positions.remove_not_due(id);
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

    pub fn oldest_ready(&self) -> BTreeMap<QueueName, Timestamp> {
        self.queues
            .values()
            .filter_map(|queue| Some((queue.name.clone(), queue.oldest_ready()?)))
            .collect()
    }

    pub fn positions(&self) -> &Positions {
        &self.memory.positions
    }

    pub fn receipt(&self, id: JobId) -> Option<Receipt> {
        self.memory.positions.flight(id).map(|delivery| Receipt { id, stamp: delivery.stamp })
    }

    pub fn drain_opened_queues(&mut self) -> Vec<QueueName> {
        std::mem::take(&mut self.opened_queues)
    }

    pub fn drain_readied_jobs(&mut self) -> Vec<JobId> {
        std::mem::take(&mut self.readied_jobs)
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }
}
