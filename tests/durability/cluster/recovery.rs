//! Each procedure of the manual for a cluster that has lost something, at an operator's pace.
//!
//! The nodes have their default timeouts. `PAUSE` is the seconds between steps: by default longer
//! than those of sessions, elections and calls, and with 65 longer than all that there are.

use super::nodes::{Cluster, until};
use crate::history::setting;
use crate::support::{Client, Server, jobwire};
use crate::tools::{self, copy_tree};
use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

async fn pause() {
    tokio::time::sleep(Duration::from_secs(setting("PAUSE", 6))).await;
}

/// Runs a statement that is safe to repeat. On a busy machine, a session can end at any time.
async fn run(url: &str, sql: &str) -> String {
    until(async || {
        let messages = Client::try_connect(url).await.ok()?.simple_query(sql).await.ok()?;
        Some(crate::support::lines(&messages))
    })
    .await
}

/// Makes sure of the jobs up to this number, and gives how many there are.
async fn enqueue_up_to(url: &str, last: u32) -> String {
    let insert = format!(
        "INSERT INTO jobs (type, unique_key) SELECT 't', n::text FROM generate_series(1, {last}) n
         ON CONFLICT DO NOTHING"
    );
    run(url, &insert).await;
    run(url, "SELECT count(*) FROM jobs").await
}

/// Makes the single server's directory of `founder` a cluster of three.
async fn grow(cluster: &mut Cluster, founder: u64, others: [u64; 2]) {
    cluster.nodes.clear();
    cluster.start(founder, &[founder]).unwrap();
    pause().await;
    for id in others {
        cluster.start(id, &[]).unwrap();
        cluster.admin(founder, &format!("add {id} {}", cluster.address(id))).unwrap();
        pause().await;
        cluster.amend(founder, &format!("promote {id}")).await;
    }
    cluster.node(founder).stop("KILL");
}

fn detach(cluster: &Cluster, id: u64) {
    tools::run(&[&"cluster", &"detach", &"--data-dir", &cluster.directory(id)]).unwrap();
}

#[tokio::test]
async fn a_detach_that_was_cut_short_must_be_run_again() {
    let mut cluster = Cluster::empty(&[]);
    cluster.start(1, &[1]).unwrap();
    cluster.connect(1).await.enqueue(1).await;
    cluster.node(1).stop("TERM");
    // As its first step leaves it.
    let log = cluster.directory(1).join("wal");
    std::fs::copy(log.join("NODE"), log.join("DETACHING")).unwrap();
    assert!(cluster.start(1, &[1]).unwrap_err().contains("detach` was cut short"));
    detach(&cluster, 1);
    cluster.start(1, &[1]).unwrap();
    assert_eq!(cluster.connect(1).await.run("SELECT count(*) FROM jobs").await, "1");
}

#[tokio::test]
async fn a_lone_voter_keeps_its_sessions() {
    let mut cluster = Cluster::empty(&[]);
    cluster.start(1, &[1]).unwrap();
    let client = cluster.connect(1).await;
    client.enqueue(1).await;
    client.run("SELECT id FROM jobs FOR TAKE HOLD").await;
    pause().await;
    assert_eq!(client.run("SELECT status, losses FROM jobs").await, "in_flight|0");
}

#[tokio::test]
async fn a_restored_backup_grows_into_a_cluster() {
    let (mut cluster, single) = (Cluster::empty(&[]), Server::start());
    enqueue_up_to(&single.url(), 3).await;
    let backup = cluster.root.path().join("backup");
    tools::run(&[&"backup", &"--url", &single.url(), &backup]).unwrap();
    tools::run(&[&"restore", &"--data-dir", &cluster.directory(1), &backup]).unwrap();
    grow(&mut cluster, 1, [2, 3]).await;
    assert_eq!(run(&cluster.nodes[&3].url(), "SELECT count(*) FROM jobs").await, "3");
}

#[tokio::test]
async fn a_lost_disk_is_replaced() {
    let mut cluster = Cluster::of_three(&[]).await;
    enqueue_up_to(&cluster.nodes[&1].url(), 3).await;
    cluster.node(1).stop("KILL");
    cluster.start(4, &[]).unwrap();
    for step in ["remove 1", &format!("add 4 {}", cluster.address(4)), "promote 4"] {
        pause().await;
        cluster.amend(2, step).await;
    }
    cluster.node(2).stop("KILL");
    assert_eq!(run(&cluster.nodes[&4].url(), "SELECT count(*) FROM jobs").await, "3");
    assert_eq!(enqueue_up_to(&cluster.nodes[&4].url(), 4).await, "4");
}

#[tokio::test]
async fn a_lost_majority_is_replaced() {
    let mut cluster = Cluster::of_three(&[]).await;
    cluster.node(1).stop("KILL");
    enqueue_up_to(&cluster.nodes[&3].url(), 3).await;
    cluster.node(2).stop("KILL");
    pause().await;
    let status = jobwire().args(["cluster", "status", "--peer", &cluster.address(3)]).output();
    let status = String::from_utf8(status.unwrap().stderr).unwrap();
    assert!(status.contains("its log ends in term"), "{status}");
    cluster.node(3).stop("TERM");
    detach(&cluster, 3);
    grow(&mut cluster, 3, [4, 5]).await;
    assert_eq!(run(&cluster.nodes[&5].url(), "SELECT count(*) FROM jobs").await, "3");
}

