//! Changing a cluster's members.

use super::nodes::{Cluster, PATIENT};
use crate::support::{Server, jobwire};
use crate::tools::{self, contents};

#[tokio::test]
async fn a_single_server_grows_into_a_cluster_that_outlives_it() {
    let mut cluster = Cluster::empty(&PATIENT);
    let mut single = Server::start_in(&cluster.directory(1), jobwire(), &[]).unwrap();
    let client = single.connect().await;
    client.run("INSERT INTO jobs (type, payload) SELECT 't', to_jsonb(repeat('x', n)) FROM generate_series(1, 2500) n").await;
    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    let expected = contents(&client).await.unwrap();
    single.stop("TERM");

    cluster.start(1, &[1]).unwrap();
    cluster.connect(1).await;
    for id in [2, 3] {
        cluster.start(id, &[]).unwrap();
        cluster.add_voter(1, id).await;
    }
    let client = cluster.connect(3).await;
    cluster.amend(2, "remove 1").await;
    assert_eq!(super::until(async || cluster.node(1).exit_code()).await, 0);
    assert!(contents(&client).await.unwrap() == expected);
    assert_eq!(client.run(&format!("SELECT ack('{receipt}')")).await, "t");
    let refusal = cluster.admin(2, &format!("add 1 {}", cluster.address(1))).unwrap_err();
    assert!(refusal.contains("has been used"), "{refusal}");

    // The way back, for when a majority is lost for good.
    client.run("SELECT id FROM jobs FOR TAKE HOLD").await;
    cluster.node(2).stop("KILL");
    cluster.node(3).stop("KILL");
    let data = cluster.directory(3);
    assert!(Server::start_in(&data, jobwire(), &[]).is_err_and(|log| log.contains("--node-id")));
    tools::run(&[&"cluster", &"detach", &"--data-dir", &data]).unwrap();
    let mut single = Server::start_in(&data, jobwire(), &[]).unwrap();
    let counts = "SELECT ready, completed FROM queue_stats";
    assert_eq!(single.connect().await.run(counts).await, "2499|1");
    single.stop("TERM");
    cluster.start(3, &[3]).unwrap();
    assert_eq!(cluster.connect(3).await.run(counts).await, "2499|1");
}

#[tokio::test]
async fn a_node_that_has_lost_its_disk_returns_only_under_a_new_id() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    let client = cluster.connect(2).await;
    client.enqueue(3).await;
    cluster.node(1).stop("KILL");
    std::fs::remove_dir_all(cluster.directory(1)).unwrap();
    let log = cluster.start(1, &[1, 2, 3]).err().unwrap_or_else(|| cluster.node(1).failure());
    assert!(log.contains("does not know this directory as node 1"), "{log}");
    cluster.nodes.remove(&1);

    cluster.start(4, &[]).unwrap();
    cluster.amend(2, "remove 1").await;
    cluster.amend(2, &format!("add 4 {}", cluster.address(4))).await;
    cluster.nodes[&4].signal("STOP");
    let status =
        super::until(async || cluster.admin(2, "status").ok().filter(|it| it.contains(" no ")))
            .await;
    assert!(cluster.admin(2, "promote 4").unwrap_err().contains("not caught up"), "{status}");
    cluster.nodes[&4].signal("CONT");
    cluster.amend(2, "promote 4").await;
    cluster.node(3).stop("KILL");
    assert_eq!(cluster.connect(4).await.run("SELECT count(*) FROM jobs").await, "3");
    cluster.nodes.remove(&3);
    cluster.check();
}

#[tokio::test]
async fn a_node_that_has_moved_is_reached_at_its_new_address() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    let [leader, moved, _] = cluster.roles(1).await;
    cluster.node(moved).stop("TERM");
    cluster.connect(leader).await.enqueue(1).await;
    let address = cluster.address(9);
    let flags = [&format!("--node-id={moved}"), "--peer-listen", &address, PATIENT[0], PATIENT[1]];
    let server = Server::start_in(&cluster.directory(moved), jobwire(), &flags).unwrap();
    cluster.nodes.insert(moved, server);
    cluster.amend(leader, &format!("set-addr {moved} {address}")).await;
    assert_eq!(cluster.connect(moved).await.run("SELECT count(*) FROM jobs").await, "1");
}

#[tokio::test]
async fn a_lone_founder_that_has_lost_its_disk_founds_no_second_cluster() {
    let mut cluster = Cluster::empty(&PATIENT);
    cluster.start(1, &[1]).unwrap();
    cluster.connect(1).await;
    for id in [2, 3] {
        cluster.start(id, &[]).unwrap();
        cluster.add_voter(1, id).await;
    }
    cluster.node(1).stop("KILL");
    cluster.connect(2).await.enqueue(1).await;
    std::fs::remove_dir_all(cluster.directory(1)).unwrap();
    cluster.start(1, &[1]).unwrap();
    assert!(cluster.node(1).failure().contains("does not know this directory as node 1"));
}

#[test]
fn peers_beyond_loopback_need_tls() {
    let directory = tempfile::tempdir().unwrap();
    let refused =
        Server::start_in(directory.path(), jobwire(), &["--node-id=1", "--peer-listen=0.0.0.0:0"]);
    assert!(refused.is_err_and(|log| log.contains("needs --peer-cert")));
}
