//! The commit loop over a disk in memory, which knows what it has synced.

use super::client::{Service, row, strand_rule};
use crate::queue::engine::{Engine, Start};
use crate::queue::history::Row;
use crate::queue::job::{ClientId, ClockStep, DatabaseId, Epoch, Job, JobId, Timestamp};
use crate::queue::runtime::{Request, Rounds};
use crate::queue::store::Batch;
use crate::queue::store::memory::MemoryStore;
use fastrand::Rng;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{oneshot, watch};

/// A single server whose every step is taken by the test.
pub struct Server {
    pub now: Timestamp,
    epoch: Epoch,
    rounds: Rounds<MemoryStore>,
    inbox: Vec<Request>,
    clients: u64,
    /// `None` once the engine has been given them all.
    unrestored: Option<Vec<Job>>,
    is_restored: watch::Receiver<bool>,
    committing: Option<Arc<Batch>>,
    /// What a kill would leave, and what a loss of power would.
    written: MemoryStore,
    synced: MemoryStore,
    unsynced: Vec<Arc<Batch>>,
}

impl Service for Server {
    const HAS_VIEWS: bool = false;

    fn now(&self) -> Timestamp {
        self.now
    }

    fn is_restored(&self) -> bool {
        *self.is_restored.borrow()
    }

    fn next_client(&mut self) -> ClientId {
        self.clients += 1;
        ClientId(self.clients)
    }

    fn post(&mut self, request: Request) {
        self.inbox.push(request);
    }
}

impl Server {
    pub fn new(seed: u64) -> Self {
        let disk = MemoryStore::default();
        disk.commit(&Batch::of_policy(strand_rule(), None));
        Self::start(disk, Epoch(seed), Timestamp(1_800_000_000_000_000))
    }

    fn start(synced: MemoryStore, epoch: Epoch, now: Timestamp) -> Self {
        let contents = synced.0.borrow().clone();
        let start = Start {
            epoch,
            next_id: JobId(contents.id_ceiling.max(1)),
            now,
            residents: contents.residents(),
            seed: epoch.0,
            keep_completed: Duration::MAX,
            // Room for a few jobs and keys, so that some reads go past the caches.
            cache_bytes: 4000,
        };
        let (unrestored, written) =
            (Some(contents.unfinished()), MemoryStore(std::rc::Rc::new(contents.into())));
        let (restored, is_restored) = watch::channel(false);
        let rounds = Rounds::new(
            now,
            Engine::new(written.clone(), start),
            restored,
            watch::Sender::default(),
        );
        Self {
            now,
            epoch,
            rounds,
            inbox: Vec::new(),
            clients: 0,
            unrestored,
            is_restored,
            committing: None,
            written,
            synced,
            unsynced: Vec::new(),
        }
    }

    /// The commit that is under way may have been written. A loss of power keeps any first part of what was.
    pub fn crash(&mut self, is_power_loss: bool, random: &mut Rng) {
        self.unsynced.extend(self.committing.take().filter(|_| random.bool()));
        if is_power_loss {
            self.unsynced.truncate(random.usize(..=self.unsynced.len()));
        }
        self.sync();
        *self = Self::start(self.synced.clone(), Epoch(self.epoch.0 + 1), self.now);
    }

    fn sync(&mut self) {
        for batch in self.unsynced.drain(..) {
            self.synced.commit(&batch);
        }
    }

    pub fn step_clock(&mut self, step: ClockStep) {
        self.now = step.move_along(self.now);
        self.rounds.step_clock(self.now, step).unwrap();
    }

    pub fn restore_some(&mut self) {
        let Some(jobs) = &mut self.unrestored else { return };
        self.inbox.push(Request::Restore(
            DatabaseId::DEFAULT,
            jobs.split_off(jobs.len().saturating_sub(50)),
            oneshot::channel().0,
        ));
        if jobs.is_empty() {
            self.unrestored = None;
            self.inbox.push(Request::Restored);
        }
    }

    pub fn turn(&mut self, is_sync_due: bool) {
        if is_sync_due {
            self.sync();
        }
        self.rounds.turn(self.now, &mut self.inbox).unwrap();
        if self.committing.is_none() {
            self.committing = Some(self.rounds.seal(self.now));
        }
    }

    pub fn finish_commit(&mut self) {
        let Some(batch) = self.committing.take() else { return };
        self.written.commit(&batch);
        self.unsynced.push(batch.clone());
        if batch.sync {
            self.sync();
        }
        self.rounds.release(self.now, || unreachable!("no client asks for a view"));
    }

    pub fn rows(&self) -> Vec<Row> {
        self.written.0.borrow().jobs.values().map(row).collect()
    }
}
