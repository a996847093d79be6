//! Unique keys: which job holds one, and which transaction has reserved it.
//!
//! A reservation is a lock on a key. A transaction reserves a key before it writes it, and then
//! knows that no other can. A client waits for one owner at a time, so the waits form chains, and a
//! wait that would close a chain into a cycle is refused as a deadlock.
//!
//! A transaction can lock a job in the same way. No other can then edit it, and no worker is given it.
//!
//! A commit of keys that were not reserved is checked as it is made, which saves a round trip for
//! an enqueue outside a transaction.

use super::index::Cause;
use super::{Change, Conflict, Engine, Event, Reply, Reservation, Write};
use crate::queue::job::{
    ClientId, IdSet, JobId, JobRow, Progress, Timestamp, UniqueKey, UniqueWhile,
};
use crate::queue::store::{Result, Store};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;

/// How soon the engine's own work looks again at a key that an open transaction has reserved.
pub const RESERVED_KEY_DELAY: Duration = Duration::from_millis(100);

/// What a transaction can reserve.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Lock {
    Key(UniqueKey),
    Job(JobId),
}

/// The lock table.
#[derive(Default)]
pub struct Reservations {
    owners: FxHashMap<UniqueKey, ClientId>,
    lockers: FxHashMap<JobId, ClientId>,
    /// In the order in which they were reserved.
    keys: FxHashMap<ClientId, Vec<Lock>>,
    /// What each waiting client wants, and whom it waits for.
    waits: FxHashMap<ClientId, (Reservation, ClientId)>,
    /// Who waits for each owner, longest first.
    waiters: FxHashMap<ClientId, Vec<ClientId>>,
}

impl Reservations {
    pub fn is_reserved(&self, key: &UniqueKey) -> bool {
        self.owners.contains_key(key)
    }

    /// The refusal for a client that wants to edit jobs which others have locked, if it does.
    pub fn locked_against(
        &self,
        client: ClientId,
        is_edited: impl Fn(JobId) -> bool,
    ) -> Option<Conflict> {
        let locked = self.lockers.iter().filter(|&(&id, &owner)| owner != client && is_edited(id));
        let ids = locked.map(|(&id, _)| id).sorted_unstable().collect_vec();
        (!ids.is_empty()).then_some(Conflict::Locked(ids))
    }

    fn reserve(&mut self, client: ClientId, lock: Lock) {
        let earlier = match &lock {
            Lock::Key(key) => self.owners.insert(key.clone(), client),
            Lock::Job(id) => self.lockers.insert(*id, client),
        };
        if earlier.is_none() {
            self.keys.entry(client).or_default().push(lock);
        }
    }

    /// The first of what is wanted that another client has, and that client.
    fn first_taken(&self, client: ClientId, wanted: &Reservation) -> Option<(Lock, ClientId)> {
        let keys = wanted.keys.iter().filter_map(|key| Some((*self.owners.get(key)?, key)));
        let keys = keys.map(|(owner, key)| (Lock::Key(key.clone()), owner));
        let jobs =
            wanted.jobs.iter().filter_map(|&id| Some((Lock::Job(id), *self.lockers.get(&id)?)));
        keys.chain(jobs).filter(|&(_, owner)| owner != client).min()
    }

    fn jobs_of(&self, client: ClientId) -> IdSet {
        let ids = self.keys.get(&client).into_iter().flatten().filter_map(|lock| match lock {
            Lock::Job(id) => Some(*id),
            Lock::Key(_) => None,
        });
        IdSet::from_sorted(ids.sorted_unstable())
    }

    /// Returns whether the client was waiting.
    pub fn stop_waiting(&mut self, client: ClientId) -> bool {
        let Some((_, owner)) = self.waits.remove(&client) else { return false };
        if let Some(waiters) = self.waiters.get_mut(&owner) {
            waiters.retain(|&waiter| waiter != client);
        }
        true
    }
}

