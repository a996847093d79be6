//! What `top` reads from the server.

use anyhow::Result;
use std::collections::HashMap;
use std::time::Instant;
use tokio_postgres::{Client, Row};

const QUEUES: &str = "SELECT name, paused OR coalesce(paused_until > now(), false), \
        extract(epoch FROM now() - greatest(oldest_ready_at, '1970-01-01Z'))::float8, \
        oldest_ready_at IS NOT NULL, ready, in_flight, pending, scheduled, retrying, dead \
    FROM queues LEFT JOIN queue_stats ON queue = name \
    ORDER BY coalesce(ready + in_flight, 0) = 0, name LIMIT 1000";
const COMPLETED: &str = "SELECT queue, extract(epoch FROM minute)::int8, sum(completed)::int8 \
    FROM job_history WHERE minute >= now() - interval '2 min' GROUP BY 1, 2";
const WORKERS: &str = "SELECT pid::text, application_name, client_addr, in_flight::text, \
        prefetch::text, array_to_string(array_remove(array_remove(channels, 'heartbeat'), 'revoked'), ' ') \
    FROM workers ORDER BY in_flight DESC, pid LIMIT 100";
const FAILURES: &str = "SELECT id, status, queue, type, attempts, \
        extract(epoch FROM now() - coalesce(finished_at, taken_at, created_at))::float8 AS age, \
        left(last_error, 300) \
    FROM failed_jobs ORDER BY age, id DESC LIMIT 50";

/// One reading of the server. Its queries run in turn, so they are not of one moment.
pub struct Sample {
    pub at: Instant,
    pub queues: Vec<Queue>,
    /// By queue and minute.
    pub completed: HashMap<(String, i64), i64>,
    pub workers: Vec<Vec<String>>,
    pub failures: Vec<Failure>,
}

/// A queue's state and counts.
pub struct Queue {
    pub name: String,
    pub is_paused: bool,
    pub oldest_seconds: Option<f64>,
    /// Ready, in flight, pending, scheduled, retrying and dead.
    pub counts: Vec<i64>,
}

/// A job that is retrying or dead.
pub struct Failure {
    pub id: i64,
    pub status: String,
    pub queue: String,
    pub kind: String,
    pub attempts: i32,
    pub age_seconds: f64,
    pub error: Option<String>,
}

async fn read<T, C: FromIterator<T>>(
    client: &Client,
    sql: &str,
    convert: fn(&Row) -> Result<T>,
) -> Result<C> {
    client.query_typed(sql, &[]).await?.iter().map(convert).collect()
}

impl Sample {
    pub async fn read(client: &Client) -> Result<Self> {
        let at = Instant::now();
        let completed = |row: &Row| Ok(((row.try_get(0)?, row.try_get(1)?), row.try_get(2)?));
        let worker = |row: &Row| (0..row.len()).map(|column| Ok(row.try_get(column)?)).collect();
        Ok(Self {
            at,
            completed: read(client, COMPLETED, completed).await?,
            queues: read(client, QUEUES, queue).await?,
            workers: read(client, WORKERS, worker).await?,
            failures: read(client, FAILURES, failure).await?,
        })
    }

    /// Jobs completed per second, by queue.
    pub fn rates_since(&self, earlier: &Self) -> HashMap<&str, f64> {
        let seconds = (self.at - earlier.at).as_secs_f64();
        let mut rates = HashMap::new();
        for (key, count) in &self.completed {
            let more = count - earlier.completed.get(key).unwrap_or(&0);
            *rates.entry(key.0.as_str()).or_default() += more as f64 / seconds;
        }
        rates
    }
}

fn queue(row: &Row) -> Result<Queue> {
    let count = |column| Ok(row.try_get::<_, Option<i64>>(column)?.unwrap_or(0));
    Ok(Queue {
        name: row.try_get(0)?,
        is_paused: row.try_get(1)?,
        oldest_seconds: row.try_get::<_, bool>(3)?.then_some(row.try_get(2)?),
        counts: (4..row.len()).map(count).collect::<Result<_>>()?,
    })
}

fn failure(row: &Row) -> Result<Failure> {
    Ok(Failure {
        id: row.try_get(0)?,
        status: row.try_get(1)?,
        queue: row.try_get(2)?,
        kind: row.try_get(3)?,
        attempts: row.try_get(4)?,
        age_seconds: row.try_get(5)?,
        error: row.try_get(6)?,
    })
}
