//! `jobwire serve --read-only`.

use crate::support::{Server, jobwire};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Every file under `folder`, with its bytes.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            found.insert(path.clone(), std::fs::read(path).unwrap());
        }
    }
    found
}

#[tokio::test]
async fn it_answers_queries_and_neither_time_nor_a_client_changes_anything() {
    let mut original = Server::start();
    original.connect().await.run("CREATE DATABASE shop").await;
    let client = original.connect_to("shop").await;
    client.run(
        "INSERT INTO jobs (type, run_at, expires_at) VALUES ('done', now(), NULL), ('leased', now(), NULL),
             ('expiring', now(), now() + interval '3s'), ('later', now() + interval '4s', NULL);
         INSERT INTO crons (name, schedule, type, next_run_at) VALUES ('c', '* * * * *', 'tick', now() + interval '3s')",
    )
    .await;
    client.run("SELECT ack(receipt) FROM jobs WHERE type = 'done' FOR TAKE").await;
    client.run("SELECT id FROM jobs WHERE type = 'leased' FOR TAKE LEASE '3s'").await;
    let stored =
        client.run("SELECT type, status FROM jobs WHERE type <> 'later' ORDER BY id").await;
    original.stop("KILL");
    let before = files(original.data_dir());

    let flags = ["--read-only", "--keep-completed=1ms"];
    let mut server = Server::start_in(original.data_dir(), jobwire(), &flags).unwrap();
    let client = server.connect_to("shop").await;
    client.eventually("SELECT status FROM jobs WHERE type = 'later'", "ready").await;
    assert_eq!(
        client.run("SELECT type, status FROM jobs WHERE type <> 'later' ORDER BY id").await,
        stored
    );
    assert_eq!(client.run("SHOW transaction_read_only").await, "on");
    for sql in [
        "INSERT INTO jobs (type) VALUES ('t')",
        "COPY jobs (type) FROM STDIN",
        "SELECT id FROM jobs FOR TAKE HOLD",
        "LISTEN jobs",
        "SELECT ack(receipt) FROM jobs WHERE type = 'leased'",
        "SELECT signal('f', 's')",
        "SET TRANSACTION READ WRITE; DELETE FROM jobs",
        "DELETE FROM crons",
        "CREATE USER ada",
        "CREATE DATABASE d",
    ] {
        assert_eq!(client.sqlstate(sql).await, "25006", "{sql}");
    }
    client.run("DISCARD ALL").await;
    let backup = jobwire().args(["backup", "-", "--url", &server.url()]).output().unwrap();
    assert!(backup.status.success());
    assert!(server.stop("TERM").success());
    assert!(files(original.data_dir()) == before);
}

#[test]
fn it_makes_no_directory() {
    let root = tempfile::tempdir().unwrap();
    assert!(Server::start_in(&root.path().join("data"), jobwire(), &["--read-only"]).is_err());
    assert!(!root.path().join("data").exists());
}
