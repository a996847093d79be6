//! What the engine keeps in memory about jobs: keys and ids, never their records.
//!
//! The index answers two questions without a read: which job runs next, and when the engine must
//! next wake. A start rebuilds it from the store. Each unfinished job is in exactly one of these
//! places:
//!
//! | The job is | It is in |
//! |---|---|
//! | Pending | `waits`, by what it waits for |
//! | Scheduled, or retrying | `not_due`, by the time at which it falls due |
//! | Ready, without a strand | Its `queue`, by [`Place`] |
//! | Ready, with a strand | Its strand's lane, in `strands` |
//! | Ready, withheld, and would be next | `withheld` |
//! | Ready, and part of a large commit | `staged` |
//! | In flight | `deliveries`, and also `deadlines` if it can run out of time |
//!
//! A *strand* is a label on jobs that share a resource, such as `account:7`, and a rule may limit
//! how many of them run. A *lane* is one strand's ready jobs of one type in one queue. While its strand is
//! under its limits, a lane *offers* its first job to the queue. So if `account:7` is full and has
//! a million jobs ready, the queue sees none of them, and a take has none to skip.
//!
//! A queue's *head* is the job that a worker would get: the best of its offers and of its jobs
//! without a strand. A queue with settings has a *gate*, which closes while the queue is paused or
//! at a limit. Behind a closed gate the queue has no head.
//!
//! A job type with settings has a gate too, and a queue keeps each type's jobs apart. It also has a
//! *line* for each class of job that may have to be passed over: *suspects*, which have been lost
//! twice and of which a worker gets one at a time, and jobs that can expire. So no take ever has to
//! skip jobs one by one.
//!
//! [`Index::update`] follows every change to a job. [`IndexState`] is the part that queries read.

mod ahead;
mod by_type;
mod deliveries;
mod expiring;
mod front;
mod gate;
mod kept;
mod labels;
mod limits;
mod loads;
mod not_due;
mod order;
mod positions;
mod queue;
mod queues;
mod rules;
mod sorted;
mod staged;
mod state;
mod strands;
#[cfg(test)]
mod tests;
mod timetable;
mod types;
mod unfinished;
mod waits;
mod windows;
mod withheld;

pub use positions::Positions;
pub use queue::Place;
pub use queues::Suspects;
pub use state::IndexState;
pub use waits::{Group, Node};
pub use withheld::Cause;

use crate::queue::job::{
    Delivery, Job, JobId, Lapse, Outcome, Phase, QueueName, Receipt, Subject, Timestamp,
    URGENT_BELOW,
};
use crate::queue::store::Resident;
use crossbeam_skiplist::SkipMap;
use labels::{Class, Labels};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// All the in-memory indexes, which change together.
#[derive(Default)]
pub struct Index {
    pub queues: queues::Queues,
    strands: strands::Strands,
    types: types::Types,
    pub halts: order::Halts,
    pub waits: waits::Waits,
    pub expiring: expiring::Expiring,
    pub loads: loads::Loads,
    pub windows: windows::Windows,
    pub timetable: timetable::Timetable,
    /// When each queue and type that is paused for a time resumes.
    pauses: BTreeSet<(Timestamp, Subject)>,
    review: limits::PendingReview,
    pub not_due: not_due::NotDue,
    ahead: ahead::Ahead,
    /// Deliveries that can run out of time.
    deadlines: SkipMap<(Timestamp, JobId), Lapse>,
    state: IndexState,
    queue_flips: unfinished::Flips<QueueName>,
    type_flips: unfinished::Flips<Arc<str>>,
    withheld: withheld::Withheld,
    pub staged: staged::Staged,
    /// The server's retention, for a queue that sets none.
    keep_completed: Duration,
    /// When each queue next has kept jobs to delete.
    sweeps: BTreeSet<(Timestamp, QueueName, Outcome)>,
    /// The queues whose counts of kept jobs the next seal has to write.
    changed_tallies: BTreeSet<QueueName>,
    /// The jobs that have become ready since the last dispatch.
    readied_jobs: Vec<JobId>,
    /// Whether any limit has let go since the last dispatch.
    pub has_unblocked: bool,
}

