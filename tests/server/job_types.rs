//! Pauses and limits of job types.

use crate::support::Server;

#[tokio::test]
async fn a_type_is_held_back_in_every_queue_and_delays_no_other() {
    let mut server = Server::start();
    let mut client = server.connect().await;
    client.run("UPDATE job_types SET paused = true WHERE name = 'bad'").await;
    client.run("INSERT INTO jobs (queue, type) VALUES ('a', 'bad'), ('b', 'bad'), ('a', 'bad'), ('a', 'good')").await;
    assert_eq!(client.run("SELECT name, paused FROM job_types").await, "bad|t\ngood|f");
    client.run("SET jobwire.prefetch = 10; SET jobwire.lease = '1 hour'; LISTEN jobs").await;
    assert_eq!(client.pushed_ids().await, [4]);
    let blockers = "SELECT DISTINCT blocked_by FROM jobs WHERE status = 'ready'";
    assert_eq!(client.run(blockers).await, "type_paused");
    client.run("UPDATE job_types SET paused = false, max_in_flight = 1, rate_limit = 2, rate_period = '1 hour' WHERE name = 'bad'").await;
    assert_eq!(client.pushed_ids().await, [1]);
    assert_eq!(client.run(blockers).await, "type_limit");
    client.run("SELECT ack(receipt) FROM jobs WHERE id = 1").await;
    assert_eq!(client.pushed_ids().await, [2]);
    server.crash_and_restart();

    let client = server.connect().await;
    client.run("SELECT ack(receipt) FROM jobs WHERE id = 2").await;
    assert_eq!(client.run(blockers).await, "rate_limit");
    assert_eq!(client.run("DELETE FROM job_types WHERE name = 'bad'").await, "");
    assert_eq!(client.run("SELECT id FROM jobs FOR TAKE").await, "3");
}
