//! Statements that are too large for one step of the engine.

use crate::support::{Client, Server};
use std::cell::Cell;
use std::collections::BTreeSet;

const FILL: &str = "INSERT INTO jobs (queue, type, payload) \
    SELECT 'big', 't', jsonb_build_object('n', n) FROM generate_series(1, 12000) n";

/// Runs `sql`, and meanwhile `other` again and again, and once more afterwards.
async fn beside(client: &Client, sql: &str, mut other: impl AsyncFnMut()) {
    let is_over = Cell::new(false);
    let statement = async {
        client.run(sql).await;
        is_over.set(true);
    };
    tokio::join!(statement, async {
        while !is_over.get() {
            other().await;
        }
    });
    other().await;
}

#[tokio::test]
async fn a_reader_sees_all_of_a_large_statement_or_none() {
    let server = Server::start();
    let (writer, reader) = (server.connect().await, server.connect().await);
    let several = "BEGIN; UPDATE jobs SET priority = 2; DELETE FROM jobs WHERE id % 2 = 0; \
        INSERT INTO jobs (type) VALUES ('t'); UPDATE jobs SET priority = priority + 1; COMMIT";
    let mut before = "0|0";
    for (sql, after) in [
        (FILL, "12000|0"),
        ("UPDATE jobs SET priority = 1", "12000|12000"),
        (several, "6001|18001"),
        ("TRUNCATE jobs", "0|0"),
    ] {
        let mut last = before.to_owned();
        beside(&writer, sql, async || {
            let seen = reader.run("SELECT count(*), coalesce(sum(priority), 0) FROM jobs").await;
            assert!(seen == last || seen == after, "{sql}: {seen}");
            last = seen;
        })
        .await;
        assert_eq!(last, after);
        before = after;
    }
}

#[tokio::test]
async fn a_large_update_of_a_busy_queue_changes_exactly_the_jobs_that_were_not_taken_first() {
    let server = Server::start();
    let (writer, worker) = (server.connect().await, server.connect().await);
    writer.run(FILL).await;
    let mut taken = Vec::new();
    beside(&writer, "UPDATE jobs SET priority = 1 WHERE status = 'ready'", async || {
        let rows = worker.run("SELECT id, priority, ack(receipt) FROM jobs LIMIT 3 FOR TAKE").await;
        taken.extend(rows.lines().map(|row| row.split('|').nth(1).unwrap().to_owned()));
    })
    .await;
    assert!(taken.is_sorted() && taken.last().unwrap() == "1", "{taken:?}");
    let unchanged = taken.iter().filter(|priority| *priority == "0").count();
    let counts = "SELECT count(*) FILTER (WHERE priority = 0), count(*) FILTER (WHERE status = 'completed'), \
        (SELECT rows FROM audit_log) FROM jobs";
    assert_eq!(
        writer.run(counts).await,
        format!("{unchanged}|{}|{}", taken.len(), 12000 - unchanged)
    );
}

#[tokio::test]
async fn a_large_transaction_keeps_its_ids_keys_and_settlements() {
    let server = Server::start();
    let client = server.connect().await;
    let receipt = client.leased_job().await;
    let keyed =
        "INSERT INTO jobs (type, unique_key) SELECT 't', n::text FROM generate_series(1, 6000) n";
    client.run(&format!("BEGIN; {keyed}; SELECT ack('{receipt}'); {FILL}; COMMIT")).await;
    assert_eq!(
        client.run("SELECT lastval(), max(id), count(*) FROM jobs").await,
        "18001|18001|18001"
    );
    assert_eq!(client.run("SELECT status FROM jobs WHERE id = 1").await, "completed");
    assert_eq!(client.sqlstate(keyed).await, "23505");

    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    client
        .run(&format!("BEGIN; SELECT ack('{receipt}'); DELETE FROM jobs WHERE queue = 'big'"))
        .await;
    server.connect().await.run(&format!("SELECT release('{receipt}')")).await;
    assert!(client.simple_query("COMMIT").await.is_err());
    let left = client.run("SELECT id FROM jobs WHERE queue = 'big' LIMIT 20000 FOR TAKE").await;
    assert_ne!(left, "");
    client
        .eventually("SELECT ready + in_flight FROM queue_stats WHERE queue = 'big'", "12000")
        .await;
}

