//! The promises that a history must keep.

use super::{Answer, Class, Delivery, History, Name, Request, Row, STRAND_CAP, Time, Verb, order};
use itertools::Itertools;
use std::collections::HashMap;

macro_rules! ensure {
    ($holds:expr, $($broken:tt)*) => {
        if !$holds {
            return Err(format!($($broken)*));
        }
    };
}

type Verdict = Result<(), String>;

impl History {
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
        audit.check_work()?;
        audit.check_flows()?;
        audit.check_receipts()?;
        audit.check_limits()?;
        order::check(self, rows)?;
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
    /// Whether the rows agree with an accepted ack of this receipt.
    fn is_acked_by(&self, receipt: &str) -> bool {
        let Delivery { name, work, .. } = self.deliveries[receipt];
        self.rows.get(name).is_some_and(|row| {
            row.acked_by.as_deref() == Some(receipt) || row.work.merges > work.merges
        })
    }

    /// No job is delivered before each job that it waits for has been acked. That it is delivered at
    /// all is checked as for any job.
    fn check_flows(&self) -> Verdict {
        let acks = self.settlements.iter().flat_map(|(receipt, settlements)| {
            let acks = settlements.iter().filter(|(verb, _)| *verb == Verb::Ack);
            acks.map(|(_, request)| (self.deliveries[receipt].name, request.sent))
        });
        let first_acks = acks.into_grouping_map().min();
        let deliveries = self.deliveries.values().map(|delivery| (delivery.name, delivery.seen));
        let first_seen = deliveries.into_grouping_map().min();
        for request in &self.history.requests {
            for (job, seen) in
                request.jobs.iter().filter_map(|job| first_seen.get_key_value(&job.0))
            {
                for step in request.place_in_flow(*job).into_iter().flat_map(|(_, after)| after) {
                    ensure!(
                        first_acks.get(&step).is_some_and(|acked| acked < seen),
                        "job {job} was delivered before job {step}, which it waits for, was acked"
                    );
                }
            }
        }
        Ok(())
    }

    /// Every merge and stage that a job has had went to the worker that completed it.
    fn check_work(&self) -> Verdict {
        for row in self.rows.values() {
            let Some(receipt) = &row.acked_by else { continue };
            let given = self.deliveries[receipt.as_str()].work;
            ensure!(given == row.work, "{row:?} was completed by a worker that had {given:?}");
        }
        Ok(())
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
