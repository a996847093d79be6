//! A query that an index serves gives the rows that it gives with none.

use crate::support::{Client, Server};
use fastrand::Rng;

/// A subquery with a limit takes no condition or order from the query around it.
const PLAIN_JOBS: &str = "(SELECT * FROM jobs LIMIT 1000000) AS jobs";
/// The same, and it has to decode every field.
const WHOLE_JOBS: &str =
    "(SELECT * FROM jobs WHERE attempts >= 0 AND payload IS NOT NULL LIMIT 1000000) AS jobs";
const PLAIN_ERRORS: &str = "(SELECT * FROM job_errors LIMIT 1000000) AS job_errors";

const ORDERS: [&str; 9] = [
    "id DESC",
    "id",
    "priority, run_at, id",
    "priority, id DESC",
    "run_at, id",
    "run_at, type, id",
    "finished_at DESC, id DESC",
    "finished_at DESC NULLS LAST, id DESC",
    "finished_at DESC NULLS LAST, id",
];

const CONDITIONS: [&str; 22] = [
    "true",
    "status = 'ready'",
    "status = 'scheduled'",
    "status IN ('ready', 'scheduled')",
    "status = 'in_flight'",
    "status = 'dead'",
    "status IN ('completed', 'cancelled')",
    "status = 'pending'",
    "finished_at IS NULL",
    "finished_at IS NOT NULL",
    "queue = 'q1'",
    "queue IN ('q0', 'q2')",
    "type = 't2'",
    "type = 'rare'",
    "strand = 's3'",
    "strand IN ('s1', 'none')",
    "unique_key = 'k7'",
    "flow = 'f1'",
    "attempts > 0",
    "payload->>'n' LIKE '%7'",
    "created_at >= (SELECT max(created_at) FROM jobs)",
    "created_at < (SELECT max(created_at) FROM jobs)",
];

/// Time alone changes no job: each is due already, or not for hours.
fn change(rng: &mut Rng) -> String {
    let (n, some) = (rng.u32(..1000), format!("id % {} = 1", rng.u32(5..60)));
    match rng.u8(..16) {
        0..=3 => format!(
            "INSERT INTO jobs (queue, type, priority, run_at, strand, payload, max_attempts, backoff_base)
             SELECT 'q' || (i + {n}) % 3, 't' || i % 4, (i * {n}) % 5 - 2,
                 date_trunc('hour', now()) + (i * {n} % 7 - 4) * interval '3 hours',
                 CASE WHEN i % 3 = 0 THEN 's' || i % 5 END, jsonb_build_object('n', i), 1 + i % 2, interval '9 hours'
             FROM generate_series(1, {}) AS i",
            rng.u32(1..600)
        ),
        4 => format!(
            "INSERT INTO jobs (type, unique_key) VALUES ('rare', 'k{}') ON CONFLICT DO NOTHING",
            n % 2 + 6
        ),
        5 => format!(
            "INSERT INTO jobs (type, flow, step, after) VALUES ('t2', 'f{}', 's{n}', '{{@go}}')",
            n % 2
        ),
        6 | 7 => format!("SELECT ack(receipt) FROM jobs LIMIT {} FOR TAKE", n / 4 + 1),
        8 | 9 => format!("SELECT fail(receipt, 'e{n}') FROM jobs LIMIT {} FOR TAKE", n / 8 + 1),
        10 => "SELECT id FROM jobs LIMIT 7 FOR TAKE LEASE '1 hour'".into(),
        11 => format!("UPDATE jobs SET status = 'cancelled' WHERE status = 'ready' AND {some}"),
        12 => format!("UPDATE jobs SET status = 'ready' WHERE status = 'dead' AND type <> 'rare' AND {some}"),
        13 => format!("UPDATE jobs SET type = 'rare', priority = -9, strand = 's3' WHERE status = 'ready' AND {some}"),
        14 => format!("DELETE FROM jobs WHERE flow IS NULL AND {some}"),
        _ => format!(
            "DELETE FROM strand_rules; INSERT INTO strand_rules (pattern, max_in_flight, ordered) VALUES ('s{}', 1, {})",
            n % 5,
            rng.bool()
        ),
    }
}

