//! What the README and `sql/` show is what the server does.

use crate::support::{Server, psql};
use itertools::Itertools;

const PROMPT: &str = "jobs=# ";

/// Drops what differs between runs or cannot be seen: a receipt's epoch, and spaces at line ends.
fn comparable(transcript: &str) -> String {
    let is_epoch = |part: &str| part.len() == 8 && part.chars().all(|c| c.is_ascii_hexdigit());
    let line = |line: &str| {
        line.trim_end().split('-').map(|part| if is_epoch(part) { "epoch" } else { part }).join("-")
    };
    transcript.trim_end().lines().map(line).join("\n")
}

#[test]
fn the_readme_transcript_is_real() {
    let readme = include_str!("../../README.md");
    let transcript = &readme[readme.find(PROMPT).unwrap()..];
    let transcript = &transcript[..transcript.find("```").unwrap()];
    let typed = transcript.lines().filter_map(|line| line.strip_prefix(PROMPT)).join("\n");
    let printed = Server::start().psql(&["--echo-all"], &typed);
    assert_eq!(comparable(&printed), comparable(&transcript.replace(PROMPT, "")));
}

#[tokio::test]
async fn the_schema_reference_lists_the_real_columns() {
    let server = Server::start();
    let client = server.connect().await;
    let describe = async |sql: String| {
        let statement = client.prepare(&sql).await.unwrap();
        statement
            .columns()
            .iter()
            .map(|column| format!("{} {}", column.name(), column.type_()))
            .collect_vec()
    };
    let schema = include_str!("../../sql/schema.sql");
    let mut names = Vec::new();
    for table in schema.split("CREATE TABLE ").skip(1) {
        let (name, rest) = table.split_once(" (\n").unwrap();
        let lines = rest.lines().take_while(|line| *line != ");");
        let casts = lines.map(|line| {
            line.split([' ', ',']).filter(|word| !word.is_empty()).take(2).collect_vec()
        });
        let declared = casts.map(|words| format!("NULL::{} AS {}", words[1], words[0])).join(", ");
        assert_eq!(
            describe(format!("SELECT * FROM {name}")).await,
            describe(format!("SELECT {declared}")).await
        );
        names.push(name);
    }
    for view in schema.lines().filter_map(|line| line.strip_prefix("CREATE VIEW ")) {
        let (name, query) = view.split_once(" AS ").unwrap();
        assert_eq!(describe(format!("SELECT * FROM {name}")).await, describe(query.into()).await);
        names.push(name);
    }
    names.sort_unstable();
    let listed =
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1";
    assert_eq!(client.run(listed).await, names.join("\n"));
}

#[test]
fn the_sql_of_each_page_runs() {
    for page in [
        "access",
        "flow-control",
        "flows",
        "operations",
        "outbox",
        "pgmq",
        "queries",
        "recipes",
        "sql",
        "workers",
    ] {
        let path = format!("{}/docs/{page}.md", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        let blocks = text.split("```sql\n").skip(1);
        let script = blocks.map(|block| block.split_once("```").unwrap().0).join("");
        assert!(!script.is_empty(), "{page}");
        let server = Server::start_with_admin(&[]);
        let printed = psql(
            &server.url_as("jobwire", "secret"),
            &["--set=ON_ERROR_STOP=1"],
            &format!("{script}\\echo the end"),
        );
        assert!(
            printed.ends_with("the end\n") && !printed.contains("WARNING"),
            "{page}: {printed}"
        );
    }
}
