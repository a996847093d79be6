use crate::support::{Server, signal};
use itertools::Itertools;
use std::path::Path;
use std::process::{Command, Stdio};

fn example(name: &str, server: &Server) -> Command {
    let path = Path::new(env!("CARGO_BIN_EXE_jobwire")).with_file_name("examples").join(name);
    assert!(path.exists(), "run a plain `cargo test`, which builds the examples");
    let mut command = Command::new(path);
    command.env("JOBWIRE_URL", server.url()).stdout(Stdio::piped());
    command
}

#[tokio::test]
async fn the_worker_runs_what_the_producer_enqueues_and_stops_cleanly() {
    let server = Server::start();
    let produced = example("producer", &server).arg("3").output().unwrap();
    assert_eq!(
        (produced.status.success(), &produced.stdout[..]),
        (true, &b"enqueued 3 jobs\n"[..])
    );
    let client = server.connect().await;
    client
        .run("INSERT INTO jobs (queue, type, backoff_base) VALUES ('emails', 'email', '1h')")
        .await;

    let worker = example("worker", &server).spawn().unwrap();
    let outcome = "SELECT status, last_error, count(*) FROM jobs GROUP BY 1, 2 ORDER BY 1";
    client.eventually(outcome, "completed|NULL|3\nretrying|the job has no address|1").await;
    signal(&worker, "TERM");
    let worked = worker.wait_with_output().unwrap();
    assert!(worked.status.success());
    let printed = String::from_utf8(worked.stdout).unwrap();
    itertools::assert_equal(
        printed.lines().sorted(),
        (1..=3).map(|n| format!("sent to user{n}@example.com")),
    );
}

#[tokio::test]
async fn jobs_that_yield_let_all_the_instant_ones_go_first() {
    let server = Server::start();
    assert!(example("yielding", &server).arg("0.3").output().unwrap().status.success());
    let client = server.connect().await;
    let outcome = "SELECT type, status, stage, checkpoint, attempts + losses, count(*) FROM jobs GROUP BY 1, 2, 3, 4, 5 ORDER BY 1";
    assert_eq!(
        client.run(outcome).await,
        "instant|completed|0|NULL|0|100\nslow|completed|1|{\"ordered\": true}|0|100"
    );
    let order =
        "SELECT max(taken_at) FILTER (WHERE stage = 0) <= min(taken_at) FILTER (WHERE stage = 1),
        bool_and(taken_at >= created_at + stage * interval '0.3s') FROM jobs";
    assert_eq!(client.run(order).await, "t|t");
}
