//! Users, passwords and roles.

use crate::support::{Client, Raw, Server, jobwire, psql};
use itertools::Itertools;
use std::io::Write;

/// The SQLSTATE of a login, or `ok`.
async fn login(server: &Server, user: &str, password: &str) -> String {
    match tokio_postgres::connect(&server.url_as(user, password), tokio_postgres::NoTls).await {
        Ok(_) => "ok".into(),
        Err(error) => error.code().unwrap().code().into(),
    }
}

/// An admin's session, on a server that has the users `a_reader`, `a_worker` and so on.
async fn with_users() -> (Server, Client) {
    let server = Server::start_with_admin(&[]);
    let admin = server.connect_as("jobwire", "secret").await;
    admin.run("CREATE USER a_nobody PASSWORD 'pw'").await;
    for role in ["reader", "producer", "worker"] {
        admin.run(&format!("CREATE USER a_{role} PASSWORD 'pw'; GRANT {role} TO a_{role}")).await;
    }
    (server, admin)
}

#[tokio::test]
async fn once_a_user_exists_every_login_needs_a_password_and_a_crash_changes_nothing() {
    let mut server = Server::start();
    assert_eq!(login(&server, "anyone", "anything").await, "ok");
    server.connect().await.run("CREATE USER ada WITH PASSWORD 'pass'; CREATE USER bo").await;
    server.crash_and_restart();
    for (user, password) in [("ada", "Pass"), ("anyone", "pass"), ("bo", "pass"), ("admin", "pass")]
    {
        assert_eq!(login(&server, user, password).await, "28P01", "{user}");
    }
    let admins = "SELECT rolname FROM pg_roles WHERE rolcanlogin AND pg_has_role(rolname, 'admin', 'member')";
    assert_eq!(server.connect_as("ada", "pass").await.run(admins).await, "ada");

    let mut raw = Raw::open(server.port).await;
    assert_eq!(
        raw.startup(b"\0\x03\0\0user\0ada\0\0").query("SELECT 1").replies().await,
        "R E:08P01 closed"
    );
}

#[tokio::test]
async fn each_role_may_do_only_its_own_work() {
    let (server, admin) = with_users().await;
    #[rustfmt::skip]
    let cases = [
        ("SELECT 1 FROM pg_class LIMIT 1", "nobody reader producer worker"),
        ("SELECT count(*) FROM jobs", "reader producer worker"),
        ("SELECT * FROM jobs WHERE id = 1", "reader producer worker"),
        ("SELECT (SELECT count(*) FROM queue_stats)", "reader producer worker"),
        ("SELECT id FROM jobs WHERE id = 1 FOR RESULT", "reader producer worker"),
        ("EXPLAIN ANALYZE SELECT * FROM crons", "reader producer worker"),
        ("INSERT INTO jobs (type) VALUES ('t')", "producer"),
        ("INSERT INTO jobs (type) SELECT 't'", "producer"),
        ("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k') ON CONFLICT DO NOTHING", "producer"),
        ("PREPARE i AS INSERT INTO jobs (type) VALUES ('t'); EXECUTE i", "producer"),
        ("SELECT id FROM jobs FOR TAKE", "worker"),
        ("SELECT id FROM jobs WHERE type = 'none' FOR TAKE", "worker"),
        ("LISTEN \"jobs:none\"", "worker"),
        ("SELECT ack('9999-00000001-1')", "worker"),
        ("SELECT touch(receipt) FROM jobs", "worker"),
        ("SELECT ack_all('{}')", "worker"),
        ("SELECT release_all()", "worker"),
        ("NOTIFY bury, '9999-00000001-1'", "worker"),
        ("SELECT pg_notify('yield', '9999-00000001-1')", "worker"),
        ("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k') ON CONFLICT (unique_key) DO UPDATE SET payload = '1'", "producer"),
        ("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k') ON CONFLICT (unique_key) DO UPDATE SET status = 'dead'", ""),
        ("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k') ON CONFLICT (unique_key) DO UPDATE SET queue = 'q'", ""),
        ("ALTER USER CURRENT_USER PASSWORD NULL", ""),
        ("UPDATE jobs SET priority = 1", ""),
        ("DELETE FROM jobs", ""),
        ("TRUNCATE jobs", ""),
        ("UPDATE queues SET paused = true WHERE name = 'q'", ""),
        ("INSERT INTO strand_rules VALUES ('.*', 0)", ""),
        ("DELETE FROM crons", ""),
        ("CREATE USER eve", ""),
        ("ALTER USER jobwire PASSWORD 'mine'", ""),
        ("GRANT admin TO CURRENT_USER", ""),
        ("DROP USER jobwire", ""),
        ("SELECT pg_terminate_backend(1)", ""),
    ];
    for role in ["nobody", "reader", "producer", "worker"] {
        let client = server.connect_as(&format!("a_{role}"), "pw").await;
        for (sql, allowed) in cases {
            let state = client
                .simple_query(sql)
                .await
                .err()
                .map(|error| error.code().unwrap().code().to_owned());
            assert_eq!(
                state.as_deref(),
                (!allowed.contains(role)).then_some("42501"),
                "{role}: {sql}"
            );
        }
        let copy = client.copy_in::<_, &[u8]>("COPY jobs (type) FROM STDIN").await;
        assert_eq!(copy.is_ok(), role == "producer");
    }
    assert_eq!(admin.run("SELECT count(*), sum(priority) FROM jobs").await, "4|0");
}

