//! The rules of the protocol that drivers rely on.

use crate::support::{Raw, Server};
use itertools::Itertools;

#[tokio::test]
async fn pings_are_answered_in_both_flows() {
    let server = Server::start();
    let mut raw = server.raw().await;
    for sql in ["", ";", "-- ping"] {
        assert_eq!(raw.query(sql).replies().await, "I Z:I");
        assert_eq!(raw.run(sql).sync().replies().await, "1 2 I Z:I");
    }
    assert_eq!(raw.sync().replies().await, "Z:I");
}

#[tokio::test]
async fn describe_gives_parameters_for_a_statement_and_none_for_a_portal() {
    let server = Server::start();
    let mut raw = server.raw().await;
    for (sql, rows) in [("SELECT $1", "T"), ("INSERT INTO jobs (type) VALUES ($1)", "n")] {
        assert_eq!(
            raw.parse(sql).message(b'D', b"S\0").flush().replies_through(rows).await,
            format!("1 t {rows}")
        );
        assert_eq!(
            raw.bind(&[b"t"]).message(b'D', b"P\0").sync().replies().await,
            format!("2 {rows} Z:I")
        );
    }
}

#[tokio::test]
async fn an_error_is_sent_at_once_and_the_rest_is_skipped_until_sync() {
    let server = Server::start();
    let mut raw = server.raw().await;
    assert_eq!(raw.run("SELECT nope").reply().await, "E:42703");
    assert_eq!(
        raw.run("INSERT INTO jobs (type) VALUES ('t')").query("SELECT 1").sync().replies().await,
        "Z:I"
    );
    assert_eq!(raw.query("SELECT id FROM jobs").replies().await, "T C:SELECT 0 Z:I");
}

#[tokio::test]
async fn a_portal_is_suspended_at_its_limit_and_an_insert_still_commits() {
    let server = Server::start();
    let mut raw = server.raw().await;
    raw.parse("INSERT INTO jobs (type) VALUES ('a'), ('b'), ('c') RETURNING type").bind(&[]);
    assert_eq!(raw.execute(1).sync().replies().await, "1 2 D:a s Z:I");
    raw.parse("SELECT type FROM jobs").bind(&[]);
    assert_eq!(raw.execute(2).flush().replies_through("s").await, "1 2 D:a D:b s");
    assert_eq!(raw.execute(i32::MAX as u32).sync().replies().await, "D:c C:SELECT 1 Z:I");
    assert_eq!(raw.execute(0).sync().replies().await, "E:34000 Z:I");
}

#[tokio::test]
async fn replies_keep_their_order_around_commits_that_are_under_way() {
    let server = Server::start();
    let mut raw = server.raw().await;
    let insert = "INSERT INTO jobs (type) VALUES ('t') RETURNING id";
    raw.query(insert)
        .query("SELECT nope")
        .run(insert)
        .sync()
        .query("SELECT status FROM jobs WHERE id = 2")
        .message(b'X', b"");
    let expected = "T D:1 C:INSERT 0 1 Z:I E:42703 Z:I 1 2 D:2 C:INSERT 0 1 Z:I T D:ready C:SELECT 1 Z:I closed";
    assert_eq!(raw.replies_through("closed").await, expected);
}

#[tokio::test]
async fn a_malformed_message_is_an_error_and_the_session_goes_on() {
    let server = Server::start();
    let mut raw = server.raw().await;
    raw.parse("INSERT INTO jobs (type, queue, strand) VALUES ($1, $2, $3)").sync().replies().await;
    let cases: [(u8, &[u8], &str); 8] = [
        (b'B', b"\0\0\0\0\0\x03\0\0\0\x09x", "08P01"),
        (b'B', b"\0\0\0\x02\0\0\0\0\0\x03", "08P01"),
        (b'B', b"\0\0\0\0\0\0\0\0", "08P01"),
        (b'B', b"\0\0\0\0\0\x03\0\0\0\x01\xff", "22021"),
        (b'B', b"\0other\0\0\0\0\0\0\0", "26000"),
        (b'D', b"X\0", "08P01"),
        (b'E', b"no end", "08P01"),
        (b'P', b"two\0SELECT 1; SELECT 2\0\0\0", "42601"),
    ];
    for (tag, body, state) in cases {
        assert_eq!(
            raw.message(tag, body).sync().replies().await,
            format!("E:{state} Z:I"),
            "{}",
            body.escape_ascii()
        );
    }
    assert_eq!(raw.message(b'Q', b"SELECT '\xc3'\0").replies().await, "E:22021 Z:I");
    assert_eq!(
        raw.message(b'f', b"stray\0").query("SELECT id FROM jobs").replies().await,
        "T C:SELECT 0 Z:I"
    );
}

