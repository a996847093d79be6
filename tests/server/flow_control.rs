//! Strands, queue settings and yielding.

use crate::support::{Client, Server};
use itertools::Itertools;

const TAKE: &str = "SELECT id FROM jobs LIMIT 100 FOR TAKE";
const BLOCKED: &str =
    "SELECT blocked_by, count(*) FROM jobs WHERE status = 'ready' GROUP BY 1 ORDER BY 1";

/// `strands` has a job for each letter.
async fn enqueue(client: &Client, strands: &str) {
    let rows = strands.chars().map(|strand| format!("('t', 'account:{strand}')")).join(", ");
    client.run(&format!("INSERT INTO jobs (type, strand) VALUES {rows}")).await;
}

#[tokio::test]
async fn a_full_strand_waits_while_others_run_and_each_finish_lets_one_in() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO strand_rules VALUES ('account:.*', 5)").await;
    let mut workers = Vec::new();
    for _ in 0..10 {
        let worker = server.connect().await;
        worker.run("LISTEN jobs").await;
        workers.push(worker);
    }
    enqueue(&client, "1111111111234").await;
    let running =
        "SELECT string_agg(id::text, ' ' ORDER BY id) FROM jobs WHERE status = 'in_flight'";
    client.eventually(running, "1 2 3 4 5 11 12 13").await;
    assert_eq!(client.run(BLOCKED).await, "strand_limit|5");
    for id in 1..=5 {
        client.run(&format!("SELECT ack(receipt) FROM jobs WHERE id = {id}")).await;
        client.eventually(running, &format!("{} 11 12 13", (id + 1..=id + 5).join(" "))).await;
    }
}

#[tokio::test]
async fn every_way_out_of_flight_frees_the_place() {
    let ways = [
        "SELECT ack(receipt) FROM jobs WHERE id = 1",
        "SELECT fail(receipt) FROM jobs WHERE id = 1",
        "SELECT bury(receipt) FROM jobs WHERE id = 1",
        "SELECT release(receipt) FROM jobs WHERE id = 1",
        "SELECT yield(receipt) FROM jobs WHERE id = 1",
        "UPDATE jobs SET status = 'cancelled' WHERE id = 1",
        "UPDATE jobs SET timeout = '1ms' WHERE id = 1",
        "UPDATE jobs SET strand = NULL, queue = 'other' WHERE id = 1",
        "DELETE FROM jobs WHERE id = 1",
        "UPDATE strand_rules SET max_in_flight = 2; UPDATE queues SET max_in_flight = 2",
        "DELETE FROM strand_rules; DELETE FROM queues",
    ];
    let limits = [
        "INSERT INTO strand_rules VALUES ('account:.*', 1)",
        "INSERT INTO queues (name, max_in_flight) VALUES ('default', 1)",
    ];
    for (way, limit) in ways.into_iter().cartesian_product(limits) {
        let server = Server::start();
        let (client, worker) = (server.connect().await, server.connect().await);
        client.run(limit).await;
        enqueue(&client, "aa").await;
        assert_eq!(client.run(TAKE).await, "1");
        let next = worker.start("SELECT id FROM jobs FOR TAKE WAIT 100", &client).await;
        client.run(way).await;
        assert_eq!(next.await, "2", "{way}");
    }
}

#[tokio::test]
async fn after_a_crash_leases_still_count_and_holds_do_not() {
    let mut server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO strand_rules VALUES ('account:.*', 1)").await;
    enqueue(&client, "aabb").await;
    assert_eq!(
        client.run("SELECT id FROM jobs FOR TAKE; SELECT id FROM jobs FOR TAKE HOLD").await,
        "1\n3"
    );
    server.crash_and_restart();
    assert_eq!(server.connect().await.run(TAKE).await, "3");
}

#[tokio::test]
async fn the_first_rule_that_matches_the_whole_strand_counts() {
    let server = Server::start();
    let client = server.connect().await;
    let rules =
        "('account:.*', 1, 0), ('account:[bc]', 0, 0), ('account:c|x', 2, -1), ('account', 0, -2)";
    client
        .run(&format!("INSERT INTO strand_rules (pattern, max_in_flight, position) VALUES {rules}"))
        .await;
    enqueue(&client, "aabbccc").await;
    assert_eq!(
        client.run("SELECT id FROM jobs WHERE type = 't' LIMIT 9 FOR TAKE").await,
        "1\n3\n5\n6"
    );
    assert_eq!(client.run("SELECT id FROM jobs WHERE id = 2 FOR TAKE").await, "");
}

