//! The jobs that one client has reserved. The queue ends a reservation that runs out, and the times
//! here serve only to warn the client.

use crate::queue;
use crate::queue::job::{Job, JobId, QueueName, Receipt};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;
use tokio::time::Instant;

/// A client that is this close to a deadline is not left waiting for another job.
const SAFETY_MARGIN: Duration = Duration::from_secs(1);
/// How many reservations that ran out can still be acknowledged late.
const MAX_LAPSED: usize = 256;

#[derive(Default)]
pub struct Reservations {
    by_id: FxHashMap<JobId, Reservation>,
    warnings: BTreeSet<(Instant, JobId)>,
    lapsed: VecDeque<Reservation>,
    count: u64,
}

pub struct Reservation {
    pub receipt: Receipt,
    pub tube: QueueName,
    /// Counts the client's reservations.
    number: u64,
    /// A job from SQL may have none.
    ttr: Option<Duration>,
    warn_at: Option<Instant>,
}

impl Reservations {
    pub fn add(&mut self, job: &Job, now: Instant) {
        let Some(receipt) = job.receipt() else { return };
        self.count += 1;
        let (tube, ttr) = (job.spec.queue.clone(), job.spec.timeout.map(|span| span.duration()));
        self.remove(job.id);
        self.start(Reservation { receipt, tube, number: self.count, ttr, warn_at: None }, now);
    }

    fn start(&mut self, mut reservation: Reservation, now: Instant) {
        let (id, ttr) = (reservation.receipt.id, reservation.ttr);
        reservation.warn_at =
            ttr.and_then(|ttr| now.checked_add(ttr.saturating_sub(SAFETY_MARGIN)));
        self.warnings.extend(reservation.warn_at.map(|at| (at, id)));
        self.by_id.insert(id, reservation);
    }

    pub fn has(&self, id: JobId) -> bool {
        self.by_id.contains_key(&id)
    }

    pub fn receipt(&self, id: JobId) -> Option<Receipt> {
        self.by_id.get(&id).map(|reservation| reservation.receipt)
    }

    pub fn remove(&mut self, id: JobId) -> Option<Reservation> {
        let reservation = self.by_id.remove(&id)?;
        if let Some(at) = reservation.warn_at {
            self.warnings.remove(&(at, id));
        }
        Some(reservation)
    }

    pub fn touch(&mut self, id: JobId, now: Instant) {
        if let Some(reservation) = self.remove(id) {
            self.start(reservation, now);
        }
    }

    pub fn revoke(&mut self, receipt: Receipt, has_timed_out: bool) {
        // The client may have reserved the same job again.
        if self.receipt(receipt.id) != Some(receipt) {
            return;
        }
        if let Some(reservation) = self.remove(receipt.id).filter(|_| has_timed_out) {
            if self.lapsed.len() == MAX_LAPSED {
                self.lapsed.pop_front();
            }
            self.lapsed.push_back(reservation);
        }
    }

    /// The latest reservation of this job that ran out.
    pub fn take_lapsed(&mut self, id: JobId) -> Option<Reservation> {
        self.lapsed.remove(self.lapsed.iter().rposition(|it| it.receipt.id == id)?)
    }

    /// The job whose deadline is nearest.
    pub fn soonest(&self) -> Option<JobId> {
        self.warnings.first().map(|&(_, id)| id)
    }

    /// Takes up a timeout that SQL has changed since the job was reserved. `false` if it has not.
    pub fn follow_edit(&mut self, job: &Job, now: Instant) -> bool {
        let ttr = job.spec.timeout.map(|span| span.duration());
        let is_edited = |it: &Reservation| Some(it.receipt) == job.receipt() && it.ttr != ttr;
        if !self.by_id.get(&job.id).is_some_and(is_edited) {
            return false;
        }
        let run_for =
            job.delivery().map(|it| queue::now().since(it.touched_at)).unwrap_or_default();
        if let Some(reservation) = self.remove(job.id) {
            self.start(Reservation { ttr, ..reservation }, now.checked_sub(run_for).unwrap_or(now));
        }
        true
    }

    /// How long it is until a deadline is near. Zero if one is.
    pub fn until_warning(&self, now: Instant) -> Option<Duration> {
        self.warnings.first().map(|(at, _)| at.saturating_duration_since(now))
    }

    pub fn earliest(&self, count: usize) -> impl Iterator<Item = Receipt> {
        self.by_id.values().k_smallest_by_key(count, |it| it.number).map(|it| it.receipt)
    }
}
