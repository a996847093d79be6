//! Random histories, run on the engine and on a plain reference, which must agree at every step.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` run more histories, or others.

mod reference;
mod steps;

use super::*;
use crate::queue::job::Backoff;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use reference::{Flight, KEEP_SECONDS, MAX_ATTEMPTS, Reference, SWEEP_SLACK_SECONDS};
use std::collections::BTreeMap;
use steps::{CLIENTS, Step, Wish, queue_name, step, time};

struct History {
    rig: Rig,
    /// As with a real server, no id comes back after a disconnect.
    clients: [ClientId; CLIENTS],
    reference: Reference,
    listening: BTreeMap<ClientId, Wish>,
    waiting: BTreeMap<ClientId, Wish>,
    ids: Vec<JobId>,
    receipts: Vec<Receipt>,
}

impl History {
    fn new() -> Self {
        let rig =
            Rig::start(MemoryStore::default(), Epoch(1), time(0), seconds(KEEP_SECONDS as u64));
        let (reference, listening, waiting, ids, receipts) = Default::default();
        let mut history = Self {
            rig,
            clients: std::array::from_fn(|place| ClientId(place as u64)),
            reference,
            listening,
            waiting,
            ids,
            receipts,
        };
        history.connect_all();
        history
    }

    fn connect_all(&mut self) {
        self.clients.into_iter().for_each(|client| self.rig.connect(client, |_| {}));
    }

    fn run(&mut self, step: Step) {
        let now = self.reference.now;
        match step {
            Step::Enqueue {
                queue,
                priority,
                delay,
                timeout,
                is_large,
                strand,
                key,
                kind,
                expires_in,
            } => {
                let job = self.rig.new_job(|spec| {
                    (spec.queue, spec.priority, spec.max_attempts) =
                        (queue_name(queue), priority, MAX_ATTEMPTS);
                    spec.backoff =
                        Backoff { base: interval(2), exponent: 1.0, jitter: interval(0) };
                    spec.kind = kind.to_string().into();
                    spec.expires_at = expires_in.map(|seconds| time(now + seconds));
                    spec.timeout = timeout.map(interval);
                    spec.strand = strand.map(|strand| strand.to_string().into());
                    spec.unique_key = key.map(|(key, _)| key.to_string().into());
                    spec.unique_while = key.map_or(spec.unique_while, |(_, rule)| rule);
                    spec.payload = Blob::Inline("1".repeat(if is_large { 2000 } else { 1 }).into());
                });
                if key.is_some_and(|(key, _)| {
                    self.reference.jobs.values().any(|job| job.holds_key(queue, key))
                }) {
                    return assert_eq!(
                        self.rig.commit(vec![Write::Insert(job)]),
                        Reply::Conflict(Conflict::KeyTaken)
                    );
                }
                let id = self.rig.insert(NewJob { run_at: time(now + delay), ..job });
                assert!(self.ids.last() < Some(&id), "ids must rise");
                self.ids.push(id);
                self.reference.jobs.insert(
                    id,
                    reference::Job {
                        queue,
                        priority,
                        kind,
                        expires_at: expires_in.map(|seconds| now + seconds),
                        run_at: now + delay,
                        timeout,
                        strand,
                        key,
                        ..Default::default()
                    },
                );
            }
            Step::Take { client, wish, wait } => self.take(self.clients[client], wish, wait),
            Step::Listen { client, wish } => {
                let client = self.clients[client];
                self.rig.connect(client, |wanted| {
                    (wanted.all_queues, wanted.queues) =
                        (wish.queues.is_empty(), wish.queue_names());
                    (wanted.prefetch, wanted.tenure) = (wish.count, wish.tenure());
                });
                self.listening.insert(client, wish);
            }
            Step::Settle { receipt, verb, delay } if !self.receipts.is_empty() => {
                let recent = &self.receipts[self.receipts.len().saturating_sub(8)..];
                self.settle(*receipt.get(recent), verb, delay);
            }
            Step::SetStatus { job, status } if let Some(id) = self.pick(job) => {
                self.set_status(id, status)
            }
            Step::Move { job, queue, priority, strand } if let Some(id) = self.pick(job) => {
                let spec = Spec {
                    queue: queue_name(queue),
                    priority,
                    strand: strand.map(|strand| strand.to_string().into()),
                    ..Spec::clone(&self.rig.row(id).unwrap().job.spec)
                };
                self.rig.commit(vec![Write::Edit(
                    id,
                    Edit { spec: Some(Arc::new(spec)), ..Edit::default() },
                )]);
                self.reference.jobs.entry(id).and_modify(|job| {
                    (job.queue, job.priority, job.strand) = (queue, priority, strand);
                    job.note_edit();
                });
            }
            Step::Delete { job } if let Some(id) = self.pick(job) => {
                self.rig.commit(vec![Write::Delete(id)]);
                self.reference.jobs.remove(&id);
            }
            Step::Disconnect { client } => {
                let (client, successor) = (self.clients[client], &mut self.clients[client]);
                successor.0 += CLIENTS as u64;
                self.rig.ask(client, Command::Disconnect);
                self.rig.connect(*successor, |_| {});
                self.reference.disconnect(client);
                self.listening.remove(&client);
                self.waiting.remove(&client);
            }
            Step::Pass { seconds: count } => {
                // A take's period starts when it is committed.
                if !self.reference.takes.is_empty() {
                    self.rig.seal();
                    self.rig.seal();
                }
                self.rig.tick_after(seconds(count as u64));
                self.reference.pass(count);
                self.check();
                self.rig.pass(Duration::ZERO);
                self.reference.end_overdue();
            }
            Step::SetQueue { queue, settings } => {
                self.reference.queues.remove(&queue);
                self.reference.queues.extend(settings.map(|settings| (queue, settings)));
                self.change_limits(steps::write_settings(queue, settings));
            }
            Step::SetRule { strand, rule } => {
                self.reference.rules.remove(&strand);
                self.reference.rules.extend(rule.map(|rule| (strand, rule)));
                self.change_limits(steps::write_rule(strand, rule));
            }
            Step::SetType { kind, settings } => {
                self.reference.types.remove(&kind);
                self.reference.types.extend(settings.map(|settings| (kind, settings)));
                self.change_limits(steps::write_type(kind, settings));
            }
            Step::Seal => drop(self.rig.seal()),
            Step::Restart => {
                self.rig.restart();
                self.reference.restart();
                (self.listening, self.waiting) = Default::default();
                self.connect_all();
            }
            _ => {}
        }
    }

