//! What a release has stored must open in every later one. `format-1` holds a data directory, a
//! backup and a cluster's node with every kind of record, and the rows that they must give.

use crate::cluster::nodes::{Cluster, PATIENT, until};
use crate::support::{Client, Server, jobwire};
use crate::tools::{contents, copy_tree, files, run};
use std::fs;
use std::path::{Path, PathBuf};

fn sample() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability/format-1")
}

/// Jobs fall due and history expires, so the server's clock stands where it stood for the sample.
fn on_that_day(root: &Path) -> std::process::Command {
    let mut command = jobwire();
    command.env("LD_PRELOAD", crate::tools::library("clock", root));
    command
}

async fn check_rows(root: &Path, data: &Path, rows: &str) {
    run(&[&"check", &"--data-dir", &data]).unwrap();
    let server = Server::start_in(data, on_that_day(root), &[]).unwrap();
    let client = server.connect_as("ada", "secret").await;
    assert_eq!(contents(&client).await.unwrap(), fs::read_to_string(sample().join(rows)).unwrap());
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
    check_rows(root.path(), &root.path().join("data"), "rows.txt").await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores_whole() {
    let root = tempfile::tempdir().unwrap();
    run(&[&"restore", &"--data-dir", &root.path().join("data"), &sample().join("backup")]).unwrap();
    check_rows(root.path(), &root.path().join("data"), "rows.txt").await;
}

#[tokio::test]
async fn the_log_of_a_node_of_format_1_is_applied_whole() {
    let root = tempfile::tempdir().unwrap();
    let data = root.path().join("data");
    copy_tree(&sample().join("node"), &data);
    // Git keeps no empty folder.
    fs::create_dir_all(data.join("store/tree/tables")).unwrap();
    let mut detach = on_that_day(root.path());
    assert!(
        detach.args(["cluster", "detach", "--data-dir"]).arg(&data).status().unwrap().success()
    );
    check_rows(root.path(), &data, "node-rows.txt").await;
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
    write_sample(&made, "data");
}

fn write_sample(made: &Path, directory: &str) {
    if std::env::var_os("WRITE_SAMPLE").is_some() {
        let _ = fs::remove_dir_all(sample().join(directory));
        for file in files(made) {
            fs::create_dir_all(sample().join(&file).parent().unwrap()).unwrap();
            fs::copy(made.join(&file), sample().join(&file)).unwrap();
        }
    }
}

/// The sample's store has applied none of the script, so all of it comes from the log.
#[tokio::test]
async fn the_script_of_the_sample_runs_on_a_node() {
    let (mut cluster, root) = (Cluster::empty(&PATIENT), tempfile::tempdir().unwrap());
    let (made, node) = (root.path().join("made"), root.path().join("made/node"));
    fs::create_dir(&made).unwrap();
    for part in [""].into_iter().chain(include_str!("format-1/script.sql").split("-- restore")) {
        cluster.start_from(on_that_day(root.path()), 1, &[1]).unwrap();
        let url = cluster.nodes[&1].url_as("ada", "secret");
        let client = until(async || Client::try_connect(&url).await.ok()).await;
        for sql in part.split_inclusive(";\n") {
            client.run(sql).await;
        }
        fs::write(made.join("node-rows.txt"), contents(&client).await.unwrap()).unwrap();
        let statuses = client.run("SELECT count(DISTINCT status) FROM jobs").await;
        assert!(cluster.node(1).stop("TERM").success());
        assert_eq!(statuses == "7", part.contains("'cancelled'"));
        copy_tree(&cluster.directory(1).join(if part.is_empty() { "" } else { "log" }), &node);
    }
    write_sample(&made, "node");
}
