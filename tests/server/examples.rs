use crate::support::{Server, signal};
use std::path::Path;
use std::process::{Command, Stdio};

fn example(name: &str, server: &Server) -> Command {
    let path = Path::new(env!("CARGO_BIN_EXE_jobwire")).with_file_name("examples").join(name);
    assert!(path.exists(), "run a plain `cargo test`, which builds the examples");
    let mut command = Command::new(path);
    command.env("JOBWIRE_URL", server.url()).stdout(Stdio::piped());
    command
}

async fn produce_and_work(driver: &str) {
    let server = Server::start();
    let produced = example(&format!("{driver}_producer"), &server).output().unwrap();
    assert_eq!((produced.status.success(), &produced.stdout[..]), (true, &b"enqueued job 1\n"[..]));

    let worker = example(&format!("{driver}_worker"), &server).spawn().unwrap();
    let client = server.connect().await;
    let outcome = "SELECT status, last_error FROM jobs WHERE type = 'welcome'";
    client
        .eventually(outcome, "completed|NULL\ncompleted|NULL\nretrying|the job has no address")
        .await;
    signal(&worker, "INT");
    let worked = worker.wait_with_output().unwrap();
    assert!(worked.status.success());
    assert_eq!(
        String::from_utf8(worked.stdout).unwrap(),
        "sent to ada@example.com\nsent to bo@example.com\n"
    );
}

#[tokio::test]
async fn the_tokio_postgres_examples_move_jobs() {
    produce_and_work("tokio_postgres").await;
}

#[tokio::test]
async fn the_sqlx_examples_move_jobs() {
    produce_and_work("sqlx").await;
}