#[tokio::test]
async fn only_workers_see_receipts() {
    let (server, admin) = with_users().await;
    admin.run("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k')").await;
    let receipt = admin.run("SELECT receipt FROM jobs FOR TAKE").await;
    admin.run(&format!("SELECT touch('{receipt}')")).await;
    let queries = [
        "SELECT * FROM jobs".into(),
        "SELECT receipt FROM jobs WHERE id = 1".into(),
        "SELECT to_jsonb(j) FROM jobs j".into(),
        "SELECT max(receipt) FROM jobs GROUP BY queue".into(),
        format!("SELECT '{receipt}' FROM jobs WHERE receipt = '{receipt}'"),
    ];
    for (user, sees) in [("a_reader", false), ("a_producer", false), ("a_worker", true)] {
        let client = server.connect_as(user, "pw").await;
        for sql in &queries {
            assert_eq!(client.run(sql).await.contains(&receipt), sees, "{user}: {sql}");
        }
        let others = "SELECT query FROM pg_stat_activity WHERE pid <> pg_backend_pid()";
        assert!(!client.run(others).await.contains(&receipt));
    }
    let merge = "INSERT INTO jobs (type, unique_key) VALUES ('t', 'k')
        ON CONFLICT (unique_key) DO UPDATE SET strand = jobs.receipt RETURNING receipt, strand";
    assert_eq!(server.connect_as("a_producer", "pw").await.run(merge).await, "NULL|NULL");
}

#[tokio::test]
async fn a_change_of_roles_reaches_open_sessions() {
    let (server, admin) = with_users().await;
    let producer = server.connect_as("a_producer", "pw").await;
    producer.enqueue(1).await;
    producer.run("BEGIN; INSERT INTO jobs (type) VALUES ('t')").await;
    admin.run("REVOKE producer FROM a_producer CASCADE").await;
    assert_eq!(producer.sqlstate("COMMIT").await, "42501");
    assert_eq!(producer.sqlstate("INSERT INTO jobs (type) VALUES ('t')").await, "42501");

    let mut worker = server.connect_as("a_worker", "pw").await;
    worker.run("LISTEN jobs").await;
    worker.pushed().await;
    admin.run("REVOKE worker FROM a_worker; DROP USER a_producer").await;
    admin.eventually("SELECT usename FROM pg_stat_activity", "jobwire").await;
    admin.eventually("SELECT status FROM jobs", "ready").await;
    assert_eq!(login(&server, "a_producer", "pw").await, "28P01");
}

#[tokio::test]
async fn a_change_of_users_is_checked_and_is_part_of_its_transaction() {
    let (server, admin) = with_users().await;
    for (state, sql) in [
        ("42710", "CREATE USER a_reader"),
        ("42710", "CREATE USER worker"),
        ("42704", "ALTER USER nope PASSWORD 'x'"),
        ("42704", "GRANT boss TO a_reader"),
        ("22023", "CREATE USER eve PASSWORD ''"),
        ("55000", "REVOKE admin FROM jobwire"),
        ("55006", "DROP USER jobwire"),
        ("55000", "ALTER USER jobwire PASSWORD NULL"),
        ("55000", "CREATE USER mute SUPERUSER; ALTER USER jobwire NOSUPERUSER"),
        ("42601", "CREATE USER eve SUPERUSER NOSUPERUSER"),
        ("42939", "CREATE USER current_user"),
        ("0A000", "DROP ROLE IF EXISTS admin"),
        ("0A000", "ALTER USER a_reader IN ROLE admin"),
        ("0A000", "CREATE USER eve CREATEROLE"),
        ("0A000", "CREATE USER eve CONNECTION LIMIT 5"),
        ("0A000", "GRANT worker TO a_reader WITH ADMIN OPTION"),
    ] {
        assert_eq!(admin.sqlstate(sql).await, state, "{sql}");
    }
    admin.run("SET password_encryption = 'scram-sha-256'").await;
    admin.run("CREATE ROLE root SUPERUSER CREATEDB CREATEROLE INHERIT LOGIN CONNECTION LIMIT -1 VALID UNTIL 'infinity'").await;
    admin.run("BEGIN; CREATE USER eve PASSWORD 'pw'; DROP USER a_reader; ROLLBACK").await;
    assert_eq!(
        [login(&server, "eve", "pw").await, login(&server, "a_reader", "pw").await],
        ["28P01", "ok"]
    );
}

