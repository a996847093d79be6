//! Crons on the real clock. The engine's own tests move one through DST and jumps.

use crate::support::Server;

#[tokio::test]
async fn each_tick_enqueues_once_through_crashes() {
    let mut server = Server::start();
    let cron = "INSERT INTO crons (name, schedule, queue, type, payload, priority, strand, timeout, max_attempts)
        VALUES ('c', '* * * * * *', 'q', 't', '[1]', 2, 's', '1 min', 3)";
    server.connect().await.run(cron).await;
    for count in 1..=3 {
        server
            .connect()
            .await
            .eventually(&format!("SELECT count(*) >= {count} FROM jobs"), "t")
            .await;
        server.crash_and_restart();
    }
    let client = server.connect().await;
    let ticks = "SELECT count(*) = count(DISTINCT run_at), bool_and(run_at = date_trunc('second', run_at)),
        max(created_at) = (SELECT last_run_at FROM crons), max(run_at) < (SELECT next_run_at FROM crons) FROM jobs";
    assert_eq!(client.run(ticks).await, "t|t|t|t");
    let jobs =
        "SELECT DISTINCT queue, type, payload, priority, strand, timeout, max_attempts FROM jobs";
    assert_eq!(client.run(jobs).await, "q|t|[1]|2|s|00:01:00|3");
}

#[tokio::test]
async fn the_next_run_follows_the_schedule_the_zone_and_a_pause() {
    let server = Server::start();
    let client = server.connect().await;
    let next = "RETURNING to_char(next_run_at, 'MM-DD HH24:MI')";
    for (sql, expected) in [
        (
            "INSERT INTO crons (name, type, schedule) VALUES ('c', 't', '30 9 29 FEB *')",
            "02-29 09:30",
        ),
        ("UPDATE crons SET time_zone = 'Asia/Kolkata'", "02-29 04:00"),
        ("UPDATE crons SET paused = true", "NULL"),
        ("UPDATE crons SET paused = false, schedule = '0 30 10 29 2 *'", "02-29 05:00"),
    ] {
        assert_eq!(client.run(&format!("{sql} {next}")).await, expected);
    }
}

#[tokio::test]
async fn a_tick_neither_fails_an_open_edit_nor_runs_again_after_it() {
    let server = Server::start();
    let (client, editor) = (server.connect().await, server.connect().await);
    client.run("INSERT INTO crons (name, type, schedule, next_run_at) VALUES ('c', 't', '0 0 29 2 *', now() + '300ms')").await;
    editor.run("BEGIN; UPDATE crons SET type = 'edited'").await;
    client.eventually("SELECT type FROM jobs", "t").await;
    editor.run("COMMIT").await;
    let times = "SELECT last_run_at IS NOT NULL, to_char(next_run_at, 'MM-DD') FROM crons";
    assert_eq!(
        [client.run(times).await, client.run("SELECT type FROM jobs").await],
        ["t|02-29", "t"]
    );
    client.run("UPDATE crons SET next_run_at = now()").await;
    client.eventually("SELECT type FROM jobs", "t\nedited").await;
}

#[tokio::test]
async fn a_zone_that_the_host_lacks_comes_from_the_binary() {
    let zones = tempfile::TempDir::new().unwrap();
    std::fs::copy("/usr/share/zoneinfo/UTC", zones.path().join("UTC")).unwrap();
    let mut command = crate::support::jobwire();
    command.env("TZDIR", zones.path());
    let server = Server::start_from(command, &[]);
    let insert = "INSERT INTO crons (name, type, schedule, time_zone) \
                  VALUES ('c', 't', '0 9 * * *', 'Asia/Kolkata') RETURNING next_run_at::time";
    assert_eq!(server.connect().await.run(insert).await, "03:30:00");
}
