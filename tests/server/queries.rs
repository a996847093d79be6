//! General SQL, where PostgreSQL has no answer to compare with.

use crate::support::{Server, soon};
use futures::StreamExt;
use std::time::Duration;
use tokio_postgres::NoTls;

/// One reads a source without end, one joins without end, and one recurses without end.
const ENDLESS: [&str; 3] = [
    "SELECT count(*) FROM generate_series(1, 1000000000000) g WHERE g % 7 = 9",
    "SELECT count(*) FROM generate_series(1, 100000) a, generate_series(1, 100000) b, \
     generate_series(1, 100000) c WHERE a + b + c < 0",
    "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT 1 - n FROM t) SELECT count(*) FROM t",
];

#[test]
fn psql_describes_the_schema() {
    let server = Server::start();
    let cases: [(&str, &[&str]); 10] = [
        (r"\d", &["public|jobs|table", "public|job_history|", "public|failed_jobs|view"]),
        (r"\d jobs", &["id|bigint||not null|", "queue|text||not null|'default'::text"]),
        (r"\d+ jobs", &["payload|jsonb|", "Lower runs first.", "\"jobs_pkey\" PRIMARY KEY"]),
        (r"\d+ failed_jobs", &["last_error|text|", "View definition:"]),
        (r"\dt", &["public|jobs|table", "public|job_errors|table"]),
        (r"\dv", &["public|failed_jobs|view"]),
        (r"\df", &["public|ack|boolean|receipt text", "public|release_all|"]),
        (r"\dn", &["\npublic|"]),
        (r"\du", &["\ntest|"]),
        (r"\di", &["public|jobs_pkey|index"]),
    ];
    for (command, parts) in cases {
        let printed = server.psql(&["--no-align"], command);
        assert!(!printed.contains("ERROR"), "{command}: {printed}");
        for part in parts {
            assert!(printed.contains(*part), "{command} lacks {part:?}: {printed}");
        }
    }
    assert!(!server.psql(&[], r"\dt").contains("failed_jobs"));
    assert!(server.psql(&[], r"\d nope").contains("Did not find any relation"));
    let databases = server.psql(&["--no-align"], r"\l");
    assert!(databases.contains("|UTF8|"), "{databases}");
}

#[tokio::test]
async fn queue_stats_counts_each_status() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(15).await;
    client.run("INSERT INTO jobs (queue, type, run_at) VALUES ('later', 't', '2090-01-01Z')").await;
    client.run("SELECT id FROM jobs LIMIT 10 FOR TAKE").await;
    client.run("SELECT ack(receipt) FROM jobs WHERE id <= 4").await;
    client.run("SELECT bury(receipt) FROM jobs WHERE id BETWEEN 5 AND 7").await;
    client
        .run("SELECT fail(receipt, retry_at => '2090-01-01Z') FROM jobs WHERE id IN (8, 9)")
        .await;
    client.run("UPDATE jobs SET status = 'cancelled' WHERE id = 11").await;
    client.run("UPDATE jobs SET run_at = '2020-01-01Z', priority = 9 WHERE id = 15").await;
    assert_eq!(
        client.run("SELECT * FROM queue_stats ORDER BY queue").await,
        "default|0|4|1|2|4|3|1|2020-01-01 00:00:00+00|0\nlater|1|0|0|0|0|0|0|NULL|0"
    );
    client.run("TRUNCATE jobs").await;
    assert_eq!(client.run("SELECT * FROM queue_stats; SELECT * FROM job_errors").await, "");
}

#[tokio::test]
async fn workers_lists_a_listener_until_it_leaves() {
    let server = Server::start();
    let (client, mut worker) = (server.connect().await, server.connect().await);
    client.enqueue(3).await;
    let pid = worker.run("SELECT pg_backend_pid()").await;
    worker.run("SET application_name = 'mailer'; SET jobwire.prefetch = 2").await;
    worker.run("LISTEN jobs").await;
    worker.pushed().await;
    worker.pushed().await;
    let read = "SELECT pid, application_name, client_addr, channels, prefetch, in_flight \
                FROM workers WHERE connected_at <= now()";
    assert_eq!(client.run(read).await, format!("{pid}|mailer|127.0.0.1|{{jobs}}|2|2"));
    drop(worker);
    client.eventually("SELECT count(*) FROM workers", "0").await;
}

