//! What a release has stored must open in every later one.

use crate::cluster::nodes::{Cluster, PATIENT, until};
use crate::load::BEANSTALKD;
use crate::samples::{self, check_directory, just_afterwards, on_that_day};
use crate::support::{Client, Server};
use crate::tools::{contents, copy_tree, run};
use std::fs;

const SCRIPT: &str =
    concat!(include_str!("format-1/script.sql"), include_str!("format-2/script.sql"));

#[tokio::test]
async fn a_data_directory_of_any_format_opens_whole() {
    for sample in ["format-1", "format-1/killed.tar.gz", "format-2/single.tar.gz"] {
        let root = tempfile::tempdir().unwrap();
        samples::unpack(sample, root.path());
        let server = check_directory(root.path(), "data", "rows.txt").await;
        if sample.starts_with("format-2") {
            samples::check_second_database(&server).await;
        }
    }
}

#[tokio::test]
async fn a_backup_of_any_format_restores_whole() {
    for sample in ["format-1", "format-2/single.tar.gz"] {
        let root = tempfile::tempdir().unwrap();
        samples::unpack(sample, root.path());
        let [data, backup] = ["restored", "backup"].map(|name| root.path().join(name));
        run(&[&"restore", &"--data-dir", &data, &backup]).unwrap();
        let server = check_directory(root.path(), "restored", "rows.txt").await;
        if sample.starts_with("format-2") {
            samples::check_second_database(&server).await;
        }
    }
}

#[tokio::test]
async fn the_log_of_a_node_of_any_format_is_applied_whole() {
    for sample in ["format-1", "format-2/node.tar.gz"] {
        let root = tempfile::tempdir().unwrap();
        samples::unpack(sample, root.path());
        let mut detach = just_afterwards(root.path());
        detach.args(["cluster", "detach", "--data-dir"]).arg(root.path().join("node"));
        assert!(detach.status().unwrap().success());
        let server = check_directory(root.path(), "node", "node-rows.txt").await;
        if sample.starts_with("format-2") {
            samples::check_second_database(&server).await;
        }
    }
}

#[tokio::test]
async fn the_script_of_the_samples_makes_every_status() {
    let root = tempfile::tempdir().unwrap();
    let [first, made] = ["first", "made"].map(|name| root.path().join(name));
    let (data, backup) = (made.join("data"), made.join("backup"));
    fs::create_dir(&made).unwrap();
    // The first part ends up in the state, and the second in the log.
    for (directory, part) in [&first, &data].into_iter().zip(SCRIPT.split("-- restore")) {
        let mut server = Server::start_in(directory, on_that_day(root.path()), &[]).unwrap();
        let client = server.connect_as("ada", "secret").await;
        for sql in part.split_inclusive(";\n") {
            client.run(sql).await;
        }
        if part.contains("CREATE DATABASE") {
            samples::fill_second_database(&server).await;
        }
        run(&[&"backup", &"--url", &server.url_as("ada", "secret"), &backup]).unwrap();
        if *directory == first {
            run(&[&"restore", &"--data-dir", &data, &backup]).unwrap();
        } else {
            assert_eq!(client.run("SELECT count(DISTINCT status) FROM jobs").await, "8");
            fs::write(made.join("rows.txt"), contents(&client).await.unwrap()).unwrap();
        }
        server.stop("TERM");
    }
    samples::write("format-2/single.tar.gz", &made);
}

#[tokio::test]
async fn the_script_of_the_samples_runs_on_a_node() {
    let (mut cluster, root) = (Cluster::empty(&PATIENT), tempfile::tempdir().unwrap());
    let (made, node) = (root.path().join("made"), root.path().join("made/node"));
    fs::create_dir(&made).unwrap();
    for part in [""].into_iter().chain(SCRIPT.split("-- restore")) {
        cluster.start_from(on_that_day(root.path()), 1, &[1]).unwrap();
        let url = cluster.nodes[&1].url_as("ada", "secret");
        let client = until(async || Client::try_connect(&url).await.ok()).await;
        for sql in part.split_inclusive(";\n") {
            client.run(sql).await;
        }
        if part.contains("CREATE DATABASE") {
            samples::fill_second_database(&cluster.nodes[&1]).await;
        }
        fs::write(made.join("node-rows.txt"), contents(&client).await.unwrap()).unwrap();
        let statuses = client.run("SELECT count(DISTINCT status) FROM jobs").await;
        assert!(cluster.node(1).stop("TERM").success());
        assert_eq!(statuses == "8", part.contains("'cancelled'"));
        copy_tree(&cluster.directory(1).join(if part.is_empty() { "" } else { "wal" }), &node);
    }
    samples::write("format-2/node.tar.gz", &made);
}

