//! sqlx, with its default settings.

use crate::support::{Server, soon};
use itertools::Itertools;
use serde_json::{Value, json};
use sqlx::postgres::{PgListener, PgPoolCopyExt, PgPoolOptions};
use sqlx::{Column, Executor, PgPool, SqlSafeStr};

#[tokio::test]
async fn a_pool_enqueues_takes_and_settles_behind_a_password() {
    let server = Server::start_with_admin(&[]);
    let pool = PgPool::connect(&server.url_as("jobwire", "secret")).await.unwrap();
    let one = sqlx::query_scalar(
        "INSERT INTO jobs (type, payload, priority) VALUES ($1, $2, $3) RETURNING id",
    );
    let id: i64 = one.bind("one").bind(json!({"n": 1})).bind(-1).fetch_one(&pool).await.unwrap();
    let many = sqlx::query("INSERT INTO jobs (type) SELECT unnest($1::text[])").bind(["a", "b"]);
    assert_eq!(many.execute(&pool).await.unwrap().rows_affected(), 2);
    let mut copy = pool.copy_in_raw("COPY jobs (type) FROM STDIN").await.unwrap();
    copy.send(&b"c\nd\n"[..]).await.unwrap();
    assert_eq!(copy.finish().await.unwrap(), 2);

    let take = sqlx::query_as("SELECT id, payload, receipt FROM jobs LIMIT $1 FOR TAKE WAIT $2");
    let jobs: Vec<(i64, Value, String)> =
        take.bind(9_i64).bind(std::time::Duration::from_secs(1)).fetch_all(&pool).await.unwrap();
    assert_eq!((jobs.len(), jobs[0].0, &jobs[0].1), (5, id, &json!({"n": 1})));
    let receipts: Vec<_> = jobs.into_iter().map(|job| job.2).collect();
    let acked: i64 =
        sqlx::query_scalar("SELECT ack_all($1)").bind(receipts).fetch_one(&pool).await.unwrap();
    assert_eq!(acked, 5);
}

#[tokio::test]
async fn a_pooled_connection_comes_back_clean_from_errors_and_dropped_transactions() {
    let server = Server::start();
    let pool = PgPoolOptions::new().max_connections(1).connect(&server.url()).await.unwrap();
    let insert =
        |kind: Option<&'static str>| sqlx::query("INSERT INTO jobs (type) VALUES ($1)").bind(kind);
    let mut dropped = pool.begin().await.unwrap();
    insert(Some("dropped")).execute(&mut *dropped).await.unwrap();
    drop(dropped);

    let mut outer = pool.begin().await.unwrap();
    let mut inner = sqlx::Acquire::begin(&mut outer).await.unwrap();
    let error = insert(None).execute(&mut *inner).await.unwrap_err();
    assert_eq!(error.as_database_error().unwrap().kind(), sqlx::error::ErrorKind::NotNullViolation);
    inner.rollback().await.unwrap();
    insert(Some("kept")).execute(&mut *outer).await.unwrap();
    outer.commit().await.unwrap();
    pool.execute("DISCARD ALL").await.unwrap();
    let types: Vec<String> =
        sqlx::query_scalar("SELECT type FROM jobs").fetch_all(&pool).await.unwrap();
    assert_eq!(types, ["kept"]);
}

#[tokio::test]
async fn a_listener_streams_and_listens_again_after_losing_its_connection() {
    let server = Server::start();
    let client = server.connect().await;
    let mut listener = PgListener::connect(&server.url()).await.unwrap();
    listener.listen("jobs").await.unwrap();
    client.enqueue(1).await;
    let first = soon(listener.recv()).await.unwrap();
    client.run("SELECT pg_terminate_backend(pid) FROM workers").await;
    // The server's farewell is an error to sqlx, and it connects again on the next call.
    let again = soon(async {
        loop {
            if let Ok(notification) = listener.recv().await {
                break notification;
            }
        }
    });
    let [first, again] =
        [first, again.await].map(|pushed| serde_json::from_str::<Value>(pushed.payload()).unwrap());
    assert!(first["id"] == again["id"] && first["receipt"] != again["receipt"]);
    sqlx::query("SELECT ack($1)")
        .bind(again["receipt"].as_str())
        .execute(&mut listener)
        .await
        .unwrap();
    assert_eq!(client.run("SELECT status, losses FROM jobs").await, "completed|1");
}

#[tokio::test]
async fn the_query_macro_learns_types_origins_and_what_can_be_null() {
    let server = Server::start();
    let pool = PgPool::connect(&server.url()).await.unwrap();
    for (sql, expected) in [
        (
            "SELECT payload AS p, strand FROM jobs WHERE queue = $1 FOR TAKE",
            "TEXT: JSONB jobs.payload, TEXT? jobs.strand",
        ),
        (
            "INSERT INTO jobs (type, priority) VALUES ($1, $2) RETURNING id",
            "TEXT INT4: INT8 jobs.id",
        ),
        (
            "SELECT e.worker FROM jobs LEFT JOIN job_errors e ON job_id = id AND id = $1",
            "INT8: TEXT? -",
        ),
        ("SELECT ack($1)", "TEXT: BOOL? -"),
    ] {
        let described = pool.describe(sql.into_sql_str()).await.unwrap();
        let columns = described.columns().iter().enumerate().map(|(index, column)| {
            let origin = column
                .origin()
                .table_column()
                .map_or("-".into(), |origin| format!("{}.{}", origin.table, origin.name));
            format!(
                "{}{} {origin}",
                column.type_info(),
                if described.nullable(index) == Some(false) { "" } else { "?" }
            )
        });
        let parameters = described.parameters().unwrap().unwrap_left().iter().join(" ");
        assert_eq!(format!("{parameters}: {}", columns.format(", ")), expected);
    }
}