/// Gives whether the query had rows.
async fn compare(client: &Client, rng: &mut Rng) -> bool {
    let limit = format!("LIMIT {} OFFSET {}", [1, 5, 50, 700][rng.usize(..4)], rng.u8(..2) * 3);
    let (table, plain, columns, rest) = if rng.u8(..8) == 0 {
        let condition =
            ["true", "job_id % 3 = 0", "failed_at >= (SELECT max(failed_at) FROM job_errors)"];
        let rest =
            format!("WHERE {} ORDER BY failed_at DESC, job_id, attempt", condition[rng.usize(..3)]);
        ("job_errors", PLAIN_ERRORS, "job_id, failed_at", rest)
    } else {
        let [first, second] = [(); 2].map(|()| CONDITIONS[rng.usize(..CONDITIONS.len())]);
        let second = if rng.bool() { second } else { "true" };
        let rest =
            format!("WHERE {first} AND {second} ORDER BY {}", ORDERS[rng.usize(..ORDERS.len())]);
        ("jobs", PLAIN_JOBS, "id, status", rest)
    };
    let indexed = format!("SELECT {columns} FROM {table} {rest} {limit}");
    let expected = client.run(&format!("SELECT {columns} FROM {plain} {rest} {limit}")).await;
    assert_eq!(client.run(&indexed).await, expected, "{indexed}");
    !expected.is_empty()
}

#[tokio::test]
async fn indexed_orders_and_lookups_agree_with_a_full_scan() {
    let seeds = std::env::var("SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mut server, mut rng) = (Server::start(), Rng::with_seed(seed));
        let (mut client, mut with_rows) = (server.connect().await, 0);
        for round in 0..40 {
            client.run(&change(&mut rng)).await;
            if round == 30 {
                server.crash_and_restart();
                client = server.connect().await;
            }
            // A transaction's own writes are in no index.
            let own =
                Some(change(&mut rng)).filter(|it| round % 4 == 0 && !it.starts_with("SELECT"));
            client.run(&format!("BEGIN; {}", own.unwrap_or_default())).await;
            for _ in 0..12 {
                with_rows += usize::from(compare(&client, &mut rng).await);
            }
            client.run("ROLLBACK").await;
        }
        assert!(with_rows > 100, "{with_rows}");
    }
}

#[tokio::test]
async fn explain_names_the_index_that_gives_the_first_rows() {
    let server = Server::start();
    let client = server.connect().await;
    for (sql, is_indexed) in [
        ("SELECT * FROM jobs ORDER BY id DESC LIMIT 50", true),
        ("SELECT * FROM jobs WHERE status = 'ready' ORDER BY priority, run_at, id LIMIT 50", true),
        ("SELECT * FROM jobs WHERE status = 'scheduled' ORDER BY run_at LIMIT 50", true),
        ("SELECT * FROM failed_jobs ORDER BY finished_at DESC LIMIT 50", true),
        ("SELECT * FROM job_errors ORDER BY failed_at DESC LIMIT 50", true),
        ("SELECT * FROM jobs ORDER BY attempts LIMIT 50", false),
        (&format!("SELECT * FROM {PLAIN_JOBS} ORDER BY id DESC LIMIT 50"), false),
    ] {
        let plan = client.run(&format!("EXPLAIN {sql}")).await;
        assert_eq!(plan.contains("first rows"), is_indexed, "{sql}: {plan}");
    }
}