#[tokio::test]
async fn the_records_of_other_protocols_and_of_a_large_commit_open_whole() {
    let root = tempfile::tempdir().unwrap();
    let [made, frozen] = ["made", "frozen"].map(|name| root.path().join(name));
    let start = |folder: &std::path::Path| {
        Server::start_in(&folder.join("data"), on_that_day(root.path()), &[BEANSTALKD]).unwrap()
    };
    fs::create_dir(&made).unwrap();
    let mut server = start(&made);
    let (client, worker, mut tube) =
        (server.connect().await, server.connect().await, server.beanstalk().await);
    tube.put("4000000000 0 60", "not JSON").await;
    tube.ask("reserve").await;
    assert_eq!(tube.ask("release 1 4000000001 3600").await, "RELEASED");
    for sql in [
        "SELECT pgmq.create('mail'); SELECT pgmq.bind_topic('a.#', 'mail')",
        r#"SELECT pgmq.send('mail', '{"to": "ada"}'::jsonb, '{"h": 1}'::jsonb)"#,
        "SELECT pgmq.read('mail', 3600, 1)",
        "INSERT INTO bookmarks VALUES ('outbox', '7')",
        "INSERT INTO jobs (queue, type) SELECT 'many', 't' || n FROM generate_series(1, 40) n",
        "INSERT INTO jobs (queue, type) VALUES ('old', 'deleted'), ('old', 'edited')",
    ] {
        client.run(sql).await;
    }
    let ids = "SELECT id FROM jobs WHERE queue = 'large' FOR TAKE WAIT '60s' HOLD";
    let large = "BEGIN; INSERT INTO jobs (queue, type) SELECT 'large', 't' FROM generate_series(1, 12000); \
        DELETE FROM jobs WHERE type = 'deleted'; UPDATE jobs SET priority = 3 WHERE type = 'edited' OR id > 12040; \
        DELETE FROM jobs WHERE id = 12044; COMMIT";
    tokio::select! {
        _ = worker.run(ids) => {}
        _ = client.run(large) => {}
    }
    server.stop("KILL");
    samples::write("format-2/killed.tar.gz", &made);
    fs::create_dir(&frozen).unwrap();
    samples::unpack("format-2/killed.tar.gz", &frozen);

    for folder in [made, frozen.clone()] {
        let server = start(&folder);
        let (client, mut tube) = (server.connect().await, server.beanstalk().await);
        assert!(folder != frozen || server.log().contains("the rest of a large transaction"));
        let rows = "SELECT queue, count(*), sum(priority) FROM jobs WHERE queue IN ('old', 'large') GROUP BY 1 ORDER BY 1; \
            SELECT payload, meta, status, deliveries FROM jobs WHERE queue = 'mail'; \
            SELECT pgmq.send_topic('a.b', '{}'::jsonb); SELECT * FROM bookmarks";
        let expected =
            "large|11999|9\nold|1|3\n{\"to\": \"ada\"}|{\"h\": 1}|in_flight|1\n1\noutbox|7";
        assert_eq!(client.run(rows).await, expected);
        let history = "SELECT count(*), sum(enqueued) FROM job_history WHERE queue = 'many'";
        assert_eq!(client.run(history).await, "40|40");
        assert_eq!(tube.stats("stats-job 1", "state pri releases").await, "delayed 4000000001 1");
        assert_eq!(tube.ask("peek 1").await, "FOUND 1 not JSON");
    }
}
