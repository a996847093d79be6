//! What a stored record cannot say about an unfinished job: whether it is due, and who has it.

use crate::job::{Delivery, IdSet, Job, JobId, JobRow, Phase, Status};
use roaring::RoaringTreemap;
use std::sync::Arc;

/// An unfinished job that is in none of these is ready. Cloning shares everything.
#[derive(Clone, Default)]
pub struct Positions {
    pub(super) flights: imbl::OrdMap<JobId, Arc<Delivery>>,
    scheduled: IdSet,
    retrying: IdSet,
}

impl Positions {
    pub fn flight(&self, id: JobId) -> Option<&Arc<Delivery>> {
        self.flights.get(&id)
    }

    pub(super) fn add_not_due(&mut self, id: JobId, retrying: bool) {
        if retrying { &mut self.retrying } else { &mut self.scheduled }.insert(id);
    }

    /// Returns whether the job was scheduled or retrying.
    pub(super) fn remove_not_due(&mut self, id: JobId) -> bool {
        self.scheduled.remove(id) || self.retrying.remove(id)
    }

    /// Completes a stored record.
    pub fn row(&self, mut job: Job) -> JobRow {
        if let Some((outcome, _)) = job.finished() {
            return JobRow { job, status: outcome.status() };
        }
        if let Some(delivery) = self.flight(job.id) {
            job.progress.deliver(delivery.clone());
            return JobRow { job, status: Status::InFlight };
        }
        if job.delivery().is_some() {
            // It was held by a connection when the server last stopped.
            job.progress.phase = Phase::WAITING;
        }
        let status = match (self.scheduled.contains(job.id), self.retrying.contains(job.id)) {
            (true, _) => Status::Scheduled,
            (_, true) => Status::Retrying,
            _ => Status::Ready,
        };
        JobRow { job, status }
    }

    /// Those of the `unfinished` ids that have this status.
    pub fn among(&self, unfinished: &RoaringTreemap, status: Status) -> RoaringTreemap {
        let in_flight = || self.flights.keys().map(|id| id.0).collect::<RoaringTreemap>();
        match status {
            Status::Scheduled => unfinished & self.scheduled.bits(),
            Status::Retrying => unfinished & self.retrying.bits(),
            Status::InFlight => unfinished & in_flight(),
            Status::Ready => {
                unfinished - self.scheduled.bits() - self.retrying.bits() - in_flight()
            }
            Status::Completed | Status::Dead | Status::Cancelled => RoaringTreemap::new(),
        }
    }
}
