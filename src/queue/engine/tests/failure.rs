use super::*;

#[test]
fn a_retry_waits_for_base_plus_power_plus_jitter() {
    let mut rig = Rig::new();
    let id = rig.enqueue();
    for attempts in 1..=5_u64 {
        let receipt = rig.hold(ANN);
        rig.settle(receipt, FAIL);
        let row = rig.row(id).unwrap();
        let (wait, least) = (row.job.progress.run_at.since(rig.now), seconds(15 + attempts.pow(4)));
        assert!(wait > least && wait < least + seconds(30 * attempts), "{wait:?} after {attempts}");
        assert_eq!(row.status, Status::Retrying);
        rig.pass(wait);
    }
}

#[test]
fn the_failure_that_reaches_max_attempts_is_the_last() {
    let mut rig = Rig::new();
    let id = rig.enqueue_with(|spec| spec.max_attempts = 2);
    for error in ["first", "second"] {
        let receipt = rig.hold(ANN);
        rig.settle(
            receipt,
            Settlement::Fail {
                error: Some(error.into()),
                backtrace: None,
                retry_at: Some(rig.now),
            },
        );
    }
    assert_eq!(rig.standing(id), (Status::Dead, 2, 0));
    rig.restart();
    let errors: Vec<_> = rig
        .store
        .0
        .borrow()
        .errors
        .iter()
        .map(|row| (row.attempt, row.error.clone().unwrap()))
        .collect();
    assert_eq!(errors, [(1, "first".into()), (2, "second".into())]);
}

#[test]
fn an_enormous_backoff_is_merely_long() {
    let mut rig = Rig::new();
    let id = rig.enqueue_with(|spec| spec.backoff.exponent = 1e300);
    for _ in 0..2 {
        rig.pass(HOUR);
        let receipt = rig.hold(ANN);
        rig.settle(receipt, FAIL);
    }
    assert_eq!(rig.row(id).unwrap().job.progress.run_at, Timestamp::LATEST);
}

#[test]
fn the_first_loss_keeps_the_place_and_the_second_is_a_failure() {
    let mut rig = Rig::new();
    let (id, neighbour) = (rig.enqueue(), rig.enqueue());
    for expected in [(Status::Ready, 0, 1), (Status::Retrying, 1, 2)] {
        rig.pass(seconds(1));
        rig.connect(ANN, |_| {});
        assert_eq!(rig.hold(ANN).id, id);
        rig.ask(ANN, Command::Disconnect);
        assert_eq!(rig.standing(id), expected);
    }
    assert_eq!(rig.take_all(BOB), [neighbour]);
}

#[test]
fn a_released_job_goes_behind_those_waiting_with_nothing_counted() {
    let mut rig = Rig::new();
    let (id, neighbour) = (rig.enqueue(), rig.enqueue());
    let receipt = rig.hold(ANN);
    rig.pass(seconds(1));
    rig.settle(receipt, Settlement::Release { delay: Duration::ZERO });
    assert_eq!(rig.standing(id), (Status::Ready, 0, 0));
    assert_eq!(rig.take_all(ANN), [neighbour, id]);
}

#[test]
fn a_lease_outlives_its_connection_and_is_lost_when_it_runs_out() {
    let mut rig = Rig::new();
    let id = rig.enqueue();
    rig.connect(ANN, |_| {});
    rig.take(ANN, Tenure::Leased(seconds(60)));
    rig.ask(ANN, Command::Disconnect);
    rig.pass(seconds(59));
    assert_eq!(rig.standing(id), (Status::InFlight, 0, 0));
    rig.pass(seconds(1));
    assert_eq!(rig.standing(id), (Status::Ready, 0, 1));
}

#[test]
fn a_touch_restarts_the_timeout_and_saves_progress() {
    let mut rig = Rig::new();
    let id = rig.enqueue_with(|spec| spec.timeout = Some(interval(10)));
    let receipt = rig.take(ANN, Tenure::Leased(seconds(12)));
    for checkpoint in [Some("7".into()), None] {
        rig.pass(seconds(9));
        assert!(rig.settle(receipt, Settlement::Touch { checkpoint }));
    }
    rig.pass(seconds(10));
    assert_eq!(rig.standing(id), (Status::Retrying, 1, 0));
    assert_eq!(rig.row(id).unwrap().job.progress.checkpoint, Some(Blob::Inline("7".into())));
}

#[test]
fn after_a_timeout_only_a_late_ack_counts() {
    let mut rig = Rig::new();
    let id = rig.enqueue_with(|spec| spec.timeout = Some(interval(1)));
    let receipt = rig.hold(ANN);
    rig.pass(seconds(1));
    assert!(!rig.settle(receipt, FAIL));
    assert!(rig.settle(receipt, ACK));
    assert_eq!(rig.status(id), Some(Status::Completed));
}

#[test]
fn a_late_ack_completes_a_job_that_its_timeout_killed_but_not_one_that_was_stopped() {
    let mut rig = Rig::new();
    let receipts = [1, 2].map(|max_attempts| {
        rig.enqueue_with(|spec| {
            (spec.timeout, spec.max_attempts) = (Some(interval(1)), max_attempts)
        });
        rig.hold(ANN)
    });
    rig.pass(seconds(1));
    rig.set_status(receipts[1].id, Status::Dead);
    assert_eq!(receipts.map(|receipt| rig.status(receipt.id)), [Some(Status::Dead); 2]);
    assert_eq!(receipts.map(|receipt| rig.settle(receipt, ACK)), [true, false]);
}

#[test]
fn late_ack_after_redelivery_changes_nothing() {
    let mut rig = Rig::new();
    let id = rig.enqueue();
    let late = rig.take(ANN, Tenure::Leased(seconds(1)));
    rig.pass(seconds(1));
    let current = rig.hold(BOB);
    assert!(!rig.settle(late, ACK));
    rig.settle(current, Settlement::Release { delay: Duration::ZERO });
    assert!(!rig.settle(late, ACK));
    assert_eq!(rig.status(id), Some(Status::Ready));
}

#[test]
fn revival_resets_the_counts_and_keeps_the_errors() {
    let mut rig = Rig::new();
    let id = rig.enqueue();
    for _ in 0..2 {
        let receipt = rig.hold(ANN);
        rig.settle(receipt, Settlement::Bury { error: None, backtrace: None });
        assert_eq!(rig.standing(id), (Status::Dead, 1, 0));
        rig.set_status(id, Status::Ready);
    }
    rig.restart();
    let keys: Vec<_> =
        rig.store.0.borrow().errors.iter().map(|row| (row.sequence, row.attempt)).collect();
    assert_eq!(keys, [(0, 1), (1, 1)]);
}
