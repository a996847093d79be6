//! The contract in its plainest form: a list of jobs, searched from end to end. Times are seconds.

use crate::queue::job::{Blocker, ClientId, JobId, Receipt, Status, UniqueWhile};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

pub const MAX_ATTEMPTS: u32 = 3;
pub const KEEP_SECONDS: i64 = 40;
/// The engine may clean up this much later.
pub const SWEEP_SLACK_SECONDS: i64 = 1;

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub queue: u8,
    pub kind: u8,
    pub expires_at: Option<i64>,
    pub is_halting: bool,
    pub priority: i32,
    pub strand: Option<u8>,
    pub key: Option<(u8, UniqueWhile)>,
    pub stage: u32,
    pub run_at: i64,
    pub timeout: Option<i64>,
    pub attempts: u32,
    pub losses: u32,
    pub singled_out: u32,
    pub is_retrying: bool,
    pub flight: Option<Flight>,
    pub late_receipt: Option<Receipt>,
    pub finished: Option<(Status, i64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub max_in_flight: Option<u32>,
    /// Takes, and their period.
    pub rate: Option<(u32, i64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub limits: Limits,
    pub is_paused: bool,
    pub paused_until: Option<i64>,
    pub is_fair: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Rule {
    pub limits: Limits,
    pub is_ordered: bool,
    pub halts_on_dead: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Queue(u8),
    Type(u8),
    Strand(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Take {
    subject: Subject,
    at: i64,
    /// The store has its time rounded up, so a later restart makes it count a little longer.
    is_rounded: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Flight {
    pub receipt: Receipt,
    /// `None` after a restart.
    pub client: Option<ClientId>,
    /// The connection, by its start of the server and its id.
    pub holder: (u32, ClientId),
    pub is_pushed: bool,
    pub lease: Option<i64>,
    pub touched_at: i64,
    pub is_edited: bool,
}

impl Job {
    pub fn status(&self, now: i64) -> Status {
        match self.finished {
            Some((status, _)) => status,
            None if self.flight.is_some() => Status::InFlight,
            None if self.run_at <= now => Status::Ready,
            None if self.is_retrying => Status::Retrying,
            None => Status::Scheduled,
        }
    }

    fn subjects(&self) -> impl Iterator<Item = Subject> + use<> {
        [Subject::Queue(self.queue), Subject::Type(self.kind)]
            .into_iter()
            .chain(self.strand.map(Subject::Strand))
    }

    pub fn holds_key(&self, queue: u8, key: u8) -> bool {
        self.queue == queue
            && match self.key {
                Some((own, _)) if own != key => false,
                Some((_, UniqueWhile::Queued)) => self.finished.is_none() && self.flight.is_none(),
                Some((_, UniqueWhile::Active)) => self.finished.is_none(),
                other => other.is_some(),
            }
    }

    pub fn finish(&mut self, status: Status, now: i64) {
        (self.flight, self.late_receipt, self.finished) = (None, None, Some((status, now)));
    }

    pub fn note_edit(&mut self) {
        self.late_receipt = None;
        self.flight = self.flight.map(|flight| Flight { is_edited: true, ..flight });
    }

    pub fn wait_until(&mut self, run_at: i64, is_retrying: bool) {
        (self.flight, self.run_at, self.is_retrying) = (None, run_at, is_retrying);
    }

    /// With a base of 2 s, an exponent of 1 and no jitter.
    pub fn fail(&mut self, now: i64) {
        self.attempts += 1;
        if self.attempts >= MAX_ATTEMPTS {
            self.finish(Status::Dead, now);
        } else {
            self.wait_until(now + 2 + i64::from(self.attempts), true);
        }
    }

    pub fn is_suspect(&self) -> bool {
        self.losses >= 2
    }

    fn lapse(&mut self, now: i64, is_loss: bool, is_alone: bool) {
        let receipt = self.flight.filter(|flight| !flight.is_edited).map(|flight| flight.receipt);
        let is_singled_out = is_loss && (is_alone || self.is_suspect());
        self.losses += u32::from(is_loss);
        self.singled_out += u32::from(is_singled_out);
        if is_loss && !(is_singled_out && self.singled_out > 1) {
            self.wait_until(self.run_at, false)
        } else {
            self.fail(now)
        }
        self.late_receipt = receipt;
    }
}

#[derive(Default)]
pub struct Reference {
    pub now: i64,
    pub jobs: BTreeMap<JobId, Job>,
    pub queues: BTreeMap<u8, Settings>,
    /// The rule for one strand comes before that for all, which is under `None`.
    pub rules: BTreeMap<Option<u8>, Rule>,
    /// `is_fair` means nothing for a type.
    pub types: BTreeMap<u8, Settings>,
    /// The jobs whose death [`Self::catch_up`] has seen.
    known_dead: BTreeSet<JobId>,
    /// Those that count against a rate.
    pub takes: Vec<Take>,
    pub restarts: u32,
    /// The holders that have lost a job, and have not been idle since.
    losers: Vec<(u32, ClientId)>,
}

impl Reference {
    fn rule(&self, strand: Option<u8>) -> Rule {
        let found = strand.and_then(|_| self.rules.get(&strand).or(self.rules.get(&None)));
        found.copied().unwrap_or_default()
    }

    fn settings(&self, subject: Subject) -> Settings {
        match subject {
            Subject::Queue(queue) => self.queues.get(&queue).copied().unwrap_or_default(),
            Subject::Type(kind) => self.types.get(&kind).copied().unwrap_or_default(),
            Subject::Strand(strand) => {
                Settings { limits: self.rule(Some(strand)).limits, ..Settings::default() }
            }
        }
    }

    fn limits(&self, subject: Subject) -> Limits {
        self.settings(subject).limits
    }

    fn is_out_of_turn(&self, id: JobId) -> bool {
        let strand = self.jobs[&id].strand;
        let mut others = self.jobs.iter().filter(|(_, other)| other.strand == strand);
        self.rule(strand).is_ordered
            && others.any(|(&own, job)| {
                job.flight.is_some() || (own < id && (job.finished.is_none() || job.is_halting))
            })
    }

    pub fn blocker(&self, id: JobId) -> Option<Blocker> {
        self.jobs[&id].subjects().find_map(|subject| {
            let Settings {
                limits: Limits { max_in_flight, rate }, is_paused, paused_until, ..
            } = self.settings(subject);
            let is_paused = is_paused || paused_until > Some(self.now);
            let (is_stopped, stopped, full) = match subject {
                Subject::Queue(_) => (is_paused, Blocker::Paused, Blocker::QueueLimit),
                Subject::Type(_) => (is_paused, Blocker::TypePaused, Blocker::TypeLimit),
                Subject::Strand(_) => {
                    (self.is_out_of_turn(id), Blocker::StrandOrder, Blocker::StrandLimit)
                }
            };
            let flying =
                |job: &&Job| job.flight.is_some() && job.subjects().any(|own| own == subject);
            let in_flight = || self.jobs.values().filter(flying).count() as u32;
            let takes = self.takes.iter().filter(|take| take.subject == subject).count() as u32;
            (is_stopped.then_some(stopped))
                .or(max_in_flight.is_some_and(|most| in_flight() >= most).then_some(full))
                .or(rate.is_some_and(|(most, _)| takes >= most).then_some(Blocker::RateLimit))
        })
    }

    /// Cancels what has expired, and notes which dead jobs halt their strands.
    pub fn catch_up(&mut self) {
        for id in self.jobs.keys().copied().collect_vec() {
            let rule = self.rule(self.jobs[&id].strand);
            let job = self.jobs.get_mut(&id).unwrap();
            if job.finished.is_none()
                && job.flight.is_none()
                && job.expires_at.is_some_and(|at| at <= self.now)
            {
                job.finish(Status::Cancelled, self.now);
            }
            let is_dead = job.status(self.now) == Status::Dead;
            let has_just_died = !self.known_dead.remove(&id);
            self.known_dead.extend(is_dead.then_some(id));
            job.is_halting = is_dead
                && rule.is_ordered
                && rule.halts_on_dead
                && (job.is_halting || has_just_died);
        }
        self.forget_idle_losers();
    }

    fn held_by(&self, holder: (u32, ClientId)) -> impl Iterator<Item = &Job> {
        self.jobs.values().filter(move |job| job.flight.is_some_and(|it| it.holder == holder))
    }

    /// To be called whenever a delivery may have ended.
    fn forget_idle_losers(&mut self) {
        let losers = self.losers.iter().filter(|&&it| self.held_by(it).next().is_some());
        self.losers = losers.copied().collect();
    }

    fn lapse(&mut self, id: JobId, is_loss: bool) {
        let holder = self.jobs[&id].flight.unwrap().holder;
        let is_alone = self.held_by(holder).count() == 1 && !self.losers.contains(&holder);
        self.jobs.get_mut(&id).unwrap().lapse(self.now, is_loss, is_alone);
        self.losers.extend(is_loss.then_some(holder));
        self.forget_idle_losers();
    }

    /// The jobs of these queues that the client may take, most urgent first. No queues means all.
    pub fn available(&self, client: ClientId, queues: &[u8]) -> Vec<JobId> {
        let has_suspect = self.held_by((self.restarts, client)).any(Job::is_suspect);
        let mut ready: Vec<_> = (self.jobs.iter())
            .filter(|&(&id, job)| {
                job.status(self.now) == Status::Ready
                    && (queues.is_empty() || queues.contains(&job.queue))
                    && self.blocker(id).is_none()
                    && !(has_suspect && job.is_suspect())
            })
            .map(|(&id, job)| (job.priority, job.run_at, id))
            .collect();
        ready.sort();
        ready.into_iter().map(|(.., id)| id).collect()
    }

    /// Whether a worker of these queues should get this job now. Those that it passes over must be
    /// of its priority, and in another strand of a fair queue.
    pub fn is_next(&self, id: JobId, client: ClientId, queues: &[u8]) -> bool {
        let (available, job) = (self.available(client, queues), &self.jobs[&id]);
        let may_wait = |other: &Job| {
            other.priority == job.priority
                && (other.queue, other.strand, other.is_suspect())
                    != (job.queue, job.strand, job.is_suspect())
                && self.queues.get(&other.queue).is_some_and(|settings| settings.is_fair)
        };
        let place = available.iter().position(|&other| other == id);
        place
            .is_some_and(|place| available[..place].iter().all(|other| may_wait(&self.jobs[other])))
    }

    pub fn take(&mut self, id: JobId, flight: Flight) {
        let job = self.jobs.get_mut(&id).unwrap();
        (job.flight, job.late_receipt) = (Some(flight), None);
        self.takes.extend(job.subjects().map(|subject| Take {
            subject,
            at: self.now,
            is_rounded: false,
        }));
        self.forget_takes();
    }

    fn forget_takes(&mut self) {
        let counts = |&Take { subject, at, is_rounded }: &Take| {
            self.limits(subject)
                .rate
                .is_some_and(|(_, period)| self.now < at + period + i64::from(is_rounded))
        };
        self.takes = self.takes.iter().copied().filter(counts).collect();
    }

    pub fn pushed_to(&self, client: ClientId) -> u32 {
        let flights = self.jobs.values().filter_map(|job| job.flight);
        flights.filter(|flight| flight.is_pushed && flight.client == Some(client)).count() as u32
    }

    pub fn pass(&mut self, seconds: i64) {
        self.now += seconds;
        self.forget_takes();
    }

    pub fn end_overdue(&mut self) {
        let deadlines = self.jobs.iter().filter_map(|(&id, job)| {
            let flight = job.flight?;
            let limits = [(job.timeout, false), (flight.lease, true)].into_iter();
            let (length, is_loss) =
                limits.filter_map(|(length, is_loss)| Some((length?, is_loss))).min()?;
            Some((flight.touched_at + length, id, is_loss))
        });
        for (deadline, id, is_loss) in deadlines.sorted() {
            if deadline <= self.now {
                self.lapse(id, is_loss);
            }
        }
    }

    pub fn disconnect(&mut self, client: ClientId) {
        for id in self.jobs.keys().copied().collect_vec() {
            match &mut self.jobs.get_mut(&id).unwrap().flight {
                Some(flight) if flight.client != Some(client) => {}
                Some(Flight { lease: Some(_), client, .. }) => *client = None,
                Some(_) => self.lapse(id, true),
                None => {}
            }
        }
    }

    pub fn restart(&mut self) {
        self.restarts += 1;
        self.losers.clear();
        self.takes.iter_mut().for_each(|take| take.is_rounded = take.at < self.now);
        for job in self.jobs.values_mut() {
            job.late_receipt = None;
            job.flight = job
                .flight
                .filter(|flight| flight.lease.is_some())
                .map(|flight| Flight { client: None, ..flight });
        }
    }
}
