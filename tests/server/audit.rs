//! The role `operator`, and the audit log.

use crate::support::{Client, Server, jobwire};
use std::io::Write;
use std::process::Stdio;

const LOG: &str = "SELECT command, relation, statement, statements, rows FROM audit_log";

#[tokio::test]
async fn an_operator_mends_jobs_and_pauses_queues_but_neither_works_nor_sets_retention() {
    let server = Server::start_with_admin(&[]);
    let admin = server.connect_as("jobwire", "secret").await;
    admin.run("CREATE USER op PASSWORD 'pw' IN ROLE operator; CREATE USER bo PASSWORD 'pw' IN ROLE worker").await;
    admin.run("INSERT INTO queues (name, keep_dead) VALUES ('kept', '1 day')").await;
    admin.leased_job().await;
    let operator = server.connect_as("op", "pw").await;
    assert_eq!(operator.run("SELECT status, receipt FROM jobs").await, "in_flight|NULL");
    for sql in [
        "INSERT INTO jobs (type, unique_key) VALUES ('t', 'k')",
        "INSERT INTO jobs (type, unique_key) VALUES ('t', 'k') ON CONFLICT (unique_key) DO UPDATE SET status = 'dead'",
        "SELECT signal('f', 'go')",
        "UPDATE jobs SET status = 'cancelled' WHERE id = 1",
        "DELETE FROM jobs",
        "UPDATE queues SET paused = true WHERE name = 'kept'",
        "INSERT INTO queues (name, max_in_flight) VALUES ('new', 1); DELETE FROM queues WHERE name = 'new'",
        "UPDATE job_types SET paused = true WHERE name = 't'",
        "TABLE audit_log",
    ] {
        operator.run(sql).await;
    }
    for sql in [
        "SELECT id FROM jobs FOR TAKE",
        "LISTEN jobs",
        "SELECT ack('1-00000001-1')",
        "TRUNCATE jobs",
        "UPDATE queues SET keep_dead = '1s'",
        "UPDATE queues SET name = 'other' WHERE name = 'kept'",
        "INSERT INTO queues (name, keep_completed) VALUES ('new', '0')",
        "DELETE FROM queues",
        "DELETE FROM crons",
        "INSERT INTO strand_rules (pattern) VALUES ('x')",
        "GRANT admin TO op",
        "CREATE DATABASE d",
    ] {
        assert_eq!(operator.sqlstate(sql).await, "42501", "{sql}");
    }
    let worker = server.connect_as("bo", "pw").await;
    for sql in ["TABLE audit_log", "SELECT (SELECT count(*) FROM audit_log) FROM jobs WHERE id = 1"]
    {
        assert_eq!(worker.sqlstate(sql).await, "42501", "{sql}");
    }
}

#[tokio::test]
async fn what_commits_is_recorded_even_if_it_changed_no_row_and_nothing_else_is() {
    let mut server = Server::start();
    let client = Client::connect(&format!("{}?application_name=deploy", server.url())).await;
    client.enqueue(3).await;
    client.run("SELECT ack(receipt) FROM jobs FOR TAKE").await;
    client.run("/* é */ UPDATE jobs SET payload = '\"é\"' ; DELETE FROM jobs WHERE id = 0").await;
    for id in 1..=2_i64 {
        client.execute("DELETE FROM jobs WHERE id = $1", &[&id]).await.unwrap();
    }
    client.run("BEGIN; DELETE FROM jobs; ROLLBACK").await;
    client.run("BEGIN; SAVEPOINT s; DELETE FROM crons; ROLLBACK TO s; TRUNCATE jobs; COMMIT").await;
    assert_eq!(client.sqlstate("DELETE FROM queues; SELECT 1 / 0").await, "22012");
    client.run("INSERT INTO queues (name) VALUES ('a'), ('b')").await;
    client.run("PREPARE p AS UPDATE queues SET paused = $1").await;
    client.run("EXECUTE p(true)").await;
    let merge = "INSERT INTO jobs (type, unique_key) SELECT 't', 'k' ON CONFLICT (unique_key) DO UPDATE SET";
    client
        .run(&format!("{merge} payload = '1'; {merge} payload = '2'; {merge} status = 'dead'"))
        .await;
    let other = server.connect().await;
    other.run("SET application_name = other").await;
    let end =
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'other'";
    client.run(end).await;

    server.crash_and_restart();
    let client = server.connect().await;
    let expected = [
        "DELETE|jobs|DELETE FROM jobs WHERE id = $1|2|2".into(),
        "DELETE|jobs|DELETE FROM jobs WHERE id = 0|1|0".into(),
        format!("INSERT|jobs|{merge} status = 'dead'|1|1"),
        "INSERT|queues|INSERT INTO queues (name) VALUES ('a'), ('b')|1|2".into(),
        format!("TERMINATE|NULL|{end}|1|1"),
        "TRUNCATE|jobs|TRUNCATE jobs|1|1".into(),
        "UPDATE|jobs|UPDATE jobs SET payload = '\"é\"'|1|3".into(),
        "UPDATE|queues|PREPARE p AS UPDATE queues SET paused = $1|1|2".into(),
    ];
    assert_eq!(client.run(&format!("{LOG} ORDER BY 1, 2, 3")).await, expected.join("\n"));
    let who = "SELECT DISTINCT user_name, client_addr, application_name FROM audit_log WHERE at > now() - interval '1 hour'";
    assert_eq!(client.run(who).await, "test|127.0.0.1|deploy");
    client.run(&format!("DELETE FROM jobs WHERE type = '{}'", "é".repeat(2000))).await;
    assert_eq!(client.run("SELECT max(octet_length(statement)) FROM audit_log").await, "1023");
    client.run(&format!("DELETE FROM jobs WHERE type = '{}' OR true", "é".repeat(2000))).await;
    let cut = "SELECT statements, rows FROM audit_log WHERE length(statement) > 500 ORDER BY at";
    assert_eq!(client.run(cut).await, "1|0\n1|1");
    let exact = "SELECT count(*) FROM audit_log WHERE at = (SELECT max(at) FROM audit_log)";
    assert_eq!(client.run(exact).await, "1");
}