#[tokio::test]
async fn a_pause_never_misses_and_holds_for_takes_and_pushes() {
    let mut server = Server::start();
    server.connect().await.run("UPDATE queues SET paused = true WHERE name = 'default'").await;
    server.crash_and_restart();
    let (client, mut worker) = (server.connect().await, server.connect().await);
    worker.run("LISTEN jobs").await;
    client.enqueue(2).await;
    assert_eq!((client.run(TAKE).await, worker.pushed_ids().await), (String::new(), vec![]));
    assert_eq!(client.run(BLOCKED).await, "paused|2");

    let until = client.run("UPDATE queues SET paused = false, paused_until = now() + '200ms' RETURNING paused_until").await;
    let id = worker.pushed().await["id"].clone();
    assert_eq!(
        client.run(&format!("SELECT taken_at >= '{until}' FROM jobs WHERE id = {id}")).await,
        "t"
    );
}

#[tokio::test]
async fn queues_lists_those_in_use_and_only_settings_conflict() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (queue, type) VALUES ('busy', 't'); LISTEN \"jobs:heard\"").await;
    client.run("INSERT INTO queues (name, fair) VALUES ('set', true)").await;
    let listed = "SELECT name, paused, fair, rate_period FROM queues ORDER BY 1";
    client.eventually(listed, "busy|f|f|00:00:01\nheard|f|f|00:00:01\nset|f|t|00:00:01").await;
    client.run("INSERT INTO queues (name, rate_limit) VALUES ('busy', 3)").await;
    assert_eq!(client.sqlstate("INSERT INTO queues (name) VALUES ('busy')").await, "23505");
    let upsert = "INSERT INTO queues (name, rate_limit) VALUES ('busy', 4)
        ON CONFLICT (name) DO UPDATE SET rate_limit = queues.rate_limit + excluded.rate_limit RETURNING rate_limit";
    assert_eq!(client.run(upsert).await, "7");

    client.run("BEGIN; UPDATE queues SET paused = true").await;
    assert_eq!(client.run("SELECT count(*) FROM queues WHERE paused").await, "3");
    let rival = server.connect().await;
    assert_eq!(
        rival.run("UPDATE queues SET fair = false WHERE name = 'set' RETURNING paused").await,
        "f"
    );
    assert_eq!(client.sqlstate("COMMIT").await, "40001");
}

#[tokio::test]
async fn a_rate_limit_holds_through_a_crash() {
    for (limit, taken) in [
        ("INSERT INTO queues (name, rate_limit, rate_period) VALUES ('default', 2, '1h')", "1\n2"),
        (
            "INSERT INTO strand_rules (pattern, rate_limit, rate_period) VALUES ('.*', 1, '1h')",
            "1\n3",
        ),
    ] {
        let mut server = Server::start();
        let client = server.connect().await;
        client.run(limit).await;
        enqueue(&client, "aabb").await;
        assert_eq!(client.run(&format!("{TAKE} HOLD")).await, taken);
        server.crash_and_restart();
        let client = server.connect().await;
        assert_eq!([client.run(TAKE).await, client.run(BLOCKED).await], ["", "rate_limit|4"]);
    }
}

#[tokio::test]
async fn no_period_lets_through_more_than_the_rate() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run("INSERT INTO queues (name, rate_limit, rate_period) VALUES ('default', 5, '50ms')")
        .await;
    let workers = [server.connect().await, server.connect().await];
    for worker in &workers {
        worker.run("SET jobwire.prefetch = 100; LISTEN jobs").await;
    }
    client.enqueue(40).await;
    client.eventually("SELECT in_flight FROM queue_stats", "40").await;
    let gaps = "SELECT taken_at - lag(taken_at, 5) OVER (ORDER BY taken_at) AS gap FROM jobs";
    assert_eq!(
        client.run(&format!("SELECT count(*) FROM ({gaps}) g WHERE gap >= '50ms'")).await,
        "35"
    );
}

