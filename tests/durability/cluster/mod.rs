//! Clusters of real processes.

mod beanstalkd;
mod faults;
mod members;
pub mod nodes;
mod proxy;
mod recovery;
mod upkeep;

use crate::support::Client;
use crate::tools::contents;
use nodes::{Cluster, PATIENT, until};

#[tokio::test]
async fn every_node_serves_the_same_queue() {
    let cluster = Cluster::of_three(&PATIENT).await;
    let (one, mut two, three) =
        tokio::join!(cluster.connect(1), cluster.connect(2), cluster.connect(3));
    for (round, [writer, reader]) in
        [[&one, &two], [&two, &three], [&three, &one]].repeat(10).into_iter().enumerate()
    {
        writer.run("INSERT INTO jobs (queue, type) VALUES ('idle', 't')").await;
        assert_eq!(reader.run("SELECT count(*) FROM jobs").await, (round + 1).to_string());
    }
    two.run("LISTEN \"jobs:default\"").await;
    // It takes several entries of the log.
    one.run("INSERT INTO jobs (type, unique_key, payload) VALUES ('t', 'k', to_jsonb(repeat('x', 3000000)))").await;
    let pushed = two.pushed().await;
    assert_eq!(pushed["payload"].as_str().unwrap().len(), 3_000_000);
    assert_eq!(
        three.sqlstate("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k')").await,
        "23505"
    );
    let chain = format!(
        "SELECT ack('{}'); UPDATE jobs SET priority = 1",
        pushed["receipt"].as_str().unwrap()
    );
    assert_eq!(three.run(&chain).await, "t");
    one.run("INSERT INTO queues (name, rate_limit, rate_period) VALUES ('idle', 2, '1h')").await;
    assert_eq!(three.run("SELECT id FROM jobs LIMIT 5 FOR TAKE").await, "1\n2");
    let own_take = "BEGIN; UPDATE jobs SET priority = 2 WHERE type = 'own'; SELECT type FROM jobs FOR TAKE; COMMIT";
    three.run("INSERT INTO jobs (queue, type) VALUES ('own', 'own')").await;
    assert_eq!(three.run(own_take).await, "own");
    let expected = contents(&one).await.unwrap();
    assert!(
        contents(&two).await.unwrap() == expected && contents(&three).await.unwrap() == expected
    );

    let nodes = "SELECT role, count(*) FROM cluster_nodes WHERE answering AND lag = 0 GROUP BY 1 ORDER BY 1";
    three.eventually(nodes, "follower|2\nleader|1").await;

    two.run("CREATE USER ada PASSWORD 'secret'").await;
    assert!(one.simple_query("SELECT count(*) FROM jobs").await.is_err());
    assert_eq!(two.run("SELECT current_user").await, "ada");
    assert!(Client::try_connect(&cluster.nodes[&1].url()).await.is_err());
    cluster.nodes[&1].connect_as("ada", "secret").await;
    cluster.check();
}

#[tokio::test]
async fn a_session_can_be_stopped_through_any_node() {
    let cluster = Cluster::of_three(&PATIENT).await;
    let (admin, worker, watcher) =
        tokio::join!(cluster.connect(1), cluster.connect(2), cluster.connect(2));
    admin.eventually("SELECT count(*) FROM cluster_nodes", "3").await;
    let take = "SELECT id FROM jobs FOR TAKE WAIT '1h'";
    let waiting = worker.start(take, &watcher).await;
    let elsewhere =
        tokio::net::TcpStream::connect(("127.0.0.1", cluster.nodes[&1].port)).await.unwrap();
    worker.cancel_token().cancel_query_raw(elsewhere, tokio_postgres::NoTls).await.unwrap();
    assert_eq!(waiting.await, "57014");

    let waiting = worker.start(take, &watcher).await;
    admin.eventually("SELECT pid / 1000000 FROM workers", "2").await;
    assert_eq!(admin.run("SELECT pg_terminate_backend(pid) FROM workers").await, "t");
    assert_eq!(waiting.await, "57P01");
    let absent = "SELECT pg_terminate_backend(4000001), pg_terminate_backend(2000999)";
    assert_eq!(admin.run(absent).await, "f|f");
}

