//! What beanstalkd itself cannot be compared with: SQL, restarts, limits and flags.
//! `tests/clients` has the comparison.

use crate::support::{Beanstalk, Server, jobwire, soon};
use itertools::Itertools;

const LISTEN: &str = "--beanstalkd-listen=127.0.0.1:0";

fn start(flags: &[&str]) -> Server {
    Server::start_with(&[&[LISTEN], flags].concat())
}

#[tokio::test]
async fn sql_sees_and_edits_what_was_put() {
    let server = start(&[]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    tube.put("7 0 60", r#"{"displayName": "Mail", "to":7}"#).await;
    tube.put("4294967295 1000 1", "abc").await;
    tube.send(b"put 0 0 5 2\r\n\xff\0\r\n").await.unwrap();
    assert_eq!(tube.reply().await, "INSERTED 3");
    assert_eq!(
        sql.run("SELECT type, payload, meta, priority, status, timeout FROM jobs ORDER BY id")
            .await,
        r#"Mail|{"displayName": "Mail", "to":7}|NULL|7|ready|00:01:00
message|"abc"|{"encoding": "text"}|2147483647|scheduled|00:00:01
message|"/wA="|{"encoding": "base64"}|0|ready|00:00:05"#
    );
    assert_eq!(sql.run(r#"SELECT id FROM jobs WHERE payload @> '{"to": 7}'"#).await, "1");
    sql.run(r#"UPDATE jobs SET payload = '"xyz"', priority = -1, status = 'ready' WHERE id = 2"#)
        .await;
    assert_eq!(tube.ask("reserve-with-timeout 0").await, "RESERVED 2 xyz");
    assert_eq!(sql.run("SELECT id FROM jobs WHERE id = 1 FOR TAKE").await, "1");
    assert_eq!(tube.stats("stats-job 1", "state reserves").await, "reserved 1");
    assert_eq!(tube.ask("delete 1").await, "NOT_FOUND");
}

#[tokio::test]
async fn a_worker_runs_what_sql_has_enqueued_and_shows_in_sql() {
    let server = start(&[]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    sql.run(r#"INSERT INTO jobs (queue, type, payload, priority) VALUES ('a', 't', '"hi"', -5)"#)
        .await;
    tube.ask("watch a").await;
    assert_eq!(tube.ask("reserve").await, r#"RESERVED 1 "hi""#);
    assert_eq!(tube.stats("stats-job 1", "pri ttr").await, "0 4294967295");
    assert_eq!(
        sql.run("SELECT application_name, channels, in_flight FROM workers").await,
        "beanstalkd|{jobs:a,jobs:default}|1"
    );
    assert_eq!(tube.ask("release 1 0 0").await, "RELEASED");
    assert_eq!(sql.run("SELECT priority FROM jobs").await, "-5");
    tube.ask("reserve").await;
    assert_eq!(tube.ask("delete 1").await, "DELETED");
    assert_eq!(sql.run("SELECT sum(taken), sum(completed) FROM job_history").await, "2|1");
    assert_eq!(tube.ask("peek 1").await, "NOT_FOUND");
    assert_eq!(sql.run("SELECT count(*) FROM audit_log").await, "0");
}

#[tokio::test]
async fn a_reservation_that_ends_costs_the_job_nothing() {
    let server = start(&[]);
    let (sql, mut slow) = (server.connect().await, server.beanstalk().await);
    slow.put("0 0 1", "a").await;
    sql.run("UPDATE jobs SET max_attempts = 1").await;
    for _ in 0..4 {
        assert_eq!(server.beanstalk().await.ask("reserve").await, "RESERVED 1 a");
    }
    slow.ask("reserve").await;
    sql.eventually("SELECT status, attempts, losses, deliveries FROM jobs", "ready|0|0|5").await;
    assert_eq!(slow.ask("delete 1").await, "DELETED");
    assert_eq!(sql.run("SELECT status FROM jobs").await, "completed");
    assert_eq!(sql.run("SELECT count(*) FROM job_errors").await, "0");
}

#[tokio::test]
async fn limits_pauses_and_cancellations_apply() {
    let server = start(&[]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    sql.run("INSERT INTO queues (name, max_in_flight) VALUES ('default', 1)").await;
    for body in ["a", "b", "c"] {
        tube.put("0 0 1000", body).await;
    }
    tube.ask("reserve").await;
    assert_eq!(tube.ask("reserve-with-timeout 0").await, "TIMED_OUT");
    assert_eq!(tube.ask("reserve-job 2").await, "NOT_FOUND");
    tube.ask("pause-tube default 1000").await;
    assert_eq!(tube.ask("reserve-job 2").await, "NOT_FOUND");
    sql.run("UPDATE jobs SET status = 'cancelled' WHERE id = 1; UPDATE queues SET paused = true")
        .await;
    assert_eq!(tube.ask("delete 1").await, "NOT_FOUND");
    assert_eq!(tube.ask("pause-tube default 0").await, "PAUSED");
    assert_eq!(tube.ask("reserve-with-timeout 0").await, "TIMED_OUT");
    sql.run("UPDATE queues SET paused = false").await;
    assert_eq!(tube.ask("reserve").await, "RESERVED 2 b");
    assert_eq!(sql.run("SELECT max_in_flight FROM queues").await, "1");
}

#[tokio::test]
async fn a_pause_lasts_while_sql_listens_and_leaves_no_row_behind() {
    let server = start(&[]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    sql.run(r#"LISTEN "jobs:a""#).await;
    for command in ["pause-tube default 1", "use a", "pause-tube a 1000", "use default", "use a"] {
        tube.ask(command).await;
    }
    assert_eq!(tube.stats("stats-tube a", "pause").await, "1000");
    tube.await_stats("stats-tube default", "pause", "0").await;
    tube.ask("pause-tube a 2000").await;
    assert_eq!(sql.run("SELECT name FROM queues").await, "a");
}

#[tokio::test]
async fn a_worker_is_not_warned_of_a_deadline_that_sql_has_put_off() {
    let server = start(&[]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    tube.put("0 0 5", "a").await;
    tube.ask("reserve").await;
    sql.run("UPDATE jobs SET timeout = '1 h'").await;
    assert_eq!(tube.ask("reserve-with-timeout 5").await, "TIMED_OUT");
}

#[tokio::test]
async fn a_kick_passes_over_a_job_whose_key_is_held_and_is_audited() {
    let server = start(&[]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    sql.run(
        "INSERT INTO jobs (type, unique_key) VALUES ('t', 'k'), ('t', 'free'), ('t', NULL);
         UPDATE jobs SET status = 'dead'",
    )
    .await;
    sql.run("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k')").await;
    assert_eq!(tube.ask("kick 1").await, "KICKED 1");
    assert_eq!(tube.ask("kick 9").await, "KICKED 1");
    assert_eq!(tube.ask("kick-job 1").await, "NOT_FOUND");
    assert_eq!(tube.ask("reserve-job 1").await, "NOT_FOUND");
    assert_eq!(tube.ask("delete 1").await, "DELETED");
    assert_eq!(sql.run("SELECT id FROM jobs WHERE status = 'ready' ORDER BY id").await, "2\n3\n4");
    let audit = "SELECT statement, rows FROM audit_log WHERE user_name = 'beanstalkd'";
    assert_eq!(sql.run(audit).await, "use default; kick 1|1\nuse default; kick 9|1\ndelete $1|1");
}

#[tokio::test]
async fn a_queue_whose_name_no_tube_can_have_is_hidden() {
    let server = start(&[]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    sql.run("INSERT INTO jobs (queue, type) VALUES (E'a\\n- b: c', 't')").await;
    assert_eq!(tube.ask("list-tubes").await, "OK ---\n- default\n");
    for verb in ["peek", "stats-job", "reserve-job", "delete"] {
        assert_eq!(tube.ask(&format!("{verb} 1")).await, "NOT_FOUND");
    }
}

#[tokio::test]
async fn jobs_that_keep_their_places_are_still_sorted_and_aged_by_their_columns() {
    let server = start(&["--beanstalkd-sync=off"]);
    let (sql, mut tube) = (server.connect().await, server.beanstalk().await);
    // More than an index gives a query at once.
    let put = |n: u32| format!("put {} {} 9 1\r\nx\r\n", [5, u32::MAX - n][n as usize % 2], n % 3);
    tube.send((0..5000).map(put).join("").as_bytes()).await.unwrap();
    for _ in 0..5000 {
        tube.reply().await;
    }
    tube.await_stats("stats", "current-jobs-ready current-jobs-urgent", "5000 2500").await;
    let sorted = |key| {
        format!("SELECT id FROM jobs WHERE status = 'ready' ORDER BY {key}, run_at, id LIMIT 3000")
    };
    assert_eq!(sql.run(&sorted("priority")).await, sql.run(&sorted("priority + 0")).await);
    sql.run("DELETE FROM jobs WHERE run_at = created_at").await;
    assert_eq!(
        sql.run("SELECT oldest_ready_at FROM queue_stats").await,
        sql.run("SELECT min(run_at) FROM jobs").await
    );
    assert_eq!(tube.ask("reserve").await, "RESERVED 3 x");
    sql.run("DELETE FROM jobs WHERE priority = 5").await;
    assert_eq!(tube.ask("peek-ready").await, "FOUND 5000 x");
}

#[tokio::test]
async fn counts_priorities_and_the_order_of_burial_outlive_a_crash() {
    let mut server = start(&[]);
    let mut tube = server.beanstalk().await;
    for body in ["a", "b", "c", "d"] {
        tube.put("1 0 1000", body).await;
        tube.ask("reserve").await;
    }
    tube.send(b"bury 3 3000000000\r\nbury 1 9\r\nrelease 2 8 1000\r\n").await.unwrap();
    for expected in ["BURIED", "BURIED", "RELEASED"] {
        assert_eq!(tube.reply().await, expected);
    }
    server.crash_and_restart();
    let mut tube = server.beanstalk().await;
    assert_eq!(tube.ask("peek-buried").await, "FOUND 3 c");
    let keys = "state pri delay releases buries";
    assert_eq!(tube.stats("stats-job 3", keys).await, "buried 3000000000 0 0 1");
    assert_eq!(tube.stats("stats-job 2", keys).await, "delayed 8 1000 1 0");
    assert_eq!(tube.ask("reserve").await, "RESERVED 4 d");
}

#[tokio::test]
async fn clients_reach_one_database_whatever_users_there_are() {
    let server = Server::start_with_admin(&[LISTEN, "--beanstalkd-database=shop"]);
    assert!(server.beanstalk().await.try_ask("stats").await.is_err());
    server.logs(r#"there is no database "shop""#).await;
    let admin = server.connect_as("jobwire", "secret").await;
    admin.run("CREATE DATABASE shop").await;
    admin.run("INSERT INTO jobs (type) VALUES ('of the default database')").await;
    let mut tube = server.beanstalk().await;
    let id = tube.put("0 0 9", "a").await;
    admin.run("CREATE USER beanstalkd").await;
    assert_eq!(tube.ask("reserve").await, format!("RESERVED {id} a"));
    assert_eq!(tube.ask("reserve-with-timeout 0").await, "TIMED_OUT");
    assert_eq!(admin.run("SELECT count(*) FROM jobs").await, "1");
}

#[test]
fn a_port_with_no_login_is_not_opened_to_the_network_unasked() {
    let refusal = |flags: &[&str]| {
        let directory = tempfile::tempdir().unwrap();
        Server::start_in(directory.path(), jobwire(), flags).err().unwrap()
    };
    assert!(refusal(&["--beanstalkd-listen=0.0.0.0:0"]).contains("has no login"));
    assert!(refusal(&[LISTEN, "--beanstalkd-tls"]).contains("needs --tls-cert"));
    assert!(refusal(&[LISTEN, "--read-only"]).contains("cannot go with"));
    assert!(start(&[]).beanstalkd_address().ip().is_loopback());
}

#[tokio::test]
async fn the_largest_body_can_be_raised_and_a_signal_drains() {
    let server = start(&["--beanstalkd-max-job-size=8MiB"]);
    let (mut tube, body) = (server.beanstalk().await, "\u{1}".repeat(8 << 20));
    let id = tube.put("0 0 1000", &body).await;
    assert_eq!(tube.ask(&format!("put 0 0 9 {}\r\n{body}x", body.len() + 1)).await, "JOB_TOO_BIG");
    server.signal("USR1");
    tube.await_stats("stats", "draining max-job-size", "true 8388608").await;
    assert_eq!(tube.ask("put 0 0 9 1\r\nx").await, "DRAINING");
    assert!(tube.ask("reserve").await == format!("RESERVED {id} {body}"));
}

#[tokio::test]
async fn clients_that_stall_share_a_bounded_memory() {
    const BODY_BYTES: usize = 4 << 20;
    let server = start(&["--memory=64MiB", "--beanstalkd-max-job-size=4MiB"]);
    let mut healthy = server.beanstalk().await;
    healthy.put("0 0 1000", &"x".repeat(60_000)).await;
    let mut stalled = Vec::<Beanstalk>::new();
    let half_sent = format!("put 0 0 9 {BODY_BYTES}\r\n{}", "x".repeat(BODY_BYTES - 1));
    for input in [half_sent, "peek 1\r\n".repeat(2000)] {
        for _ in 0..100 {
            stalled.push(server.beanstalk().await);
            soon(stalled.last_mut().unwrap().send(input.as_bytes())).await.unwrap();
        }
    }
    let mut refused = 0;
    for client in &mut stalled[..100] {
        refused += usize::from(client.ask("x").await == "OUT_OF_MEMORY");
        assert_eq!(client.ask("list-tube-used").await, "USING default");
    }
    assert!(refused > 90, "{refused}");
    assert_eq!(healthy.ask("delete 1").await, "DELETED");
    // The bodies alone are 400 MiB, and the replies far more.
    assert!(server.memory_bytes("VmHWM") < 200 << 20, "{}", server.memory_bytes("VmHWM"));
}
