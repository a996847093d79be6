//! What the model leaves out: slow commits, a clock that is set back, and waits for keys.

use super::*;
use crate::queue::job::UniqueKey;
use crate::queue::policy::{Limits, QueueSettings};

fn limit_to_one(rig: &mut Rig, period_seconds: i64) {
    let limits =
        Limits { max_in_flight: None, rate_limit: Some(1), rate_period: interval(period_seconds) };
    rig.set_policy(Policy::Queue(Arc::new(QueueSettings {
        limits,
        ..QueueSettings::new("default".into())
    })));
}

/// One of its two jobs has been taken, and the take is not committed.
fn after_one_take(period_seconds: i64) -> Rig {
    let mut rig = Rig::new();
    limit_to_one(&mut rig, period_seconds);
    rig.enqueue();
    rig.enqueue();
    assert_eq!(rig.take_all(ANN).len(), 1);
    rig
}

fn seconds_until_next(rig: &mut Rig) -> Option<u32> {
    (0..100).find(|&waited| {
        rig.pass(seconds(u64::from(waited > 0)));
        rig.seal();
        rig.seal();
        !rig.take_all(ANN).is_empty()
    })
}

#[test]
fn a_period_starts_when_a_slow_commit_lets_the_job_out() {
    let mut rig = after_one_take(5);
    rig.seal();
    rig.pass(seconds(60));
    assert_eq!(seconds_until_next(&mut rig), Some(5));
}

#[test]
fn a_shorter_period_is_in_force_at_once() {
    let mut rig = after_one_take(30 * 86_400);
    limit_to_one(&mut rig, 5);
    assert_eq!(seconds_until_next(&mut rig), Some(5));
}

#[test]
fn a_clock_that_is_set_back_costs_one_period_at_most() {
    for restarts in [false, true] {
        let mut rig = after_one_take(5);
        rig.seal();
        rig.seal();
        rig.step_clock(-1_000_000);
        rig.set_status(JobId(2), Status::Ready);
        if restarts {
            rig.restart();
        }
        assert_eq!(seconds_until_next(&mut rig), Some(5));
    }
}

#[test]
fn one_who_wants_several_keys_is_not_overtaken_for_ever() {
    let mut rig = Rig::new();
    let mut reserve = |client, keys: &[&str]| {
        rig.ask(ClientId(client), Command::ReleaseKeys(0));
        let keys =
            keys.iter().map(|&key| UniqueKey { queue: "q".into(), key: key.into() }).collect();
        rig.ask(
            ClientId(client),
            Command::ReserveKeys(Reservation { jobs: Vec::new(), keys, skips_held: false }),
        )
        .is_some()
    };
    assert!(reserve(1, &["a"]) && reserve(2, &["b"]) && !reserve(3, &["b", "a"]));
    assert!(!reserve(1, &["a"]) && !reserve(2, &["b"]));
    assert!(matches!(
        rig.events()[..],
        [(ClientId(3), Event::Answered(Reply::Reserved { reserved: 2, .. }))]
    ));
}