#[tokio::test]
async fn psql_changes_a_password_and_none_is_logged_shown_or_stored() {
    let (mut server, admin) = with_users().await;
    let printed =
        psql(&server.url_as("a_reader", "pw"), &[], "\\password\nfirst-hunter2\nfirst-hunter2\n");
    assert_eq!(login(&server, "a_reader", "first-hunter2").await, "ok", "{printed}");
    let other = server.connect_as("jobwire", "secret").await;
    other.run("ALTER USER a_reader PASSWORD 'second-hunter2'").await;
    assert_eq!(login(&server, "hunter2", "first-hunter2").await, "28P01");
    let refusal = admin.refusal("ALTER USER a_reader PASSWORD 'third-hunter2' NONSENSE").await;
    other.refusal("SELECT 1; DO $$ BEGIN CREATE ROLE x LOGIN PASSWORD 'hunter2'; END $$").await;
    let echo = admin.refusal("SET password 'hunter2'").await;
    let views = "SELECT * FROM pg_stat_activity; SELECT * FROM pg_roles; SELECT * FROM pg_user";
    let shown = admin.run(views).await;
    server.stop("TERM");
    let stored = std::fs::read(server.data_dir().join("wal/00000000000000000000")).unwrap();
    let stored = String::from_utf8_lossy(&stored).into_owned();
    assert!(stored.contains("a_reader") && shown.contains("a_reader"));
    for text in [shown, format!("{refusal:?} {echo:?}"), server.log(), stored] {
        assert!(!text.contains("hunter2") && !text.contains("SCRAM-SHA-256$"));
    }
}

#[tokio::test]
async fn the_user_command_lets_the_locked_out_back_in() {
    let mut server = Server::start_with_admin(&[]);
    let reset = |server: &Server, arguments: &[&str]| {
        let mut command = jobwire();
        command.arg("user").args(arguments).env("JOBWIRE_DATA_DIR", server.data_dir());
        let (typed, mut keyboard) = std::io::pipe().unwrap();
        keyboard.write_all(b"new\r\n").unwrap();
        let output = command.env("JOBWIRE_PASSWORD", "secret").stdin(typed).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(reset(&server, &["jobwire"]).contains("is in use"));
    server.stop("TERM");
    assert!(reset(&server, &["ada"]).contains("--admin creates one"));
    assert!(reset(&server, &["jobwire"]).contains("set the password"));
    assert!(reset(&server, &["ada", "--admin"]).contains("set the password"));
    server.start_again();
    assert_eq!(login(&server, "jobwire", "secret").await, "28P01");
    server.connect_as("ada", "new").await.run("DELETE FROM jobs").await;
    let listed = psql(&server.url_as("jobwire", "new"), &["-At"], "\\du");
    let names = listed.lines().filter_map(|line| line.split('|').next()).join(" ");
    assert_eq!(names, "ada admin jobwire operator producer reader worker");
}

#[tokio::test]
async fn the_first_password_is_read_as_an_editor_saves_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}secret\r\n").unwrap();
    let server = Server::start_with(&[
        "--password-file",
        file.path().to_str().unwrap(),
        "--first-user",
        "ada",
    ]);
    assert_eq!(
        [login(&server, "ada", "secret").await, login(&server, "ada", "other").await],
        ["ok", "28P01"]
    );
}

#[tokio::test]
async fn the_first_user_s_creator_becomes_it_and_other_trusted_sessions_end() {
    let server = Server::start();
    let (creator, mut other) = (server.connect().await, server.raw().await);
    let abandoned = "BEGIN; CREATE USER ada PASSWORD 'pw'; ROLLBACK";
    assert!(other.query(abandoned).replies().await.ends_with("C:ROLLBACK Z:I"));
    creator.run("CREATE USER ada PASSWORD 'pw'").await;
    assert_eq!(other.replies().await, "E:57P01 closed");
    let who = "SELECT current_user, current_setting('session_authorization'), usename FROM pg_stat_activity";
    creator.eventually(who, "ada|ada|ada").await;
    creator.run("CREATE USER bo PASSWORD 'pw' IN ROLE admin").await;
    server.connect_as("bo", "pw").await.run("REVOKE admin FROM ada; GRANT worker TO ada").await;
    assert_eq!(creator.sqlstate("DELETE FROM jobs").await, "42501");
}
