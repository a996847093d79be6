use crate::support::Server;

#[tokio::test]
async fn a_setting_is_shown_as_postgres_would_show_it() {
    let server = Server::start();
    let client = server.connect().await;
    let cases = [
        ("SET statement_timeout = 90000; SHOW statement_timeout", "90s"),
        ("SET jobwire.lease TO '5 minutes'; SHOW jobwire.lease", "5min"),
        ("SET synchronous_commit TO false; SHOW synchronous_commit", "off"),
        ("SET client_encoding = '''utf-8'''; SHOW client_encoding", "UTF8"),
        (
            "SET TIME ZONE 'asia/kolkata'; SHOW TimeZone; SELECT timestamptz '2026-01-01Z'",
            "Asia/Kolkata\n2026-01-01 05:30:00+05:30",
        ),
        (
            "SELECT set_config('app.tenant', '7', false); SELECT current_setting('app.tenant')",
            "7\n7",
        ),
        ("RESET ALL; SHOW timezone; SHOW TRANSACTION ISOLATION LEVEL", "UTC\nread committed"),
    ];
    for (sql, expected) in cases {
        assert_eq!(client.run(sql).await, expected);
    }
}

#[tokio::test]
async fn set_local_ends_with_its_transaction_and_set_is_rolled_back_with_it() {
    let server = Server::start();
    let client = server.connect().await;
    let show = "SHOW jobwire.prefetch; SHOW jobwire.lease";
    assert_eq!(
        client
            .run(&format!("BEGIN; SET LOCAL jobwire.prefetch = 2; SET jobwire.lease = 3; {show}"))
            .await,
        "2\n3s"
    );
    assert_eq!(client.run(&format!("COMMIT; {show}")).await, "1\n3s");
    assert_eq!(
        client.run(&format!("BEGIN; SET jobwire.lease = 4; ROLLBACK; {show}")).await,
        "1\n3s"
    );
}

#[tokio::test]
async fn a_new_application_name_is_reported_and_names_the_worker() {
    let server = Server::start();
    let mut raw = server.raw().await;
    assert_eq!(
        raw.query("SET application_name = mailer").replies().await,
        "C:SET S:application_name Z:I"
    );
    raw.query("INSERT INTO jobs (type) VALUES ('t')").replies().await;
    assert_eq!(
        raw.query("SELECT worker FROM jobs FOR TAKE").replies().await,
        "T D:mailer (pid 1) C:SELECT 1 Z:I"
    );
}

#[tokio::test]
async fn the_resets_that_pools_send_work() {
    let server = Server::start();
    let client = server.connect().await;
    let resets = [
        "SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;",
        "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; UNLISTEN *; DISCARD TEMP; DISCARD SEQUENCES;",
        "DISCARD ALL",
    ];
    for reset in resets {
        client.run("SET jobwire.prefetch = 7").await;
        client.run(reset).await;
        assert_eq!(client.run("SHOW jobwire.prefetch").await, "1");
    }
}

#[tokio::test]
async fn a_setting_whose_effect_would_be_missed_is_refused() {
    let server = Server::start();
    let client = server.connect().await;
    for setting in ["search_path = tenant", "extra_float_digits = 0", "scram_iterations = 100000"] {
        assert_eq!(client.sqlstate(&format!("SET {setting}")).await, "0A000", "{setting}");
    }
    client.run("SET search_path = app, \"public\"; SET extra_float_digits = 3").await;
    assert_eq!(client.run("SHOW extra_float_digits").await, "3");
}
