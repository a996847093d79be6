//! Real nodes on a simulated network, in simulated time. `SEEDS` says how many histories to run,
//! and `SEED` which is the first. A seed fixes the faults and the load, but not the elections.

mod admin;
mod connections;
mod faults;
mod host;
mod upgrade;

use super::NodeId;
use crate::queue::engine::{Command, Commit, JobFilter, Write};
use crate::queue::history::{History, setting};
use crate::queue::job::{ClientId, Job, MICROS_PER_DAY, Timestamp};
use crate::queue::runtime::simulation::client::{Client, Service, row, strand_rule};
use admin::Plan;
use fastrand::Rng;
use host::Host;
use itertools::Itertools;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Seek;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use turmoil::Sim;

const START: Timestamp = Timestamp(1_800_000_000_000_000);
const TICK: Duration = Duration::from_millis(2);
const FAULTS: usize = 5;
const CLIENTS: usize = 8;
/// In simulated time, for all to be well once the faults have ended.
const TIMEOUT: Duration = Duration::from_secs(300);

type Tally = BTreeMap<&'static str, u64>;

fn address(node: NodeId) -> String {
    format!("node{node}:7500")
}

struct World<'a> {
    sim: Sim<'a>,
    random: Rng,
    hosts: BTreeMap<NodeId, Host>,
    retired: Vec<Host>,
    plan: Rc<RefCell<Plan>>,
    clients: Vec<(NodeId, Client)>,
    history: History,
    tally: Tally,
}

impl World<'_> {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .tick_duration(TICK)
            .max_message_latency(Duration::from_millis(random.u64(2..30)))
            .simulation_duration(Duration::MAX)
            .tcp_capacity(10_000)
            .build();
        let founders = (1..=if seed.is_multiple_of(4) { 5 } else { 3 }).collect_vec();
        let hosts = founders.iter().map(|&id| (id, Host::new(&mut sim, id, &founders))).collect();
        let plan = Rc::new(RefCell::new(Plan {
            voters: founders.into_iter().collect(),
            ..Plan::default()
        }));
        let shared = plan.clone();
        sim.host("admin", move || admin::run(shared.clone()));
        let mut world = Self {
            sim,
            random,
            hosts,
            retired: Vec::new(),
            plan,
            clients: Vec::new(),
            history: History::default(),
            tally: Tally::new(),
        };
        world.until("the founding", |world| world.hosts.values().all(Host::is_restored));
        let writes = vec![Write::SetPolicy(strand_rule().key(), Some(strand_rule()))];
        let command = Command::Commit(Commit { writes, ..Commit::default() });
        let reply = world.hosts.get_mut(&1).unwrap().ask(ClientId::SERVER, command);
        world.answer(reply).unwrap();
        for (&id, host) in &mut world.hosts {
            world.clients.push((id, Client::connect(host, &mut world.history)));
        }
        while world.clients.len() < CLIENTS {
            let host = world.hosts.get_mut(&1).unwrap();
            world.clients.push((1, Client::connect(host, &mut world.history)));
        }
        world
    }

    fn tick(&mut self) {
        self.sim.step().unwrap();
        self.advance_clocks(TICK.as_micros() as i64);
        for (node, client) in &mut self.clients {
            let is_cut_off = client.is_cut_off();
            client.listen(&mut self.history);
            let serving =
                self.hosts.iter_mut().filter(|(_, host)| is_cut_off && host.is_restored());
            if let Some((&id, host)) = self.random.choice(serving.collect_vec()) {
                *node = id;
                client.reconnect(host, &mut self.history);
            }
        }
    }

    fn advance_clocks(&self, micros: i64) {
        for host in self.hosts.values() {
            host.clock.fetch_add(micros, Ordering::Relaxed);
        }
    }

    fn until(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        let began = self.sim.elapsed();
        while !is_done(self) {
            assert!(self.sim.elapsed() - began < TIMEOUT, "{what} never ended");
            self.tick();
        }
    }

    fn answer<T>(&mut self, mut reply: oneshot::Receiver<T>) -> Option<T> {
        let mut heard = Err(TryRecvError::Empty);
        self.until("a request", |_| {
            heard = reply.try_recv();
            !matches!(heard, Err(TryRecvError::Empty))
        });
        heard.ok()
    }

    fn work(&mut self, millis: u64) {
        for _ in 0..millis / TICK.as_millis() as u64 {
            self.tick();
            let (node, client) = &mut self.clients[self.random.usize(..CLIENTS)];
            let Some(host) = self.hosts.get_mut(node).filter(|_| !client.is_cut_off()) else {
                continue;
            };
            match self.random.u32(..1000) {
                0..2 => client.reconnect(host, &mut self.history),
                2..400 => client.act(host, &mut self.history, &mut self.random),
                _ => {}
            }
        }
    }

    /// Finishes every job, and gives them once all voters have the same.
    fn drain(&mut self) -> Vec<Job> {
        let mut ticks = 0;
        self.until("a change of members", |world| {
            ticks += 1;
            // A node that was asked to stop takes a while.
            if ticks % 500 == 0 {
                world.heal();
            }
            !world.plan.borrow().is_pending
        });
        let (began, voters) = (self.sim.elapsed(), self.plan.borrow().voters.clone());
        let mut copies = Vec::new();
        while self.sim.elapsed() - began < TIMEOUT {
            self.heal();
            // Beyond any skew, so that scheduled jobs fall due. Leases and backoffs take their time.
            self.advance_clocks(MICROS_PER_DAY);
            self.wind_down();
            copies = voters.iter().map(|&id| self.jobs(id)).collect();
            let is_finished = |jobs: &Vec<Job>| jobs.iter().all(|job| job.finished().is_some());
            if let Ok(Some(jobs)) = copies.iter().all_equal_value()
                && is_finished(jobs)
            {
                return jobs.clone();
            }
            if copies.iter().flatten().flatten().any(|job| self.is_stretched_by_skew(job)) {
                // A backoff moves along with a jump of the clock, unless no node is there to see it.
                self.hosts.values_mut().for_each(|host| host.kill(&mut self.sim));
                self.advance_clocks(MICROS_PER_DAY);
            }
        }
        let left = |jobs: Vec<Job>| {
            jobs.into_iter().filter(|job| job.finished().is_none()).take(3).collect_vec()
        };
        panic!(
            "the nodes never drained, or differ: {:#?}",
            copies.into_iter().map(|it| it.map(left)).collect_vec()
        );
    }

    /// A backoff lasts seconds, and longer only after a leader whose clock was ahead of the next one's.
    fn is_stretched_by_skew(&self, job: &Job) -> bool {
        let earliest = self.hosts.values().map(Service::now).min().unwrap();
        self.tally.contains_key("skew")
            && job.progress.is_delayed
            && job.progress.run_at > earliest.after(Duration::from_secs(60))
    }

    /// Returns once no client has had a job for a second.
    fn wind_down(&mut self) {
        // An ack whose transaction was refused has left its job with a client that has forgotten it.
        for (node, client) in &mut self.clients {
            if let Some(host) = self.hosts.get_mut(node) {
                client.reconnect(host, &mut self.history);
            }
        }
        let mut last_busy = self.sim.elapsed();
        self.until("the work", |world| {
            let (node, client) = &mut world.clients[world.random.usize(..CLIENTS)];
            let host = world.hosts.get_mut(node).filter(|_| !client.is_cut_off());
            if host.is_some_and(|host| client.wind_down(host, &mut world.history)) {
                last_busy = world.sim.elapsed();
            }
            world.sim.elapsed() - last_busy > Duration::from_secs(1)
        });
    }

    fn jobs(&mut self, node: NodeId) -> Option<Vec<Job>> {
        let view = self.hosts.get_mut(&node)?.view();
        Some(
            self.answer(view)?
                .records(&JobFilter::default(), crate::queue::engine::Direction::Oldest)
                .unwrap()
                .map(|job| job.unwrap().decode().unwrap())
                .collect(),
        )
    }
}

