//! What a stored record cannot say about an unfinished job: whether it is due, and who has it.

use super::deliveries::Deliveries;
use crate::queue::job::{ClientId, Delivery, Epoch, IdSet, Job, JobId, Phase, Status};
use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The unfinished jobs that are not ready. One that is in none of these is. Cloning is cheap.
#[derive(Clone, Default)]
pub struct Positions {
    pub(super) deliveries: Deliveries,
    scheduled: IdSet,
    retrying: IdSet,
    pub(super) pending: IdSet,
}

impl Positions {
    pub fn delivery(&self, id: JobId) -> Option<&Arc<Delivery>> {
        self.deliveries.get(id)
    }

    pub(super) fn add_not_due(&mut self, id: JobId, retrying: bool) {
        if retrying {
            self.retrying.insert(id);
        } else {
            self.scheduled.insert(id);
        }
    }

    /// Returns whether the job was scheduled or retrying.
    pub(super) fn remove_not_due(&mut self, id: JobId) -> bool {
        self.scheduled.remove(id) || self.retrying.remove(id)
    }

    /// Gives a stored record its delivery, and tells its status.
    pub(super) fn locate(&self, job: &mut Job) -> Status {
        if let Some((outcome, _)) = job.finished() {
            return outcome.status();
        }
        if job.awaits().is_some() {
            return Status::Pending;
        }
        if let Some(delivery) = self.delivery(job.id) {
            job.progress.deliver(delivery.clone());
            return Status::InFlight;
        }
        if job.delivery().is_some() {
            // It was held by a connection when the server last stopped.
            job.progress.phase = Phase::WAITING;
        }
        match (self.scheduled.contains(job.id), self.retrying.contains(job.id)) {
            (true, _) => Status::Scheduled,
            (_, true) => Status::Retrying,
            _ => Status::Ready,
        }
    }

    /// In no order.
    pub fn deliveries(&self) -> impl Iterator<Item = (JobId, &Delivery)> {
        self.deliveries.iter()
    }

    /// How many deliveries each connection of this start has.
    pub fn holders(&self, boot: Epoch) -> FxHashMap<ClientId, i64> {
        let mut counts = FxHashMap::default();
        for (_, delivery) in self.deliveries.iter() {
            if delivery.holder.boot == boot {
                *counts.entry(delivery.holder.client).or_default() += 1;
            }
        }
        counts
    }

    /// The ids of the unfinished jobs that are not ready, by status.
    pub fn not_ready(&self) -> [(Status, RoaringTreemap); 4] {
        [
            (Status::Pending, self.pending.bits().clone()),
            (Status::Scheduled, self.scheduled.bits().clone()),
            (Status::Retrying, self.retrying.bits().clone()),
            (Status::InFlight, self.deliveries.iter().map(|(id, _)| id.0).collect()),
        ]
    }
}