#[tokio::test]
async fn a_large_take_is_in_order_and_all_of_it_comes_back_from_a_lost_holder() {
    let server = Server::start();
    let (client, holder) = (server.connect().await, server.connect().await);
    client.run(FILL).await;
    let taken = holder.run("SELECT id FROM jobs LIMIT 11000 FOR TAKE HOLD").await;
    assert!(taken.lines().map(|id| id.parse::<u64>().unwrap()).eq(1..=11000));
    drop(holder);
    let counts = "SELECT status, sum(losses), sum(attempts) FROM jobs GROUP BY 1";
    client.eventually(counts, "ready|11000|0").await;
}

#[tokio::test]
async fn a_take_with_a_condition_gets_the_most_urgent_matches_however_far_back_they_are() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(FILL).await;
    client.run("UPDATE jobs SET priority = -1 WHERE id = 11000").await;
    let take = async |condition: &str, limit: usize| {
        let sql = format!("SELECT id FROM jobs WHERE {condition} LIMIT {limit} FOR TAKE");
        client.run(&sql).await.replace('\n', " ")
    };
    assert_eq!(
        take("(payload->>'n')::int % 1000 = 0", 7).await,
        "11000 1000 2000 3000 4000 5000 6000"
    );
    assert_eq!(take(r#"queue = 'big' AND payload @> '{"n": 11999}'"#, 2).await, "11999");
    assert_eq!(take("type = 'other'", 1).await, "");
    // This fails for a job that is far back, so it shows that the search stops early.
    assert_eq!(take("1 / (id - 9001) = 0", 2).await, "1 2");
}

#[tokio::test]
async fn connections_on_threads_of_their_own_share_one_queue() {
    let server = Server::start_with(&["--io-threads", "3"]);
    let work = async || {
        let (client, mut ids) = (server.connect().await, Vec::new());
        for _ in 0..100 {
            client.enqueue(1).await;
            ids.push(client.run("SELECT id, ack(receipt) FROM jobs FOR TAKE").await);
        }
        ids
    };
    let done = futures::future::join_all((0..8).map(|_| work())).await;
    let done: BTreeSet<_> = done.into_iter().flatten().collect();
    assert_eq!(done, (1..=800).map(|id| format!("{id}|t")).collect());
}

#[tokio::test]
async fn many_settlements_stand_or_fall_one_by_one_and_unsent_jobs_are_not_lost() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(FILL).await;
    client.run("BEGIN").await;
    assert_eq!(
        client.sqlstate("SELECT 1 / (id - id) FROM jobs LIMIT 6000 FOR TAKE").await,
        "22012"
    );
    client.run("ROLLBACK").await;
    assert_eq!(client.run("SELECT status, sum(losses) FROM jobs GROUP BY 1").await, "ready|0");

    client.run("SELECT id FROM jobs LIMIT 5100 FOR TAKE").await;
    client.run("BEGIN; SELECT ack(receipt) FROM jobs WHERE status = 'in_flight'").await;
    server.connect().await.run("SELECT release(receipt) FROM jobs WHERE id = 1").await;
    client.run("COMMIT").await;
    assert_eq!(client.run("SELECT completed, in_flight FROM queue_stats").await, "5099|0");
}

#[tokio::test]
async fn messages_go_with_a_queue_that_their_own_transaction_drops() {
    let server = Server::start();
    let client = server.connect().await;
    let send =
        "SELECT pgmq.send_batch('q', ARRAY(SELECT '{}'::jsonb FROM generate_series(1, 5100)))";
    client.run("SELECT pgmq.create('q')").await;
    client
        .run(&format!(
            "BEGIN; {send}; SELECT pgmq.drop_queue('q'); SELECT pgmq.create('q'); COMMIT"
        ))
        .await;
    assert_eq!(client.run("SELECT status, count(*) FROM jobs GROUP BY 1").await, "cancelled|5100");
}

#[tokio::test]
async fn a_search_on_all_cores_gives_its_rows_in_order_and_no_error_of_a_row_that_is_not_read() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(&format!("{FILL}; {FILL}")).await;
    for (every, count) in [(2, 12000), (5000, 4)] {
        let sql = format!("SELECT id, payload FROM jobs WHERE (payload->>'n')::int % {every} = 0");
        let rows = client.run(&sql).await;
        let ids: Vec<u64> =
            rows.lines().map(|row| row.split('|').next().unwrap().parse().unwrap()).collect();
        assert!(ids.len() == count && ids.is_sorted_by(|a, b| a < b), "{every}: {}", ids.len());
    }
    let search = "SELECT id FROM jobs WHERE 1 / (13001 - id) = 1";
    assert_eq!(client.run(&format!("{search} LIMIT 1")).await, "13000");
    assert_eq!(client.sqlstate(search).await, "22012");
}
