use super::*;
use crate::sql::refusal::Refusal;
use crate::sql::value::{Type, Value};
use bytes::BytesMut;

const NOW: Timestamp = Timestamp(1_000_000);
const PAIR: &str = "type priority";

fn text() -> Options {
    Options::new(Format::Text)
}

fn csv() -> Options {
    Options::new(Format::Csv)
}

fn headed() -> Options {
    Options { header: Header::Present, ..csv() }
}

fn named(name: &str) -> Columns {
    Columns::Named(vec![name.into()])
}

/// Each job as `queue/type/priority/payload`. An empty `list` is no column list.
fn decode(options: &Options, list: &str, data: &[u8], chunk_bytes: usize) -> Result<Vec<String>> {
    let index = |name: &str| FIELDS.iter().position(|field| field.column.name == name);
    let columns: Option<Vec<usize>> = list.split(' ').map(index).collect();
    let (mut decoder, mut jobs) = (Decoder::new(options, columns, Style::DEFAULT, NOW), Vec::new());
    for chunk in data.chunks(chunk_bytes) {
        decoder.feed(chunk, &mut jobs)?;
    }
    decoder.finish(&mut jobs)?;
    let show = |(_, NewJob { spec, .. }): &(u64, NewJob)| {
        let payload = spec.payload.text().cloned().unwrap_or_default();
        format!("{}/{}/{}/{payload}", spec.queue.0, spec.kind, spec.priority)
    };
    Ok(jobs.iter().map(show).collect())
}

/// Checks on the way that chunks of every size give the same.
fn outcome(options: &Options, list: &str, data: &[u8]) -> Result<Vec<String>> {
    let whole = decode(options, list, data, usize::MAX);
    for chunk_bytes in 1..data.len() {
        assert_eq!(decode(options, list, data, chunk_bytes), whole, "chunks of {chunk_bytes}");
    }
    whole
}

#[track_caller]
fn loads(options: &Options, list: &str, data: impl AsRef<[u8]>, expected: &[&str]) {
    let expected: Vec<String> = expected.iter().map(|job| job.to_string()).collect();
    assert_eq!(outcome(options, list, data.as_ref()), Ok(expected));
}

/// `part` is looked for in `state message. hint context`.
#[track_caller]
fn refuses(options: &Options, list: &str, data: impl AsRef<[u8]>, part: &str) {
    let describe = |refusal: Refusal| {
        format!("{} {refusal} {}", refusal.state.0, refusal.context.as_deref().unwrap_or(""))
    };
    let outcome = outcome(options, list, data.as_ref()).map_err(describe);
    assert!(outcome.as_ref().is_err_and(|said| said.contains(part)), "{outcome:?}");
}

fn encode(options: &Options, rows: &[(&str, Option<i32>)]) -> Result<Vec<u8>> {
    let names = vec!["type".to_string(), "priority".to_string()];
    let encoder = Encoder::new(options, names, vec![Type::TEXT, Type::INT4], Style::DEFAULT)?;
    let mut out = BytesMut::new();
    encoder.header(&mut out);
    for &(kind, priority) in rows {
        encoder.row(&[Value::from(kind), Value::from(priority)], &mut out);
    }
    encoder.trailer(&mut out);
    Ok(out.to_vec())
}

#[test]
fn text_undoes_its_escapes() {
    let data = "a\\tb\\\\\\101\\xc3\\xa9\\\n\t-1\n\\\\N\t\\N\n\\.\n";
    loads(&text(), PAIR, data, &["default/a\tb\\Aé\n/-1/{}", "default/\\N/0/{}"]);
    refuses(&text(), PAIR, "\\xff\t1", "22021");
    refuses(&text(), PAIR, "a\t1\n\\.\nb\t2\n", "after end-of-copy marker");
}

#[test]
fn csv_undoes_its_quotes() {
    let data = "\"é,\r\n\",\"{\"\"a\"\": 1}\",\nb,,\"\"";
    loads(&csv(), "type payload queue", data, &["default/é,\r\n/0/{\"a\": 1}", "/b/0/{}"]);
    let options = Options { quote: b'\'', escape: b'\\', ..csv() };
    loads(&options, PAIR, "'a\\',\\\\',1\n", &["default/a',\\/1/{}"]);
    refuses(&csv(), PAIR, "a,1\n\"b,2\nc,3\n", "unterminated CSV quoted field");
}