#[tokio::test]
async fn history_outlives_the_jobs_and_a_restart() {
    let mut server = Server::start_with(&["--keep-completed", "0"]);
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, run_at) SELECT 't', now() - interval '1 hour' FROM generate_series(1, 6)").await;
    client.run("BEGIN; INSERT INTO jobs (type) VALUES ('undone'); ROLLBACK").await;
    client.run("SELECT id FROM jobs LIMIT 5 FOR TAKE").await;
    client.run("SELECT ack(receipt) FROM jobs WHERE id <= 3").await;
    client.run("SELECT fail(receipt, retry_at => '2090-01-01Z') FROM jobs WHERE id = 4").await;
    client.run("SELECT bury(receipt) FROM jobs WHERE id = 5").await;
    client.run("UPDATE jobs SET status = 'cancelled' WHERE id = 6").await;
    assert_eq!(client.run("SELECT id FROM jobs ORDER BY id").await, "4\n5");
    let read = "SELECT queue, type, sum(enqueued), sum(taken), sum(completed), sum(failed), \
                sum(dead), sum(cancelled), floor(sum(wait_seconds) / 3600), sum(run_seconds) > 0 \
                FROM job_history WHERE minute = date_trunc('minute', minute) GROUP BY 1, 2";
    let expected = "default|t|6|5|3|2|1|1|5|t";
    assert_eq!(client.run(read).await, expected);
    assert!(server.stop("TERM").success());
    server.start_again();
    assert_eq!(server.connect().await.run(read).await, expected);
}

#[tokio::test]
async fn a_take_accepts_any_condition_unless_it_waits() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, priority, payload) SELECT 't', -g, jsonb_build_object('n', g) FROM generate_series(1, 6) g ORDER BY g").await;
    let take =
        "SELECT id FROM jobs WHERE (payload->>'n')::int % 2 = 1 OR type <> 't' LIMIT 2 FOR TAKE";
    assert_eq!(client.run(take).await, "5\n3");
    assert_eq!(client.run(take).await, "1");
    assert_eq!(client.run(take).await, "");
    assert_eq!(client.sqlstate(&format!("{take} WAIT '1s'")).await, "0A000");
    let nested = "SELECT id FROM jobs WHERE id IN (SELECT min(id) + 1 FROM jobs) FOR TAKE";
    assert_eq!(client.run(nested).await, "2");
    assert_eq!(client.run("SELECT id FROM jobs WHERE status = 'ready' ORDER BY id").await, "4\n6");
}

#[tokio::test]
async fn a_query_settles_only_the_rows_that_it_returns() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(5).await;
    client.run("SELECT id FROM jobs LIMIT 5 FOR TAKE").await;
    assert_eq!(client.run("SELECT ack(receipt) FROM jobs WHERE id % 2 = 0").await, "t\nt");
    let newest = "SELECT id, bury(receipt, 'job ' || id) FROM jobs ORDER BY id DESC LIMIT 1";
    assert_eq!(client.run(newest).await, "5|t");
    client.run("BEGIN; SELECT ack(receipt) FROM jobs WHERE receipt IS NOT NULL; ROLLBACK").await;
    assert_eq!(client.run("SELECT ack_all(array_agg(receipt)) FROM jobs WHERE id < 2").await, "1");
    assert_eq!(
        client.run("SELECT status, last_error FROM jobs ORDER BY id").await,
        "completed|NULL\ncompleted|NULL\nin_flight|NULL\ncompleted|NULL\ndead|job 5"
    );
}

