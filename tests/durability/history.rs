//! What clients saw, and the promises that it must keep. It knows nothing of the server's insides,
//! so the simulation and the harnesses that kill a real server all use it.
//!
//! Each job has a name of its own, an ack saves its receipt as the job's result, and no job runs
//! out of attempts or is deleted. A run ends by draining the queue and reading every row.

use itertools::Itertools;
use std::collections::HashMap;

pub const STRAND_CAP: usize = 2;

/// A count of what has happened, so it never goes back as a clock can.
pub type Time = u64;
pub type Name = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Plain,
    Strand(u8),
    /// A unique key, held until the job finishes.
    Key(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Ack,
    Fail,
    Release,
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
    asked: Time,
    seen: Time,
}

#[derive(Debug)]
pub struct Row {
    pub id: u64,
    pub name: Name,
    /// `None` if the job has not completed.
    pub acked_by: Option<String>,
}

#[derive(Clone, Default)]
pub struct History {
    now: Time,
    names: Name,
    requests: Vec<Request>,
    deliveries: Vec<Delivery>,
    /// When, and whether it was a loss of power.
    crashes: Vec<(Time, bool)>,
}

macro_rules! ensure {
    ($holds:expr, $($broken:tt)*) => {
        if !$holds {
            return Err(format!($($broken)*));
        }
    };
}

type Verdict = Result<(), String>;

impl History {
    pub fn tick(&mut self) -> Time {
        self.now += 1;
        self.now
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
    }

    /// The job was not taken before `asked`.
    pub fn receive(&mut self, asked: Time, name: Name, id: u64, receipt: String) {
        let seen = self.tick();
        self.deliveries.push(Delivery { name, id: Some(id), receipt, asked, seen });
    }

    /// To be called once clients have heard the last of the old server.
    pub fn crash(&mut self, is_power_loss: bool) {
        let at = self.tick();
        self.crashes.push((at, is_power_loss));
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

    /// Names the first promise that is broken.
    pub fn check(&self, rows: &[Row]) -> Verdict {
        let audit = Audit {
            history: self,
            rows: rows.iter().map(|row| (row.name, row)).collect(),
            deliveries: self
                .deliveries
                .iter()
                .map(|delivery| (delivery.receipt.as_str(), delivery))
                .collect(),
            settlements: (self.requests.iter().filter(|request| request.answer != Answer::Refused))
                .filter_map(|request| {
                    request
                        .settles
                        .as_ref()
                        .map(|(receipt, verb)| (receipt.as_str(), (*verb, request)))
                })
                .into_group_map(),
        };
        ensure!(audit.rows.len() == rows.len(), "a job was stored twice");
        ensure!(audit.deliveries.len() == self.deliveries.len(), "a receipt was given twice");
        audit.check_transactions()?;
        audit.check_ids()?;
        audit.check_settlements()?;
        audit.check_receipts()?;
        audit.check_limits()?;
        let stuck = rows.iter().find(|row| row.acked_by.is_none());
        ensure!(stuck.is_none(), "a job was never delivered in the end: {stuck:?}");
        Ok(())
    }
}

struct Audit<'a> {
    history: &'a History,
    rows: HashMap<Name, &'a Row>,
    deliveries: HashMap<&'a str, &'a Delivery>,
    /// By receipt, without those that were refused.
    settlements: HashMap<&'a str, Vec<(Verb, &'a Request)>>,
}

/// The most of these spans that overlap at any time.
fn most_at_once(spans: impl IntoIterator<Item = (Time, Time)>) -> usize {
    let edges = spans
        .into_iter()
        .filter(|(from, to)| from < to)
        .flat_map(|(from, to)| [(from, 1), (to, -1)]);
    let counts = edges.sorted().scan(0, |count, (_, change)| {
        *count += change;
        Some(*count as usize)
    });
    counts.max().unwrap_or(0)
}

