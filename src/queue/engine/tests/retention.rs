use super::*;

#[test]
fn completed_and_cancelled_jobs_expire_and_others_stay() {
    let mut rig = Rig::new();
    let ids = [(); 4].map(|()| rig.enqueue());
    let receipt = rig.hold(ANN);
    rig.settle(receipt, ACK);
    rig.set_status(ids[1], Status::Cancelled);
    rig.set_status(ids[2], Status::Dead);
    rig.pass(HOUR - seconds(1));
    rig.restart();
    assert_eq!(ids.map(|id| rig.status(id).is_some()), [true; 4]);
    rig.pass(seconds(2));
    assert_eq!(ids.map(|id| rig.status(id)), [None, None, Some(Status::Dead), Some(Status::Ready)]);
}

#[test]
fn with_no_retention_an_ack_deletes() {
    let mut rig = Rig::start(MemoryStore::default(), Epoch(1), Timestamp(0), Duration::ZERO);
    let id = rig.enqueue();
    let receipt = rig.hold(ANN);
    assert!(rig.settle(receipt, ACK));
    assert_eq!(rig.status(id), None);
}

#[test]
fn many_jobs_expire_over_several_ticks_and_leave_nothing() {
    let mut rig = Rig::new();
    rig.commit(vec![Write::Insert(rig.new_job(|_| {})); 1700]);
    let jobs = rig.take_with(ANN, |take| take.limit = 1700).unwrap();
    rig.commit(jobs.iter().map(|job| Write::Settle(job.receipt().unwrap(), ACK)).collect());
    rig.restart();
    rig.now = rig.now.after(2 * HOUR);
    rig.engine.tick(rig.now).unwrap();
    assert_eq!(jobs.iter().filter(|job| rig.row(job.id).is_none()).count(), 500);
    rig.pass(Duration::ZERO);
    rig.restart();
    let contents = rig.store.0.borrow();
    assert_eq!((contents.jobs.len(), contents.tallies.len(), rig.engine.next_tick()), (0, 0, None));
}

#[test]
fn a_job_that_finishes_after_the_clock_went_back_still_expires() {
    let mut rig = Rig::new();
    let [early, late] = [(); 2].map(|()| rig.enqueue());
    rig.set_status(late, Status::Cancelled);
    rig.restart();
    rig.now.0 -= 600_000_000;
    rig.set_status(early, Status::Cancelled);
    rig.pass(HOUR + seconds(1));
    assert_eq!([early, late].map(|id| rig.status(id)), [None, Some(Status::Cancelled)]);
}
