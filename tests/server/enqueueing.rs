use crate::support::Server;
use serde_json::{Value, json};
use std::time::{Duration, SystemTime};
use tokio_postgres::types::Type;

#[tokio::test]
async fn a_job_gets_the_defaults_of_the_contract() {
    let server = Server::start();
    let client = server.connect().await;
    let columns = "id, queue, payload, priority, status, attempts, max_attempts, backoff_base, backoff_exponent, \
        backoff_jitter, timeout, losses, unique_key, unique_while, strand, stage, checkpoint, result, receipt, taken_at";
    let expected = "|default|{}|0|ready|0|25|00:00:15|4|00:00:30|NULL|0|NULL|active|NULL|0|NULL|NULL|NULL|NULL";
    let left_out = format!("INSERT INTO jobs (type) VALUES ('t') RETURNING {columns}");
    assert_eq!(client.run(&left_out).await, format!("1{expected}"));
    client.run("INSERT INTO jobs (id, queue, type, payload, status, attempts) VALUES (NULL, NULL, 't', DEFAULT, 'ready', 0)").await;
    assert_eq!(
        client.run(&format!("SELECT {columns} FROM jobs WHERE id = 2")).await,
        format!("2{expected}")
    );
}

#[tokio::test]
async fn a_payload_comes_back_byte_for_byte_at_any_size() {
    let mut server = Server::start();
    let small = r#"{ "b":123456789012345678901234567890, "a": "\u0000é", "a": 1.10 }"#;
    let payloads = [
        small.into(),
        format!("[{}1]", "1, ".repeat(1000)),
        format!("\"{}\"", "x".repeat((16 << 20) - 2)),
    ];
    let client = server.connect().await;
    for payload in &payloads {
        client
            .query_typed(
                "INSERT INTO jobs (type, payload) VALUES ('t', $1)",
                &[(payload, Type::TEXT)],
            )
            .await
            .unwrap();
    }
    server.crash_and_restart();
    assert!(
        server.connect().await.run("SELECT payload FROM jobs LIMIT 3 FOR TAKE").await
            == payloads.join("\n")
    );
}

#[tokio::test]
async fn parameter_types_are_inferred_and_values_travel_in_binary() {
    let server = Server::start();
    let client = server.connect().await;
    let insert = "INSERT INTO jobs (type, payload, priority, run_at, backoff_exponent) VALUES ($1, $2, $3, $4, $5) \
        RETURNING id, payload, priority, run_at, backoff_exponent, status";
    let insert = client.prepare(insert).await.unwrap();
    assert_eq!(
        insert.params(),
        [Type::TEXT, Type::JSONB, Type::INT4, Type::TIMESTAMPTZ, Type::FLOAT8]
    );
    let (payload, run_at) =
        (json!({"n": [1]}), SystemTime::UNIX_EPOCH + Duration::from_secs(9_000_000_000));
    let row = client.query_one(&insert, &[&"t", &payload, &-3, &run_at, &1.5]).await.unwrap();
    let values: (i64, Value, i32, SystemTime, f64, &str) =
        (row.get(0), row.get(1), row.get(2), row.get(3), row.get(4), row.get(5));
    assert_eq!(values, (1, payload, -3, run_at, 1.5, "scheduled"));

    let take = "SELECT id FROM jobs WHERE queue = ANY($1) AND id = $2 LIMIT $3 FOR TAKE WAIT $4 LEASE $5::float8";
    let inferred = [Type::TEXT_ARRAY, Type::INT8, Type::INT8, Type::INTERVAL, Type::FLOAT8];
    assert_eq!(client.prepare(take).await.unwrap().params(), inferred);
}

