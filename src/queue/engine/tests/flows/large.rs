//! Work that is too much for one slice is spread over commits, and outlives a crash.

use super::*;
use itertools::Itertools;

const MANY: usize = 9000;
/// A command's own slice, or the background's share of a batch and the slices that end it.
const MOST_JOBS_PER_COMMIT: usize = 3500;

impl Rig {
    fn count(&self, status: Status) -> usize {
        let state = self.engine.db.index.state();
        self.store
            .0
            .borrow()
            .jobs
            .values()
            .filter(|&job| state.row(job.clone()).status == status)
            .count()
    }

    /// One job of step 0, and many behind it: all in step 1, or as a chain.
    fn with_dependants(keep: Duration, is_chain: bool) -> Self {
        let mut rig = Rig::start(MemoryStore::default(), Epoch(1), Timestamp(1), keep);
        let job = |number: usize| {
            let step = if is_chain { number } else { number.min(1) };
            rig.flow_job(
                "f",
                &step.to_string(),
                step.checked_sub(1).map(|last| names(&[last])),
                RunIf::Completed,
            )
        };
        let writes = (0..=MANY).map(job).collect();
        rig.commit(writes);
        rig.work_off();
        rig
    }

    fn end_first(&mut self, how: Settlement) {
        let receipt = self.take_job(JobId(1)).unwrap();
        assert!(self.settle(receipt, how));
    }
}

#[test]
fn each_dependant_is_released_once_although_the_server_crashes_halfway() {
    let mut rig = Rig::with_dependants(HOUR, false);
    rig.end_first(ACK);
    rig.restart();
    assert!((1..MANY).contains(&rig.count(Status::Pending)));
    assert!(rig.work_off() <= MOST_JOBS_PER_COMMIT);
    assert_eq!(rig.count(Status::Ready), MANY);
    assert!(rig.store.0.borrow().jobs.values().skip(1).all(|job| job.progress.revision == 1));
}

#[test]
fn a_failure_and_its_revival_reach_every_dependant_through_a_crash() {
    for is_chain in [false, true] {
        let mut rig = Rig::with_dependants(HOUR, is_chain);
        rig.end_first(Settlement::Bury { error: None, backtrace: None });
        assert!(rig.work_off() <= MOST_JOBS_PER_COMMIT);
        assert_eq!(rig.count(Status::Cancelled), MANY);
        rig.set_status(JobId(1), Status::Ready);
        rig.restart();
        assert!((1..MANY).contains(&rig.count(Status::Cancelled)));
        assert!(rig.work_off() <= MOST_JOBS_PER_COMMIT);
        assert_eq!(rig.count(Status::Pending), MANY);
    }
}

#[test]
fn a_flow_that_is_not_kept_leaves_nothing_behind() {
    let mut rig = Rig::with_dependants(Duration::ZERO, true);
    rig.set_status(JobId(1), Status::Cancelled);
    while rig.count(Status::Pending) > 0 || rig.count(Status::Cancelled) > MANY {
        rig.tick_after(Duration::ZERO);
        rig.seal();
    }
    rig.restart();
    assert!(rig.work_off() <= MOST_JOBS_PER_COMMIT);
    let contents = rig.store.0.borrow();
    assert_eq!((contents.jobs.len(), contents.flows.len()), (0, 0));
}

#[test]
fn retention_starts_when_the_flow_ends() {
    // A sweep meets the first job after the end, or before it.
    for between in [HOUR / 2, 10 * HOUR] {
        let mut rig = Rig::new();
        let jobs = ["a", "b"].map(|step| rig.flow_job("f", step, None, RunIf::Completed));
        rig.commit(jobs.into());
        rig.end_first(ACK);
        rig.pass(between);
        let receipt = rig.take_job(JobId(2)).unwrap();
        rig.settle(receipt, ACK);
        rig.pass(HOUR - seconds(1));
        assert_eq!(rig.status(JobId(1)), Some(Status::Completed));
        rig.pass(seconds(3));
        rig.work_off();
        assert!(rig.store.0.borrow().jobs.is_empty() && rig.store.0.borrow().flows.is_empty());
    }
}

#[test]
fn signals_that_no_job_follows_are_dropped_after_30_days() {
    let mut rig = Rig::new();
    rig.commit(vec![Write::Signal(FlowSignal {
        flow: "f".into(),
        step: "@x".into(),
        result: None,
    })]);
    rig.restart();
    let has_signal = Command::HasStep { flow: "f".into(), step: "@x".into(), deleted: 0 };
    rig.pass(30 * 24 * HOUR - seconds(1));
    assert_eq!(rig.ask(ANN, has_signal), Some(Reply::Known(true)));
    rig.pass(seconds(1));
    rig.work_off();
    assert!(rig.store.0.borrow().flows.is_empty());
}

#[test]
fn while_many_jobs_expire_none_of_them_is_delivered_and_others_are() {
    let mut rig = Rig::new();
    let expires_at = Some(rig.now.after(seconds(5)));
    let expiring = (0..MANY)
        .map(|_| Write::Insert(rig.new_job(|spec| spec.expires_at = expires_at)))
        .collect_vec();
    rig.commit(expiring);
    let plain = rig.enqueue();
    let later = rig.enqueue_with(|spec| spec.expires_at = Some(Timestamp::LATEST));
    rig.work_off();
    rig.now = rig.now.after(seconds(5));
    assert_eq!(rig.take_all(ANN), [plain]);
    assert!(rig.work_off() <= MOST_JOBS_PER_COMMIT);
    assert_eq!((rig.count(Status::Cancelled), rig.take_all(ANN)), (MANY, vec![later]));
}

#[test]
fn a_mass_expiry_holds_back_no_job_of_another_queue() {
    let mut rig = Rig::new();
    let expiring = |rig: &Rig, queue: &str, span| {
        let at = rig.now.after(span);
        Write::Insert(rig.new_job(|spec| (spec.queue, spec.expires_at) = (queue.into(), Some(at))))
    };
    rig.commit((0..5000).map(|_| expiring(&rig, "mass", seconds(1))).collect());
    rig.commit(vec![expiring(&rig, "other", seconds(2)), expiring(&rig, "other", HOUR)]);
    rig.now = rig.now.after(seconds(3));
    assert_eq!(rig.take_all(ANN), [JobId(5002)]);
    assert_eq!(rig.status(JobId(5000)), Some(Status::Ready));
}