    /// Takes that no longer count are forgotten at the next tick, which the driver runs at once.
    fn change_limits(&mut self, write: Write) {
        self.rig.commit(vec![write]);
        self.rig.pass(Duration::ZERO);
        self.reference.pass(0);
    }

    fn pick(&self, index: Index) -> Option<JobId> {
        let count = self.reference.jobs.len();
        self.reference.jobs.keys().copied().nth(index.index(count.max(1)))
    }

    fn take(&mut self, client: ClientId, wish: Wish, wait: bool) {
        if self.waiting.remove(&client).is_some() {
            self.rig.ask(client, Command::StopWaiting);
            assert_eq!(self.rig.events(), [(client, Event::Taken(vec![]))]);
        }
        let queues = Some(wish.queue_names()).filter(|queues| !queues.is_empty());
        let (limit, tenure) = (wish.count as usize, wish.tenure());
        match self.rig.take_with(client, |take| {
            (take.scope.queues, take.limit, take.tenure, take.wait) = (queues, limit, tenure, wait)
        }) {
            Some(jobs) => self.note_delivered(client, &wish, &jobs, false),
            None => drop(self.waiting.insert(client, wish)),
        }
    }

    fn settle(&mut self, receipt: Receipt, verb: u8, delay: i64) {
        let now = self.reference.now;
        let is_current =
            |job: &reference::Job| job.flight.is_some_and(|flight| flight.receipt == receipt);
        let job = self.reference.jobs.get_mut(&receipt.id);
        let job =
            job.filter(|job| is_current(job) || (verb == 0 && job.late_receipt == Some(receipt)));
        let (is_good, mut unused) = (job.is_some(), reference::Job::default());
        let job = job.unwrap_or(&mut unused);
        let how = match verb {
            0 => (job.finish(Status::Completed, now), ACK),
            1 => (job.fail(now), FAIL),
            2 => (
                job.wait_until(now + delay, false),
                Settlement::Release { delay: seconds(delay as u64) },
            ),
            3 => {
                job.attempts += 1;
                (job.finish(Status::Dead, now), Settlement::Bury { error: None, backtrace: None })
            }
            4 => {
                job.stage += 1;
                let how = Settlement::Yield {
                    checkpoint: None,
                    after: None,
                    delay: seconds(delay as u64),
                };
                (job.wait_until(now + delay, false), how)
            }
            _ => {
                job.flight = job.flight.map(|flight| Flight { touched_at: now, ..flight });
                ((), Settlement::Touch { checkpoint: (delay > 0).then(|| "1".into()) })
            }
        };
        assert_eq!(self.rig.settle(receipt, how.1), is_good);
    }

