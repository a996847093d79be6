//! What the engine keeps in memory about jobs: keys and ids, never their records.

mod flights;
mod kept;
mod limits;
mod memory;
mod not_due;
mod positions;
mod queue;
mod queues;
mod strands;
mod timetable;
mod unfinished;
mod windows;
mod withheld;

pub use memory::IndexState;
pub use positions::Positions;
pub use queue::Place;

use crate::queue::job::{
    Delivery, Job, JobId, Lapse, Outcome, Phase, QueueName, Receipt, Timestamp,
};
use crate::queue::store::Flow;
use crossbeam_skiplist::SkipMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// A job's queue and strand.
type Labels = (QueueName, Option<Arc<str>>);

#[derive(Default)]
pub struct Index {
    pub queues: queues::Queues,
    strands: strands::Strands,
    pub windows: windows::Windows,
    pub timetable: timetable::Timetable,
    /// When each queue that is paused for a time resumes.
    pauses: BTreeSet<(Timestamp, QueueName)>,
    review: limits::Review,
    not_due: not_due::NotDue,
    /// Deliveries that can run out of time.
    deadlines: SkipMap<(Timestamp, JobId), Lapse>,
    memory: IndexState,
    queue_flips: unfinished::Flips<QueueName>,
    type_flips: unfinished::Flips<Arc<str>>,
    withheld: withheld::Withheld,
    keep_completed: Duration,
    /// When each queue next has kept jobs to delete.
    expiries: BTreeSet<(Timestamp, QueueName, Outcome)>,
    changed_tallies: BTreeSet<QueueName>,
    /// Since the last dispatch: the jobs that became ready, and whether any limit has let go.
    readied_jobs: Vec<JobId>,
    pub has_unblocked: bool,
}

impl Index {
    pub fn new(now: Timestamp, keep_completed: Duration, flow: Flow) -> Self {
        let mut index = Self { keep_completed, ..Self::default() };
        flow.policies
            .into_iter()
            .for_each(|(key, policy)| index.set_policy(now, key, Some(policy)));
        index.review();
        for ((subject, at), takes) in flow.recent_takes {
            index.set_recent_takes(&subject, at, takes);
            index.note_sent(&subject, at, takes, at.min(now));
        }
        for (queue, tally) in flow.tallies {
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
        // Counted first, so that its strand is not dropped and made anew in between.
        let taken = after
            .filter(|job| job.delivery().is_some())
            .inspect(|job| self.count_flight(&job.spec, 1));
        let ended = was_unfinished.and_then(|job| self.unplace(job, taken.is_some()));

        let labels = |job: Option<&Job>| job.map(|job| Arc::as_ptr(&job.spec));
        if labels(was_unfinished) != labels(is_unfinished) {
            was_unfinished.iter().chain(&is_unfinished).for_each(|job| self.flip_unfinished(job));
        }
        before.inspect(|job| self.remove_kept(job));
        after.inspect(|job| self.add_kept(job));

        is_unfinished.inspect(|job| self.place(now, job));
        self.park_withheld();
        ended
    }

    fn flip_unfinished(&mut self, job: &Job) {
        self.queue_flips.flip(&mut self.memory.by_queue, &job.spec.queue, job.id);
        self.type_flips.flip(&mut self.memory.by_type, &job.spec.kind, job.id);
    }

    pub fn update_unfinished(&mut self) {
        self.queue_flips.apply(&mut self.memory.by_queue);
        self.type_flips.apply(&mut self.memory.by_type);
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
                self.not_due.add(job);
                self.memory.positions.add_not_due(job.id, *retrying);
            }
            _ => self.add_ready(&job.spec.queue, job.spec.strand.as_ref(), Place::of(job)),
        }
    }

    fn unplace(&mut self, job: &Job, is_taken: bool) -> Option<Arc<Delivery>> {
        if let Some(delivery) = self.memory.positions.flights.remove(job.id) {
            if let Some((at, _)) = delivery.deadline(job.spec.timeout) {
                self.deadlines.remove(&(at, job.id));
            }
            self.count_flight(&job.spec, -1);
            return Some(delivery);
        }
        if self.memory.positions.remove_not_due(job.id) {
            self.not_due.remove(job.progress.run_at, job.id);
        } else if self.withheld.parked.remove(&Place::of(job)).is_none() {
            self.remove_ready(&job.spec.queue, job.spec.strand.as_ref(), Place::of(job), is_taken);
        }
        None
    }

    fn add_ready(&mut self, name: &QueueName, strand: Option<&Arc<str>>, place: Place) {
        let turn = self.queues.next_turn();
        self.queues.change(name, |queue| match strand {
            Some(_) => queue.add_stranded(place.run_at),
            None => {
                queue.plain_turn = if queue.has_plain() { queue.plain_turn } else { turn };
                queue.add_plain(place);
            }
        });
        strand.inspect(|strand| self.change_strand(strand, |strand| strand.add(name, place, turn)));
        self.readied_jobs.push(place.id);
    }

    /// A job that `is_taken` uses up its strand's turn.
    fn remove_ready(
        &mut self,
        name: &QueueName,
        strand: Option<&Arc<str>>,
        place: Place,
        is_taken: bool,
    ) {
        let turn = is_taken.then(|| self.queues.next_turn());
        strand.inspect(|strand| {
            self.change_strand(strand, |strand| strand.remove(name, place, turn))
        });
        self.queues.change(name, |queue| match strand {
            Some(_) => queue.remove_stranded(place.run_at),
            None => {
                queue.plain_turn = turn.unwrap_or(queue.plain_turn);
                queue.remove_plain(place);
            }
        });
    }

    /// Makes up to `limit` due jobs ready. Their records do not change.
    pub fn promote(&mut self, now: Timestamp, limit: usize) {
        for _ in 0..limit {
            let due = self.not_due.first().filter(|&(run_at, _)| run_at <= now);
            let Some((place, labels)) = due.and_then(|(at, id)| self.not_due.remove(at, id)) else {
                break;
            };
            self.memory.positions.remove_not_due(place.id);
            self.add_ready(&labels.0, labels.1.as_ref(), place);
        }
    }

    pub fn first_overdue(&self, now: Timestamp) -> Option<(Receipt, Lapse)> {
        let entry = self.deadlines.front().filter(|entry| entry.key().0 <= now)?;
        Some((self.receipt(entry.key().1)?, *entry.value()))
    }

    /// When a job next falls due or a pause ends, which changes no record.
    pub fn next_opening(&self) -> Option<Timestamp> {
        let due = self.not_due.first().map(|(run_at, _)| run_at);
        due.into_iter().chain(self.pauses.first().map(|(at, _)| *at)).min()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let overdue = self.deadlines.front().map(|entry| entry.key().0);
        let tick = self.timetable.first().map(|(at, _)| *at);
        [self.next_opening(), overdue, tick, self.windows.next_expiry()].into_iter().flatten().min()
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.first().map(|(at, ..)| *at)
    }

    pub fn positions(&self) -> &Positions {
        &self.memory.positions
    }

    pub fn receipt(&self, id: JobId) -> Option<Receipt> {
        self.memory.positions.flight(id).map(|delivery| Receipt { id, stamp: delivery.stamp })
    }

    pub fn drain_readied_jobs(&mut self) -> Vec<JobId> {
        std::mem::take(&mut self.readied_jobs)
    }

    pub fn memory(&self) -> &IndexState {
        &self.memory
    }
}
