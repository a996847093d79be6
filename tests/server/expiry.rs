//! `expires_at`, and the other columns that are about a job.

use crate::support::Server;

#[tokio::test]
async fn a_waiting_job_expires_and_one_in_flight_runs_on_and_is_not_retried() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type) VALUES ('acked'), ('failed'), ('ready')").await;
    client.run("INSERT INTO jobs (flow, type, after) VALUES ('f', 'pending', '{@never}')").await;
    client.run("SELECT id FROM jobs LIMIT 2 FOR TAKE").await;
    client.run("UPDATE jobs SET expires_at = now() + '20 ms'").await;
    let states = "SELECT status, last_error, deliveries FROM jobs ORDER BY id";
    let expired = "cancelled|expired|0\ncancelled|expired|0";
    client.eventually(states, &format!("in_flight|NULL|1\nin_flight|NULL|1\n{expired}")).await;
    client.run("SELECT ack(receipt) FROM jobs WHERE id = 1; SELECT fail(receipt, 'x') FROM jobs WHERE id = 2").await;
    assert_eq!(
        client.run(states).await,
        format!("completed|NULL|1\ncancelled|expired|1\n{expired}")
    );
    client
        .run("INSERT INTO jobs (type, expires_at) VALUES ('stale', now() - interval '1 s')")
        .await;
    assert_eq!(client.run("SELECT id FROM jobs FOR TAKE").await, "");
}

#[tokio::test]
async fn a_cron_gives_its_jobs_meta_and_an_expiry_from_their_tick() {
    let server = Server::start();
    let client = server.connect().await;
    let cron = "INSERT INTO crons (name, schedule, type, meta, expires_after, next_run_at) \
        VALUES ('c', '@yearly', 't', '{\"a\": 1}', '1 hour', now())";
    client.run(cron).await;
    client.eventually("SELECT meta ->> 'a', expires_at - run_at FROM jobs", "1|01:00:00").await;
}

#[tokio::test]
async fn an_insert_may_give_created_at_and_every_delivery_is_counted() {
    let mut server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, created_at) VALUES ('t', '2020-01-01Z')").await;
    client.run("SELECT release(receipt) FROM jobs FOR TAKE").await;
    client.run("SELECT touch(receipt) FROM jobs FOR TAKE LEASE '1 hour'").await;
    let too_long = "INSERT INTO jobs (type, meta) VALUES ('t', repeat('1', 65537))";
    assert_eq!(client.sqlstate(too_long).await, "54000");
    server.crash_and_restart();
    let row = server.connect().await.run("SELECT created_at, deliveries FROM jobs").await;
    assert_eq!(row, "2020-01-01 00:00:00+00|2");
}