#[tokio::test]
async fn declared_types_are_converted_to_the_columns() {
    let server = Server::start();
    let client = server.connect().await;
    let insert = "INSERT INTO jobs (type, payload, priority, max_attempts) VALUES ($1, $2, $3, $4)";
    let insert = client
        .prepare_typed(insert, &[Type::VARCHAR, Type::VARCHAR, Type::INT2, Type::INT8])
        .await
        .unwrap();
    client.execute(&insert, &[&"t", &"[1]", &2_i16, &3_i64]).await.unwrap();
    let error = client.execute(&insert, &[&"t", &"[1]", &2_i16, &i64::MAX]).await.unwrap_err();
    assert_eq!(error.code().unwrap().code(), "22003");
    assert_eq!(
        client.run("SELECT type, payload, priority, max_attempts FROM jobs").await,
        "t|[1]|2|3"
    );
}

#[tokio::test]
async fn a_scheduled_job_is_delivered_once_it_is_due() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, run_at) VALUES ('never', 'infinity'), ('soon', now() + interval '200ms')").await;
    let taken = client
        .query_one("SELECT type, run_at, taken_at FROM jobs LIMIT 5 FOR TAKE WAIT 60", &[])
        .await
        .unwrap();
    assert_eq!(taken.get::<_, &str>(0), "soon");
    assert!(taken.get::<_, SystemTime>(2) >= taken.get::<_, SystemTime>(1));
}

#[tokio::test]
async fn pipelined_inserts_are_answered_in_order_and_fail_alone() {
    let server = Server::start();
    let client = server.connect().await;
    let insert = client
        .prepare(
            "INSERT INTO jobs (type, max_attempts) VALUES ('t', $1) RETURNING id, max_attempts",
        )
        .await
        .unwrap();
    let (client, insert) = (&client, &insert);
    let replies = futures::future::join_all(
        (0..2000).map(|n| async move { client.query_one(insert, &[&(n % 100)]).await }),
    );
    let rows: Vec<(i64, i32)> =
        replies.await.into_iter().flatten().map(|row| (row.get(0), row.get(1))).collect();
    assert_eq!(
        rows,
        (1..).zip((0..2000).map(|n| n % 100).filter(|&attempts| attempts > 0)).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn completed_jobs_are_cleaned_up_with_their_errors() {
    let server = Server::start_with(&["--keep-completed", "100ms"]);
    let client = server.connect().await;
    client.run(&format!("SELECT fail('{}', 'once', NULL, now())", client.leased_job().await)).await;
    client.run("SELECT ack(receipt) FROM jobs FOR TAKE").await;
    client.run(&format!("SELECT bury('{}', 'for good')", client.leased_job().await)).await;
    client.eventually("SELECT id, status FROM jobs", "2|dead").await;
    assert_eq!(client.run("SELECT job_id, error FROM job_errors").await, "2|for good");
}

/// A comment keeps a statement's strings from being lifted into parameters.
#[tokio::test]
async fn a_statement_means_the_same_with_its_strings_lifted() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("SET TIME ZONE 'Asia/Tokyo'").await;
    let outcome = async |sql: String| match client.simple_query(&sql).await {
        Ok(messages) => crate::support::lines(&messages),
        Err(refusal) => format!("{:?}", refusal.as_db_error().map(|e| (e.code(), e.message()))),
    };
    for (column, values) in [
        ("queue", &["'it''s'", r"E'a\tb'", "''", "'abc'::varchar(2)", "'7'::int::text"][..]),
        ("payload", &[r#"'{"b":1,  "a":2}'"#, r#"'{"b":1,  "a":2}'::json"#, "'{'", "'1'::text"]),
        ("priority", &["' 7 '", "'7.5'", "'7.5'::numeric", "'3000000000'", "'1'::bool"]),
        ("run_at", &["'2030-01-02 03:04'", "'2030-01-02'::date", "'infinity'", "'soon'"]),
        ("timeout", &["'90'", "'1.5 h'::interval", "'-1s'", "'2'::interval minute"]),
    ] {
        for value in values {
            let sql = format!(
                "INSERT INTO jobs (type, {column}) VALUES ('t', {value}) RETURNING {column}"
            );
            assert_eq!(outcome(sql.clone()).await, outcome(format!("{sql} --")).await, "{sql}");
        }
    }
}