#[tokio::test]
async fn an_edited_job_moves_to_its_new_place() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(6).await;
    client.run("UPDATE jobs SET priority = 3 - id WHERE id > 4 OR id < 2").await;
    client.run("UPDATE jobs SET queue = queue || '2' WHERE id * 2 = 6").await;
    client.run("UPDATE jobs SET run_at = run_at - interval '1 hour' WHERE id = 4").await;
    let take = "SELECT id FROM jobs WHERE queue = 'default' LIMIT 9 FOR TAKE";
    assert_eq!(client.run(take).await, "6\n5\n4\n2\n1");
    assert_eq!(client.run("SELECT id FROM jobs WHERE queue = 'default2' FOR TAKE").await, "3");
}

#[tokio::test]
async fn bulk_updates_that_race_workers_lose_nothing() {
    const JOBS: usize = 120;
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(JOBS).await;
    let work = async || {
        let (worker, mut done) = (server.connect().await, 0_usize);
        loop {
            let taken = worker.run("SELECT id, receipt FROM jobs FOR TAKE").await;
            let Some((id, receipt)) = taken.split_once('|') else { return done };
            assert_eq!(worker.run(&format!("SELECT ack('{receipt}', '{id}')")).await, "t");
            done += 1;
        }
    };
    let edit = async || {
        let (editor, mut rounds) = (server.connect().await, 0_usize);
        loop {
            editor.run("UPDATE jobs SET priority = priority + 1 WHERE id % 1 = 0").await;
            // A job that was taken since it was read no longer matches.
            editor.run("UPDATE jobs SET status = 'ready' WHERE status || '' = 'ready'").await;
            rounds += 1;
            if editor.run("SELECT ready + in_flight FROM queue_stats").await == "0" {
                return rounds;
            }
        }
    };
    let (first, second, rounds, other_rounds) =
        crate::support::soon(async { tokio::join!(work(), work(), edit(), edit()) }).await;
    assert_eq!(first + second, JOBS);
    let read =
        "SELECT status, priority, result::text = id::text, count(*) FROM jobs GROUP BY 1, 2, 3";
    assert_eq!(client.run(read).await, format!("completed|{}|t|{JOBS}", rounds + other_rounds));
}

#[tokio::test]
async fn a_slow_update_is_not_overtaken_for_ever_by_a_quick_one() {
    let server = Server::start();
    let (slow, quick) = (server.connect().await, server.connect().await);
    slow.enqueue(1).await;
    let overtake = async {
        loop {
            quick.run("UPDATE jobs SET priority = 1 - priority WHERE id = 1").await;
        }
    };
    let edit = "UPDATE jobs SET max_attempts = \
        (SELECT count(*) FROM generate_series(1, 200000)) / 1000 WHERE id = 1";
    tokio::select! {
        () = overtake => {}
        _ = crate::support::soon(slow.run(edit)) => {}
    }
    assert_eq!(slow.run("SELECT max_attempts FROM jobs").await, "200");
}

#[tokio::test]
async fn history_is_read_from_a_lower_bound_on_its_minute() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(2).await;
    let own = "(SELECT min(minute) FROM job_history)";
    for (test, expected) in [
        (format!("minute >= {own}"), "2"),
        (format!("{own} <= minute"), "2"),
        (format!("minute = {own}"), "2"),
        (format!("minute > {own}"), "NULL"),
        ("minute < now() + interval '1 day' AND minute > '-infinity'".into(), "2"),
        ("minute >= 'infinity'".into(), "NULL"),
    ] {
        let sql = format!("SELECT sum(enqueued) FROM job_history WHERE {test}");
        assert_eq!(client.run(&sql).await, expected, "{test}");
    }
    let plan = client.run("EXPLAIN SELECT * FROM job_history WHERE minute > now()").await;
    assert!(plan.contains("Index Scan on job_history (minute)"), "{plan}");
}