#[tokio::test]
async fn what_concerns_the_server_shows_in_the_default_database_with_no_password() {
    let mut server = Server::start_with_admin(&[]);
    server.connect_as("jobwire", "secret").await.run("CREATE DATABASE shop").await;
    let shop = Client::connect(&server.url_in("shop", "jobwire", "secret")).await;
    for sql in [
        "CREATE USER ada PASSWORD 'hunter2' IN ROLE reader -- hunter2",
        "ALTER ROLE ada ENCRYPTED PASSWORD $$hunter2$$",
        "GRANT worker ON DATABASE shop TO ada",
        "DROP USER ada",
        "DELETE FROM crons",
    ] {
        shop.run(sql).await;
    }
    assert_eq!(shop.run(LOG).await, "DELETE|crons|DELETE FROM crons|1|0");
    let backup = jobwire()
        .args(["backup", "-", "--url", &server.url_in("shop", "jobwire", "secret")])
        .output();
    assert!(backup.unwrap().status.success());
    server.stop("TERM");
    let mut reset = jobwire();
    reset.args(["user", "jobwire", "--data-dir"]).arg(server.data_dir()).stdin(Stdio::piped());
    let mut reset = reset.spawn().unwrap();
    reset.stdin.take().unwrap().write_all(b"hunter2\n").unwrap();
    assert!(reset.wait().unwrap().success());
    server.start_again();

    let expected = [
        "CREATE DATABASE|NULL|CREATE DATABASE shop|1|1",
        "CREATE USER|NULL|CREATE USER ada PASSWORD '********' IN ROLE reader|1|1",
        "ALTER USER|NULL|ALTER ROLE ada ENCRYPTED PASSWORD '********'|1|1",
        "GRANT|NULL|GRANT worker ON DATABASE shop TO ada|1|1",
        "DROP USER|NULL|DROP USER ada|1|1",
        "BACKUP|NULL|BACKUP TO STDOUT|1|0",
        "ALTER USER|NULL|jobwire user \"jobwire\"|1|1",
    ];
    assert_eq!(server.connect_as("jobwire", "hunter2").await.run(LOG).await, expected.join("\n"));
}

#[tokio::test]
async fn no_statement_changes_the_audit_log() {
    let server = Server::start();
    let admin = server.connect().await;
    admin.run("TRUNCATE jobs").await;
    for sql in [
        "DELETE FROM audit_log",
        "UPDATE audit_log SET rows = 0",
        "TRUNCATE public.audit_log",
        "INSERT INTO audit_log (command) VALUES ('x')",
        "COPY audit_log FROM STDIN",
        "WITH audit_log AS (SELECT 1) DELETE FROM audit_log",
    ] {
        assert_eq!(admin.sqlstate(sql).await, "42809", "{sql}");
    }
    assert_eq!(admin.run(LOG).await, "TRUNCATE|jobs|TRUNCATE jobs|1|0");
}
