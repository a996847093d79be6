//! On the same rows, jobwire answers as a real PostgreSQL does.
//!
//! A file here has one statement on each line, which may end in `-- parameters: [JSON]`. It runs
//! twice, for text and for binary results, so it must leave the rows as it found them.

mod answer;
mod session;
mod twins;

use answer::Format;
use session::Session;
use std::path::Path;
use twins::Twins;

/// The columns of the reports that depend on `now()`.
const AGES: [&str; 2] = ["oldest_wait", "stuck_for"];

/// Whether the statement fixes the order of its rows.
fn is_ordered(sql: &str) -> bool {
    let (mut outermost, mut depth, mut quote) = (String::new(), 0, None);
    let code = sql.lines().filter(|line| !line.starts_with("--")).collect::<Vec<_>>().join(" ");
    for character in code.to_lowercase().chars() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (None, _) if depth == 0 => outermost.push(character),
            (None, _) => {}
        }
    }
    outermost.contains("order by") || outermost.starts_with("fetch")
}

/// The text that a driver would send. A JSON array stands for an SQL array.
fn parameter(value: &serde_json::Value) -> Option<String> {
    match value {
        serde_json::Value::Null => None,
        serde_json::Value::String(text) => Some(text.clone()),
        serde_json::Value::Array(items) => {
            let items: Vec<String> = items.iter().map(|item| item.to_string()).collect();
            Some(format!("{{{}}}", items.join(",")))
        }
        other => Some(other.to_string()),
    }
}

fn statement(line: &str) -> (&str, Vec<Option<String>>) {
    let (sql, json) = line.split_once("-- parameters:").unwrap_or((line, "[]"));
    let values: Vec<serde_json::Value> = serde_json::from_str(json).expect(line);
    (sql.trim(), values.iter().map(parameter).collect())
}

async fn compare(script: &str) {
    let twins = Twins::start().await;
    let mut mismatches = std::collections::BTreeMap::new();
    let lines: Vec<(usize, &str)> = (1..)
        .zip(script.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with("--"))
        .collect();
    assert!(!lines.is_empty(), "the file has no statements");
    for format in [Format::Text, Format::Binary] {
        let (mut ours, mut theirs) = twins.sessions();
        for &(number, line) in &lines {
            let (sql, parameters) = statement(line);
            let expected = theirs.ask(sql, &parameters, format).expect(line);
            let difference = match ours.ask(sql, &parameters, format) {
                Ok(actual) => actual.difference(&expected, is_ordered(sql)),
                Err(error) => {
                    ours = Session::open(twins.jobwire.port);
                    Some(format!("no answer: {error}"))
                }
            };
            if let Some(difference) = difference {
                let report = format!("line {number} ({format:?}): {line}\n    {difference}");
                mismatches.entry(number).or_insert(report);
            }
        }
    }
    assert_none(&mismatches.into_values().collect::<Vec<String>>());
}

fn assert_none(mismatches: &[String]) {
    assert!(mismatches.is_empty(), "{}\n{} differ", mismatches.join("\n"), mismatches.len());
}

#[tokio::test]
async fn common_queries_match() {
    compare(include_str!("common.sql")).await;
}

#[tokio::test]
async fn relational_queries_match() {
    compare(include_str!("relational.sql")).await;
}

#[tokio::test]
async fn edits_match() {
    compare(include_str!("edits.sql")).await;
}

#[tokio::test]
async fn text_and_math_functions_match() {
    compare(include_str!("text_and_math.sql")).await;
}

#[tokio::test]
async fn time_functions_match() {
    compare(include_str!("time.sql")).await;
}

#[tokio::test]
async fn json_functions_match() {
    compare(include_str!("json.sql")).await;
}

#[tokio::test]
async fn every_report_gives_rows_that_match() {
    let twins = Twins::start().await;
    let (mut ours, mut theirs) = twins.sessions();
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("sql/reports");
    let reports: Vec<_> = directory.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!reports.is_empty());
    let mut mismatches = Vec::new();
    for path in reports {
        let (name, sql) = (path.display(), std::fs::read_to_string(&path).unwrap());
        let expected = theirs.ask(&sql, &[], Format::Text).unwrap().without_values_of(&AGES);
        let actual = ours.ask(&sql, &[], Format::Text).unwrap().without_values_of(&AGES);
        assert!(!expected.rows.is_empty(), "{name} gives no rows: {:?}", expected.error);
        let difference = actual.difference(&expected, is_ordered(&sql));
        mismatches.extend(difference.map(|difference| format!("{name}: {difference}")));
    }
    assert_none(&mismatches);
}
