//! A disk that fills up, or fails.

use crate::load::Load;
use crate::namespace::{self, shell};
use crate::power::Disk;
use crate::support::{Server, jobwire, soon};
use std::path::Path;
use std::time::Duration;

/// Runs a load until `harm` makes the server stop, and gives its log.
async fn until_it_stops(
    data: &Path,
    command: std::process::Command,
    load: &Load,
    harm: impl FnOnce(),
) -> String {
    let mut server = Server::start_in(data, command, &["--disk-reserve", "8MiB"]).unwrap();
    Load::prepare(&server).await;
    let client = server.connect().await;
    client.run("INSERT INTO queues (name) VALUES ('flipped')").await;
    let (url, harm) = (server.url(), async {
        load.progress(500).await;
        harm();
        // Once enqueues are refused, the load may end before the journal needs more room.
        let flip = "UPDATE queues SET fair = NOT fair WHERE name = 'flipped'";
        while client.batch_execute(flip).await.is_ok() {}
    });
    soon(async { tokio::join!(load.run(&url), harm) }).await;
    server.failure()
}

#[tokio::test]
async fn a_failed_sync_stops_the_server_and_confirms_nothing() {
    let (root, load) = (tempfile::tempdir().unwrap(), Load::new(1, 5000));
    let (mut disk, data) = (Disk::new(root.path()), root.path().join("disk/data"));
    let log = until_it_stops(&data, disk.command(), &load, || disk.fail_every_sync()).await;
    assert!(log.contains("Input/output error"), "{log}");
    disk.cut_power(&mut fastrand::Rng::with_seed(1));
    load.history.borrow_mut().crash(true);
    assert!(load.audit(&Server::start_in(&data, jobwire(), &[]).unwrap()).await > 0);
}

fn small_disk(size: &str) -> std::path::PathBuf {
    // Mounted over the temporary directory, it goes when the namespace does.
    let mount = std::env::temp_dir();
    shell(&format!("mount -t tmpfs -o size={size} small '{}'", mount.display()));
    mount
}

#[tokio::test]
#[ignore = "it needs user namespaces; .ci/run includes it"]
async fn a_failed_write_stops_the_server_and_confirms_nothing() {
    if namespace::is_inside() {
        let (disk, load) = (small_disk("100m"), Load::new(1, 5000));
        let (data, hog) = (disk.join("data"), disk.join("hog"));
        let fill = || drop(std::fs::write(&hog, vec![1; 100 << 20]).unwrap_err());
        let log = until_it_stops(&data, jobwire(), &load, fill).await;
        assert!(log.contains("No space left"), "{log}");
        std::fs::remove_file(hog).unwrap();
        load.history.borrow_mut().crash(false);
        assert!(load.audit(&Server::start_in(&data, jobwire(), &[]).unwrap()).await > 0);
    }
}

#[tokio::test]
#[ignore = "it needs user namespaces; .ci/run includes it"]
async fn a_full_disk_refuses_new_jobs_until_the_queue_has_drained() {
    if !namespace::is_inside() {
        return;
    }
    let (data, load) = (small_disk("600m").join("data"), Load::new(1, 5000));
    let mut server = Server::start_in(&data, jobwire(), &[]).unwrap();
    let client = server.connect().await;
    Load::prepare(&server).await;
    client.run("INSERT INTO queues (name, paused) VALUES ('bulky', true)").await;
    let payload = serde_json::Value::from(
        std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect::<String>(),
    );
    let (insert, mut count) =
        ("INSERT INTO jobs (queue, type, payload) VALUES ('bulky', 't', $1)", 0);
    let refusal = loop {
        match client.execute(insert, &[&payload]).await {
            Ok(_) => count += 1,
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.code().unwrap().code(), "53100");
    assert!(count > 100);
    server.crash_and_restart();

    let (url, client) = (server.url(), server.connect().await);
    client
        .run("UPDATE queues SET paused = false; UPDATE jobs SET run_at = 'infinity' WHERE id > 1")
        .await;
    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    assert_eq!(
        client.run(&format!("SELECT ack('{receipt}'); SELECT count(*) FROM jobs")).await,
        format!("t\n{count}")
    );
    client.run("DELETE FROM jobs").await;
    // These fit only if the space comes back.
    for _ in 0..count / 2 {
        soon(async {
            while client.execute(&insert.replace("'bulky'", "'again'"), &[&payload]).await.is_err()
            {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        })
        .await;
        client.run("DELETE FROM jobs WHERE queue = 'again'").await;
    }
    load.run_for(&url, 1500).await;
    assert!(load.audit(&server).await > 0);
}