fn run(seed: u64) -> Tally {
    let mut world = World::new(seed);
    world.work(500);
    for _ in 0..FAULTS {
        world.strike();
        // Half outlast an election, and some the peer timeout too.
        let [during, after] = [4500, 1500].map(|most| world.random.u64(..most));
        world.work(during);
        if world.random.u8(..4) > 0 {
            world.heal();
            world.work(after);
        }
    }
    let rows = world.drain().iter().map(row).collect_vec();
    world.history.check(&rows).unwrap_or_else(|broken| panic!("{broken}"));
    world.tally.insert("confirmed jobs", world.history.promised_jobs() as u64);
    world.tally.insert("changes made", world.plan.borrow().changes);
    world.tally
}

/// A failure is printed with what its nodes logged.
fn run_logged(seed: u64) -> Option<Tally> {
    let mut log = Arc::new(tempfile::tempfile().unwrap());
    let lines =
        tracing_subscriber::fmt::layer().with_writer(log.clone()).with_ansi(false).without_time();
    let targets = Targets::new()
        .with_targets([("jobwire", LevelFilter::INFO), ("turmoil::sim", LevelFilter::INFO)]);
    let _logging = tracing_subscriber::registry().with(lines).with(targets).set_default();
    let tally = std::panic::catch_unwind(|| run(seed)).ok();
    if tally.is_none() {
        log.rewind().unwrap();
        eprintln!("seed {seed} failed:\n{}", std::io::read_to_string(log).unwrap());
    }
    tally
}

#[test]
fn a_simulated_cluster_keeps_every_promise() {
    const THREADS: usize = 4;
    let (first, count) = (setting("SEED", 1), setting("SEEDS", 6));
    let results = std::thread::scope(|scope| {
        let seeds = |thread| (first..first + count).skip(thread).step_by(THREADS);
        let threads = (0..THREADS).map(|thread| {
            let seeds = seeds(thread);
            scope.spawn(|| seeds.map(|seed| (seed, run_logged(seed))).collect_vec())
        });
        threads.collect_vec().into_iter().flat_map(|thread| thread.join().unwrap()).collect_vec()
    });
    let failed = results.iter().filter(|(_, tally)| tally.is_none()).map(|it| it.0).collect_vec();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    let tally = results.into_iter().flat_map(|it| it.1).flatten().into_grouping_map().sum();
    println!("{count} histories: {:?}", Tally::from_iter(tally.clone()));
    assert!(tally["confirmed jobs"] > count);
}
