//! Random graphs, failures, revivals, deletions and restarts. After each step the engine must agree
//! with the reference, and a follower that has applied its changes must have the same records.
//!
//! `SEEDS` says how many histories to run, and `SEED` which is the first.

use super::reference::{self, Flow};
use super::*;
use crate::queue::history::setting;
use crate::queue::job::Standing;
use fastrand::Rng;
use rustc_hash::FxHashMap;

const STEPS: [&str; 5] = ["a", "b", "c", "d", "e"];
const SIGNALS: [&str; 2] = ["@x", "@y"];

struct History {
    leader: Rig,
    follower: Rig,
    flow: Flow,
    random: Rng,
    receipts: FxHashMap<JobId, Receipt>,
}

impl History {
    fn new(seed: u64) -> Self {
        let keep = if seed.is_multiple_of(2) { Duration::ZERO } else { HOUR };
        let rig = || Rig::start(MemoryStore::default(), Epoch::CLUSTER, Timestamp(1), keep);
        let (flow, receipts) = Default::default();
        let mut history =
            Self { leader: rig(), follower: rig(), flow, random: Rng::with_seed(seed), receipts };
        history.take_roles();
        history
    }

    fn take_roles(&mut self) {
        self.follower.engine.role = ReplicaRole::Follower;
        let stamps = Epoch(self.random.u64(..));
        self.leader.engine.lead(self.leader.now, stamps).unwrap();
    }

    /// Mostly earlier steps, so that few commits have a cycle.
    fn awaited(&mut self, step: &str) -> Vec<String> {
        let names = STEPS.into_iter().chain(SIGNALS);
        let chance = |name: &str| {
            if name.starts_with('@') {
                10
            } else if name < step {
                35
            } else {
                2
            }
        };
        names.filter(|name| self.random.u8(..100) < chance(name)).map(String::from).collect()
    }

    /// Commits `writes` with up to `most` new jobs. `after` is the flow as `writes` leave it.
    fn commit(&mut self, mut writes: Vec<Write>, mut after: Flow, most: u64) {
        let mut is_too_late = false;
        for number in 0..self.random.u64(..=most) {
            let step = self.random.choice(STEPS).unwrap();
            let (awaited, run_if) = (self.awaited(step), self.random.choice(RunIf::ALL).unwrap());
            is_too_late |= self.flow.is_too_late_for(step);
            writes.push(self.leader.flow_job("f", step, Some(names(&awaited)), run_if));
            let id = JobId(self.leader.engine.next_id + number);
            after.jobs.insert(id, reference::Job::new(step.into(), awaited, run_if));
        }
        // A job that the commit settles is in flight, so it changes no other's wait.
        match self.leader.commit(writes) {
            Reply::Committed { .. } => {
                assert!(!is_too_late && !after.lacks_a_step());
                assert!(!after.has_cycle() || self.flow.has_cycle());
                self.flow = after;
            }
            Reply::Conflict(Conflict::Flow(FlowFault::TooLate { .. })) => assert!(is_too_late),
            Reply::Conflict(Conflict::Flow(FlowFault::NoSuchStep { .. })) => {
                assert!(after.lacks_a_step())
            }
            Reply::Conflict(Conflict::Flow(FlowFault::Cycle { .. })) => assert!(after.has_cycle()),
            other => panic!("{other:?}"),
        }
    }

