//! The engine under a clock that the test moves, over a store in memory.

mod clock_steps;
mod cron;
mod databases;
mod delivery;
mod failure;
mod flows;
mod limits;
mod model;
mod poison;
mod restart;
mod retention;
mod staging;
mod transactions;

use super::*;
use crate::queue::job::{Blob, ClockStep, Interval, Receipt, Spec, Status, Tenure};
use crate::queue::policy::Policy;
use crate::queue::store::Batch;
use crate::queue::store::memory::MemoryStore;
use std::sync::Arc;

const HOUR: Duration = Duration::from_secs(3600);
const ANN: ClientId = ClientId(1);
const BOB: ClientId = ClientId(2);
const ACK: Settlement = Settlement::Ack { result: None };
const FAIL: Settlement = Settlement::Fail { error: None, backtrace: None, retry_at: None };

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn interval(count: i64) -> Interval {
    Interval::from_micros(count * 1_000_000)
}

struct Rig {
    engine: Engine<MemoryStore>,
    store: MemoryStore,
    /// The one that commands go to.
    database: DatabaseId,
    now: Timestamp,
    keep_completed: Duration,
    /// Sealed, and not yet in the store.
    committing: Option<Arc<Batch>>,
}

impl Rig {
    fn new() -> Self {
        Self::start(MemoryStore::default(), Epoch(1), Timestamp(1_800_000_000_000_000), HOUR)
    }

    fn start(store: MemoryStore, epoch: Epoch, now: Timestamp, keep_completed: Duration) -> Self {
        let contents = store.0.borrow();
        let start = Start {
            epoch,
            next_id: JobId(contents.id_ceiling.max(1)),
            now,
            residents: contents.residents(),
            seed: 7,
            keep_completed,
            // Room for two jobs, so that most reads go past the cache.
            cache_bytes: 1000,
        };
        let databases = contents.policies.database_names();
        drop(contents);
        let mut engine = Engine::new(store.clone(), start);
        for id in databases.into_keys() {
            engine.restore(now, id, store.within(id).0.borrow().unfinished());
        }
        engine.finish_restoring(now).unwrap();
        Self { engine, store, database: DatabaseId::DEFAULT, now, keep_completed, committing: None }
    }

    /// Finishes the commit that is under way, and starts the next.
    fn seal(&mut self) -> Arc<Batch> {
        if let Some(batch) = self.committing.take() {
            self.store.commit(&batch);
            self.engine.committed(self.now);
        }
        self.committing.insert(self.engine.seal(false)).clone()
    }

    /// Commits everything, and loses all that is only in memory.
    fn restart(&mut self) {
        self.seal();
        self.seal();
        *self = Self::start(
            self.store.clone(),
            Epoch(self.engine.epoch.0 + 1),
            self.now,
            self.keep_completed,
        );
    }

    fn pass(&mut self, span: Duration) {
        self.tick_after(span);
        while self.engine.next_deadline().is_some_and(|due| due <= self.now) {
            self.engine.end_overdue(self.now, self.now).unwrap();
            self.tick_after(Duration::ZERO);
        }
    }

    /// Ends no delivery.
    fn tick_after(&mut self, span: Duration) {
        self.now = self.now.after(span);
        self.engine.tick(self.now).unwrap();
        while self.engine.next_tick().is_some_and(|due| due <= self.now) {
            self.engine.tick(self.now).unwrap();
        }
    }

    fn step_clock(&mut self, seconds: i64) {
        let step = ClockStep(seconds * 1_000_000);
        self.now = step.move_along(self.now);
        self.engine.step_clock(self.now, step).unwrap();
    }

    fn ask(&mut self, client: ClientId, command: Command) -> Option<Reply> {
        self.engine.handle(self.now, self.database, client, command).unwrap()
    }

    fn commit(&mut self, writes: Vec<Write>) -> Reply {
        self.ask(ClientId(0), Command::Commit(Commit { writes, ..Commit::default() })).unwrap()
    }

