//! Flows, as SQL sees them. The engine's own tests try random graphs.

use crate::support::{Client, Server};

const ORDER: &str = "INSERT INTO jobs (flow, type, after, run_if) VALUES
    ('o', 'charge', NULL,                      DEFAULT),
    ('o', 'pack',   NULL,                      DEFAULT),
    ('o', 'ship',   '{charge,pack,@approved}', DEFAULT),
    ('o', 'refund', '{ship}',                  'failed'),
    ('o', 'close',  '{ship,refund}',           'finished')";

/// Takes the ready job of a step, and settles it with this function.
async fn finish(client: &Client, step: &str, verb: &str) {
    let sql =
        format!("SELECT {verb}(receipt) FROM jobs WHERE flow = 'o' AND step = '{step}' FOR TAKE");
    assert_eq!(client.run(&sql).await, "t", "{step}");
}

/// Each job's status, or what it waits for.
async fn standing(client: &Client) -> String {
    client.run("SELECT string_agg(coalesce(blocked_by, status), ' ' ORDER BY id) FROM jobs").await
}

#[tokio::test]
async fn an_order_ships_once_it_is_paid_packed_and_approved_and_is_kept_until_it_closes() {
    let mut server = Server::start_with(&["--keep-completed", "0"]);
    let client = server.connect().await;
    client.run(ORDER).await;
    assert_eq!(standing(&client).await, "ready ready step step step");
    assert_eq!(client.run("SELECT ready, pending FROM queue_stats").await, "2|3");
    finish(&client, "charge", "ack").await;
    finish(&client, "pack", "ack").await;
    server.crash_and_restart();

    let client = server.connect().await;
    assert_eq!(standing(&client).await, "completed completed signal step step");
    let signals = "SELECT signal('o', 'approved', '{\"by\": 1}'), signal('o', 'approved', '2')";
    assert_eq!(client.run(signals).await, "t|f");
    finish(&client, "ship", "ack").await;
    let steps = [
        "@approved|completed|0|0|0|{\"by\": 1}",
        "charge|completed|0|1|0|NULL",
        "close|unfinished|1|0|0|NULL",
        "pack|completed|0|1|0|NULL",
        "refund|skipped|0|0|0|NULL",
        "ship|completed|0|1|0|NULL",
    ];
    let listed = "SELECT step, status, unfinished, completed, failed, result FROM flow_steps WHERE flow = 'o'";
    assert_eq!(client.run(listed).await, steps.join("\n"));
    assert_eq!(
        client.run("SELECT status, unfinished, finished_at FROM flows").await,
        "unfinished|1|NULL"
    );
    finish(&client, "close", "ack").await;
    assert_eq!(
        client
            .run("SELECT id FROM jobs; SELECT step FROM flow_steps; SELECT flow FROM flows")
            .await,
        ""
    );
    client.run(ORDER).await;
}

#[tokio::test]
async fn nothing_hangs_however_a_job_fails_and_a_revival_undoes_only_what_has_not_run() {
    let failures = [
        "SELECT bury(receipt) FROM jobs WHERE id = (SELECT min(id) FROM jobs) FOR TAKE",
        "UPDATE jobs SET status = 'cancelled' WHERE step = 'charge'",
        "UPDATE jobs SET expires_at = now() + '20 ms' WHERE step = 'charge'",
        "DELETE FROM jobs WHERE step = 'charge'",
    ];
    let server = Server::start();
    let client = server.connect().await;
    for failure in failures {
        client.run(&format!("TRUNCATE jobs; {ORDER}")).await;
        client.run(failure).await;
        finish(&client, "pack", "ack").await;
        let ship = "SELECT status, last_error FROM jobs WHERE step = 'ship'";
        client.eventually(ship, "cancelled|step \"charge\" failed").await;
        finish(&client, "refund", "ack").await;
        let revive =
            "UPDATE jobs SET status = 'ready', expires_at = NULL WHERE step = 'charge' RETURNING 1";
        if client.run(revive).await == "1" {
            assert_eq!(standing(&client).await, "ready completed step completed ready");
        }
    }
}

#[tokio::test]
async fn a_job_fans_out_at_any_depth_or_yields_for_another_step() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (flow, type, after) VALUES ('o', 'import', NULL), ('o', 'mail', '{import}')").await;
    let take = "SELECT receipt FROM jobs WHERE step = 'import' FOR TAKE";
    for _ in 0..3 {
        let receipt = client.run(take).await;
        client.run(&format!("SELECT ack('{receipt}'); INSERT INTO jobs (flow, step, type) VALUES ('o', 'import', 'part')")).await;
    }
    let receipt = client.run(take).await;
    let json = format!(r#"{{"receipt": "{receipt}", "after": ["rows"]}}"#);
    client
        .run(&format!("INSERT INTO jobs (flow, type) VALUES ('o', 'rows'); NOTIFY yield, '{json}'"))
        .await;
    assert_eq!(standing(&client).await, "completed step completed completed step ready");
    finish(&client, "rows", "bury").await;
    finish(&client, "import", "ack").await;
    assert_eq!(client.run("SELECT type FROM jobs FOR TAKE").await, "mail");
}