#[tokio::test]
async fn a_lost_password_is_replaced() {
    let mut cluster = Cluster::of_three(&[]).await;
    enqueue_up_to(&cluster.nodes[&1].url(), 3).await;
    let _ = cluster.connect(1).await.batch_execute("CREATE USER ada PASSWORD 'lost'").await;
    run(&cluster.nodes[&1].url_as("ada", "lost"), "SELECT count(*) FROM jobs").await;
    (1..=3).for_each(|id| _ = cluster.node(id).stop("TERM"));
    detach(&cluster, 1);
    let mut user = jobwire();
    user.args(["user", "ada", "--admin", "--data-dir"]).arg(cluster.directory(1));
    let mut user = user.stdin(Stdio::piped()).spawn().unwrap();
    user.stdin.take().unwrap().write_all(b"found\n").unwrap();
    assert!(user.wait().unwrap().success());
    grow(&mut cluster, 1, [4, 5]).await;
    let url = cluster.nodes[&4].url_as("ada", "found");
    assert_eq!(run(&url, "SELECT count(*) FROM jobs").await, "3");
}

/// Gives the leader, a stopped node whose directory is from before jobs 4 to 6, and the third.
async fn rolled_back(cluster: &mut Cluster, stops_third: bool) -> [u64; 3] {
    let roles @ [_, stale, third] = cluster.roles(1).await;
    let (data, copy) = (cluster.directory(stale), cluster.root.path().join("copy"));
    enqueue_up_to(&cluster.nodes[&stale].url(), 3).await;
    cluster.node(stale).stop("KILL");
    copy_tree(&data, &copy);
    cluster.node(stale).start_again();
    if stops_third {
        cluster.node(third).stop("KILL");
    }
    enqueue_up_to(&cluster.nodes[&stale].url(), 6).await;
    // The others save what they know every few seconds.
    pause().await;
    cluster.node(stale).stop("KILL");
    fs::remove_dir_all(&data).unwrap();
    fs::rename(copy, data).unwrap();
    roles
}

#[tokio::test]
async fn a_node_from_an_older_copy_says_so_and_rejoins() {
    let mut cluster = Cluster::of_three(&[]).await;
    let [leader, stale, third] = rolled_back(&mut cluster, false).await;
    cluster.node(stale).start_again();
    cluster.nodes[&stale].logs("runs from an older copy of its directory").await;
    cluster.nodes[&stale].logs("has caught up, and votes again").await;
    let marked = "SELECT id, voting FROM cluster_nodes WHERE rolled_back_at IS NOT NULL";
    let url = cluster.nodes[&third].url();
    until(async || (run(&url, marked).await == format!("{stale}|t")).then_some(())).await;

    cluster.node(leader).stop("KILL");
    assert_eq!(run(&cluster.nodes[&stale].url(), "SELECT count(*) FROM jobs").await, "6");
    assert_eq!(enqueue_up_to(&url, 7).await, "7");
}

/// With the third node, which has missed the last jobs too, it would be a majority without them.
#[tokio::test]
async fn a_node_from_an_older_copy_has_no_vote_until_it_has_caught_up() {
    let mut cluster = Cluster::of_three(&[]).await;
    let [leader, stale, third] = rolled_back(&mut cluster, true).await;
    // The one that knows can answer calls, but its own go to an address that the node has left.
    let flags = [&format!("--node-id={stale}"), "--peer-listen", &cluster.address(9)];
    let moved = Server::start_in(&cluster.directory(stale), jobwire(), &flags).unwrap();
    moved.logs("it has no vote until it has caught up").await;
    drop(moved);
    cluster.node(leader).stop("KILL");
    [stale, third].iter().for_each(|&id| cluster.node(id).start_again());
    pause().await;
    for id in [stale, third] {
        assert!(!cluster.admin(id, "status").is_ok_and(|status| status.contains(" leader ")));
    }

    cluster.node(leader).start_again();
    assert_eq!(run(&cluster.nodes[&stale].url(), "SELECT count(*) FROM jobs").await, "6");
}

#[tokio::test]
async fn a_node_stops_rather_than_follow_a_majority_of_older_copies() {
    let mut cluster = Cluster::of_three(&[]).await;
    let [leader, stale, third] = rolled_back(&mut cluster, true).await;
    cluster.node(leader).stop("TERM");
    [stale, third].iter().for_each(|&id| cluster.node(id).start_again());
    assert_eq!(run(&cluster.nodes[&stale].url(), "SELECT count(*) FROM jobs").await, "3");

    let log = cluster.start(leader, &[]).err().unwrap_or_else(|| cluster.node(leader).failure());
    assert!(log.contains("the other nodes run from older copies"), "{log}");
    detach(&cluster, leader);
    let single = Server::start_in(&cluster.directory(leader), jobwire(), &[]).unwrap();
    assert_eq!(run(&single.url(), "SELECT count(*) FROM jobs").await, "6");
}
