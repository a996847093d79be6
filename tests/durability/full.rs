//! A small disk that fills up, in each way that one can.

use crate::cluster::nodes::{Cluster, PATIENT, until};
use crate::load::Load;
use crate::namespace::{self, shell, small_disk};
use crate::support::{Client, Server, jobwire};
use crate::tools;
use serde_json::Value;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;
use tokio_postgres::Error;

const INSERT: &str = "INSERT INTO jobs (queue, type, payload) VALUES ('bulky', 't', $1)";

/// A document that cannot be compressed.
fn noise(bytes: usize) -> Value {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect::<String>().into()
}

/// Repeats a write until the disk has refused it for two seconds on end, in which any checkpoint
/// or compaction would have made room. Gives how many were made.
async fn until_full<T>(mut write: impl AsyncFnMut() -> Result<T, Error>) -> usize {
    let (mut count, mut refusals) = (0, 0);
    while refusals < 20 {
        match write().await {
            Ok(_) => (count, refusals) = (count + 1, 0),
            Err(refusal) => {
                assert_eq!(refusal.code().map(|it| it.code()), Some("53100"), "{refusal:?}");
                refusals += 1;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    count
}

async fn fill(client: &Client, job_bytes: usize) -> usize {
    let payload = noise(job_bytes);
    until_full(async || client.execute(INSERT, &[&payload]).await).await
}

/// Waits for the room that these jobs need.
async fn enqueue(client: &Client, count: usize, job_bytes: usize) {
    let payload = noise(job_bytes);
    for _ in 0..count {
        until(async || client.execute(INSERT, &[&payload]).await.ok()).await;
    }
}

fn take_every_byte(disk: &Path) {
    let mut hog = File::options().append(true).create(true).open(disk.join("hog")).unwrap();
    while hog.write(&[1; 4096]).is_ok() {}
    assert_eq!(rustix::fs::statvfs(disk).unwrap().f_bavail, 0);
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn a_full_disk_refuses_new_jobs_and_ticks_until_a_tenth_is_deleted() {
    if !namespace::is_inside() {
        return;
    }
    let mut server = Server::start_in(&small_disk("200m").join("data"), jobwire(), &[]).unwrap();
    let client = server.connect().await;
    let count = fill(&client, 100_000).await;
    assert!(count > 800, "{count}");
    fill(&client, 2000).await;
    let cron =
        "INSERT INTO crons (name, schedule, type, payload) VALUES ('c', '* * * * * *', 'tick', $1)";
    client.execute(cron, &[&noise(500)]).await.unwrap();
    until_full(async || client.execute(INSERT, &[&noise(10)]).await).await;
    server.crash_and_restart();

    let (client, ticks) = (server.connect().await, "SELECT count(*) FROM jobs WHERE type = 'tick'");
    until_full(async || client.execute(INSERT, &[&noise(10)]).await).await;
    let before = client.run(ticks).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(client.run(ticks).await, before);

    // They are spread over every shard, so each has to be copied.
    client.run(&format!("DELETE FROM jobs WHERE id <= {count} AND id % 10 = 0")).await;
    enqueue(&client, count / 20, 100_000).await;
    client
        .eventually(&format!("SELECT count(*) > {before} FROM jobs WHERE type = 'tick'"), "t")
        .await;
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn results_checkpoints_errors_and_edits_stop_short_of_a_full_disk() {
    if !namespace::is_inside() {
        return;
    }
    let disk = small_disk("64m");
    for write in [
        "SELECT ack(receipt, $1) FROM jobs WHERE id = $2",
        "SELECT touch(receipt, $1) FROM jobs WHERE id = $2",
        "SELECT bury(receipt, $1::jsonb::text) FROM jobs WHERE id = $2",
        "UPDATE jobs SET payload = $1 WHERE id = $2",
    ] {
        let (data, text, mut id) = (disk.join("data"), noise(200_000), 1_i64);
        let mut server = Server::start_in(&data, jobwire(), &[]).unwrap();
        let client = server.connect().await;
        client.enqueue(1000).await;
        if !write.starts_with("UPDATE") {
            client.run("SELECT id FROM jobs LIMIT 999 FOR TAKE LEASE '1h'").await;
        }
        let next = async || client.execute(write, &[&text, &id]).await.map(|_| id += 1);
        assert!(until_full(next).await > 50, "{write}");
        server.crash_and_restart();

        let client = server.connect().await;
        let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
        assert_eq!(client.run(&format!("SELECT ack('{receipt}', '\"short\"')")).await, "t");
        client.run("DELETE FROM jobs").await;
        enqueue(&client, 50, 200_000).await;
        drop(server);
        fs::remove_dir_all(data).unwrap();
    }
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn a_server_starts_and_drains_on_a_disk_with_no_byte_free() {
    if !namespace::is_inside() {
        return;
    }
    let disk = small_disk("64m");
    let flags = ["--disk-reserve=16MiB", "--keep-completed=0s"];
    let mut server = Server::start_in(&disk.join("data"), jobwire(), &flags).unwrap();
    let count = fill(&server.connect().await, 20_000).await;
    server.stop("KILL");
    take_every_byte(&disk);
    tools::run(&[&"check", &"--data-dir", &disk.join("data")]).unwrap();
    take_every_byte(&disk);
    server.start_again();

    let client = server.connect().await;
    let patiently = async |sql: &str| until(async || client.query(sql, &[]).await.ok()).await;
    for _ in 0..count.div_ceil(50) {
        patiently("SELECT id FROM jobs LIMIT 50 FOR TAKE LEASE '1h'").await;
        patiently("SELECT ack(receipt) FROM jobs WHERE status = 'in_flight'").await;
    }
    assert_eq!(client.run("SELECT count(*) FROM jobs").await, "0");
    enqueue(&client, count / 4, 20_000).await;
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn nothing_is_lost_when_another_program_fills_the_disk_under_load() {
    if !namespace::is_inside() {
        return;
    }
    let (disk, load) = (small_disk("64m"), Load::new(1, 5000));
    let flags = ["--disk-reserve=8MiB"];
    let mut server = Server::start_in(&disk.join("data"), jobwire(), &flags).unwrap();
    Load::prepare(&server).await;
    let url = server.url();
    tokio::join!(load.run(&url), async {
        load.progress(500).await;
        take_every_byte(&disk);
        server.logs("new jobs are refused").await;
        assert_eq!(server.stop("KILL").code(), None, "the server stopped by itself");
    });
    load.history.borrow_mut().crash(false);
    server.start_again();
    assert!(load.audit(&server).await > 0);
}

fn mount(cluster: &Cluster, id: u64, size: &str) {
    let disk = cluster.directory(id).parent().unwrap().display().to_string();
    shell(&format!("mkdir -p '{disk}'; mount -t tmpfs -o size={size} small '{disk}'"));
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn a_nodes_log_fits_its_disk_and_a_copy_waits_for_room() {
    if !namespace::is_inside() {
        return;
    }
    small_disk("16m");
    let mut cluster = Cluster::empty(&PATIENT);
    mount(&cluster, 1, "64m");
    cluster.start(1, &[1]).unwrap();
    let client = cluster.connect(1).await;
    // Three times the disk goes through the log.
    for _ in 0..20 {
        client.run("DELETE FROM jobs").await;
        enqueue(&client, 50, 200_000).await;
    }

    mount(&cluster, 2, "8m");
    cluster.start(2, &[]).unwrap();
    cluster.amend(1, &format!("add 2 {}", cluster.address(2))).await;
    cluster.nodes[&1].logs("no room for a copy of the store").await;
    let disk = cluster.directory(2).parent().unwrap().display().to_string();
    shell(&format!("mount -o remount,size=64m '{disk}'"));
    assert_eq!(cluster.connect(2).await.run("SELECT count(*) FROM jobs").await, "50");
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn a_follower_with_no_room_for_the_log_counts_as_stopped_until_it_has_some() {
    if !namespace::is_inside() {
        return;
    }
    small_disk("200m");
    let mut cluster = Cluster::empty(&["--disk-reserve=8MiB"]);
    for id in 1..=3 {
        mount(&cluster, id, "128m");
        cluster.start(id, &[1, 2, 3]).unwrap();
    }
    let [leader, full, _] = cluster.roles(1).await;
    cluster.connect(full).await;
    // It misses more than its ballast could make room for.
    cluster.node(full).stop("TERM");
    enqueue(&cluster.connect(leader).await, 6, 1 << 20).await;
    let disk = cluster.directory(full).parent().unwrap().to_owned();
    take_every_byte(&disk);
    cluster.node(full).start_again();
    cluster.nodes[&full].logs("so this node is behind").await;

    let client = cluster.connect(leader).await;
    let standing = format!("SELECT answering, voting FROM cluster_nodes WHERE id = {full}");
    client.eventually(&standing, "f|t").await;
    enqueue(&client, 1, 10).await;
    fs::remove_file(disk.join("hog")).unwrap();
    assert_eq!(cluster.connect(full).await.run("SELECT count(*) FROM jobs").await, "7");
}