#[tokio::test]
async fn what_could_never_run_is_refused_at_commit_and_changes_nothing() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(&format!("{ORDER}; INSERT INTO jobs (type, priority) VALUES ('plain', -1)")).await;
    let plain = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    let charge = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    client.run("INSERT INTO jobs (flow, type, after) VALUES ('o', 'label', '{pack}')").await;
    finish(&client, "pack", "ack").await;
    let before = standing(&client).await;
    let insert = |rows: &str| format!("INSERT INTO jobs (flow, type, after) VALUES {rows}");
    for (sql, state) in [
        (insert("('o', 'x', '{typo}')"), "23503"),
        (insert("('other', 'x', '{charge}')"), "23503"),
        (format!("SELECT yield('{charge}', after => '{{typo}}')"), "23503"),
        (insert("('n', 'x', '{y}'), ('n', 'y', '{x}')"), "42P19"),
        (insert("('o', 'charge', '{close}')"), "42P19"),
        (format!("SELECT yield('{charge}', after => '{{ship}}')"), "42P19"),
        (insert("('o', 'pack', NULL)"), "55000"),
        (insert("(NULL, 'x', '{pack}')"), "23514"),
        (format!("SELECT yield('{plain}', after => '{{@x}}')"), "23514"),
        (insert("('o', '@x', NULL)"), "23514"),
        (insert("('o', 'x', '{NULL}')"), "23514"),
        (
            insert("('o', 'x', (SELECT array_agg('@' || n) FROM generate_series(0, 1000) AS n))"),
            "54000",
        ),
        ("UPDATE jobs SET after = NULL WHERE step = 'ship'".into(), "428C9"),
        ("UPDATE jobs SET flow = 'p'".into(), "428C9"),
    ] {
        assert_eq!(client.sqlstate(&sql).await, state, "{sql}");
    }
    client.run(&format!("BEGIN; {}", insert("('o', 'x', '{later}')"))).await;
    assert_eq!(client.sqlstate("COMMIT").await, "23503");
    assert_eq!(standing(&client).await, before);
}

#[tokio::test]
async fn a_signal_is_part_of_its_transaction_and_may_come_first() {
    let server = Server::start();
    let (one, other, watcher) = tokio::join!(server.connect(), server.connect(), server.connect());
    let undone = "BEGIN; SAVEPOINT s; SELECT signal('o', 'go', '0'); ROLLBACK TO s; SELECT count(*) FROM flow_steps";
    assert_eq!(one.run(undone).await, "t\n0");
    assert_eq!(
        one.run("SELECT signal('o', 'go', '1'); SELECT result FROM flow_steps").await,
        "t\n1"
    );
    let rival = other.start("SELECT signal('o', 'go', '2')", &watcher).await;
    one.run("COMMIT").await;
    assert_eq!(rival.await, "f");
    let insert =
        "INSERT INTO jobs (flow, type, after) VALUES ('o', 't', '{@go}'); SELECT status FROM flows";
    assert_eq!(one.run(insert).await, "unfinished");
    assert_eq!(
        one.run("SELECT status FROM jobs; SELECT result FROM flow_steps WHERE step = '@go'").await,
        "ready\n1"
    );
}

#[tokio::test]
async fn a_copied_flow_is_pushed_in_its_order_with_its_names() {
    let server = Server::start();
    let mut listener = server.connect().await;
    listener.run("SET jobwire.prefetch = 10; LISTEN jobs").await;
    let rows = "o,ship,{pack},[2]\no,pack,,[1]\n\\.\n";
    server.psql(
        &[],
        &format!("COPY jobs (flow, type, after, meta) FROM STDIN (FORMAT csv);\n{rows}"),
    );
    for (step, meta) in [("pack", 1), ("ship", 2)] {
        let job = listener.pushed().await;
        assert!(job["flow"] == "o" && job["step"] == step && job["meta"][0] == meta, "{job}");
        listener
            .run(&format!("SELECT ack('{}', '{meta}')", job["receipt"].as_str().unwrap()))
            .await;
    }
    let results = "SELECT result FROM jobs WHERE flow = 'o' AND step = 'pack'";
    assert_eq!(listener.run(results).await, "1");
    let plan = listener.run(&format!("EXPLAIN {results}")).await;
    assert!(plan.contains("Index"), "{plan}");
}

