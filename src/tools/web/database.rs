//! One request's session with the server.
//!
//! Statements are sent as text, with their values written in, so that what a page shows as its SQL
//! can be pasted into psql as it is.

use super::problem::{Problem, Result};
use crate::tools::remote::Connection;
use futures::TryStreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio_postgres::{SimpleQueryMessage, SimpleQueryRow, SimpleQueryStream, Statement};

/// A read-only transaction allows these, and a link that someone was sent must not.
const FUNCTIONS_THAT_ACT: [&str; 3] = ["pg_terminate_backend", "pg_cancel_backend", "set_config"];

pub struct Database {
    connection: Connection,
    /// What the page has asked, for it to show.
    statements: Mutex<Vec<String>>,
    is_busy: AtomicBool,
    _place: OwnedSemaphorePermit,
}

/// A row of a result. A null reads as `None`, or as nothing: empty, zero or false.
pub struct Row(SimpleQueryRow);

/// Text as a string constant. It must have no NUL, which a request is refused for.
pub fn literal(text: &str) -> String {
    postgres_protocol::escape::escape_literal(text).trim_start().into()
}

impl Database {
    pub fn new(connection: Connection, place: OwnedSemaphorePermit) -> Self {
        Self { connection, statements: Mutex::default(), is_busy: false.into(), _place: place }
    }

    pub async fn set_up(&self, timeout: Duration) -> Result<()> {
        let sql = format!(
            "SET TimeZone = 'UTC'; SET statement_timeout = {}; SET default_transaction_read_only = on",
            timeout.as_millis()
        );
        self.run(&sql).await.map(drop)
    }

    pub fn statements(&self) -> Vec<String> {
        self.statements.lock().clone()
    }

    pub async fn rows(&self, sql: impl Into<String>) -> Result<Vec<Row>> {
        let sql = sql.into();
        self.statements.lock().push(sql.clone());
        self.rows_unlisted(&sql).await
    }

    pub async fn row(&self, sql: impl Into<String>) -> Result<Option<Row>> {
        Ok(self.rows(sql).await?.into_iter().next())
    }

    /// For what is not the page's subject.
    pub async fn rows_unlisted(&self, sql: &str) -> Result<Vec<Row>> {
        let rows = self.run(sql).await?.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(Row(row)),
            _ => None,
        });
        Ok(rows.collect())
    }

    /// For more rows than should be in memory at once.
    pub async fn for_each_row(&self, sql: &str, mut visit: impl FnMut(&Row)) -> Result<()> {
        let mut messages = std::pin::pin!(self.connection.client.simple_query_raw(sql).await?);
        while let Some(message) = messages.try_next().await? {
            if let SimpleQueryMessage::Row(row) = message {
                visit(&Row(row));
            }
        }
        Ok(())
    }

    /// Runs one statement that may write, and gives its rows. All else in a session only reads.
    pub async fn write(&self, sql: &str) -> Result<Vec<Row>> {
        self.run("SET default_transaction_read_only = off").await?;
        let rows = self.rows_unlisted(sql).await;
        self.run("SET default_transaction_read_only = on").await?;
        rows
    }

    async fn run(&self, sql: &str) -> Result<Vec<SimpleQueryMessage>> {
        self.is_busy.store(true, Relaxed);
        let messages = self.connection.client.simple_query(sql).await;
        self.is_busy.store(false, Relaxed);
        Ok(messages?)
    }

    /// Gives what was typed as a condition that can only choose rows of `jobs`.
    pub async fn condition(&self, typed: &str) -> Result<String> {
        refuse_functions_that_act(typed)?;
        // Text that parses both bare and in parentheses closes none that it did not open, and has no
        // clause or statement of its own. The line break ends a comment.
        let enclosed = format!("({typed}\n)");
        for condition in [typed, &enclosed] {
            self.prepare(&format!("SELECT 1 FROM jobs WHERE {condition}")).await?;
        }
        Ok(enclosed)
    }

    /// Starts a query that was typed, if it is one statement that only reads. The statement tells
    /// the columns' types.
    pub async fn stream(&self, typed: &str) -> Result<(Statement, SimpleQueryStream)> {
        refuse_functions_that_act(typed)?;
        let statement = self.prepare(typed).await?;
        let query = without_word(without_word(typed, "explain"), "analyze");
        // A cursor's query cannot take, settle or write.
        self.prepare(&format!("DECLARE c CURSOR FOR {query}")).await.map_err(|problem| {
            let hint = "Use SELECT or EXPLAIN here, and psql for the rest.";
            let refusal = Problem::bad_input("the console runs only queries that read", hint);
            if problem.is_outage() { problem } else { refusal }
        })?;
        self.is_busy.store(true, Relaxed);
        Ok((statement, self.connection.client.simple_query_raw(typed).await?))
    }

    /// The server prepares only a single statement.
    async fn prepare(&self, sql: &str) -> Result<Statement> {
        let statement = self.connection.client.prepare(sql).await?;
        if !statement.params().is_empty() {
            return Err(Problem::bad_input(
                "$1 has no value here",
                "Write the value in its place.",
            ));
        }
        Ok(statement)
    }
}

/// A request is dropped when its browser stops waiting, and its query must then stop too.
impl Drop for Database {
    fn drop(&mut self) {
        if self.is_busy.load(Relaxed) {
            tokio::spawn(self.connection.cancel());
        }
    }
}

fn refuse_functions_that_act(typed: &str) -> Result<()> {
    let typed = typed.to_lowercase();
    match FUNCTIONS_THAT_ACT.into_iter().find(|name| typed.contains(name)) {
        Some(name) => Err(Problem::bad_input(format!("{name} is not allowed here"), "Use psql.")),
        None => Ok(()),
    }
}

fn without_word<'a>(text: &'a str, word: &str) -> &'a str {
    match text.trim_start().split_once(char::is_whitespace) {
        Some((first, rest)) if first.eq_ignore_ascii_case(word) => rest,
        _ => text,
    }
}

impl Row {
    pub fn get(&self, column: &str) -> Option<&str> {
        let value = self.0.try_get(column);
        debug_assert!(value.is_ok(), "the query has no column {column}");
        value.ok().flatten()
    }

    pub fn text(&self, column: &str) -> &str {
        self.get(column).unwrap_or_default()
    }

    pub fn int(&self, column: &str) -> i64 {
        self.text(column).parse().unwrap_or_default()
    }

    pub fn float(&self, column: &str) -> f64 {
        self.text(column).parse().unwrap_or_default()
    }

    pub fn is(&self, column: &str) -> bool {
        self.text(column) == "t"
    }

    /// Also `None` for an infinite time.
    pub fn time(&self, column: &str) -> Option<Timestamp> {
        self.text(column).parse().ok()
    }

    /// Of a column that is a JSON array of strings.
    pub fn list(&self, column: &str) -> Vec<String> {
        serde_json::from_str(self.text(column)).unwrap_or_default()
    }
}
