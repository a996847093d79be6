//! `jobwire relay`: moves rows from an `outbox` table in an application's PostgreSQL into `jobs`.
//!
//! Each row becomes exactly one job, though no transaction spans the two servers:
//! 1. A `batch` of rows is enqueued in one transaction with a `position` that names them. That is a
//!    row of jobwire's `bookmarks`, and it changes only if it is still what this relay last saw.
//! 2. The rows that the position names are deleted, durably, before the next batch is chosen.
//!
//! So a row of the outbox has become a job if and only if the position names it. A relay that
//! starts, or that finds the position changed by a rival, begins at step 2.

mod batch;
mod jobs;
mod outbox;
mod position;

use super::remote::{self, Endpoint};
use anyhow::{Context, Error, Result};
use batch::Entry;
use jobs::{Jobs, Outcome};
use outbox::Outbox;
use position::Position;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// How often it looks without being notified, as the trigger may have been dropped.
const POLL: Duration = Duration::from_secs(1);
/// How long a relay that lost a race leaves the work to the winner.
const YIELD: Duration = Duration::from_secs(1);
/// A server that has vanished closes no socket.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// What is moved, and where to.
pub struct Config {
    pub from: Endpoint,
    pub to: Endpoint,
    /// As it is written in SQL.
    pub table: String,
    /// Whether to create the table if it is missing.
    pub init: bool,
}

struct Relay {
    outbox: Outbox,
    jobs: Jobs,
}

/// Relays until SIGINT or SIGTERM, or an error that trying again will not mend.
pub fn run(config: &Config) -> Result<()> {
    remote::event_loop()?.block_on(async {
        let stop = CancellationToken::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let (mut signal, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signal.recv().await;
                stop.cancel();
            });
        }
        let mut last_warning = String::new();
        while let Some(connected) = stop.run_until_cancelled(Relay::connect(config)).await {
            let relayed = match connected {
                Ok(mut relay) => relay.run(&stop, &mut last_warning).await,
                Err(error) => Err(error),
            };
            let Err(error) = relayed else { break };
            if is_permanent(&error) {
                return Err(error);
            }
            let warning = format!("{error:#}");
            if warning != last_warning {
                tracing::warn!("{warning}; trying again");
                last_warning = warning;
            }
            stop.run_until_cancelled(sleep(Duration::from_millis(fastrand::u64(200..1000)))).await;
        }
        Ok(())
    })
}

fn is_permanent(error: &Error) -> bool {
    // A deadlock, a lock timeout, an idle timeout, and a standby that may yet be promoted.
    let passing = ["40P01", "55P03", "25P03", "25006"];
    let code = error.downcast_ref().and_then(tokio_postgres::Error::code);
    error.is::<outbox::Missing>()
        || error.is::<position::Unreadable>()
        || remote::is_permanent(error) && !code.is_some_and(|code| passing.contains(&code.code()))
}

async fn answer<T>(call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    Ok(timeout(ANSWER_TIMEOUT, call).await.context("a server has stopped answering")??)
}

impl Relay {
    async fn connect(config: &Config) -> Result<Self> {
        let outbox = Outbox::open(config.from.connect().await?, &config.table, config.init)
            .await
            .with_context(|| format!("cannot use the outbox at {}", config.from.name))?;
        let jobs = Jobs::open(config.to.connect().await?, outbox.identity.clone())
            .await
            .with_context(|| format!("cannot enqueue at {}", config.to.name))?;
        tracing::info!("relaying {} from {} to {}", outbox.table, config.from.name, config.to.name);
        Ok(Self { outbox, jobs })
    }

    /// It stops between batches, so that the outbox then holds no row that has become a job.
    async fn run(&mut self, stop: &CancellationToken, last_warning: &mut String) -> Result<()> {
        let mut position = self.catch_up().await?;
        while !stop.is_cancelled() {
            let batch = self.outbox.next_batch().await.context("cannot read the outbox")?;
            if batch.is_empty() {
                stop.run_until_cancelled(self.outbox.wait(POLL)).await.transpose()?;
            } else if !self.send(&mut position, batch).await? {
                stop.run_until_cancelled(sleep(YIELD)).await;
                position = self.catch_up().await?;
            }
            last_warning.clear();
        }
        Ok(())
    }

    async fn catch_up(&self) -> Result<Position> {
        let position = self.jobs.position().await?;
        self.outbox.delete(&position).await?;
        Ok(position)
    }

    /// Enqueues the rows, in ever smaller parts if they are refused, until what is at fault stands
    /// alone. False if a rival has moved the position.
    async fn send(&mut self, position: &mut Position, batch: Vec<Entry>) -> Result<bool> {
        let mut parts = vec![batch];
        while let Some(part) = parts.pop() {
            let next = position.next(&part)?;
            let rows = self.outbox.read(&part, next.added_by).await?;
            match self.jobs.enqueue(rows, position, &next).await.context("cannot enqueue")? {
                Outcome::Enqueued => {
                    *position = next;
                    self.outbox.delete(position).await?;
                }
                Outcome::Overtaken => return Ok(false),
                Outcome::Refused(error) => match batch::split(&part) {
                    Some((first, second)) => parts.extend([second, first]),
                    None => self.outbox.set_aside(&part, &error).await?,
                },
            }
        }
        Ok(true)
    }
}
