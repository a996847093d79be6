//! A real server whose clock is stepped, or that is stalled.

use crate::samples::on_that_day;
use crate::support::Server;
use std::time::Duration;
use tempfile::TempDir;

#[tokio::test]
async fn a_step_of_the_clock_ends_no_lease_and_a_cron_comes_back_after_it() {
    let root = TempDir::new().unwrap();
    let (file, draft) = (root.path().join("step"), root.path().join("draft"));
    let step = |seconds: i64| {
        std::fs::write(&draft, seconds.to_string()).unwrap();
        std::fs::rename(&draft, &file).unwrap();
    };
    let mut command = on_that_day(root.path());
    command.env("STEP_FILE", &file);
    let server = Server::start_in(&root.path().join("data"), command, &[]).unwrap();
    let client = server.connect().await;
    client.enqueue(1).await;
    client.run("SELECT id FROM jobs FOR TAKE LEASE '10 min'").await;
    client
        .run("INSERT INTO crons (name, schedule, type) VALUES ('c', '* * * * * *', 'tick')")
        .await;
    let lease = "SELECT status, now() - taken_at BETWEEN '0' AND '1 min' FROM jobs WHERE id = 1";
    for (seconds, year) in [(366 * 86_400, "2028"), (0, "2027")] {
        step(seconds);
        client.eventually("SELECT extract(year FROM last_run_at) FROM crons", year).await;
        assert_eq!(client.run(lease).await, "in_flight|t");
    }
}

#[tokio::test]
async fn a_touch_that_was_sent_in_time_outlasts_a_stall_and_silence_does_not() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, timeout) VALUES ('touched', '2s'), ('silent', '2s')").await;
    let receipts = client.run("SELECT receipt FROM jobs LIMIT 2 FOR TAKE").await;
    server.signal("STOP");
    let touch = format!("SELECT touch('{}')", receipts.lines().next().unwrap());
    let (touched, ()) = tokio::join!(client.run(&touch), async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        server.signal("CONT");
    });
    assert_eq!(touched, "t");
    client.eventually("SELECT last_error FROM jobs WHERE type = 'silent'", "timed out").await;
}
