//! jobwire and PostgreSQL, which take the same INSERT and differ in how workers get jobs.

use super::postgres_wire::Connection;
use super::{OnJob, Producer, Socket, Worker};
use crate::{Result, jobs};
use std::thread;
use std::time::Duration;

/// How long a PostgreSQL worker rests after it finds no job.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// PostgreSQL's queue. The index holds only the jobs that can be taken, in their order.
const SCHEMA: &str = "
    CREATE TABLE jobs (
        id       bigserial PRIMARY KEY,
        queue    text NOT NULL,
        type     text NOT NULL,
        payload  jsonb NOT NULL,
        priority int NOT NULL DEFAULT 0,
        status   text NOT NULL DEFAULT 'ready',
        attempts int NOT NULL DEFAULT 0,
        run_at   timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON jobs (queue, priority, id) WHERE status = 'ready'";

pub fn create_table(socket: Socket) -> Result<()> {
    Connection::start(socket, true)?.run(SCHEMA)
}

/// Enqueues each batch with one prepared statement.
pub struct Inserter(Connection);

impl Inserter {
    pub fn new(socket: Socket, batch: usize, sync: bool) -> Result<Self> {
        let rows: Vec<_> = (1..=batch).map(|n| format!("('bench', 'noop', ${n})")).collect();
        let insert = format!("INSERT INTO jobs (queue, type, payload) VALUES {}", rows.join(", "));
        let mut connection = Connection::start(socket, sync)?;
        connection.prepare("put", &insert)?;
        Ok(Self(connection))
    }
}

impl Producer for Inserter {
    fn enqueue(&mut self, payloads: &[String]) -> Result<()> {
        self.0.execute("put", payloads)?;
        Ok(())
    }
}

/// jobwire's worker, to which jobs are pushed as notifications.
pub struct Listener(Connection);

impl Listener {
    pub fn new(socket: Socket, prefetch: usize, sync: bool) -> Result<Self> {
        let mut connection = Connection::start(socket, sync)?;
        connection.prepare("ack", "SELECT pg_notify('ack', $1)")?;
        connection.run(&format!("SET jobwire.prefetch = {prefetch}"))?;
        connection.run(r#"LISTEN "jobs:bench""#)?;
        Ok(Self(connection))
    }
}

impl Worker for Listener {
    fn take_and_ack(&mut self, on_job: OnJob) -> Result<()> {
        let notifications = self.0.await_notifications()?;
        let mut receipts = Vec::new();
        for job in &notifications {
            on_job(job)?;
            receipts.push(jobs::json_value(job, "\"receipt\"")?);
        }
        self.0.execute("ack", &[receipts.join(",")])?;
        Ok(())
    }
}

/// PostgreSQL's worker, which claims rows in one transaction and deletes them in another.
pub struct Poller(Connection);

impl Poller {
    pub fn new(socket: Socket, prefetch: usize, sync: bool) -> Result<Self> {
        let take = format!(
            "UPDATE jobs SET status = 'in_flight', attempts = attempts + 1
             WHERE id = ANY(ARRAY(
                 SELECT id FROM jobs WHERE queue = 'bench' AND status = 'ready'
                 ORDER BY priority, id LIMIT {prefetch} FOR UPDATE SKIP LOCKED))
             RETURNING id, payload"
        );
        let mut connection = Connection::start(socket, sync)?;
        connection.prepare("ack", "DELETE FROM jobs WHERE id = ANY($1::bigint[])")?;
        connection.prepare("take", &take)?;
        Ok(Self(connection))
    }
}

impl Worker for Poller {
    fn take_and_ack(&mut self, on_job: OnJob) -> Result<()> {
        let rows = self.0.execute("take", &[])?;
        if rows.is_empty() {
            thread::sleep(POLL_INTERVAL);
            return Ok(());
        }
        let mut ids = Vec::new();
        for row in &rows {
            let [id, payload] = row.columns()?;
            on_job(payload)?;
            ids.push(id);
        }
        self.0.execute("ack", &[format!("{{{}}}", ids.join(","))])?;
        Ok(())
    }
}
