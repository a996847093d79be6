//! A step of the clock ends and stretches nothing.

use super::*;
use crate::queue::job::Backoff;

const STEPS: [i64; 4] = [3600, -3600, 365 * 86_400, -365 * 86_400];

/// Steps the clock 4 s into a span of 10 s, and gives how long the job then keeps its status.
fn seconds_left(rig: &mut Rig, id: JobId, step: i64) -> usize {
    let status = rig.status(id);
    rig.pass(seconds(4));
    rig.step_clock(step);
    let lasts = |_: &u32| {
        let is_same = rig.status(id) == status;
        rig.pass(seconds(1));
        is_same
    };
    (0..100).take_while(lasts).count()
}

#[test]
fn a_lease_and_a_timeout_keep_their_length() {
    for step in STEPS {
        let mut rig = Rig::new();
        let id = rig.enqueue();
        rig.take(ANN, Tenure::Leased(seconds(10)));
        assert_eq!(seconds_left(&mut rig, id, step), 6);
        assert_eq!(rig.status(id), Some(Status::Ready));

        let mut rig = Rig::new();
        let id = rig.enqueue_with(|spec| spec.timeout = Some(interval(10)));
        rig.hold(ANN);
        assert_eq!(seconds_left(&mut rig, id, step), 6);
    }
}

#[test]
fn a_backoff_and_a_delay_keep_their_length() {
    let release = Settlement::Release { delay: seconds(10) };
    let pause = Settlement::Yield { checkpoint: None, after: None, delay: seconds(10) };
    for (step, how) in itertools::iproduct!(STEPS, [FAIL, release, pause]) {
        let mut rig = Rig::new();
        let backoff = Backoff { base: interval(9), exponent: 1.0, jitter: interval(0) };
        let id = rig.enqueue_with(|spec| spec.backoff = backoff);
        let receipt = rig.hold(ANN);
        rig.settle(receipt, how);
        rig.restart();
        assert_eq!(seconds_left(&mut rig, id, step), 6);
    }
}

#[test]
fn a_time_of_day_that_a_user_named_stays() {
    let mut rig = Rig::new();
    let run_at = rig.now.after(seconds(10));
    let id = rig.insert(NewJob { run_at, ..rig.new_job(|_| {}) });
    assert_eq!(seconds_left(&mut rig, id, -20), 26);
}

#[test]
fn what_was_stored_under_a_clock_that_was_ahead_is_not_held_up() {
    let mut rig = Rig::new();
    let (leased, ready) = (rig.enqueue(), rig.enqueue());
    rig.take(ANN, Tenure::Leased(seconds(10)));
    rig.now.0 -= 86_400_000_000;
    rig.restart();
    assert_eq!(rig.status(ready), Some(Status::Ready));
    rig.pass(seconds(10));
    assert_eq!(rig.status(leased), Some(Status::Ready));
}