/// It has enough jobs for a scan to be split, and is read again after a restart on several threads.
#[tokio::test]
async fn a_scan_in_parts_or_of_part_of_each_job_agrees_with_a_plain_one() {
    let mut server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "INSERT INTO jobs (queue, type, priority, payload)
             SELECT 'q' || n / 5000 % 2, 't' || n / 700 % 3, n % 5, jsonb_build_object('n', n % 97,
                 'pad', repeat('x', CASE WHEN n % 1000 = 0 THEN 2000 ELSE 0 END))
             FROM generate_series(1, 21000) n",
        )
        .await;
    client.run("SELECT ack(receipt, '1') FROM jobs LIMIT 900 FOR TAKE").await;
    client.run("DELETE FROM jobs WHERE id % 101 = 0").await;
    server.crash_and_restart();
    let client = server.connect().await;
    let queries = [
        "SELECT queue, type, count(*), sum(length(payload::text)), max(created_at)
         FROM {} GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT type, sum((payload->>'n')::int) FROM {} WHERE queue = 'q1' GROUP BY 1 ORDER BY 1",
        "SELECT priority, count(*), count(result) FROM {} WHERE status <> 'dead' GROUP BY 1 ORDER BY 1",
        r#"SELECT id, type FROM {} WHERE payload @> '{"n": 30}' AND type = 't1' ORDER BY id"#,
        "SELECT count(*), sum(id) FROM (SELECT id FROM {} WHERE status = 'ready' LIMIT 90000) s",
        r#"SELECT sum(id) FROM (SELECT id FROM {} WHERE queue = 'q1' AND payload @> '{"n": 7}' LIMIT 900) s"#,
        "SELECT id, payload FROM {} ORDER BY length(payload::text) DESC, id LIMIT 400",
        "SELECT id FROM {} WHERE status = 'ready' ORDER BY (payload->>'n')::int DESC, id LIMIT 9 OFFSET 300",
    ];
    let own = "UPDATE jobs SET type = 't1', payload = '{\"n\": 30}' WHERE id < 9";
    for change in ["", own] {
        client.run(&format!("BEGIN; {change}")).await;
        for query in queries {
            let expected = client.run(&query.replace("{}", WHOLE_JOBS)).await;
            assert_ne!(expected, "", "{query}");
            assert_eq!(client.run(&query.replace("{}", "jobs")).await, expected, "{query}");
        }
        client.run("ROLLBACK").await;
    }
    let next =
        "SELECT id FROM jobs WHERE status = 'ready' ORDER BY priority, run_at, id LIMIT 4000";
    let expected = client.run(&next.replace("jobs", PLAIN_JOBS)).await;
    assert_eq!(client.run("SELECT id FROM jobs LIMIT 4000 FOR TAKE").await, expected);
}

#[tokio::test]
async fn a_repeated_report_follows_every_kind_of_change_and_a_cursor_none() {
    let server = Server::start();
    let (client, reader) = (server.connect().await, server.connect().await);
    let report = |jobs: &str| {
        format!(
            "SELECT queue, type, count(*), sum(id), sum(length(payload::text)) \
            FROM {jobs} GROUP BY 1, 2 ORDER BY 1, 2"
        )
    };
    for change in [
        "INSERT INTO jobs (type, payload) \
            SELECT 't' || n % 3, to_jsonb(repeat('x', n % 1200)) FROM generate_series(1, 3000) n",
        "UPDATE jobs SET type = 'one' WHERE id = 700",
        "UPDATE jobs SET queue = 'all'",
        "UPDATE jobs SET payload = '[]' WHERE id % 2 = 0",
        "SELECT ack(receipt) FROM jobs LIMIT 600 FOR TAKE",
        "DELETE FROM jobs WHERE id BETWEEN 1000 AND 2100",
        "INSERT INTO jobs (type) SELECT 'many' FROM generate_series(1, 6000)",
        "TRUNCATE jobs",
    ] {
        let before = client.run(&report("jobs")).await;
        reader.run(&format!("BEGIN; DECLARE old CURSOR FOR {}", report("jobs"))).await;
        client.run(change).await;
        let after = client.run(&report(WHOLE_JOBS)).await;
        assert_eq!(client.run(&report("jobs")).await, after, "{change}");
        assert_eq!(reader.run("FETCH ALL old; COMMIT").await, before, "{change}");
        assert_eq!(client.run(&report("jobs")).await, after, "{change}");
    }
}
