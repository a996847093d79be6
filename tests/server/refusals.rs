use crate::support::Server;

#[rustfmt::skip]
const CASES: &[(&str, &str)] = &[
    ("42601", "INSRT INTO jobs"),
    ("42601", "INSERT INTO jobs (type) VALUES ('t'); SELECT (1"),
    ("42601", "INSERT INTO jobs (type) VALUES ('t)"),
    ("42601", "INSERT INTO jobs (type) VALUES ('t'), ('t', 1)"),
    ("42601", "SELECT id FROM jobs FOR TAKE LEASE 5 HOLD"),
    ("42601", "LISTEN jobs:emails"),
    ("42601", "NOTIFY ack, $1"),
    ("42P01", "INSERT INTO job (type) VALUES ('t')"),
    ("42P02", "INSERT INTO jobs (type) VALUES ($1)"),
    ("42701", "INSERT INTO jobs (type, type) VALUES ('t', 't')"),
    ("42703", "SELECT nope FROM jobs FOR TAKE"),
    ("42704", "LISTEN emails"),
    ("42704", "NOTIFY jobs"),
    ("42704", "SET jobwire.prefech = 2"),
    ("42804", "INSERT INTO jobs (type, priority) VALUES ('t', true)"),
    ("42883", "SELECT akc('1-00000001-1')"),
    ("428C9", "INSERT INTO jobs (id, type) VALUES (7, 't')"),
    ("428C9", "INSERT INTO jobs (type, status) VALUES ('t', 'completed')"),
    ("428C9", "INSERT INTO jobs (type, attempts) VALUES ('t', 1)"),
    ("22P02", "INSERT INTO jobs (type, payload) VALUES ('t', '{}'), ('t', '{\"a\":}')"),
    ("22P02", "INSERT INTO jobs (type, priority) VALUES ('t', 'high')"),
    ("22P02", "SELECT ack('2026-12-25')"),
    ("22003", "INSERT INTO jobs (type, priority) VALUES ('t', 3000000000)"),
    ("22007", "INSERT INTO jobs (type, run_at) VALUES ('t', 'soon')"),
    ("22008", "INSERT INTO jobs (type, run_at) VALUES ('t', now() + '100000 years')"),
    ("22023", "SET jobwire.prefetch = -1"),
    ("22023", "SELECT id FROM jobs FOR TAKE LEASE 0"),
    ("2201W", "SELECT id FROM jobs LIMIT ALL FOR TAKE"),
    ("2201W", "SELECT id FROM jobs LIMIT NULL FOR TAKE"),
    ("23502", "INSERT INTO jobs (queue) VALUES ('q')"),
    ("23514", "INSERT INTO jobs (type, max_attempts) VALUES ('t', 1), ('t', 0)"),
    ("23514", "INSERT INTO jobs (type, timeout) VALUES ('t', '-1s')"),
    ("0A000", "SELECT id FROM jobs ORDER BY id DESC FOR TAKE"),
    ("0A000", "SELECT id FROM jobs WHERE priority > 1 FOR TAKE WAIT 1"),
    ("0A000", "SELECT id FROM jobs FOR UPDATE SKIP LOCKED"),
    ("0A000", "BEGIN ISOLATION LEVEL SERIALIZABLE"),
    ("0A000", "WITH t AS (SELECT random() AS r) SELECT a.r = b.r FROM t a, t b"),
    ("0A000", "WITH gone AS (DELETE FROM jobs RETURNING id) SELECT 1"),
    ("0A000", "SELECT 1 BETWEEN SYMMETRIC 2 AND 0"),
    ("0A000", "WITH t AS (SELECT random() r) SELECT (SELECT r + j.id FROM t) FROM jobs j"),
    ("0A000", "SELECT DISTINCT ON (queue) queue, unnest(ARRAY[1, 2]) FROM jobs"),
    ("0A000", "SELECT json_agg(s) FROM jobs LEFT JOIN (SELECT 1) s ON false"),
    ("0A000", "CREATE TABLE t (n integer)"),
];

#[tokio::test]
async fn bad_input_gets_its_sqlstate_and_a_hint_and_stores_nothing() {
    let server = Server::start();
    let client = server.connect().await;
    for (state, sql) in CASES {
        let refusal = client.refusal(sql).await;
        assert_eq!(refusal.code().code(), *state, "{sql}: {refusal}");
        assert!(refusal.hint().is_some_and(|hint| !hint.is_empty()), "{sql}");
    }
    assert_eq!(client.run("SELECT id FROM jobs").await, "");
}

#[test]
fn psql_points_at_a_misspelt_column_and_suggests_the_right_one() {
    let printed = Server::start().psql(&[], "INSERT INTO jobs (type,\n  prio) VALUES ('é', 1);");
    let expected = "ERROR:  column \"prio\" of relation \"jobs\" does not exist\n\
        LINE 2:   prio) VALUES ('é', 1);\n          ^\nHINT:  Perhaps you meant \"priority\".\n";
    assert_eq!(printed, expected);
}

#[tokio::test]
async fn input_past_a_limit_is_refused_and_the_session_goes_on() {
    let server = Server::start();
    let client = server.connect().await;
    let cases = [
        ("54000", format!("INSERT INTO jobs (type) VALUES ('{}')", "t".repeat(1025))),
        (
            "54000",
            format!(
                "INSERT INTO jobs (type, payload) VALUES ('t', '{}')",
                "1".repeat((16 << 20) + 1)
            ),
        ),
        ("54000", format!("SELECT '{}'", "x".repeat(64 << 20))),
        ("54000", format!("SELECT {}1", "1, ".repeat(1 << 20))),
        ("54001", format!("SELECT {}1", "1+".repeat(100_000))),
        ("54001", format!("SELECT {}1{}", "(".repeat(100_000), ")".repeat(100_000))),
        ("54001", format!("SELECT 1, 2{}", " UNION SELECT 1, 2".repeat(20_000))),
    ];
    for (state, sql) in cases {
        assert_eq!(client.sqlstate(&sql).await, state, "{}", &sql[..50]);
    }
    assert_eq!(client.run(&format!("SELECT 1{}", "::int8::text".repeat(490))).await, "1");
}

#[tokio::test]
async fn a_connection_past_the_limit_is_told_of_the_flag() {
    let server = Server::start_with(&["--max-connections", "1"]);
    let _first = server.connect().await;
    let error = tokio_postgres::connect(&server.url(), tokio_postgres::NoTls).await.err().unwrap();
    let refusal = error.as_db_error().unwrap();
    assert_eq!(refusal.code().code(), "53300");
    assert!(refusal.hint().unwrap().contains("--max-connections"));
}