#[tokio::test]
async fn a_late_ack_does_not_complete_a_dead_job_of_a_flow() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run("INSERT INTO jobs (flow, type, timeout, max_attempts) VALUES ('o', 't', '10 ms', 1)")
        .await;
    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    client.eventually("SELECT status FROM flows", "failed").await;
    assert_eq!(client.run(&format!("SELECT ack('{receipt}')")).await, "f");
}

const REVIVE: &str = "UPDATE jobs SET status = 'ready' WHERE step = 'charge'";

#[tokio::test]
async fn a_doomed_job_that_has_expired_is_no_longer_revived() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (flow, type, after) VALUES ('o', 'charge', NULL), ('o', 'ship', '{charge}')").await;
    finish(&client, "charge", "bury").await;
    client.run("UPDATE jobs SET expires_at = now() WHERE step = 'ship'").await;
    client.run(REVIVE).await;
    assert_eq!(standing(&client).await, "ready cancelled");
    finish(&client, "charge", "bury").await;
    client.run("DELETE FROM jobs WHERE step = 'ship'").await;
    client.run(REVIVE).await;
    assert_eq!(standing(&client).await, "ready");
}

#[tokio::test]
async fn no_job_is_decided_by_a_failure_that_a_revival_is_undoing() {
    let server = Server::start();
    let client = server.connect().await;
    let order = "INSERT INTO jobs (flow, type, after, run_if) VALUES ('o', 'charge', NULL, DEFAULT),
        ('o', 'fix', NULL, DEFAULT), ('o', 'ship', '{charge}', DEFAULT), ('o', 'refund', '{ship,fix}', 'failed')";
    client.run(order).await;
    finish(&client, "charge", "bury").await;
    client.run(&format!("BEGIN; {REVIVE}")).await;
    finish(&client, "fix", "ack").await;
    client.run("COMMIT").await;
    assert_eq!(standing(&client).await, "ready completed step step");
    finish(&client, "charge", "bury").await;
    assert_eq!(standing(&client).await, "dead completed cancelled ready");
}

#[tokio::test]
async fn a_flow_that_one_transaction_starts_afresh_has_none_of_its_old_steps_or_signals() {
    let server = Server::start();
    let client = server.connect().await;
    let start = "INSERT INTO jobs (flow, type, after) VALUES ('o', 'a', '{@go}')";
    client.run(&format!("{start}; SELECT signal('o', 'go')")).await;
    let again = format!("BEGIN; DELETE FROM jobs; {start}; SELECT signal('o', 'go'); COMMIT");
    assert_eq!(client.run(&again).await, "t");
    assert_eq!(standing(&client).await, "ready");
    let late = "SELECT signal('o', 'new'); DELETE FROM jobs; \
        INSERT INTO jobs (flow, type, after) VALUES ('o', 'b', '{a}')";
    assert_eq!(client.sqlstate(late).await, "23503");
}

#[tokio::test]
async fn a_revival_waits_for_a_reserved_key_and_says_what_it_could_not_revive() {
    let server = Server::start();
    let (client, rival) = (server.connect().await, server.connect().await);
    let order = "INSERT INTO jobs (flow, type, after, unique_key) \
        VALUES ('o', 'charge', NULL, NULL), ('o', 'ship', '{charge}', 'k')";
    client.run(order).await;
    let ship = "SELECT status, last_error FROM jobs WHERE step = 'ship'";
    for (end, expected) in [
        ("ROLLBACK", "pending|NULL"),
        ("COMMIT", "cancelled|not revived: another job holds its unique key"),
    ] {
        finish(&client, "charge", "bury").await;
        rival.run("BEGIN; INSERT INTO jobs (type, unique_key) VALUES ('other', 'k')").await;
        client.run(REVIVE).await;
        rival.run(end).await;
        client.eventually(ship, expected).await;
    }
}

#[tokio::test]
async fn a_revival_closes_no_cycle() {
    let server = Server::start();
    let client = server.connect().await;
    let flow = "INSERT INTO jobs (flow, type, after, run_if) VALUES ('o', 'ok', NULL, DEFAULT),
        ('o', 'charge', NULL, DEFAULT), ('o', 'q', '{ok}', 'failed'), ('o', 'p', '{q,charge}', DEFAULT),
        ('o', 'p', NULL, DEFAULT)";
    client.run(flow).await;
    finish(&client, "ok", "ack").await;
    finish(&client, "charge", "bury").await;
    client.run("UPDATE jobs SET status = 'ready' WHERE step = 'q'").await;
    client.run("SELECT yield(receipt, after => '{p}') FROM jobs WHERE step = 'q' FOR TAKE").await;
    client.run(REVIVE).await;
    finish(&client, "p", "ack").await;
    assert_eq!(standing(&client).await, "completed ready ready cancelled completed");
}
