use crate::support::{Client, Server, soon};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

/// What clients were told, before the server died under them.
#[derive(Default)]
struct Confirmed {
    enqueued: BTreeSet<i64>,
    receipts: BTreeSet<String>,
    /// Leases that nobody tried to settle.
    leased: BTreeMap<i64, String>,
    acked: BTreeSet<i64>,
}

async fn work(client: Client, confirmed: &RefCell<Confirmed>) -> Result<(), tokio_postgres::Error> {
    loop {
        for row in client
            .query("INSERT INTO jobs (type) VALUES ('t'), ('t'), ('t') RETURNING id", &[])
            .await?
        {
            assert!(confirmed.borrow_mut().enqueued.insert(row.get(0)), "an id was used twice");
        }
        for row in client.query("SELECT id, receipt FROM jobs LIMIT 2 FOR TAKE", &[]).await? {
            let (id, receipt): (i64, String) = (row.get(0), row.get(1));
            assert!(
                confirmed.borrow_mut().receipts.insert(receipt.clone()),
                "a receipt was used twice"
            );
            if id % 2 == 0 {
                assert_eq!(
                    confirmed.borrow_mut().leased.insert(id, receipt),
                    None,
                    "a leased job was given again"
                );
            } else {
                assert!(client.query_one("SELECT ack($1)", &[&receipt]).await?.get::<_, bool>(0));
                assert!(confirmed.borrow_mut().acked.insert(id), "a completed job was given again");
            }
        }
    }
}

#[tokio::test]
async fn kill_9_under_load_loses_nothing_that_was_confirmed() {
    let (mut server, confirmed) = (Server::start(), RefCell::new(Confirmed::default()));
    for round in 1..=4 {
        let mut workers = Vec::new();
        for sync in ["on", "off", "on", "off"] {
            let client = server.connect().await;
            client.run(&format!("SET synchronous_commit = {sync}")).await;
            workers.push(work(client, &confirmed));
        }
        let kill = async {
            while confirmed.borrow().acked.len() < round * 150 {
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
            server.stop("KILL");
        };
        soon(futures::future::join(futures::future::join_all(workers), kill)).await;
        server.start_again();

        let rows = server
            .connect()
            .await
            .query("SELECT id, status, receipt FROM jobs", &[])
            .await
            .unwrap();
        let jobs: BTreeMap<i64, (&str, Option<&str>)> =
            rows.iter().map(|row| (row.get(0), (row.get(1), row.get(2)))).collect();
        let Confirmed { enqueued, leased, acked, .. } = &*confirmed.borrow();
        enqueued.iter().for_each(|id| assert!(jobs.contains_key(id), "job {id} is gone"));
        acked.iter().for_each(|id| assert_eq!(jobs[id], ("completed", None)));
        leased
            .iter()
            .for_each(|(id, receipt)| assert_eq!(jobs[id], ("in_flight", Some(receipt.as_str()))));
    }
}

#[tokio::test]
async fn no_stop_of_the_server_is_a_loss_and_only_leases_outlive_it() {
    for (signal, exit_code) in [("KILL", None), ("TERM", Some(0)), ("INT", Some(0))] {
        let mut server = Server::start();
        let worker = server.connect().await;
        let leased = worker.leased_job().await;
        worker.enqueue(1).await;
        let held = worker.run("SELECT receipt FROM jobs FOR TAKE HOLD").await;
        assert_eq!(server.stop(signal).code(), exit_code);
        server.start_again();
        let client = server.connect().await;
        assert_eq!(client.run("SELECT status, losses FROM jobs").await, "in_flight|0\nready|0");
        assert_eq!(client.run(&format!("SELECT ack('{leased}'), ack('{held}')")).await, "t|f");
    }
}

#[tokio::test]
async fn the_id_of_a_job_that_left_no_trace_is_not_used_again() {
    let mut server = Server::start();
    let client = server.connect().await;
    let insert = "INSERT INTO jobs (type) VALUES ('t') RETURNING id";
    let uncommitted: u64 = client.run(&format!("BEGIN; {insert}")).await.parse().unwrap();
    server.crash_and_restart();
    assert!(server.connect().await.run(insert).await.parse::<u64>().unwrap() > uncommitted);
}

#[tokio::test]
async fn a_stop_tells_idle_and_waiting_clients_why() {
    let mut server = Server::start();
    let (mut idle, mut waiting) = (server.raw().await, server.raw().await);
    waiting
        .parse("SELECT id FROM jobs FOR TAKE WAIT '1h'")
        .bind(&[])
        .flush()
        .execute(0)
        .sync()
        .replies_through("2")
        .await;
    assert!(server.stop("TERM").success());
    assert_eq!([idle.replies().await, waiting.replies().await], ["E:57P01 closed"; 2]);
}