    fn act_on(&mut self, id: JobId) {
        let mut after = self.flow.clone();
        let job = after.jobs.get_mut(&id).unwrap();
        let set = |status| vec![Write::Edit(id, Edit { status: Some(status), ..Edit::default() })];
        match (job.status, self.random.u8(..10)) {
            (Status::Ready, ..8) => {
                self.receipts.insert(id, self.leader.take_job(id).unwrap());
                self.flow.jobs.get_mut(&id).unwrap().set(Status::InFlight);
            }
            (Status::InFlight, choice @ ..9) => {
                let awaited = self.awaited("z");
                let how = match choice {
                    0 | 1 => {
                        (job.set(Status::Dead), Settlement::Bury { error: None, backtrace: None })
                    }
                    2 if !awaited.is_empty() => {
                        let after = Some(names(&awaited));
                        (job.status, job.wait) =
                            (Status::Pending, Some((awaited, RunIf::Finished)));
                        ((), Settlement::Yield { checkpoint: None, delay: Duration::ZERO, after })
                    }
                    _ => (job.set(Status::Completed), ACK),
                };
                self.commit(
                    vec![Write::Settle(self.receipts[&id], how.1)],
                    after,
                    u64::from(choice % 2 == 0),
                );
            }
            (Status::Dead | Status::Cancelled, ..4) | (Status::Pending, 0) => {
                after.reopen(id, Status::Ready);
                self.leader.commit(set(Status::Ready));
                self.flow = after;
            }
            (Status::Pending | Status::Ready, 1 | 8) => {
                job.set(Status::Cancelled);
                self.commit(set(Status::Cancelled), after, 0);
            }
            (_, 9) => {
                if job.standing() == Standing::Unfinished {
                    job.set(Status::Cancelled);
                }
                job.is_deleted = true;
                self.commit(vec![Write::Delete(id)], after, 0);
            }
            _ => {}
        }
    }

    fn step(&mut self) {
        let stored: Vec<_> =
            self.flow.jobs.iter().filter(|(_, job)| !job.is_deleted).map(|(id, _)| *id).collect();
        match (self.random.u8(..20), self.random.choice(stored)) {
            (0, _) => {
                let step = self.random.choice(SIGNALS).unwrap();
                let signal = FlowSignal { flow: "f".into(), step: step.into(), result: None };
                let reply = self.leader.commit(vec![Write::Signal(signal)]);
                assert_eq!(
                    matches!(reply, Reply::Committed { .. }),
                    self.flow.signals.insert(step.into())
                );
            }
            (1, _) => {
                std::mem::swap(&mut self.leader, &mut self.follower);
                for rig in
                    [&mut self.leader, &mut self.follower].into_iter().skip(self.random.usize(..2))
                {
                    *rig =
                        Rig::start(rig.store.clone(), Epoch::CLUSTER, rig.now, rig.keep_completed);
                }
                self.take_roles();
            }
            (2 | 3, _) | (_, None) => self.commit(Vec::new(), self.flow.clone(), 4),
            (_, Some(id)) => self.act_on(id),
        }
    }

    fn check(&mut self) {
        self.flow.settle(!self.leader.keep_completed.is_zero());
        for (&id, job) in &self.flow.jobs {
            assert_eq!(
                self.leader.status(id),
                (!job.is_deleted).then_some(job.status),
                "job {id}: {:#?}",
                self.flow
            );
        }
        for step in STEPS {
            let counts =
                self.leader.engine.db.records.step("f", step).unwrap().unwrap_or_default().counts;
            let standings =
                [Standing::Unfinished, Standing::Completed, Standing::Failed, Standing::Skipped];
            let expected = standings.map(|standing| self.flow.count(step, standing));
            assert_eq!(
                [counts.unfinished, counts.completed, counts.failed, counts.skipped],
                expected,
                "step {step}"
            );
        }
        self.leader.work_off();
        let changes = self.leader.engine.drain_changes();
        self.follower.engine.follow(self.leader.now, changes, |_| false).unwrap();
        self.follower.work_off();
        let (own, copy) = (self.leader.store.0.borrow(), self.follower.store.0.borrow());
        assert_eq!((&own.jobs, &own.flows), (&copy.jobs, &copy.flows));
        assert_eq!(own.flows.is_empty(), self.flow.jobs.is_empty() && self.flow.signals.is_empty());
    }
}

#[test]
fn flows_agree_with_the_reference() {
    let first = setting("SEED", 1);
    for seed in first..first + setting("SEEDS", 200) {
        let run = || {
            let mut history = History::new(seed);
            for _ in 0..150 {
                history.step();
                history.check();
            }
        };
        assert!(std::panic::catch_unwind(run).is_ok(), "replay with SEED={seed} SEEDS=1");
    }
}
