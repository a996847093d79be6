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
    ("0A000", "WITH RECURSIVE r(k) AS (SELECT 1 UNION SELECT k FROM r FOR UPDATE) SELECT k FROM r"),
    ("0A000", "SELECT n, n FROM (VALUES (7)) v(n) GROUP BY 1, ROLLUP (2)"),
    ("0A000", "BEGIN ISOLATION LEVEL SERIALIZABLE"),
    ("0A000", "WITH t AS (SELECT random() AS r) SELECT a.r = b.r FROM t a, t b"),
    ("0A000", "WITH gone AS (DELETE FROM jobs RETURNING id) SELECT 1"),
    ("0A000", "SELECT 1 BETWEEN SYMMETRIC 2 AND 0"),
    ("0A000", "WITH t AS (SELECT random() r) SELECT (SELECT r + j.id FROM t) FROM jobs j"),
    ("0A000", "SELECT DISTINCT ON (queue) queue, unnest(ARRAY[1, 2]) FROM jobs"),
    ("0A000", "SELECT json_agg(s) FROM jobs LEFT JOIN (SELECT 1) s ON false"),
    ("0A000", "CREATE TABLE t (n integer)"),
    ("0A000", "SET ROLE reader"),
    ("0A000", "SELECT (jsonb_each(payload)).* FROM jobs"),
    ("0A000", "SELECT trim(BOTH FROM type) FROM jobs"),
    ("0A000", "SELECT ~1 + 2"),
    ("0A000", "SELECT '1'::jsonb @? '$.datetime()'"),
    ("0A000", "SELECT '1' IS JSON"),
    ("42P10", "SELECT id FROM jobs ORDER BY 2 FOR UPDATE"),
    ("0A000", "SELECT xmin FROM jobs"),
    ("0A000", "SELECT current_timestamp(0)"),
    ("0A000", "SELECT 1 WHERE now() - interval '7' days < now()"),
    ("0A000", "UPDATE jobs SET payload['z'] = '1'"),
    ("0A000", "SELECT 1 FETCH NEXT (1 + 1) ROWS ONLY"),

    ("55000", "SELECT lastval()"),
    ("23514", "INSERT INTO jobs (type, unique_while) VALUES ('t', 'forever')"),
    ("23514", "INSERT INTO queues (name, max_in_flight) VALUES ('a', 1), ('b', -1)"),
    ("23514", "INSERT INTO queues (name, rate_limit, rate_period) VALUES ('a', 1, '0s')"),
    ("23514", "UPDATE queues SET keep_dead = '-1 day' WHERE name = 'a'"),
    ("23505", "INSERT INTO queues (name) VALUES ('a'), ('a')"),
    ("2201B", "INSERT INTO strand_rules VALUES ('ok', 1), ('account:(', 5)"),
    ("23502", "INSERT INTO strand_rules (max_in_flight) VALUES (5)"),
    ("22023", "INSERT INTO crons (name, type, schedule) VALUES ('c', 't', '61 * * * *')"),
    ("22023", "INSERT INTO crons (name, type, schedule) VALUES ('c', 't', '* * * *')"),
    ("22023", "INSERT INTO crons (name, type, schedule) VALUES ('c', 't', '0 0 30 2 *')"),
    ("22023", "INSERT INTO crons (name, type, schedule, time_zone) VALUES ('c', 't', '* * * * *', 'Paris')"),
    ("22023", "INSERT INTO crons (name, type, schedule) VALUES ('c', 't', '*/90 * * * *')"),
    ("22023", "INSERT INTO crons (name, type, schedule) VALUES ('c', 't', '0 0 12 ? * 2')"),
    ("22023", "INSERT INTO crons (name, type, schedule) VALUES ('c', 't', '0 9 */2 * MON')"),
    ("22023", "INSERT INTO crons (name, type, schedule, time_zone) VALUES ('c', 't', '* * * * *', 'localtime')"),
    ("428C9", "INSERT INTO crons (name, type, schedule, last_run_at) VALUES ('c', 't', '* * * * *', now())"),
    ("0A000", "SELECT id FROM jobs WHERE queue = 'q' FOR RESULT"),
];

#[tokio::test]
async fn bad_input_gets_its_sqlstate_and_a_hint_and_stores_nothing() {
    let server = Server::start();
    let client = server.connect().await;
    for (state, sql) in CASES {
        let client = server.connect().await;
        let refusal = client.refusal(sql).await;
        assert_eq!(refusal.code().code(), *state, "{sql}: {refusal}");
        assert!(refusal.hint().is_some_and(|hint| !hint.is_empty()), "{sql}");
    }
    let stored = "SELECT id FROM jobs; SELECT * FROM queues; SELECT * FROM strand_rules; SELECT * FROM crons";
    assert_eq!(client.run(stored).await, "");
}

#[test]
fn psql_points_at_a_misspelt_column_and_suggests_the_right_one() {
    let printed = Server::start().psql(&[], "INSERT INTO jobs (type,\n  prio) VALUES ('é', 1);");
    let expected = "ERROR:  column \"prio\" of relation \"jobs\" does not exist\n\
        LINE 2:   prio) VALUES ('é', 1);\n          ^\nHINT:  Perhaps you meant \"priority\".\n";
    assert_eq!(printed, expected);
}
