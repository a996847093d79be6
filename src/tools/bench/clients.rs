//! The benchmark's producers and workers.

use super::Load;
use super::ledger::{Ledger, Payload};
use crate::tools::remote::{self, Endpoint};
use anyhow::{Result, bail};
use itertools::Itertools;
use std::cell::RefCell;
use std::time::Duration;
use tokio_postgres::Statement;
use tokio_postgres::types::Type;

/// Producers pause while this many jobs wait, so that the run measures whole life cycles.
const MAX_BACKLOG: u64 = 20_000;

/// A producer with its prepared insert, or a worker with its prepared ack.
pub struct Connection {
    open: remote::Connection,
    statement: Statement,
}

#[derive(serde::Deserialize)]
struct Job<'a> {
    receipt: &'a str,
    payload: Payload,
}

impl Connection {
    async fn open(server: &Endpoint, setup: &str, sql: &str, types: &[Type]) -> Result<Self> {
        let open = server.connect().await?;
        open.client.batch_execute(setup).await?;
        let statement = open.client.prepare_typed(sql, types).await?;
        Ok(Self { open, statement })
    }

    pub async fn producer(server: &Endpoint, queue: &str, load: Load, sync: &str) -> Result<Self> {
        let rows = (1..=load.jobs_per_insert)
            .map(|number| format!("('{queue}', 'noop', ${number}::jsonb)"))
            .join(", ");
        let insert = format!("INSERT INTO jobs (queue, type, payload) VALUES {rows}");
        let types = vec![Type::TEXT; load.jobs_per_insert];
        Self::open(server, &format!("SET synchronous_commit = {sync}"), &insert, &types).await
    }

    pub async fn worker(server: &Endpoint, queue: &str, load: Load, sync: &str) -> Result<Self> {
        let setup = format!(
            "SET synchronous_commit = {sync}; SET jobwire.prefetch = {}; LISTEN \"jobs:{queue}\"",
            load.prefetch
        );
        let worker = Self::open(server, &setup, "SELECT ack_all($1)", &[]).await?;
        // A statement after LISTEN starts the pushes at once.
        worker.open.client.batch_execute("SELECT 1").await?;
        Ok(worker)
    }

    pub async fn produce(
        self,
        load: Load,
        duration: Duration,
        ledger: &RefCell<Ledger>,
    ) -> Result<()> {
        while ledger.borrow().started.elapsed() < duration {
            if ledger.borrow().sent - ledger.borrow().acked > MAX_BACKLOG {
                tokio::time::sleep(Duration::from_millis(1)).await;
                continue;
            }
            let payloads: Vec<_> =
                (0..load.jobs_per_insert).map(|_| ledger.borrow_mut().next_payload()).collect();
            self.open.client.execute_raw(&self.statement, &payloads).await?;
            if let Some(pause) = load.pause {
                tokio::time::sleep(pause).await;
            }
        }
        Ok(())
    }

    /// Returns only with an error.
    pub async fn work(mut self, load: Load, ledger: &RefCell<Ledger>) -> Result<()> {
        let mut notifications = Vec::new();
        while self.open.notifications.recv_many(&mut notifications, load.prefetch).await > 0 {
            let heard: Vec<_> = notifications.drain(..).try_collect()?;
            let mut receipts = Vec::new();
            for notification in &heard {
                let job: Job = serde_json::from_str(notification.payload())?;
                ledger.borrow_mut().note_arrival(&job.payload)?;
                receipts.push(job.receipt);
            }
            let acked: i64 =
                self.open.client.query_one(&self.statement, &[&receipts]).await?.try_get(0)?;
            ledger.borrow_mut().acked += acked.cast_unsigned();
        }
        bail!("the server closed the connection")
    }
}
