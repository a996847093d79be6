use crate::support::{Client, Server, soon};
use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use std::pin::pin;
use tokio_postgres::binary_copy::{BinaryCopyInWriter, BinaryCopyOutStream};
use tokio_postgres::error::DbError;
use tokio_postgres::types::Type;

const COPY_CSV: &str = "COPY jobs (type, priority) FROM STDIN csv";

async fn copy_in(client: &Client, sql: &str, data: impl AsRef<[u8]>) -> Result<u64, DbError> {
    let copy = async {
        let mut sink = pin!(client.copy_in::<_, Bytes>(sql).await?);
        sink.send(Bytes::copy_from_slice(data.as_ref())).await?;
        sink.as_mut().finish().await
    };
    soon(copy).await.map_err(|error: tokio_postgres::Error| error.as_db_error().unwrap().clone())
}

async fn copy_out(client: &Client, sql: &str) -> Vec<u8> {
    let stream = soon(client.copy_out(sql)).await.unwrap();
    soon(stream.try_collect::<Vec<Bytes>>()).await.unwrap().concat()
}

#[tokio::test]
async fn what_is_copied_out_is_copied_in_unchanged_in_every_format() {
    let server = Server::start();
    let client = server.connect().await;
    let columns = "queue, type, payload, priority, run_at, timeout, strand";
    let rows = r#"('q', E'a\t"é",\\\n', '{"to": "a\nb"}', -1, '2040-01-02 03:04:05.6+01', '90s', ''),
                  ('q', '\N', '[1, 2]', 2, 'infinity', NULL, NULL)"#;
    client.run(&format!("INSERT INTO jobs ({columns}) VALUES {rows}")).await;
    let read = format!("SELECT {columns} FROM jobs ORDER BY id");
    let before = client.run(&read).await;
    for options in [
        "",
        "WITH DELIMITER AS '|' NULL AS 'nil'",
        "WITH CSV HEADER",
        "(FORMAT 'csv', DELIMITER ';', QUOTE '''', ESCAPE '\\', ENCODING 'utf-8')",
        "binary",
        "(FORMAT \"binary\")",
    ] {
        let data = copy_out(&client, &format!("COPY jobs ({columns}) TO STDOUT {options}")).await;
        client.run("DELETE FROM jobs WHERE queue = 'q'").await;
        let sql = format!("COPY jobs ({columns}) FROM STDIN {options}");
        assert_eq!(copy_in(&client, &sql, data).await.unwrap(), 2, "{options}");
        assert_eq!(client.run(&read).await, before, "{options}");
    }
}

#[tokio::test]
async fn a_driver_writes_and_reads_binary_rows() {
    let server = Server::start();
    let client = server.connect().await;
    let types = [Type::TEXT, Type::INT4];
    let sink = client.copy_in("COPY jobs (type, priority) FROM STDIN binary").await.unwrap();
    let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
    writer.as_mut().write(&[&"a", &7_i32]).await.unwrap();
    writer.as_mut().write(&[&"b", &None::<i32>]).await.unwrap();
    assert_eq!(soon(writer.as_mut().finish()).await.unwrap(), 2);
    let stream = client.copy_out("COPY jobs (type, priority) TO STDOUT binary").await.unwrap();
    let rows: Vec<_> = soon(BinaryCopyOutStream::new(stream, &types).try_collect()).await.unwrap();
    let read: Vec<(&str, i32)> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    assert_eq!(read, [("a", 7), ("b", 0)]);
}

