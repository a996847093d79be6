//! The contract in its plainest form: a list of jobs, searched from end to end. Times are seconds.

use crate::job::{ClientId, JobId, Receipt, Status};
use std::collections::BTreeMap;

pub const MAX_ATTEMPTS: u32 = 3;
pub const KEEP_SECONDS: i64 = 40;
/// The engine may clean up this much later.
pub const SWEEP_SLACK_SECONDS: i64 = 1;

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub queue: u8,
    pub priority: i32,
    pub run_at: i64,
    pub timeout: Option<i64>,
    pub attempts: u32,
    pub losses: u32,
    pub is_retrying: bool,
    pub flight: Option<Flight>,
    pub late_receipt: Option<Receipt>,
    pub finished: Option<(Status, i64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Flight {
    pub receipt: Receipt,
    /// `None` after a restart.
    pub client: Option<ClientId>,
    pub is_pushed: bool,
    pub lease: Option<i64>,
    pub touched_at: i64,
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

    pub fn finish(&mut self, status: Status, now: i64) {
        (self.flight, self.late_receipt, self.finished) = (None, None, Some((status, now)));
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

    fn lapse(&mut self, now: i64, is_loss: bool) {
        let receipt = self.flight.map(|flight| flight.receipt);
        self.losses += u32::from(is_loss);
        if is_loss && self.losses == 1 {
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
}

impl Reference {
    /// The ready jobs of these queues, most urgent first. No queues means all.
    pub fn ready(&self, queues: &[u8]) -> Vec<JobId> {
        let mut ready: Vec<_> = (self.jobs.iter())
            .filter(|(_, job)| {
                job.status(self.now) == Status::Ready
                    && (queues.is_empty() || queues.contains(&job.queue))
            })
            .map(|(&id, job)| (job.priority, job.run_at, id))
            .collect();
        ready.sort();
        ready.into_iter().map(|(.., id)| id).collect()
    }

    pub fn pushed_to(&self, client: ClientId) -> u32 {
        let flights = self.jobs.values().filter_map(|job| job.flight);
        flights.filter(|flight| flight.is_pushed && flight.client == Some(client)).count() as u32
    }

    pub fn pass(&mut self, seconds: i64) {
        self.now += seconds;
        for job in self.jobs.values_mut() {
            let Some(flight) = job.flight else { continue };
            let limits = [(job.timeout, false), (flight.lease, true)];
            let first =
                limits.into_iter().filter_map(|(length, is_loss)| Some((length?, is_loss))).min();
            if let Some((_, is_loss)) =
                first.filter(|(length, _)| flight.touched_at + length <= self.now)
            {
                job.lapse(self.now, is_loss);
            }
        }
    }

    pub fn disconnect(&mut self, client: ClientId) {
        for job in self.jobs.values_mut() {
            match &mut job.flight {
                Some(flight) if flight.client != Some(client) => {}
                Some(Flight { lease: Some(_), client, .. }) => *client = None,
                Some(_) => job.lapse(self.now, true),
                None => {}
            }
        }
    }

    pub fn restart(&mut self) {
        for job in self.jobs.values_mut() {
            job.late_receipt = None;
            job.flight = job
                .flight
                .filter(|flight| flight.lease.is_some())
                .map(|flight| Flight { client: None, ..flight });
        }
    }
}