impl Index {
    pub fn new(now: Timestamp, keep_completed: Duration, resident: Resident) -> Self {
        let mut index = Self { keep_completed, ..Self::default() };
        for (key, policy) in resident.policies {
            index.set_policy(now, key, Some(policy));
        }
        index.review();
        for (id, strand) in resident.halts {
            index.set_halt(id, &strand, true);
        }
        for ((subject, at), takes) in resident.recent_takes {
            index.set_recent_takes(&subject, at, takes);
            index.note_sent(&subject, at, takes, at.min(now));
        }
        for (queue, tally) in resident.tallies {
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
        if let Some(job) = before {
            self.staged.note_changed(job.id);
        }
        let was_unfinished = before.filter(|job| job.finished().is_none());
        let is_unfinished = after.filter(|job| job.finished().is_none());
        // Counted first, so that its strand is not dropped and made anew in between.
        let taken = after.and_then(|job| Some((job, job.delivery()?)));
        if let Some((job, delivery)) = taken {
            self.count_in_flight(&job.spec, 1);
            self.loads.add(delivery.holder, job.progress.is_suspect());
        }
        let ended = match was_unfinished {
            Some(job) => self.unplace(job, taken.is_some()),
            None => None,
        };
        if let (Some(job), Some(delivery)) = (was_unfinished, &ended) {
            let is_lost = after.is_some_and(|after| after.progress.losses > job.progress.losses);
            self.loads.remove(delivery.holder, job.progress.is_suspect(), is_lost);
        }

        // With the same spec it has the same queue and type, so the id sets stay as they are.
        let spec_of = |job: Option<&Job>| job.map(|job| Arc::as_ptr(&job.spec));
        if spec_of(was_unfinished) != spec_of(is_unfinished) {
            for job in was_unfinished.into_iter().chain(is_unfinished) {
                self.flip_unfinished(job);
            }
        }
        if let Some(job) = before {
            self.remove_kept(job);
            if let Some(strand) = job.halted_strand() {
                self.set_halt(job.id, strand, false);
            }
        }
        if let Some(job) = after {
            self.add_kept(job);
            if let Some(strand) = job.halted_strand() {
                self.set_halt(job.id, strand, true);
            }
        }

        if let Some(job) = is_unfinished {
            self.place(now, job);
        }
        self.park_withheld();
        ended
    }

    /// Indexes the jobs that a start has read. Those of a backlog are mostly alike, and a run of
    /// them changes its queue once.
    pub fn restore(&mut self, now: Timestamp, jobs: &[Job]) {
        let is_plain = |job: &Job| {
            matches!(job.progress.phase, Phase::Waiting { .. })
                && job.is_due(now)
                && job.spec.strand.is_none()
                && Labels::of(job).class == Class::default()
        };
        let is_alike = |one: &Job, next: &Job| {
            (&one.spec.queue, &one.spec.kind) == (&next.spec.queue, &next.spec.kind)
                && is_plain(one)
                && is_plain(next)
        };
        for run in jobs.chunk_by(is_alike) {
            if let [job] = run {
                self.update(now, None, Some(job));
                continue;
            }
            for job in run {
                self.flip_unfinished(job);
            }
            self.add_plain(Labels::of(&run[0]), run.iter().map(Place::of));
        }
        // No take can be waiting for them yet.
        self.readied_jobs.clear();
        self.waits.woken.clear();
    }

    fn flip_unfinished(&mut self, job: &Job) {
        self.queue_flips.flip(&mut self.state.by_queue, &job.spec.queue, job.id);
        self.type_flips.flip(&mut self.state.by_type, &job.spec.kind, job.id);
    }

    /// Brings the id sets by queue and by type up to date, before they are read.
    pub fn update_unfinished(&mut self) {
        self.queue_flips.apply(&mut self.state.by_queue);
        self.type_flips.apply(&mut self.state.by_type);
    }

    fn place(&mut self, now: Timestamp, job: &Job) {
        if let Some(at) = job.expiry() {
            self.expiring.add(&job.spec.queue, at, job.id);
        }
        if let Some(wait) = job.wait() {
            self.waits.add(job.id, wait);
            self.state.positions.pending.insert(job.id);
            return;
        }
        if job.delivery().is_none() {
            self.set_in_order(job, true);
        }
        match &job.progress.phase {
            Phase::InFlight(delivery) => {
                if let Some((at, lapse)) = delivery.deadline(job.spec.timeout) {
                    self.deadlines.insert((at, job.id), lapse);
                }
                self.state.positions.deliveries.insert(job.id, delivery.clone());
            }
            Phase::Waiting { retrying } if !job.is_due(now) => {
                self.not_due.add(job, *retrying);
                self.state.positions.add_not_due(job.id, *retrying);
            }
            _ => {
                if job.is_ahead() {
                    self.ahead.add(&job.spec.queue, job.progress.run_at, job.id);
                }
                self.add_ready(Labels::of(job), Place::of(job));
            }
        }
    }

    /// Takes the job out of whichever place it is in, and returns its delivery if it had one.
    fn unplace(&mut self, job: &Job, is_taken: bool) -> Option<Arc<Delivery>> {
        if let Some(delivery) = self.state.positions.deliveries.remove(job.id) {
            if let Some((at, _)) = delivery.deadline(job.spec.timeout) {
                self.deadlines.remove(&(at, job.id));
            }
            self.count_in_flight(&job.spec, -1);
            return Some(delivery);
        }
        if let Some(at) = job.spec.expires_at {
            self.expiring.remove(&job.spec.queue, at, job.id);
        }
        if let Some(wait) = job.wait() {
            self.waits.remove(job.id, wait);
            self.state.positions.pending.remove(job.id);
            return None;
        }
        if job.is_ahead() {
            self.ahead.remove(&job.spec.queue, job.progress.run_at, job.id);
        }
        if self.state.positions.remove_not_due(job.id) {
            self.not_due.remove(job.progress.run_at, job.id);
        } else {
            self.leave_ready(job, is_taken);
        }
        self.set_in_order(job, false);
        None
    }

    /// Takes a ready job out of whichever place for those it is in.
    fn leave_ready(&mut self, job: &Job, is_taken: bool) {
        let place = Place::of(job);
        if !self.staged.take_out(&job.spec.queue, place)
            && self.withheld.parked.remove(&place).is_none()
        {
            self.remove_ready(Labels::of(job), place, is_taken);
        }
    }

    fn add_ready(&mut self, labels: Labels, place: Place) {
        if self.staged.contains(place.id) {
            return self.staged.keep_aside(labels, place);
        }
        match labels.strand {
            Some(strand) => {
                let turn = self.queues.next_turn();
                self.queues.change(labels.queue, |queue| {
                    queue.urgent += u64::from(place.priority < URGENT_BELOW);
                    queue.add_strand_job(place.run_at);
                });
                self.change_strand(strand, |strand| strand.add(labels, place, turn));
            }
            None => self.add_plain(labels, [place]),
        }
        self.readied_jobs.push(place.id);
    }

    /// Makes jobs ready that have the same labels, and no strand.
    fn add_plain(&mut self, labels: Labels, places: impl IntoIterator<Item = Place>) {
        let turn = self.queues.next_turn();
        let is_open = self.types.is_open_in(labels.kind, labels.queue);
        self.queues.change(labels.queue, |queue| {
            if !queue.has_plain() {
                queue.plain_turn = turn;
            }
            let mut urgent = 0;
            queue.line(labels.class).plain.change(labels.kind, is_open, |set| {
                for place in places {
                    urgent += u64::from(place.priority < URGENT_BELOW);
                    set.insert(place);
                }
            });
            queue.urgent += urgent;
        });
    }

    /// A job that `is_taken` uses up its strand's turn.
    fn remove_ready(&mut self, labels: Labels, place: Place, is_taken: bool) {
        let turn = is_taken.then(|| self.queues.next_turn());
        let is_open = self.types.is_open_in(labels.kind, labels.queue);
        if let Some(strand) = labels.strand {
            self.change_strand(strand, |strand| strand.remove(labels, place, turn));
        }
        self.queues.change(labels.queue, |queue| {
            queue.urgent -= u64::from(place.priority < URGENT_BELOW);
            match labels.strand {
                Some(_) => queue.remove_strand_job(place.run_at),
                None => {
                    queue.plain_turn = turn.unwrap_or(queue.plain_turn);
                    queue
                        .line(labels.class)
                        .plain
                        .change(labels.kind, is_open, |set| set.remove(&place));
                }
            }
        });
    }

    /// Makes up to `limit` due jobs ready. Their records do not change.
    pub fn promote(&mut self, now: Timestamp, limit: usize) {
        for _ in 0..limit {
            let due = self.not_due.first().filter(|&(run_at, _)| run_at <= now);
            let Some((run_at, id)) = due else { break };
            let Some((place, labels)) = self.not_due.remove(run_at, id) else { break };
            self.state.positions.remove_not_due(id);
            if labels.class.is_ahead {
                self.ahead.add(&labels.queue, run_at, id);
            }
            self.add_ready(labels.borrowed(), place);
        }
    }

    /// The delivery that runs out of time first: when, and why.
    pub fn first_deadline(&self) -> Option<(Timestamp, JobId, Lapse)> {
        self.deadlines.front().map(|entry| (entry.key().0, entry.key().1, *entry.value()))
    }

    /// When a job next falls due or a pause ends, which changes no record.
    pub fn next_opening(&self) -> Option<Timestamp> {
        let due = self.not_due.first().map(|(run_at, _)| run_at);
        due.into_iter().chain(self.pauses.first().map(|(at, _)| *at)).min()
    }

    /// The earliest of an opening, a cron's tick and a bucket's expiry.
    pub fn next_event(&self) -> Option<Timestamp> {
        let tick = self.timetable.first().map(|(at, _)| *at);
        [self.next_opening(), tick, self.windows.next_expiry()].into_iter().flatten().min()
    }

    /// When retention next has jobs to delete.
    pub fn next_sweep(&self) -> Option<Timestamp> {
        self.sweeps.first().map(|(at, ..)| *at)
    }

    pub fn positions(&self) -> &Positions {
        &self.state.positions
    }

    pub fn receipt(&self, id: JobId) -> Option<Receipt> {
        self.state.positions.delivery(id).map(|delivery| Receipt { id, stamp: delivery.stamp })
    }

    pub fn drain_readied_jobs(&mut self) -> Vec<JobId> {
        std::mem::take(&mut self.readied_jobs)
    }

    pub fn state(&self) -> &IndexState {
        &self.state
    }
}
