//! A disk that fails.

use crate::load::Load;
use crate::power::Disk;
use crate::support::{Server, jobwire, soon};

/// Runs a load until `harm` makes the server stop, checks that nothing is lost, and gives its log.
async fn log_of_failure(harm: fn(&Disk)) -> String {
    let (root, load) = (tempfile::tempdir().unwrap(), Load::new(1, 5000));
    let (mut disk, data) = (Disk::new(root.path()), root.path().join("disk/data"));
    let mut server = Server::start_in(&data, disk.command(), &[]).unwrap();
    Load::prepare(&server).await;
    let (url, harm) = (server.url(), async {
        load.progress(500).await;
        harm(&disk);
    });
    soon(async { tokio::join!(load.run(&url), harm) }).await;
    let log = server.failure();
    disk.cut_power(&mut fastrand::Rng::with_seed(1));
    load.history.borrow_mut().crash(true);
    assert!(load.audit(&Server::start_in(&data, jobwire(), &[]).unwrap()).await > 0);
    log
}

#[tokio::test]
async fn a_failed_sync_stops_the_server_and_confirms_nothing() {
    let log = log_of_failure(Disk::fail_every_sync).await;
    assert!(log.contains("Input/output error"), "{log}");
}

#[tokio::test]
async fn a_failed_write_stops_the_server_and_confirms_nothing() {
    let log = log_of_failure(Disk::fail_every_append).await;
    assert!(log.contains("No space left"), "{log}");
}
