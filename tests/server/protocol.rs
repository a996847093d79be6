use crate::support::{Raw, Server};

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