impl<R: Store> Engine<R> {
    /// `None` when the client is left waiting. It then keeps the keys that sort before the one
    /// that it waits for, so it cannot starve, and two such calls alone never form a cycle.
    pub(super) fn reserve_keys(
        &mut self,
        now: Timestamp,
        client: ClientId,
        wanted: Reservation,
    ) -> Result<Option<Reply>> {
        if let Some((first, owner)) = self.db.reservations.first_taken(client, &wanted) {
            let Reservations { waits, waiters, .. } = &mut self.db.reservations;
            let mut chain = std::iter::successors(Some(owner), |waiter| Some(waits.get(waiter)?.1));
            if chain.any(|waiter| waiter == client) {
                return Ok(Some(Reply::Conflict(Conflict::Deadlock)));
            }
            waiters.entry(owner).or_default().push(client);
            let keys = wanted.keys.iter().cloned().map(Lock::Key);
            let locks = keys.chain(wanted.jobs.iter().copied().map(Lock::Job));
            for lock in locks.filter(|lock| *lock < first) {
                self.db.reservations.reserve(client, lock);
            }
            self.db.reservations.waits.insert(client, (wanted, owner));
            return Ok(None);
        }
        let mut holders = Vec::with_capacity(wanted.keys.len());
        for key in wanted.keys {
            let held = self.ask_for(now, &key)?;
            if held.is_empty() || !wanted.skips_held {
                self.db.reservations.reserve(client, Lock::Key(key));
            }
            holders.push(held);
        }
        for &id in &wanted.jobs {
            self.db.reservations.reserve(client, Lock::Job(id));
        }
        if !wanted.jobs.is_empty() {
            self.db.index.withhold(client, Cause::Lock, self.db.reservations.jobs_of(client));
        }
        let reserved = self.db.reservations.keys.get(&client).map_or(0, Vec::len);
        Ok(Some(Reply::Reserved { holders, reserved }))
    }

    /// Frees all but the first `kept` of the client's keys.
    pub(super) fn release_keys(
        &mut self,
        now: Timestamp,
        client: ClientId,
        kept: usize,
    ) -> Result<()> {
        if self.db.reservations.keys.contains_key(&client) {
            // A key must be held before it is free to rivals. Only a client that has gone asks so soon.
            self.catch_up_with(now, |owner| owner == client)?;
        }
        let Reservations { owners, lockers, keys, waiters, .. } = &mut self.db.reservations;
        let Some(own) = keys.get_mut(&client) else { return Ok(()) };
        let locked_before = lockers.len();
        for lock in own.drain(kept.min(own.len())..) {
            match lock {
                Lock::Key(key) => owners.remove(&key),
                Lock::Job(id) => lockers.remove(&id),
            };
        }
        let has_unlocked = lockers.len() < locked_before;
        if own.is_empty() {
            keys.remove(&client);
        }
        // All stop waiting first, or one that has yet to try again would seem part of a cycle.
        let waiting = waiters.remove(&client).unwrap_or_default().into_iter();
        if has_unlocked {
            self.db.index.withhold(client, Cause::Lock, self.db.reservations.jobs_of(client));
        }
        let waiting: Vec<_> = waiting
            .filter_map(|waiter| Some((waiter, self.db.reservations.waits.remove(&waiter)?.0)))
            .collect();
        for (waiter, wanted) in waiting {
            if let Some(reply) = self.reserve_keys(now, waiter, wanted)? {
                self.events.push((waiter, Event::Answered(reply)));
            }
        }
        Ok(())
    }

    /// Gives the key's holders to a client that may drop its own job in their favour. It then
    /// relies on a run that has yet to start, which a late ack must not call off.
    ///
    /// The rows are from before that is noted, so the client can tell this write from a rival's.
    fn ask_for(&mut self, now: Timestamp, key: &UniqueKey) -> Result<Vec<JobRow>> {
        let holders = self.holders(now, key)?;
        for JobRow { job, .. } in &holders {
            // Until the restore has ended, the index may not have the job.
            if job.progress.awaits_late_ack(self.epoch) && !self.restoring {
                let progress = Progress { lapsed: None, ..job.progress.clone() };
                self.apply(now, Change::Advance(job.id, progress))?;
            }
        }
        Ok(holders)
    }

    /// The jobs that hold the key, in order of id. Retries and releases can leave more than one.
    pub(super) fn holders(&mut self, now: Timestamp, key: &UniqueKey) -> Result<Vec<JobRow>> {
        if self.db.stagings.is_applying() {
            for id in self.db.records.claimants_of(key)? {
                self.catch_up(now, id)?;
            }
        }
        let mut holders = Vec::new();
        for id in self.db.records.claimants_of(key)? {
            let stored = self.stored(id)?;
            // A starting server may not have indexed the lease yet.
            let has_left = stored.spec.unique_while == UniqueWhile::Queued
                && stored.delivery().is_some_and(|delivery| delivery.is_leased());
            let row = self.db.index.state().row(std::sync::Arc::unwrap_or_clone(stored));
            if !has_left && row.job.held_key().is_some() {
                holders.push(row);
            }
        }
        Ok(holders)
    }

    /// Whether a new job has a key that the client has not reserved, and that is not free.
    pub(super) fn has_taken_key(
        &mut self,
        now: Timestamp,
        client: ClientId,
        writes: &[Write],
    ) -> Result<bool> {
        let mut seen = FxHashSet::default();
        for write in writes {
            let Write::Insert(job) = write else { continue };
            let Some(key) = job.spec.key() else { continue };
            let is_taken = match self.db.reservations.owners.get(&key) {
                Some(&owner) => owner != client,
                None => !self.holders(now, &key)?.is_empty() || !seen.insert(key),
            };
            if is_taken {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