#[tokio::test]
async fn a_fair_queue_serves_the_strands_of_one_priority_in_turn() {
    let server = Server::start();
    let client = server.connect().await;
    enqueue(&client, "aaaabbcz").await;
    client.run("UPDATE jobs SET priority = 1 WHERE id = 8; UPDATE queues SET fair = true").await;
    let order = client.run("SELECT right(strand, 1) FROM jobs LIMIT 100 FOR TAKE").await;
    assert_eq!(order.replace('\n', ""), "abcabaaz");
}

#[tokio::test]
async fn each_queue_keeps_finished_jobs_for_its_own_time() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (queue, type) VALUES ('a', 'ack'), ('a', 'bury'), ('b', 'ack'), ('b', 'bury')").await;
    client.run(TAKE).await;
    client.run("SELECT ack(receipt) FROM jobs WHERE type = 'ack'; SELECT bury(receipt) FROM jobs WHERE type = 'bury'").await;
    client.run("INSERT INTO queues (name, keep_completed, keep_dead) VALUES ('a', '0', NULL), ('b', NULL, '1ms')").await;
    client.eventually("SELECT queue, status FROM jobs", "a|dead\nb|completed").await;
}

#[tokio::test]
async fn a_job_that_yields_resumes_at_its_next_stage_behind_other_work() {
    let mut server = Server::start();
    let client = server.connect().await;
    let receipt = client.leased_job().await;
    client.enqueue(1).await;
    let pause = format!("SELECT yield('{receipt}', '{{\"page\": 3}}')");
    assert_eq!([client.run(&pause).await, client.run(&pause).await], ["t", "f"]);
    server.crash_and_restart();
    let mut worker = server.connect().await;
    worker.run("SET jobwire.prefetch = 2; LISTEN jobs").await;
    assert_eq!(worker.pushed().await["id"], 2);
    let resumed = worker.pushed().await;
    assert_eq!(
        [&resumed["stage"], &resumed["checkpoint"]["page"], &resumed["attempts"]],
        [1, 3, 0]
    );
    worker
        .run(&format!("NOTIFY yield, '{{\"receipt\": {}, \"delay\": \"1h\"}}'", resumed["receipt"]))
        .await;
    assert_eq!(
        worker.run("SELECT status, stage, checkpoint FROM jobs WHERE id = 1").await,
        "scheduled|2|{\"page\": 3}"
    );
}

#[tokio::test]
async fn a_row_that_will_not_do_what_it_seems_to_gets_a_warning() {
    let server = Server::start();
    let mut client = server.connect().await;
    for (sql, expected) in [
        ("INSERT INTO strand_rules VALUES ('account:.*', 5), ('vip', 9)", ""),
        ("INSERT INTO strand_rules VALUES ('user:*', 5)", "not as a wildcard"),
        ("INSERT INTO strand_rules VALUES ('account:vip', 1)", "has no effect"),
        ("UPDATE strand_rules SET position = -1 WHERE pattern = 'account:vip'", ""),
        ("UPDATE queues SET paused_until = now() + '1h' WHERE name = 'q'", ""),
        ("UPDATE queues SET paused = true", "stays paused after"),
        ("UPDATE queues SET paused = false", "stays paused until"),
    ] {
        client.run(sql).await;
        let warned =
            client.warnings.try_recv().map_or(String::new(), |warning| warning.message().into());
        assert!(
            warned.contains(expected) && warned.is_empty() == expected.is_empty(),
            "{sql}: {warned}"
        );
    }
}

#[tokio::test]
async fn a_take_with_a_condition_looks_past_the_strands_that_it_fills() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO strand_rules VALUES ('.*', 1)").await;
    client
        .run("INSERT INTO jobs (type, strand) SELECT 't', n / 500 FROM generate_series(0, 2999) n")
        .await;
    let taken = client.run("SELECT id FROM jobs WHERE type = 't' LIMIT 5 FOR TAKE").await;
    assert_eq!(taken, "1\n501\n1001\n1501\n2001");
}