#[tokio::test]
async fn explain_gives_a_plan_and_changes_nothing() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(1).await;
    for sql in [
        "EXPLAIN SELECT * FROM jobs WHERE id = 1",
        "EXPLAIN ANALYZE SELECT type, count(*) FROM jobs JOIN job_errors ON job_id = id GROUP BY 1",
        "EXPLAIN DELETE FROM jobs WHERE priority < 5",
    ] {
        assert_eq!(client.prepare(sql).await.unwrap().columns()[0].name(), "QUERY PLAN");
        let plan = client.run(sql).await;
        assert!(plan.contains("jobs"), "{sql}: {plan}");
    }
    assert_eq!(client.run("SELECT count(*) FROM jobs").await, "1");
}

#[tokio::test]
async fn a_cancel_request_stops_an_endless_query() {
    let server = Server::start();
    for sql in ENDLESS {
        let client = server.connect().await;
        // A cancel that arrives before the statement does nothing, so it is sent until one works.
        let cancelling = async {
            loop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                client.cancel_token().cancel_query(NoTls).await.unwrap();
            }
        };
        let sqlstate = tokio::select! {
            sqlstate = client.sqlstate(sql) => sqlstate,
            () = cancelling => unreachable!(),
        };
        assert_eq!(sqlstate, "57014", "{sql}");
    }
}

#[tokio::test]
async fn statement_timeout_stops_an_endless_query() {
    let server = Server::start();
    let client = server.connect().await;
    for sql in ENDLESS {
        let limited = format!("SET LOCAL statement_timeout = 200; {sql}");
        assert_eq!(client.sqlstate(&limited).await, "57014", "{sql}");
        assert_eq!(client.run("SELECT count(*) FROM jobs").await, "0");
    }
}

#[tokio::test]
async fn a_huge_result_streams() {
    let server = Server::start();
    let client = server.connect().await;
    let sql = "SELECT g FROM generate_series(1, 1000000000000) g";
    let paged = format!("BEGIN; DECLARE c CURSOR FOR {sql}; FETCH 2 FROM c; FETCH c; COMMIT");
    assert_eq!(client.run(&paged).await, "1\n2\n3");
    let rows = soon(client.query_raw(sql, Vec::<i64>::new())).await.unwrap();
    let first: Vec<i64> =
        soon(rows.take(3).map(|row| row.unwrap().get::<_, i64>(0)).collect()).await;
    assert_eq!(first, [1, 2, 3]);
}

#[tokio::test]
async fn a_query_that_is_too_big_is_refused_and_others_go_on() {
    let server = Server::start_with(&["--query-memory", "16MiB"]);
    let (client, other) = (server.connect().await, server.connect().await);
    // Few rows, as a query's thread gets little time on a busy machine.
    let big =
        "SELECT cardinality(array_agg(repeat('x', 2000) || g)) FROM generate_series(1, 5000000) g";
    let (refusal, receipt) = tokio::join!(client.refusal(big), other.leased_job());
    assert_eq!(refusal.code().code(), "53400");
    assert!(format!("{refusal:?}").contains("--query-memory"), "{refusal:?}");
    assert_eq!(other.run(&format!("SELECT ack('{receipt}')")).await, "t");
    // The refused query's memory is free again.
    assert_eq!(client.run(&big.replace("5000000", "1000")).await, "1000");
}

#[tokio::test]
async fn a_scan_that_is_shared_among_threads_gives_the_same_sums() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, priority) SELECT 't' || n % 3, n FROM generate_series(1, 21000) n").await;
    for key in ["type", "priority / 10"] {
        let sums =
            "count(*), sum(priority), count(DISTINCT priority % 7), md5(string_agg(id::text, ','))";
        let report = |from| {
            format!(
                "SELECT {key}, {sums} FROM {from} WHERE priority > 4 GROUP BY ROLLUP (1) ORDER BY 1"
            )
        };
        let shared = client.run(&report("jobs")).await;
        assert!(shared.contains("NULL|20996|220510490|7|"), "{key}");
        assert!(shared == client.run(&report("(SELECT * FROM jobs OFFSET 0) j")).await, "{key}");
    }
}

