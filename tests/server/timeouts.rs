//! The settings that limit a wait for a lock, a transaction and a pause.

use crate::support::Server;

const KEYED: &str = "INSERT INTO jobs (type, unique_key) VALUES ('t', 'k')";

#[tokio::test]
async fn lock_timeout_ends_the_wait_for_a_key() {
    let server = Server::start();
    let (owner, rival) = (server.connect().await, server.connect().await);
    owner.run(&format!("BEGIN; {KEYED}")).await;
    rival.run("SET lock_timeout = 20").await;
    assert_eq!(rival.sqlstate(KEYED).await, "55P03");
    owner.run("ROLLBACK").await;
    assert_eq!(rival.run(&format!("{KEYED} RETURNING unique_key")).await, "k");
}

#[tokio::test]
async fn a_session_that_runs_out_of_time_is_ended_and_saves_nothing() {
    let server = Server::start();
    let client = server.connect().await;
    let wait = "SELECT id FROM jobs WHERE queue = 'empty' FOR TAKE WAIT 1000";
    for (sql, state) in [
        ("SET idle_session_timeout = 50".into(), "57P05"),
        (format!("BEGIN; {KEYED}; SET idle_in_transaction_session_timeout = 50"), "25P03"),
        (format!("BEGIN; {KEYED}; SET transaction_timeout = 50"), "25P04"),
        (format!("BEGIN; {KEYED}; SET transaction_timeout = 50; {wait}"), "25P04"),
    ] {
        let mut raw = server.raw().await;
        raw.query(&sql).send().await;
        raw.replies_through(&format!("E:{state}")).await;
        client.eventually("SELECT count(*) FROM pg_stat_activity", "1").await;
        assert_eq!(client.run(&format!("BEGIN; {KEYED} RETURNING type; ROLLBACK")).await, "t");
    }
}

#[tokio::test]
async fn each_limit_runs_only_in_its_own_state() {
    let server = Server::start();
    let (in_block, outside) = (server.connect().await, server.connect().await);
    let (waiting, clock) = (server.connect().await, server.connect().await);
    in_block.run("BEGIN; SET idle_session_timeout = 1").await;
    outside.run("SET idle_in_transaction_session_timeout = 1; SET transaction_timeout = 1").await;
    let wait = "SELECT id FROM jobs FOR TAKE WAIT '50ms'";
    waiting.run(&format!("SET idle_session_timeout = 1; {wait}; RESET ALL")).await;
    clock.run(wait).await;
    assert_eq!(clock.run("SELECT count(*) FROM pg_stat_activity").await, "4");
}

/// Each would run for minutes, so the processor time would go on rising.
#[tokio::test]
async fn a_timeout_stops_the_work_inside_a_pattern() {
    let server = Server::start();
    let client = server.connect().await;
    let noise = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 30000) AS n)";
    client.run(&format!("INSERT INTO jobs (type, payload) SELECT 't', to_jsonb({noise})")).await;
    client.run("SET statement_timeout = '300ms'").await;
    let (text, pattern) = ("repeat(payload::text, 10)", "'[0-7](?:.{250}){20}x'");
    for slow in [format!("{text} ~ {pattern}"), format!("regexp_count({text}, {pattern})")] {
        for tail in ["", "FOR TAKE"] {
            assert_eq!(client.sqlstate(&format!("SELECT {slow} FROM jobs {tail}")).await, "57014");
        }
    }
    crate::support::soon(async {
        let mut before = None;
        while before.replace(server.user_ticks()) != before {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    })
    .await;
}
