//! What a release has stored must open in every later one. `format-1` holds a data directory and a
//! backup with every kind of record, and the rows that both must give.

use crate::support::{Server, jobwire};
use crate::tools::{contents, copy_tree, files, run};
use std::fs;
use std::path::{Path, PathBuf};

fn sample() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability/format-1")
}

/// Jobs fall due and history expires, so the server's clock stands where it stood for the sample.
fn on_that_day(root: &Path) -> std::process::Command {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/durability/clock.c");
    let built = std::process::Command::new("cc")
        .args(["-shared", "-fPIC", source, "-o"])
        .arg(root.join("clock.so"))
        .status();
    assert!(built.unwrap().success());
    let mut command = jobwire();
    command.env("LD_PRELOAD", root.join("clock.so"));
    command
}

async fn check_rows(root: &Path, data: &Path) {
    run(&[&"check", &"--data-dir", &data]).unwrap();
    let server = Server::start_in(data, on_that_day(root), &[]).unwrap();
    let client = server.connect_as("ada", "secret").await;
    assert_eq!(
        contents(&client).await.unwrap(),
        fs::read_to_string(sample().join("rows.txt")).unwrap()
    );
    // What no table shows: the unique keys, a spent rate, a lease's receipt, and the next id.
    assert_eq!(
        client.sqlstate("INSERT INTO jobs (type, unique_key) VALUES ('t', 'kept')").await,
        "23505"
    );
    assert_eq!(client.run("SELECT id FROM jobs WHERE queue = 'paced' FOR TAKE").await, "");
    assert_eq!(client.run("SELECT ack(receipt) FROM jobs WHERE type = 'leased'").await, "t");
    assert_eq!(client.run("INSERT INTO jobs (type) VALUES ('t') RETURNING id > 200000").await, "t");
}

#[tokio::test]
async fn a_data_directory_of_format_1_opens_whole() {
    let root = tempfile::tempdir().unwrap();
    copy_tree(&sample().join("data"), &root.path().join("data"));
    check_rows(root.path(), &root.path().join("data")).await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores_whole() {
    let root = tempfile::tempdir().unwrap();
    run(&[&"restore", &"--data-dir", &root.path().join("data"), &sample().join("backup")]).unwrap();
    check_rows(root.path(), &root.path().join("data")).await;
}

/// Writes the sample, when `WRITE_SAMPLE` is set. That is allowed only until its format is released.
#[tokio::test]
async fn the_script_of_the_sample_makes_every_status() {
    let root = tempfile::tempdir().unwrap();
    let [first, made] = ["first", "made"].map(|name| root.path().join(name));
    let (data, backup) = (made.join("data"), made.join("backup"));
    fs::create_dir(&made).unwrap();
    // The first part ends up in a table, and the second in the journal.
    for (directory, part) in
        [&first, &data].into_iter().zip(include_str!("format-1/script.sql").split("-- restore"))
    {
        let mut server = Server::start_in(directory, on_that_day(root.path()), &[]).unwrap();
        let client = server.connect_as("ada", "secret").await;
        for sql in part.split_inclusive(";\n") {
            client.run(sql).await;
        }
        run(&[&"backup", &"--url", &server.url_as("ada", "secret"), &backup]).unwrap();
        if *directory == first {
            run(&[&"restore", &"--data-dir", &data, &backup]).unwrap();
        } else {
            assert_eq!(client.run("SELECT count(DISTINCT status) FROM jobs").await, "7");
            fs::write(made.join("rows.txt"), contents(&client).await.unwrap()).unwrap();
        }
        server.stop("TERM");
    }
    if std::env::var_os("WRITE_SAMPLE").is_some() {
        let _ = fs::remove_dir_all(sample().join("data"));
        for file in files(&made) {
            fs::create_dir_all(sample().join(&file).parent().unwrap()).unwrap();
            fs::copy(made.join(&file), sample().join(&file)).unwrap();
        }
    }
}