impl Audit<'_> {
    fn is_acked_by(&self, receipt: &str) -> bool {
        self.rows
            .get(&self.deliveries[receipt].name)
            .is_some_and(|row| row.acked_by.as_deref() == Some(receipt))
    }

    fn check_transactions(&self) -> Verdict {
        ensure!(self.rows.keys().all(|&name| name < self.history.names), "a job came from nowhere");
        for request in &self.history.requests {
            let stored =
                request.jobs.iter().filter(|(name, _)| self.rows.contains_key(name)).count();
            ensure!(
                stored == 0 || stored == request.jobs.len(),
                "a transaction is not whole: {request:?}"
            );
            ensure!(
                stored == 0 || request.answer != Answer::Refused,
                "a refused job was stored: {request:?}"
            );
            ensure!(
                stored == request.jobs.len() || !self.history.is_promised(request),
                "a confirmed job is lost: {request:?}"
            );
            if let Some((receipt, _)) = request.settles.as_ref().filter(|_| stored > 0) {
                ensure!(
                    self.is_acked_by(receipt),
                    "a chain's jobs were stored without its ack: {request:?}"
                );
            }
        }
        Ok(())
    }

    fn check_ids(&self) -> Verdict {
        let enqueued = self.history.requests.iter().flat_map(|request| {
            request.ids.iter().copied().zip(request.jobs.iter().map(|job| job.0))
        });
        let delivered =
            self.deliveries.values().filter_map(|delivery| Some((delivery.id?, delivery.name)));
        let pairs = enqueued
            .chain(delivered)
            .chain(self.rows.values().map(|row| (row.id, row.name)))
            .unique()
            .collect_vec();
        let repeated = pairs.iter().map(|pair| pair.0).duplicates().next();
        ensure!(repeated.is_none(), "an id was used twice: {repeated:?}");
        ensure!(pairs.iter().map(|pair| pair.1).all_unique(), "a job changed its id");
        Ok(())
    }

    fn check_settlements(&self) -> Verdict {
        for (receipt, settlements) in &self.settlements {
            let ending = settlements.iter().filter(|(verb, request)| {
                *verb != Verb::Touch && self.history.is_promised(request)
            });
            let ending = ending
                .at_most_one()
                .map_err(|_| format!("the stale receipt {receipt} was accepted"))?;
            ensure!(
                !matches!(ending, Some((Verb::Ack, _))) || self.is_acked_by(receipt),
                "the confirmed ack of {receipt} was undone"
            );
        }
        for receipt in self.rows.values().filter_map(|row| row.acked_by.as_deref()) {
            let mut settlements = self.settlements.get(receipt).into_iter().flatten();
            let is_own = |(verb, request): &(Verb, &Request)| {
                *verb == Verb::Ack && request.jobs.iter().all(|job| self.rows.contains_key(&job.0))
            };
            ensure!(settlements.any(is_own), "{receipt} completed a job without a whole ack");
        }
        Ok(())
    }

    /// When a receipt must have been good, as a settlement by one of `verbs` was accepted later.
    /// A crash can bring back a lease that had lapsed, so it counts from the last one.
    fn good_span(&self, delivery: &Delivery, verbs: impl Fn(Verb) -> bool) -> Option<(Time, Time)> {
        let settlements = self.settlements.get(delivery.receipt.as_str())?.iter();
        let accepted = settlements
            .filter(|(verb, request)| verbs(*verb) && request.answer == Answer::Confirmed);
        let until = accepted.map(|(_, request)| request.sent).max()?;
        let crashes = &self.history.crashes;
        let last_crash = crashes[..crashes.partition_point(|&(at, _)| at < until)].last();
        Some((delivery.seen.max(last_crash.map_or(0, |crash| crash.0)), until))
    }

    fn check_receipts(&self) -> Verdict {
        for (name, deliveries) in
            self.deliveries.values().into_group_map_by(|delivery| delivery.name)
        {
            let spans = deliveries
                .iter()
                .filter_map(|delivery| self.good_span(delivery, |_| true))
                .collect_vec();
            let is_inside = |other: &Delivery| {
                spans.iter().any(|&(from, to)| from < other.asked && other.seen < to)
            };
            ensure!(
                most_at_once(spans.iter().copied()) <= 1
                    && !deliveries.iter().any(|other| is_inside(other)),
                "job {name} had two live receipts: {deliveries:?}"
            );
        }
        Ok(())
    }

    fn check_limits(&self) -> Verdict {
        let deliveries = self.deliveries.values().into_group_map_by(|delivery| delivery.name);
        let mut spans = HashMap::<Class, Vec<(Time, Time)>>::new();
        for (request, (name, class)) in self
            .history
            .requests
            .iter()
            .flat_map(|request| request.jobs.iter().map(move |job| (request, job)))
        {
            let (deliveries, spans) =
                (deliveries.get(name).into_iter().flatten(), spans.entry(*class).or_default());
            match class {
                // A late ack is accepted too, and so is no sign that the job was in flight.
                Class::Strand(_) => spans.extend(
                    deliveries
                        .filter_map(|delivery| self.good_span(delivery, |verb| verb != Verb::Ack)),
                ),
                Class::Key(_) if self.rows.contains_key(name) => {
                    let settlements = deliveries
                        .filter_map(|delivery| self.settlements.get(delivery.receipt.as_str()))
                        .flatten();
                    let first_ack = settlements
                        .filter(|(verb, _)| *verb == Verb::Ack)
                        .map(|(_, ack)| ack.sent)
                        .min();
                    spans.push((request.answered, first_ack.unwrap_or(Time::MAX)));
                }
                _ => {}
            }
        }
        for (class, spans) in spans {
            let (most, limit) =
                (most_at_once(spans), if let Class::Key(_) = class { 1 } else { STRAND_CAP });
            ensure!(most <= limit, "{class:?} had {most} jobs at once, and its limit is {limit}");
        }
        Ok(())
    }
}

/// One of the classes, from any number.
pub fn class(number: u8) -> Class {
    match number % 8 {
        0 | 1 => Class::Strand(number / 8 % 3),
        2 => Class::Key(number / 8 % 16),
        _ => Class::Plain,
    }
}

/// How often a harness repeats: `quick` times, or as many as the variable says.
pub fn setting(variable: &str, quick: u64) -> u64 {
    std::env::var(variable).map_or(quick, |number| number.parse().expect("it must be a number"))
}