#[tokio::test]
async fn sessions_keep_their_jobs_and_their_places_when_the_leader_dies() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    let [leader, one, other] = cluster.roles(1).await;
    let (mut listener, waiter) = tokio::join!(cluster.connect(one), cluster.connect(other));
    let (client, writer) = tokio::join!(cluster.connect(other), cluster.connect(one));
    client.enqueue(2).await;
    listener.run("LISTEN \"jobs:default\"").await;
    let receipt = listener.pushed().await["receipt"].as_str().unwrap().to_owned();
    let take = "SELECT type FROM jobs WHERE queue = 'later' FOR TAKE WAIT '1h'";
    let waiting = waiter.start(take, &client).await;
    writer.run("BEGIN; INSERT INTO jobs (type, unique_key) VALUES ('t', 'k')").await;

    cluster.node(leader).stop("KILL");
    // It is under way during the election.
    client.run("INSERT INTO jobs (queue, type) VALUES ('later', 'awaited')").await;
    assert_eq!(waiting.await, "awaited");
    assert_eq!(writer.sqlstate("COMMIT").await, "40001");
    let jobs = "SELECT status, losses FROM jobs ORDER BY id";
    assert_eq!(client.run(jobs).await, "in_flight|0\nready|0\nin_flight|0");
    assert_eq!(client.run(&format!("SELECT ack('{receipt}')")).await, "t");
    assert_eq!(listener.pushed().await["id"], 2);
    drop(listener);
    client.eventually(jobs, "completed|0\nready|1\nin_flight|0").await;
}

#[tokio::test]
async fn the_jobs_of_a_node_that_dies_or_stops_come_back_with_no_loss() {
    let mut cluster = Cluster::of_three(&[]).await;
    cluster.connect(1).await.enqueue(2).await;
    cluster.connect(1).await.run("SELECT id FROM jobs FOR TAKE").await;
    for (role, signal) in [(1, "KILL"), (0, "KILL"), (0, "TERM")] {
        let roles = cluster.roles(1).await;
        let holder = cluster.connect(roles[role]).await;
        assert_eq!(holder.run("SELECT id FROM jobs FOR TAKE HOLD").await, "2");
        assert_eq!(cluster.node(roles[role]).stop(signal).success(), signal == "TERM");
        until(async || {
            let rows = "SELECT string_agg(status || losses, ' ' ORDER BY id) FROM jobs";
            let row = cluster.connect(roles[2]).await.query_one(rows, &[]).await.ok()?;
            (row.get::<_, &str>(0) == "in_flight0 ready0").then_some(())
        })
        .await;
        cluster.node(roles[role]).start_again();
        cluster.connect(roles[role]).await;
    }
}

#[tokio::test]
async fn a_node_without_a_majority_confirms_nothing_and_says_so() {
    let mut cluster = Cluster::of_three(&[]).await;
    let [leader, one, other] = cluster.roles(1).await;
    let client = cluster.connect(leader).await;
    client.enqueue(1).await;
    [one, other].iter().for_each(|&id| _ = cluster.node(id).stop("KILL"));
    let log_in = async || Client::try_connect(&cluster.nodes[&leader].url()).await.err().unwrap();
    let (state, early) =
        tokio::join!(client.sqlstate("SELECT id FROM jobs FOR TAKE HOLD"), log_in());
    assert_eq!(state, "08007");
    for refusal in [early, log_in().await] {
        assert_eq!(refusal.code().unwrap().code(), "57P03");
    }

    cluster.node(one).start_again();
    cluster.connect(leader).await.eventually("SELECT status, losses FROM jobs", "ready|0").await;
}
