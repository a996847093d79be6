//! What clients saw, and the promises that it must keep. It knows nothing of the server's insides,
//! so the simulation and the harnesses that kill a real server all use it.
//!
//! Each job has a name of its own, an ack saves its receipt as the job's result, and no job runs
//! out of attempts or is deleted. A run ends by draining the queue and reading every row.

mod audit;
mod order;

use std::collections::{HashMap, HashSet};

pub const STRAND_CAP: usize = 2;

/// A count of what has happened, so it never goes back as a clock can.
pub type Time = u64;
pub type Name = u64;

/// How much a job has been given to do: how many merges its payload holds, and its stage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub merges: usize,
    pub stage: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Session(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Plain,
    Strand(u8),
    /// A unique key, held until the job finishes.
    Key(u8),
    /// It waits for the jobs before it in its transaction, which so all make one flow.
    Dependant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Ack,
    Fail,
    Release,
    #[allow(dead_code, reason = "only the simulations yield")]
    Yield,
    Touch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Confirmed,
    Refused,
    Unheard,
}

/// One transaction.
#[derive(Clone, Debug)]
pub struct Request {
    pub jobs: Vec<(Name, Class)>,
    pub settles: Option<(String, Verb)>,
    pub is_durable: bool,
    sent: Time,
    answered: Time,
    answer: Answer,
    ids: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Delivery {
    name: Name,
    id: Option<u64>,
    receipt: String,
    /// Set if it lasts as long as this session does.
    holder: Option<Session>,
    work: Work,
    asked: Time,
    seen: Time,
}

/// A job, as a query shows it.
#[derive(Clone, Debug, PartialEq)]
pub enum Sight {
    Absent,
    Waiting,
    InFlight(String),
    Completed,
}

#[derive(Clone, Debug)]
struct Reading {
    name: Name,
    sight: Sight,
    asked: Time,
    seen: Time,
}

#[derive(Debug)]
pub struct Row {
    pub id: u64,
    pub name: Name,
    /// `None` if the job has not completed.
    pub acked_by: Option<String>,
    pub work: Work,
}

#[derive(Clone, Default)]
pub struct History {
    now: Time,
    names: Name,
    requests: Vec<Request>,
    deliveries: Vec<Delivery>,
    readings: Vec<Reading>,
    /// For each session, a time at which it had not ended.
    sessions: Vec<Time>,
    /// The job that was last heard to change, and its id.
    pub latest: Option<(Name, u64)>,
    jobs_by_receipt: HashMap<String, (Name, u64)>,
    /// The jobs that a merge was sent for. An ack of one may be accepted, and not complete it.
    pub merged: HashSet<Name>,
    /// When, and whether it was a loss of power.
    crashes: Vec<(Time, bool)>,
    /// Whether confirmed writes may have been undone, so that no one order explains all.
    has_gone_back: bool,
}

impl Request {
    /// If its jobs are a flow: the flow's name, and the steps that `job` waits for. Each job is a step.
    pub fn place_in_flow(&self, job: Name) -> Option<(Name, Vec<Name>)> {
        let first = self.jobs.first()?.0;
        let is_flow = self.jobs[1..].iter().any(|job| job.1 == Class::Dependant);
        let waits = self.jobs.contains(&(job, Class::Dependant));
        is_flow.then(|| (first, (first..job).filter(|_| waits).collect()))
    }
}

impl History {
    pub fn tick(&mut self) -> Time {
        self.now += 1;
        self.now
    }

    pub fn connect(&mut self) -> Session {
        self.sessions.push(self.now);
        Session(self.sessions.len() - 1)
    }

    /// The engine has answered what the session sent at `asked`.
    pub fn note_alive(&mut self, session: Session, asked: Time) {
        self.sessions[session.0] = asked;
    }

