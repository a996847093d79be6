use super::*;
use crate::queue::policy::{Cron, Schedule};

fn time(text: &str) -> Timestamp {
    Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_microsecond())
}

fn with_cron(now: &str, fields: &str, zone: &str, unique_key: Option<&str>) -> Rig {
    let mut rig = Rig::start(MemoryStore::default(), Epoch(1), time(now), HOUR);
    let schedule = Schedule { fields: fields.into(), time_zone: zone.into() };
    rig.set_policy(Policy::Cron(Arc::new(Cron {
        name: "c".into(),
        next_run_at: Some(schedule.next_after(rig.now).unwrap()),
        last_run_at: None,
        schedule,
        queue: "default".into(),
        kind: "t".into(),
        payload: "{}".into(),
        priority: 0,
        strand: None,
        unique_key: unique_key.map(Into::into),
        timeout: None,
        max_attempts: 1,
        meta: None,
        expires_after: None,
    })));
    rig
}

/// Completes the jobs of the next minutes, and gives the day and time of each tick, in UTC.
fn ticks(rig: &mut Rig, minutes: u32) -> String {
    let mut times = Vec::new();
    for _ in 0..minutes {
        rig.pass(seconds(60));
        for job in rig.take_with(ANN, |take| take.limit = 100).unwrap() {
            let tick = jiff::Timestamp::from_microsecond(job.progress.run_at.0).unwrap();
            times.push(tick.to_string()[8..16].to_owned());
            rig.settle(job.receipt().unwrap(), ACK);
        }
        rig.seal();
    }
    times.join(" ")
}

#[test]
fn a_time_that_summer_time_skips_runs_once_after_the_gap() {
    // In Paris, 02:00 became 03:00 on the 29th, at 01:00 UTC.
    for fields in ["30 2 * * *", "15,45 2 * * *"] {
        let mut rig = with_cron("2026-03-28T12:00Z", fields, "Europe/Paris", None);
        assert_eq!(ticks(&mut rig, 24 * 60), "29T01:00", "{fields}");
    }
    let mut rig = with_cron("2026-03-28T00:00Z", "30 2 * * *", "Europe/Paris", None);
    assert_eq!(ticks(&mut rig, 72 * 60), "28T01:30 29T01:00 30T00:30");
}

#[test]
fn a_time_that_winter_time_repeats_runs_once() {
    // In Paris, 03:00 became 02:00 on the 25th, at 01:00 UTC.
    let mut rig = with_cron("2026-10-24T00:00Z", "30 2 * * *", "Europe/Paris", None);
    assert_eq!(ticks(&mut rig, 24 * 60 + 70), "24T00:30 25T00:30");
    rig.restart();
    assert_eq!(ticks(&mut rig, 30 * 60), "26T01:30");
}

#[test]
fn what_runs_every_hour_keeps_its_pace_through_both_changes() {
    let (changes, forms) = (
        [("2026-03-29T00:00Z", 29), ("2026-10-25T00:00Z", 25)],
        ["*/30 * * * *", "0,30 0-23 * * *", "0 0,30 */1 * * ?"],
    );
    for ((start, day), fields) in itertools::iproduct!(changes, forms) {
        let mut rig = with_cron(start, fields, "Europe/Paris", None);
        let expected =
            ["00:30", "01:00", "01:30", "02:00", "02:30"].map(|time| format!("{day}T{time}"));
        assert_eq!(ticks(&mut rig, 150), expected.join(" "));
    }
}

#[test]
fn a_clock_that_jumps_forward_or_a_server_that_was_down_catches_up_once() {
    for restarts in [false, true] {
        let mut rig = with_cron("2026-01-01T00:00Z", "0 * * * *", "UTC", None);
        rig.now = time("2026-01-09T07:30Z");
        if restarts {
            rig.restart();
        }
        assert_eq!(ticks(&mut rig, 60), "01T01:00 09T08:00");
    }
}

#[test]
fn a_clock_that_jumps_back_a_little_repeats_no_tick() {
    let mut rig = with_cron("2026-01-01T00:00Z", "0 * * * *", "UTC", None);
    assert_eq!(ticks(&mut rig, 130), "01T01:00 01T02:00");
    rig.step_clock(-40 * 60);
    assert_eq!(ticks(&mut rig, 100), "01T03:00");
}

#[test]
fn a_cron_comes_back_when_a_wrong_clock_is_corrected() {
    for restarts in [false, true] {
        let mut rig = with_cron("2026-01-01T00:00Z", "0 * * * *", "UTC", None);
        rig.step_clock(365 * 86_400);
        assert_eq!(ticks(&mut rig, 10), "01T01:00");
        if restarts {
            rig.now = time("2026-01-01T00:10Z");
            rig.restart();
        } else {
            rig.step_clock(-365 * 86_400);
        }
        assert_eq!(ticks(&mut rig, 120), "01T01:00 01T02:00");
    }
}

#[test]
fn a_crash_keeps_both_the_job_and_the_tick_or_neither() {
    for commits in 0..=2 {
        let mut rig = with_cron("2026-01-01T00:00Z", "0 * * * *", "UTC", None);
        rig.restart();
        rig.pass(HOUR);
        let batches: Vec<_> = (0..commits).map(|_| rig.seal()).collect();
        assert!(batches.first().is_none_or(|batch| batch.sync));
        rig = Rig::start(rig.store.clone(), Epoch(9), rig.now, HOUR);
        assert_eq!(ticks(&mut rig, 5), "01T01:00");
    }
}

#[test]
fn a_tick_is_skipped_while_its_key_is_held_and_waits_while_it_is_reserved() {
    let mut rig = with_cron("2026-01-01T00:00Z", "0 * * * *", "UTC", Some("k"));
    rig.pass(HOUR);
    let running = rig.hold(BOB);
    assert_eq!(ticks(&mut rig, 90), "");
    rig.settle(running, ACK);
    let keys = vec![crate::queue::job::UniqueKey { queue: "default".into(), key: "k".into() }];
    rig.ask(BOB, Command::ReserveKeys(Reservation { jobs: Vec::new(), keys, skips_held: false }));
    assert_eq!(ticks(&mut rig, 40), "");
    rig.ask(BOB, Command::ReleaseKeys(0));
    assert_eq!(ticks(&mut rig, 1), "01T03:00");
}