    fn set_policy(&mut self, policy: Policy) {
        self.commit(vec![Write::SetPolicy(policy.key(), Some(policy))]);
    }

    fn new_job(&self, change: impl FnOnce(&mut Spec)) -> NewJob {
        let mut spec = Spec::new(self.now);
        change(&mut spec);
        NewJob::new(Arc::new(spec), self.now)
    }

    fn insert(&mut self, job: NewJob) -> JobId {
        let Reply::Committed { first_id, .. } = self.commit(vec![Write::Insert(job)]) else {
            panic!("refused")
        };
        first_id
    }

    fn enqueue_with(&mut self, change: impl FnOnce(&mut Spec)) -> JobId {
        self.insert(self.new_job(change))
    }

    fn enqueue(&mut self) -> JobId {
        self.enqueue_with(|_| {})
    }

    fn take_with(&mut self, client: ClientId, change: impl FnOnce(&mut Take)) -> Option<Vec<Job>> {
        let mut take = Take {
            scope: Scope::default(),
            expected: Default::default(),
            room_bytes: usize::MAX,
            limit: 1,
            tenure: Tenure::Held,
            wait: false,
            durable: false,
        };
        change(&mut take);
        self.ask(client, Command::Take(take)).map(|reply| match reply {
            Reply::Taken(jobs) => jobs,
            other => panic!("{other:?}"),
        })
    }

    fn take_all(&mut self, client: ClientId) -> Vec<JobId> {
        self.take_with(client, |take| take.limit = usize::MAX)
            .unwrap()
            .iter()
            .map(|job| job.id)
            .collect()
    }

    fn take(&mut self, client: ClientId, tenure: Tenure) -> Receipt {
        self.take_with(client, |take| take.tenure = tenure).unwrap()[0].receipt().unwrap()
    }

    fn hold(&mut self, client: ClientId) -> Receipt {
        self.take(client, Tenure::Held)
    }

    fn settle(&mut self, receipt: Receipt, how: Settlement) -> bool {
        let Reply::Committed { settled, .. } = self.commit(vec![Write::Settle(receipt, how)])
        else {
            panic!("refused")
        };
        settled[0]
    }

    fn set_status(&mut self, id: JobId, status: Status) {
        self.commit(vec![Write::Edit(id, Edit { status: Some(status), ..Edit::default() })]);
    }

    fn connect(&mut self, client: ClientId, change: impl FnOnce(&mut Subscription)) {
        let mut subscription = Subscription::default();
        change(&mut subscription);
        self.ask(client, Command::Subscribe(subscription));
    }

    fn listen(&mut self, client: ClientId, prefetch: u32) {
        self.connect(client, |wish| (wish.all_queues, wish.prefetch) = (true, prefetch));
    }

    fn events(&mut self) -> Vec<(ClientId, Event)> {
        self.engine.drain_events().collect()
    }

    /// The jobs that have gone to listeners and waiting takes since the last call.
    fn delivered(&mut self) -> Vec<(ClientId, Receipt)> {
        let jobs = |(client, event)| match event {
            Event::Pushed(job) => vec![(client, job.receipt().unwrap())],
            Event::Taken(jobs) => jobs.iter().map(|job| (client, job.receipt().unwrap())).collect(),
            _ => Vec::new(),
        };
        self.events().into_iter().flat_map(jobs).collect()
    }

    fn row(&mut self, id: JobId) -> Option<JobRow> {
        self.engine.enter(self.database);
        self.engine.read(&[id], &BlobField::ALL).unwrap().pop()
    }

    /// Its status, attempts and losses.
    fn standing(&mut self, id: JobId) -> (Status, u32, u32) {
        let row = self.row(id).unwrap();
        (row.status, row.job.progress.attempts, row.job.progress.losses)
    }

    fn status(&mut self, id: JobId) -> Option<Status> {
        self.row(id).map(|row| row.status)
    }
}
