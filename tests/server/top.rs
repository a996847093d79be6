//! `jobwire top`.

use crate::support::{Client, Server, jobwire};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

/// Both would set a terminal's title.
const HOSTILE: &str = "\x1b]0;x\x07\u{9d}0;y\u{9c}";

async fn with_a_dead_job(server: &Server) -> Client {
    let client = server.connect().await;
    client.run(&format!("SET application_name = 'w{HOSTILE}'")).await;
    client
        .run(&format!("INSERT INTO jobs (queue, type) VALUES ('q{HOSTILE}', 't'), ('日本', 't')"))
        .await;
    client.run("SELECT id FROM jobs LIMIT 2 FOR TAKE HOLD").await;
    client.run(&format!("SELECT bury(receipt, 'no\nluck{HOSTILE}') FROM jobs WHERE id = 1")).await;
    client
}

#[tokio::test]
async fn once_prints_aligned_tables_without_escape_codes() {
    let server = Server::start();
    let _client = with_a_dead_job(&server).await;
    let output = jobwire().args(["top", "--once", "--url", &server.url()]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let queues = "\
QUEUE         STATE  READY  IN FLIGHT  PENDING  SCHEDULED  RETRYING  DEAD  OLDEST
日本          open       0          1        0          0         0     0       -
q�]0;x��0;y�  open       0          0        0          0         0     1       -
";
    assert!(printed.starts_with(queues), "{printed}");
    assert!(
        printed.contains("127.0.0.1") && printed.ends_with("no | luck�]0;x��0;y�\n"),
        "{printed}"
    );
    assert!(!printed.contains(|c: char| c.is_control() && c != '\n'));
}

#[tokio::test]
async fn keys_pause_a_queue_and_retry_a_dead_job() {
    let server = Server::start();
    let client = with_a_dead_job(&server).await;
    let mut terminal = Command::new("script")
        .args(["-qec", "stty rows 30 cols 120 && exec \"$JOBWIRE\" top", "/dev/null"])
        .envs([("JOBWIRE", env!("CARGO_BIN_EXE_jobwire")), ("JOBWIRE_URL", &server.url())])
        .env("SHELL", "/bin/sh")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("the tests need util-linux's script on the PATH");
    let (mut keys, mut screen) = (terminal.stdin.take().unwrap(), terminal.stdout.take().unwrap());
    let mut shown = Vec::new();
    while !shown.ends_with(b"quit") {
        assert_eq!(screen.by_ref().take(1).read_to_end(&mut shown).unwrap(), 1);
    }
    let rest = std::thread::spawn(move || screen.read_to_end(&mut shown).map(|_| shown));
    keys.write_all(b"jp").unwrap();
    client.eventually("SELECT left(name, 1) FROM queues WHERE paused", "q").await;
    keys.write_all(b"\tr").unwrap();
    client.eventually("SELECT status FROM jobs WHERE id = 1", "ready").await;
    keys.write_all(b"q").unwrap();
    assert!(terminal.wait().unwrap().success());
    let shown = String::from_utf8(rest.join().unwrap().unwrap()).unwrap();
    assert!(shown.contains("luck") && !shown.contains("\x1b]") && !shown.contains('\u{9d}'));
}