    fn set_status(&mut self, id: JobId, status: Status) {
        let (now, job) = (self.reference.now, self.reference.jobs.get_mut(&id).unwrap());
        match (job.status(now), status) {
            (Status::Scheduled | Status::Retrying, Status::Ready) => job.wait_until(now, false),
            (Status::Dead | Status::Cancelled, Status::Ready) => {
                (job.finished, job.attempts, job.losses, job.singled_out) = (None, 0, 0, 0);
                job.wait_until(now, false);
            }
            (_, Status::Cancelled) if job.is_halting => job.finish(status, now),
            (_, Status::Dead | Status::Cancelled) if job.finished.is_none() => {
                job.finish(status, now)
            }
            _ => return,
        }
        job.note_edit();
        self.rig.set_status(id, status);
    }

    /// The engine chooses the worker. What that worker gets must be its most urgent jobs.
    fn note_delivered(&mut self, client: ClientId, wish: &Wish, jobs: &[Job], is_pushed: bool) {
        for job in jobs {
            assert!(
                self.reference.is_next(job.id, client, &wish.queues),
                "job {} was not next",
                job.id
            );
            let receipt = job.receipt().unwrap();
            assert!(
                self.receipts.iter().all(|old| old.stamp != receipt.stamp),
                "a receipt came twice"
            );
            assert!(job.spec.payload.text().is_some(), "a job went out without its payload");
            self.receipts.push(receipt);
            let flight = Flight {
                receipt,
                client: Some(client),
                holder: (self.reference.restarts, client),
                is_pushed,
                is_edited: false,
                lease: wish.lease,
                touched_at: self.reference.now,
            };
            self.reference.take(job.id, flight);
        }
        let wanted = if is_pushed { 1 } else { wish.count as usize };
        assert!(
            jobs.len() == wanted
                || (jobs.len() < wanted
                    && self.reference.available(client, &wish.queues).is_empty())
        );
    }

    fn check(&mut self) {
        self.reference.catch_up();
        for (client, event) in self.rig.events() {
            match event {
                Event::Pushed(job) => {
                    let wish = self.listening[&client].clone();
                    assert!(self.reference.pushed_to(client) < wish.count, "prefetch was exceeded");
                    self.rig.ask(client, Command::Sent(job.weight_bytes()));
                    self.note_delivered(client, &wish, &[*job], true);
                }
                Event::Taken(jobs) => {
                    let wish = self.waiting.remove(&client).unwrap();
                    self.note_delivered(client, &wish, &jobs, false);
                }
                _ => panic!("nobody asked for this"),
            }
        }
        let free = self
            .listening
            .iter()
            .filter(|(client, wish)| self.reference.pushed_to(**client) < wish.count);
        for (client, wish) in free.chain(&self.waiting) {
            assert_eq!(
                self.reference.available(*client, &wish.queues),
                [],
                "{client:?} is idle beside a ready job"
            );
        }
        self.check_rows();
    }

    fn check_rows(&mut self) {
        let now = self.reference.now;
        for &id in &self.ids {
            let row = self.rig.row(id);
            if let Some((status, at)) = self.reference.jobs.get(&id).and_then(|job| job.finished) {
                let overdue = now - at - KEEP_SECONDS;
                if status != Status::Dead
                    && (overdue >= SWEEP_SLACK_SECONDS || (overdue >= 0 && row.is_none()))
                {
                    self.reference.jobs.remove(&id);
                }
            }
            let expected = self.reference.jobs.get(&id).map(|job| {
                (
                    job.status(now),
                    job.attempts,
                    job.losses,
                    time(job.run_at),
                    job.flight.map(|flight| flight.receipt),
                    job.stage,
                    self.reference.blocker(id).filter(|_| job.status(now) == Status::Ready),
                )
            });
            let found = row.map(|JobRow { job, status, blocked_by }| {
                (
                    status,
                    job.progress.attempts,
                    job.progress.losses,
                    job.progress.run_at,
                    job.receipt(),
                    job.progress.stage,
                    blocked_by,
                )
            });
            assert_eq!(found, expected, "job {id}");
        }
    }
}

fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    let rng_seed =
        if given.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { given.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..given }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_engine_agrees_with_the_reference(steps in vec(step(), 1..300)) {
        let mut history = History::new();
        for step in steps {
            history.run(step);
            history.check();
        }
    }
}