    /// Gives the request's number, and the request with its jobs named.
    pub fn send(
        &mut self,
        classes: &[Class],
        settles: Option<(String, Verb)>,
        is_durable: bool,
    ) -> (usize, Request) {
        let jobs = (self.names..).zip(classes.iter().copied()).collect();
        self.names += classes.len() as u64;
        let (sent, answered, answer, ids) = (self.tick(), Time::MAX, Answer::Unheard, Vec::new());
        let request = Request { jobs, settles, is_durable, sent, answered, answer, ids };
        self.requests.push(request.clone());
        (self.requests.len() - 1, request)
    }

    pub fn hear(&mut self, number: usize, answer: Answer, ids: Vec<u64>) {
        let answered = self.tick();
        let request = &mut self.requests[number];
        (request.answered, request.answer, request.ids) = (answered, answer, ids);
        let added = request.jobs.first().zip(request.ids.first()).map(|(job, &id)| (job.0, id));
        let settled = request.settles.as_ref().map(|(receipt, _)| self.jobs_by_receipt[receipt]);
        self.latest = added.or(settled).or(self.latest);
    }

    /// The session has ended, with word that the request had no effect.
    pub fn dismiss(&mut self, number: usize) {
        self.requests[number].settles = None;
        self.hear(number, Answer::Refused, Vec::new());
    }

    /// The job was not taken before `asked`.
    pub fn receive(
        &mut self,
        asked: Time,
        holder: Option<Session>,
        (name, id): (Name, u64),
        receipt: String,
        work: Work,
    ) {
        let seen = self.tick();
        self.latest = Some((name, id));
        self.jobs_by_receipt.insert(receipt.clone(), (name, id));
        self.deliveries.push(Delivery { name, id: Some(id), receipt, holder, work, asked, seen });
    }

    pub fn read(&mut self, asked: Time, name: Name, sight: Sight) {
        let seen = self.tick();
        self.readings.push(Reading { name, sight, asked, seen });
    }

    /// To be called once clients have heard the last of the old server.
    pub fn crash(&mut self, is_power_loss: bool) {
        let at = self.tick();
        self.crashes.push((at, is_power_loss));
        self.has_gone_back |= is_power_loss;
    }

    /// For a backup that began at `time`: whatever was answered after that may be in it or not.
    /// Later ids belong to a future that the restored server does not have.
    #[allow(dead_code, reason = "the simulation has no backups")]
    pub fn forget_since(&mut self, time: Time) {
        for request in self.requests.iter_mut().filter(|request| request.answered > time) {
            (request.answered, request.answer, request.ids) =
                (Time::MAX, Answer::Unheard, Vec::new());
        }
        self.deliveries
            .iter_mut()
            .filter(|delivery| delivery.seen > time)
            .for_each(|delivery| delivery.id = None);
        self.crash(false);
        self.has_gone_back = true;
    }

    /// Whether it has to have lasted. Without a sync, the next loss of power may undo it.
    fn is_promised(&self, request: &Request) -> bool {
        let next_crash =
            self.crashes.get(self.crashes.partition_point(|&(at, _)| at < request.sent));
        request.answer == Answer::Confirmed
            && (request.is_durable || !next_crash.is_some_and(|crash| crash.1))
    }

    /// How many enqueues had to last.
    pub fn promised_jobs(&self) -> usize {
        self.requests
            .iter()
            .filter(|request| self.is_promised(request))
            .map(|request| request.jobs.len())
            .sum()
    }
}

/// One of the classes, from any number.
pub fn class(number: u8) -> Class {
    match number % 8 {
        0 | 1 => Class::Strand(number / 8 % 3),
        2 => Class::Key(number / 8 % 16),
        3 | 4 => Class::Dependant,
        _ => Class::Plain,
    }
}

/// How often a harness repeats: `quick` times, or as many as the variable says.
pub fn setting(variable: &str, quick: u64) -> u64 {
    std::env::var(variable).map_or(quick, |number| number.parse().expect("it must be a number"))
}
