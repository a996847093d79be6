//! Kills in the middle of statements that are applied in pieces.
//!
//! `ROUNDS` says how many there are on one server, and `SEED` picks the moments of the early ones.

use crate::cluster::nodes::{Cluster, PATIENT, until};
use crate::history::setting;
use crate::support::{Client, Server, jobwire, soon};
use crate::tools;
use std::time::Duration;

const JOBS: u64 = 12_000;
const SUMS: &str =
    "SELECT count(*), count(DISTINCT unique_key), count(DISTINCT priority) FROM jobs";

fn insert(round: u64) -> String {
    format!(
        "INSERT INTO jobs (queue, type, unique_key) SELECT 'q{round}', 't', 'k' || n FROM generate_series(1, {JOBS}) n"
    )
}

/// Returns once a worker has been given a job of the queue, so while its insert is being applied.
async fn first_delivery(worker: &Client, round: u64) {
    let take = format!("SELECT id FROM jobs WHERE queue = 'q{round}' FOR TAKE WAIT '60s'");
    assert_ne!(worker.run(&take).await, "");
}

#[tokio::test]
async fn a_large_statement_is_all_or_nothing_through_a_kill() {
    let (root, mut random) =
        (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(setting("SEED", 1)));
    let start = |flags: &[&str]| Server::start_in(&root.path().join("data"), jobwire(), flags);
    let mut cut_short = 0;
    for round in 0..setting("ROUNDS", 3) {
        let mut server = start(&[]).unwrap();
        let (writer, worker, sql) = (server.connect().await, server.connect().await, insert(round));
        writer.run("TRUNCATE jobs").await;
        tokio::select! {
            biased;
            () = first_delivery(&worker, round) => {}
            reply = writer.simple_query(&sql) => drop(reply.unwrap()),
        }
        server.stop("KILL");
        tools::run(&[&"check", &"--data-dir", &root.path().join("data")]).unwrap();
        if let Err(log) = start(&["--read-only"]) {
            assert!(log.contains("serve it once without --read-only"), "{log}");
            let (data, salvage) =
                (root.path().join("data"), root.path().join(format!("salvage{round}")));
            let warning =
                tools::run(&[&"check", &"--data-dir", &data, &"--salvage", &salvage]).unwrap_err();
            assert!(warning.contains("only part of that is saved"), "{warning}");
            cut_short += 1;
        }

        let mut server = start(&[]).unwrap();
        let writer = server.connect().await;
        let twin = format!(
            "INSERT INTO jobs (queue, type, unique_key) VALUES ('q{round}', 't', 'k{JOBS}')"
        );
        assert_eq!(writer.sqlstate(&twin).await, "23505");
        assert_eq!(writer.run(SUMS).await, format!("{JOBS}|{JOBS}|1"));
        let moment = Duration::from_millis(random.u64(..1000));
        let _ =
            tokio::time::timeout(moment, writer.simple_query("UPDATE jobs SET priority = 1")).await;
        server.stop("KILL");

        let server = start(&[]).unwrap();
        assert_eq!(server.connect().await.run(SUMS).await, format!("{JOBS}|{JOBS}|1"));
    }
    eprintln!("{cut_short} kills came while an insert was being applied");
}

#[tokio::test]
async fn a_new_leader_finishes_a_large_statement_and_its_client_hears_once() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    let [leader, one, other] = cluster.roles(1).await;
    let (writer, worker) = (cluster.connect(one).await, cluster.connect(other).await);
    let sql = insert(0);
    let kill = async {
        first_delivery(&worker, 0).await;
        cluster.node(leader).stop("KILL");
    };
    let (reply, ()) = tokio::join!(soon(writer.simple_query(&sql)), kill);
    // A node that is without a leader for long ends its sessions.
    assert!(reply.is_ok() || writer.is_closed(), "{reply:?}");
    cluster.start(leader, &[]).unwrap();
    for node in [leader, one, other] {
        let sums = until(async || {
            let client = Client::try_connect(&cluster.nodes[&node].url()).await.ok()?;
            client.simple_query(SUMS).await.ok()
        });
        assert_eq!(crate::support::lines(&sums.await), format!("{JOBS}|{JOBS}|1"));
    }
    cluster.check();
}