#[tokio::test]
async fn data_may_come_unasked_and_without_the_binary_trailer_as_from_pgx() {
    let server = Server::start();
    let mut raw = server.raw().await;
    raw.query("copy \"jobs\" ( \"type\" ) from stdin binary;");
    raw.message(b'd', b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\x01a").message(b'c', b"");
    assert_eq!(raw.replies().await, "G C:COPY 1 Z:I");
    assert_eq!(raw.query("SELECT type FROM jobs").replies().await, "T D:a C:SELECT 1 Z:I");
}

#[tokio::test]
async fn a_copy_that_the_client_gives_up_leaves_nothing() {
    let server = Server::start();
    let mut raw = server.raw().await;
    raw.query(COPY_CSV).message(b'd', b"a,1\n").message(b'f', b"no more\0");
    assert_eq!(raw.replies().await, "G E:57014 Z:I");
    // postgres.js sends a stray CopyFail, and it is ignored.
    raw.message(b'f', b"late\0");
    assert_eq!(raw.query("SELECT id FROM jobs").replies().await, "T C:SELECT 0 Z:I");
}

#[tokio::test]
async fn a_query_is_copied_out() {
    let server = Server::start();
    let client = server.connect().await;
    copy_in(&client, COPY_CSV, "a,1\n\"b,c\",2\nd,3\n").await.unwrap();
    let query = "SELECT type, priority * 10 AS p, strand FROM jobs WHERE priority > 1 ORDER BY id";
    let sql = format!("COPY ({query}) TO STDOUT");
    assert_eq!(copy_out(&client, &sql).await, b"b,c\t20\t\\N\nd\t30\t\\N\n");
    assert_eq!(
        copy_out(&client, &format!("{sql} (FORMAT csv, HEADER, FORCE_QUOTE (p))")).await,
        b"type,p,strand\n\"b,c\",\"20\",\nd,\"30\",\n"
    );
}

#[tokio::test]
async fn one_bad_row_is_named_and_nothing_is_loaded() {
    let server = Server::start();
    let client = server.connect().await;
    let error = copy_in(&client, COPY_CSV, "a,1\n".repeat(20_000) + "b,x\n").await.unwrap_err();
    assert_eq!(error.code().code(), "22P02");
    assert_eq!(error.where_(), Some("COPY jobs, line 20001, column priority: \"x\""));
    assert!(error.hint().is_some());
    assert_eq!(client.run("SELECT id FROM jobs").await, "");
}

#[tokio::test]
async fn a_copy_commits_or_rolls_back_with_its_transaction() {
    let server = Server::start();
    let (client, other) = (server.connect().await, server.connect().await);
    for (end, left) in [("ROLLBACK", ""), ("COMMIT", "a\nb")] {
        client.run("BEGIN").await;
        copy_in(&client, COPY_CSV, "a,1\nb,2\n").await.unwrap();
        assert_eq!(client.run("SELECT type FROM jobs").await, "a\nb");
        assert_eq!(other.run("SELECT type FROM jobs").await, "");
        client.run(end).await;
        assert_eq!(other.run("SELECT type FROM jobs").await, left);
    }
}

#[test]
fn psql_copies_a_file_as_a_spreadsheet_saves_it() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let path = folder.path().join("jobs.csv");
    std::fs::write(&path, "\u{FEFF}Priority; Type ;\r\n1;a;\r\n;;\r\n2;b;\r\n").unwrap();
    let load = format!("\\copy jobs from '{}' csv header", path.display());
    assert!(server.psql(&[], &format!("{load}\n")).contains("DELIMITER ';'"));
    let script = format!(
        "{load} delimiter ';'\n{COPY_CSV};\nc,3\n\\.\n\\copy jobs (type, priority) to stdout csv\n"
    );
    assert_eq!(server.psql(&["-q"], &script), "a,1\nb,2\nc,3\n");
}

#[tokio::test]
async fn the_server_touches_no_file_and_runs_no_program() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let (client, path) = (server.connect().await, folder.path().join("jobs.txt"));
    let file = format!("'{}'", path.display());
    for place in [file.as_str(), "PROGRAM 'true'"] {
        for direction in ["TO", "FROM"] {
            assert_eq!(client.sqlstate(&format!("COPY jobs {direction} {place}")).await, "0A000");
        }
    }
    assert!(!path.exists());
}

#[tokio::test]
async fn wrong_options_are_refused_with_the_codes_of_postgresql() {
    let server = Server::start();
    let client = server.connect().await;
    for (options, state) in [
        ("(FORMAT xml)", "22023"),
        ("(DELIMETER ',')", "42601"),
        ("csv csv", "42601"),
        ("(FORMAT binary, DELIMITER ',')", "42601"),
        ("(FORMAT binary, HEADER)", "0A000"),
        ("(DELIMITER 'ab')", "0A000"),
        ("(DELIMITER 'a')", "22023"),
        ("(QUOTE '\"')", "0A000"),
        ("(FORMAT csv, QUOTE ',')", "22023"),
        ("(FORMAT csv, FORCE_QUOTE (queue))", "42P10"),
        ("(FORMAT csv, FORCE_NULL (type))", "0A000"),
        ("(HEADER match)", "0A000"),
        ("(HEADER maybe)", "42601"),
        ("(ENCODING 'LATIN1')", "0A000"),
    ] {
        let sql = format!("COPY jobs (type) TO STDOUT {options}");
        assert_eq!(client.sqlstate(&sql).await, state, "{options}");
    }
}

#[test]
fn a_stray_space_around_a_queue_is_refused_unless_it_is_quoted() {
    let copy = |row| format!("COPY jobs (type, queue) FROM STDIN csv;\n{row}\n\\.\n");
    let script = copy("welcome, emails")
        + &copy("welcome,\" emails\"")
        + "SELECT '[' || queue || ']' FROM jobs;";
    let printed = Server::start().psql(&["-Atq"], &script);
    assert!(
        printed.contains("starts or ends with a space") && printed.contains("line 1, column queue"),
        "{printed}"
    );
    assert_eq!(
        printed.lines().filter(|line| line.starts_with('[')).collect::<Vec<_>>(),
        ["[ emails]"]
    );
}