#[tokio::test]
async fn a_stream_that_makes_no_sense_ends_the_connection() {
    let server = Server::start();
    for bytes in [&b"?\0\0\0\x04"[..], b"Q\0\0\0\x01", b"Q\xff\xff\xff\xff"] {
        assert_eq!(server.raw().await.bytes(bytes).replies().await, "E:08P01 closed");
    }
}

#[tokio::test]
async fn a_bad_start_is_refused_with_its_cause() {
    let server = Server::start();
    let cases: [(&[u8], &str); 4] = [
        (b"\0\x02\0\0user\0test\0\0", "0A000"),
        (b"\0\x03\0\0database\0any\0\0", "28000"),
        (b"\0\x03\0\0user\0test\0nope\0on\0\0", "42704"),
        (b"\0\x03\0\0user\0test\0client_encoding\0LATIN1\0\0", "0A000"),
    ];
    for (packet, state) in cases {
        assert_eq!(
            Raw::open(server.port).await.startup(packet).replies().await,
            format!("E:{state} closed")
        );
    }
    assert_eq!(
        Raw::open(server.port).await.bytes(b"GET / HTTP/1.1\r\n").replies().await,
        "E:54000 closed"
    );
    let newer = Raw::open(server.port).await.startup(b"\0\x03\0\x02user\0test\0\0").replies().await;
    assert!(newer.starts_with("v R") && newer.ends_with("Z:I"), "{newer}");
}

#[tokio::test]
async fn strings_are_read_by_the_rules_of_postgres() {
    let server = Server::start();
    let sql = "SELECT E'caf\\xc3\\251\\t\\ud83d\\ude00\\'', 'a'\n  'b''c', $x$'$$x$ /* a /* b */ c */, 'd\\' -- e";
    assert_eq!(server.connect().await.run(sql).await, "café\t😀'|ab'c|'$|d\\");
}

#[tokio::test]
async fn flush_sends_what_is_pending_and_only_sync_says_ready() {
    let server = Server::start();
    let mut raw = server.raw().await;
    assert_eq!(raw.parse("SELECT 1").flush().reply().await, "1");
    raw.flush().run("INSERT INTO jobs (type) VALUES ('t'), ('t')").flush();
    assert_eq!(raw.replies_through("C").await, "1 2 C:INSERT 0 2");
    assert_eq!(raw.run("SELECT 'é'").sync().sync().replies().await, "1 2 D:é C:SELECT 1 Z:I");
    assert_eq!(raw.reply().await, "Z:I");
}

#[tokio::test]
async fn a_suspended_portal_may_be_abandoned_replaced_or_outlived_by_commit() {
    let server = Server::start();
    let mut raw = server.raw().await;
    raw.query("BEGIN").replies().await;
    raw.parse("SELECT generate_series(1, 1000000000)").message(b'B', b"p\0\0\0\0\0\0\0\0");
    assert_eq!(raw.message(b'E', b"p\0\0\0\0\x01").sync().replies().await, "1 2 D:1 s Z:T");
    assert_eq!(
        raw.bind(&[]).execute(1).bind(&[]).execute(1).sync().replies().await,
        "2 D:1 s 2 D:1 s Z:T"
    );
    assert_eq!(
        raw.message(b'E', b"p\0\0\0\0\x01").run("COMMIT").sync().replies().await,
        "D:2 s 1 2 C:COMMIT Z:I"
    );
    assert_eq!(
        raw.message(b'C', b"Pp\0").message(b'E', b"p\0\0\0\0\x01").sync().replies().await,
        "3 E:34000 Z:I"
    );
}

