//! The relay's session with jobwire.

use super::answer;
use super::position::Position;
use crate::tools::remote::Connection;
use anyhow::Result;
use futures::TryStreamExt;
use itertools::Itertools;
use tokio_postgres::{Row, RowStream, Statement};

/// The columns that the outbox shares with `jobs`, and their types.
pub const COLUMNS: [(&str, &str); 20] = [
    ("queue", "text"),
    ("type", "text"),
    ("payload", "jsonb"),
    ("priority", "integer"),
    ("run_at", "timestamptz"),
    ("max_attempts", "integer"),
    ("backoff_base", "interval"),
    ("backoff_exponent", "float8"),
    ("backoff_jitter", "interval"),
    ("timeout", "interval"),
    ("unique_key", "text"),
    ("unique_while", "text"),
    ("strand", "text"),
    ("created_at", "timestamptz"),
    ("meta", "jsonb"),
    ("expires_at", "timestamptz"),
    ("flow", "text"),
    ("step", "text"),
    ("after", "text[]"),
    ("run_if", "text"),
];

/// About how much one `INSERT` carries.
const STATEMENT_BYTES: usize = 4 << 20;
/// Well above any job, and below the size of message at which the server ends the session.
const MAX_ROW_BYTES: usize = 32 << 20;

/// A relay that is frozen must not keep its rival waiting for a unique key.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '40s'";

pub enum Outcome {
    Enqueued,
    /// Another relay has moved the position.
    Overtaken,
    /// For what the rows hold. The text says why.
    Refused(String),
}

pub struct Jobs {
    connection: Connection,
    bookmark: String,
    advance: Statement,
    insert: Statement,
}

impl Jobs {
    pub async fn open(connection: Connection, bookmark: String) -> Result<Self> {
        let client = &connection.client;
        answer(client.batch_execute(SESSION)).await?;
        let advance = "UPDATE bookmarks SET position = $3 WHERE name = $1 AND position = $2";
        let advance = answer(client.prepare(advance)).await?;
        let names = COLUMNS.iter().map(|(name, _)| name).join(", ");
        let values = COLUMNS.iter().map(|(name, type_)| format!("{name}::{type_}")).join(", ");
        let arrays = (1..=COLUMNS.len()).map(|n| format!("${n}::text[]")).join(", ");
        let insert = format!(
            "INSERT INTO jobs ({names}) SELECT {values} FROM unnest({arrays}) AS outbox ({names}) \
             ON CONFLICT DO NOTHING"
        );
        let insert = answer(client.prepare(&insert)).await?;
        Ok(Self { connection, bookmark, advance, insert })
    }

    pub async fn position(&self) -> Result<Position> {
        let client = &self.connection.client;
        let start = Position::first()?.text;
        let create =
            "INSERT INTO bookmarks (name, position) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        answer(client.execute(create, &[&self.bookmark, &start])).await?;
        let read = "SELECT position FROM bookmarks WHERE name = $1";
        let row = answer(client.query_one(read, &[&self.bookmark])).await?;
        Ok(Position::parse(row.try_get(0)?)?)
    }

    /// Commits the jobs and the move from `old` to `new`, or nothing.
    pub async fn enqueue(
        &self,
        rows: RowStream,
        old: &Position,
        new: &Position,
    ) -> Result<Outcome> {
        let client = &self.connection.client;
        let (old, new) = (&old.text, &new.text);
        let ((), advanced) = futures::try_join!(answer(client.batch_execute("BEGIN")), async {
            Ok(answer(client.execute(&self.advance, &[&self.bookmark, old, new])).await)
        })?;
        let outcome = match advanced {
            Ok(0) => Outcome::Overtaken,
            Ok(_) => self.insert_and_commit(rows).await?,
            Err(error) => outcome_of(error, 0)?,
        };
        if !matches!(outcome, Outcome::Enqueued) {
            answer(client.batch_execute("ROLLBACK")).await?;
        }
        Ok(outcome)
    }

    async fn insert_and_commit(&self, rows: RowStream) -> Result<Outcome> {
        let mut rows = std::pin::pin!(rows);
        let (mut held, mut held_bytes, mut all_bytes) = (Vec::new(), 0, 0);
        while let Some(row) = answer(rows.try_next()).await? {
            let bytes = row.raw_size_bytes();
            if bytes > MAX_ROW_BYTES {
                return Ok(Outcome::Refused("54000: the row is larger than a job can be".into()));
            }
            held.push(row);
            held_bytes += bytes;
            all_bytes += bytes;
            if held_bytes >= STATEMENT_BYTES {
                if let Err(error) = self.insert(&held).await {
                    return outcome_of(error, all_bytes);
                }
                (held, held_bytes) = (Vec::new(), 0);
            }
        }
        let committed = async {
            self.insert(&held).await?;
            answer(self.connection.client.batch_execute("COMMIT")).await
        };
        committed
            .await
            .map_or_else(|error| outcome_of(error, all_bytes), |()| Ok(Outcome::Enqueued))
    }

    async fn insert(&self, rows: &[Row]) -> Result<()> {
        let column = |index| rows.iter().map(|row| row.try_get(index)).try_collect();
        let mut columns: Vec<Vec<Option<&str>>> = (0..COLUMNS.len()).map(column).try_collect()?;
        // `unnest` pads a short array with nulls.
        for column in &mut columns {
            column.truncate(column.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        }
        answer(self.connection.client.execute_raw(&self.insert, columns)).await?;
        Ok(())
    }
}

/// Gives the error back unless the rows or a rival caused it. `bytes` of rows had been sent.
fn outcome_of(error: anyhow::Error, bytes: usize) -> Result<Outcome> {
    let Some(refusal) = error.downcast_ref().and_then(tokio_postgres::Error::as_db_error) else {
        return Err(error);
    };
    let code = refusal.code().code();
    if code == "40001" {
        return Ok(Outcome::Overtaken);
    }
    // A bad value, a broken constraint, a limit, or a job that is too late for its step.
    let is_about_rows = ["0A", "22", "23", "54", "55000", "42P19"]
        .iter()
        .any(|prefix| code.starts_with(prefix))
        // Memory comes free again, but may never be enough for this much.
        || code == "53400" && bytes >= STATEMENT_BYTES;
    if !is_about_rows {
        return Err(error);
    }
    let parts = [Some(refusal.message()), refusal.detail(), refusal.hint()];
    Ok(Outcome::Refused(format!("{code}: {}", parts.iter().flatten().join("\n"))))
}