#[test]
fn the_force_options_decide_what_is_null() {
    let force_null = Options { force_null: named("queue"), ..csv() };
    loads(&force_null, "type queue", "a,\"\"", &["default/a/0/{}"]);
    loads(&Options { force_not_null: named("queue"), ..csv() }, "type queue", "a,", &["/a/0/{}"]);
    refuses(&force_null, PAIR, "", "42P10");
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_loads_the_same() {
    for data in [
        "type,priority\na,1\nb,2\n",
        "\u{FEFF}\"type\",\"priority\"\r\n\"a\",\"1\"\r\n\"\",\"\"\r\n\"b\",\"2\"",
        "type,priority\ra,1\rb,2\r",
        "\n,\n Type , PRIORITY \n\na,1\n,,\n \nb,2\n\n",
        "type,priority,,\na,1,,\nb,2,,\n",
        ",type,priority\n,a,1\n,b,2\n",
    ] {
        for list in [PAIR, ""] {
            loads(&headed(), list, data, &["default/a/1/{}", "default/b/2/{}"]);
        }
    }
}

#[test]
fn a_header_chooses_the_columns_or_agrees_with_the_list() {
    loads(&headed(), "", "Max Attempts,run-at,Queue,type\n3,2026-01-02,q,a", &["q/a/0/{}"]);
    loads(&headed(), PAIR, "kind,rank\na,1", &["default/a/1/{}"]);
    loads(&headed(), PAIR, "type,rank\na,1", &["default/a/1/{}"]);
    refuses(&headed(), "type queue", "queue,type\nq,a", "got \"queue\", expected \"type\"");
    refuses(&headed(), "type queue", "name,type\nq,a", "field 2");
    refuses(&headed(), "", "type,priorty\na,1", "Perhaps you meant \"priority\"");
    refuses(&headed(), "", "type,Type\na,b", "42701");
    refuses(&headed(), "", ",type\n0,a", "the header does not name");
    let strict = Options { header: Header::Match, ..csv() };
    loads(&strict, PAIR, "type,priority\na,1", &["default/a/1/{}"]);
    refuses(&strict, PAIR, "kind,rank\na,1", "column name mismatch");
    refuses(&strict, "type", "type,priority\na,1", "got 2, expected 1");
}

#[test]
fn a_title_or_a_forgotten_header_option_is_named() {
    refuses(&headed(), "type queue", "Jobs for May\n\nType,Queue\na,q", "seems to be a title");
    refuses(&headed(), "", "Jobs\nMay 2026\ntype,queue\na,q", "is a title");
    refuses(&csv(), "type queue", "Jobs,\ntype,queue\na,q", "Delete the title");
    refuses(&csv(), "type queue", "type,group\na,q", "Give the HEADER option");
    refuses(&headed(), "", "type\na\ntype\nb", "header twice");
    loads(&csv(), "queue type", "worker,result", &["worker/result/0/{}"]);
}

#[test]
fn a_blank_first_line_drops_no_job() {
    refuses(&headed(), PAIR, "\na,1\nb,2", "Delete the blank line");
    refuses(&headed(), "type queue", ",\nreport,queue\nb,q", "Delete the blank line");
    refuses(&headed(), PAIR, "\ntype;priority\na;1", "DELIMITER ';'");
    loads(&headed(), PAIR, "\ntype,rank\na,1", &["default/a/1/{}"]);
}

#[test]
fn a_stray_space_is_refused_in_every_name() {
    for list in ["type queue", "queue type", "type strand", "type unique_key"] {
        refuses(&csv(), list, "a, b", "starts or ends with a space");
        assert_eq!(outcome(&csv(), list, b"a,\" b\"").map(|jobs| jobs.len()), Ok(1));
    }
}

#[test]
fn another_separator_is_named() {
    refuses(&headed(), "", "type;priority\na;1", "DELIMITER ';'");
    refuses(&csv(), PAIR, "a\t1", "DELIMITER E'\\t'");
    refuses(&csv(), "type queue", "a|q,", "DELIMITER '|'");
    refuses(&csv(), "type", "a;;", "DELIMITER ';'");
    refuses(&text(), "type payload", "a,\"[1,2]\"", "FORMAT csv, DELIMITER ','");
    refuses(&text(), "type payload", "a\t[1,2", "22P02");
    loads(&csv(), "type queue", "\"a|q\",", &["default/a|q/0/{}"]);
    loads(&Options { delimiter: b';', ..csv() }, PAIR, "a,b;1", &["default/a,b/1/{}"]);
}

#[test]
fn a_refusal_names_the_line_and_column() {
    refuses(&csv(), PAIR, "\"a\nb\",1\n\nc,x\n", "COPY jobs, line 4, column priority: \"x\"");
    refuses(&csv(), "max_attempts type", "0,a", "line 1, column max_attempts: \"0\"");
    refuses(&csv(), PAIR, "a,1\n,1", "line 2, column type: null input");
    refuses(&csv(), "id type", "7,a", "line 1, column id: \"7\"");
    refuses(&csv(), "type run_at", "a,01/02/2026", "year first");
    refuses(&csv(), PAIR, "a,1\nb", "missing data for column \"priority\"");
    refuses(&csv(), PAIR, "a,1,2", "extra data");
    refuses(&csv(), PAIR, b"a,1\n\xe9,1", "Save the file as UTF-8");
    refuses(&csv(), "type", "a\nb\rc\n", "literal carriage return");
}

#[test]
fn binary_is_read_with_or_without_its_trailer() -> Result<()> {
    let binary = Options::new(Format::Binary);
    let data = encode(&binary, &[("a", Some(7)), ("b", None)])?;
    let expected: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\
        \0\x02\0\0\0\x01a\0\0\0\x04\0\0\0\x07\0\x02\0\0\0\x01b\xff\xff\xff\xff\xff\xff";
    assert_eq!(data, expected);
    for end in [data.len(), data.len() - 2] {
        loads(&binary, PAIR, &data[..end], &["default/a/7/{}", "default/b/0/{}"]);
    }
    refuses(&binary, PAIR, &data[..data.len() - 3], "unexpected EOF");
    refuses(&binary, PAIR, [expected, &[0]].concat(), "after EOF marker");
    refuses(&binary, "type", &data, "row field count is 2, expected 1");
    refuses(&binary, "type run_at", &data, "line 1, column run_at");
    refuses(&binary, PAIR, "a,1\n", "signature");
    refuses(&binary, PAIR, [&data[..21], &[0x7f, 0, 0, 0]].concat(), "54000");
    Ok(())
}

#[test]
fn a_long_row_may_come_in_small_chunks_up_to_a_limit() {
    let row = format!("a\t\"{}\"\n", "x".repeat((16 << 20) - 2));
    assert_eq!(decode(&text(), "type payload", row.as_bytes(), 64).map(|jobs| jobs.len()), Ok(1));
    let endless = decode(&text(), "type", &vec![b'x'; MAX_ROW_BYTES + 1], 8192);
    assert_eq!(endless.map_err(|refusal| refusal.state.0), Err("54000"));
}

#[test]
fn rows_are_written_as_postgresql_writes_them() -> Result<()> {
    let rows = [("a\t\"b\",\\\n", Some(1)), ("", None)];
    assert_eq!(encode(&text(), &rows)?, b"a\\t\"b\",\\\\\\n\t1\n\t\\N\n");
    assert_eq!(encode(&headed(), &rows)?, b"type,priority\n\"a\t\"\"b\"\",\\\n\",1\n\"\",\n");
    let forced = Options { force_quote: Columns::All, ..csv() };
    assert_eq!(encode(&forced, &[("a", Some(1)), ("b", None)])?, b"\"a\",\"1\"\n\"b\",\n");
    let unknown = encode(&Options { force_quote: named("nope"), ..csv() }, &[]);
    assert_eq!(unknown.map_err(|refusal| refusal.state.0), Err("42703"));
    Ok(())
}