#[tokio::test]
async fn sync_and_flush_are_ignored_during_copy_in() {
    let server = Server::start();
    let mut raw = server.raw().await;
    raw.run("COPY jobs (type) FROM STDIN").sync().message(b'd', b"a\nb").flush().sync();
    assert_eq!(
        raw.message(b'd', b"c\n").message(b'c', b"").sync().replies().await,
        "1 2 G C:COPY 2 Z:I"
    );
    assert_eq!(raw.query("SELECT type FROM jobs").replies().await, "T D:a D:bc C:SELECT 2 Z:I");
}

#[tokio::test]
async fn the_status_is_true_through_modes_cursors_errors_and_resets() {
    let server = Server::start();
    let mut raw = server.raw().await;
    for (sql, expected) in [
        ("START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", "C:START TRANSACTION Z:T"),
        (
            "DECLARE c CURSOR FOR SELECT true; FETCH 2 FROM c",
            "C:DECLARE CURSOR T D:t C:FETCH 1 Z:T",
        ),
        ("SAVEPOINT s; SELECT 'x'::int; SELECT 1", "C:SAVEPOINT E:22P02 Z:E"),
        ("SELECT 1", "E:25P02 Z:E"),
        ("ROLLBACK TO s", "C:ROLLBACK Z:T"),
        ("ABORT TRANSACTION", "C:ROLLBACK Z:I"),
        (
            "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; UNLISTEN *; DISCARD TEMP",
            "C:CLOSE CURSOR ALL C:SET C:RESET C:UNLISTEN C:DISCARD TEMP Z:I",
        ),
        ("DISCARD ALL", "C:DISCARD ALL Z:I"),
    ] {
        assert_eq!(raw.query(sql).replies().await, expected, "{sql}");
    }
}

#[tokio::test]
async fn the_server_describes_itself_as_drivers_need() {
    let server = Server::start();
    let greeting =
        Raw::open(server.port).await.startup(b"\0\x03\0\0user\0test\0\0").replies().await;
    let reported = greeting.split(' ').filter_map(|message| message.strip_prefix("S:")).sorted();
    assert_eq!(
        reported.format(" ").to_string(),
        "DateStyle IntervalStyle TimeZone application_name client_encoding default_transaction_read_only \
         in_hot_standby integer_datetimes is_superuser scram_iterations search_path server_encoding \
         server_version session_authorization standard_conforming_strings"
    );
    let sql = "SELECT current_setting('standard_conforming_strings'), current_setting('integer_datetimes'),
        version() ~ '^PostgreSQL \\d+', user, current_user, session_user, current_schema, current_catalog,
        current_date = current_timestamp::date";
    assert_eq!(server.connect().await.run(sql).await, "on|on|t|test|test|test|public|jobs|t");
}

#[tokio::test]
async fn every_table_can_be_read_in_binary_and_every_type_is_in_the_catalog() {
    let server = Server::start();
    let client = server.connect().await;
    client.leased_job().await;
    let types = client.run("SELECT oid FROM pg_catalog.pg_type").await;
    let tables = client.run("SELECT oid::regclass FROM pg_class WHERE relkind IN ('r', 'v')").await;
    assert!(tables.lines().count() > 50);
    for table in tables.lines() {
        let statement = client.prepare(&format!("SELECT * FROM {table}")).await.unwrap();
        client.query(&statement, &[]).await.unwrap();
        for column in statement.columns() {
            assert!(
                types.lines().contains(&&*column.type_().oid().to_string()),
                "{table}.{}",
                column.name()
            );
        }
    }
    let arrays = "SELECT a.typname, a.typcategory FROM pg_type t JOIN pg_type a ON a.oid = t.typarray AND a.typelem = t.oid
        WHERE t.typname IN ('int8', 'jsonb') ORDER BY 1";
    assert_eq!(client.run(arrays).await, "_int8|A\n_jsonb|A");
}

#[tokio::test]
async fn a_client_that_goes_while_it_waits_is_noticed_and_an_idle_one_is_left_alone() {
    let server = Server::start();
    let (client, mut idle, mut waiting) =
        (server.connect().await, server.raw().await, server.raw().await);
    waiting.query("SELECT id FROM jobs FOR TAKE WAIT 1000").send().await;
    client.eventually("SELECT count(*) FROM workers", "1").await;
    drop(waiting);
    client.eventually("SELECT count(*) FROM pg_stat_activity", "2").await;
    client.enqueue(1).await;
    assert_eq!(idle.query("SELECT status FROM jobs").replies().await, "T D:ready C:SELECT 1 Z:I");
}