#[tokio::test]
async fn a_payload_that_sql_cannot_hold_stops_no_search() {
    let server = Server::start();
    let client = server.connect().await;
    let payloads = [
        r#"{"v": "a\u0000b"}"#,
        r#"{"v": "\ud83dx\udc00", "\u0000": 1}"#,
        r#"{"v": 1e999999}"#,
        r#"{"v": -1e99999999999999999999}"#,
        r#"{"v": 2}"#,
    ];
    for payload in payloads {
        client.run(&format!("INSERT INTO jobs (type, payload) VALUES ('t', '{payload}')")).await;
    }
    let texts = "a\u{fffd}b\n\u{fffd}x\u{fffd}\n1e999999\n-1e99999999999999999999\n2";
    for (sql, expected) in [
        ("SELECT payload ->> 'v' FROM jobs ORDER BY id", texts),
        ("SELECT payload::json ->> 'v' FROM jobs ORDER BY id", texts),
        ("SELECT id FROM jobs WHERE payload @> '{\"v\": 2}'", "5"),
        ("SELECT id FROM jobs ORDER BY payload -> 'v'", "1\n2\n4\n5\n3"),
        ("SELECT count(*) FROM jobs, jsonb_each_text(payload)", "6"),
        ("SELECT payload FROM jobs ORDER BY id", &payloads.join("\n")),
    ] {
        assert_eq!(client.run(sql).await, expected, "{sql}");
    }
}

/// The differential tests may run against an older PostgreSQL, which gives other answers to these.
#[tokio::test]
async fn powers_and_buckets_are_those_of_postgresql_18() {
    let server = Server::start();
    let client = server.connect().await;
    for (expression, expected) in [
        ("0.5 ^ 60", "0.0000000000000000008673617379884035"),
        ("power(2.5, 20)", "90949470.177292824"),
        ("2.5 ^ 2", "6.2500000000000000"),
        ("2.5 ^ (-2)", "0.1600000000000000"),
        ("power(10.0, 20)", "100000000000000000000.0"),
        ("pow(-1.1, 7)", "-1.9487171000000000"),
        ("0.0 ^ 0", "1.0000000000000000"),
        ("0.1 ^ 20", "0.000000000000000000010000000000000000"),
        ("width_bucket(0.99999999999999999999999, 0, 1, 3)", "3"),
        ("width_bucket(0.9999999999999999::float8, -1, 1, 2)", "2"),
        ("json_object('k' VALUE 1, 'n': NULL)", r#"{"k" : 1, "n" : null}"#),
        ("json_object('k' VALUE 1, 'n' VALUE NULL ABSENT ON NULL RETURNING jsonb)", r#"{"k": 1}"#),
        ("json_array(1, NULL, 'a')", r#"[1, "a"]"#),
        ("json_array(1, NULL NULL ON NULL RETURNING jsonb)", "[1, null]"),
        ("pg_input_is_valid('7x', 'integer')", "f"),
        ("pg_input_is_valid('{}', 'jsonb')", "t"),
        ("width_bucket(0::float8, -1e308, 1e308, 10)", "6"),
    ] {
        assert_eq!(client.run(&format!("SELECT {expression}")).await, expected, "{expression}");
    }
}

/// Older releases of PostgreSQL give 0 for the last.
#[tokio::test]
async fn the_quarter_of_an_interval_is_that_of_postgresql_18() {
    let server = Server::start();
    let quarters = "SELECT extract(quarter FROM i::interval) FROM unnest('{14 mon,-1 mon,-4 mon}'::text[]) AS i";
    assert_eq!(server.connect().await.run(quarters).await, "1\n-1\n-2");
}

#[tokio::test]
async fn table_is_a_query_in_a_cursor_a_plan_and_a_prepared_statement_too() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(1).await;
    let expected = client.run("SELECT * FROM queues").await;
    for sql in
        ["DECLARE c CURSOR FOR TABLE queues; FETCH c", "PREPARE p AS TABLE queues; EXECUTE p"]
    {
        assert_eq!(client.run(sql).await, expected);
    }
    assert_eq!(client.run("EXPLAIN TABLE jobs").await, "Seq Scan on jobs");
}
