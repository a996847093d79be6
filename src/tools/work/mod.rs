//! `jobwire work`: makes any program a worker.
//!
//! The worker listens for pushed jobs, with a prefetch equal to its concurrency. `runs` keeps track
//! of them, and `process` runs the command for one, with its `output` and its `report`s. How a job ended is kept until the server has
//! confirmed it, so a lost connection loses no result: the processes go on, and the worker connects
//! again. `guard` stops them if the worker is killed, and `init` reaps them in a container.
//!
//! A signal makes it *drain*: it starts no more jobs, reports those that are running as they end,
//! and exits. An error that trying again will not mend does the same.

pub mod guard;
mod init;
mod output;
mod process;
mod report;
mod runs;

use super::remote::{self, Connection, Endpoint};
use anyhow::{Context, Error, Result};
use futures::future::try_join_all;
use guard::Guard;
use postgres_protocol::escape::escape_identifier;
use process::{Ending, Setup};
use runs::Runs;
use std::ffi::OsString;
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Notification};

/// The server sends a heartbeat after 3 s, but not while it applies a very large transaction.
const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

/// What to run, and for which jobs.
pub struct Config {
    /// Empty for all.
    pub queues: Vec<String>,
    pub concurrency: u16,
    /// The time between SIGTERM and SIGKILL, for a process that is being stopped.
    pub kill_after: Duration,
    pub command: Vec<OsString>,
}

struct Worker {
    runs: Runs,
    signals: [Signal; 3],
    /// What is reported once the running jobs have finished.
    fatal: Option<Error>,
}

/// Works until it has drained.
pub fn run(server: &Endpoint, config: &Config) -> Result<()> {
    if std::process::id() == 1 {
        return remote::event_loop()?.block_on(init::run());
    }
    let guard = Guard::start().context("cannot start the process that guards the commands")?;
    // Each process takes five file descriptors.
    rlimit::increase_nofile_limit(1024 + 5 * u64::from(config.concurrency))?;
    remote::event_loop()?.block_on(async {
        let (argv, url, kill_after) =
            (config.command.clone(), server.url.clone(), config.kill_after);
        let setup = Setup { argv, url, kill_after, guard, progress: Default::default() };
        let mut worker = Worker {
            runs: Runs::new(setup, config.concurrency.into()),
            signals: [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(SignalKind::hangup())?,
            ],
            fatal: None,
        };
        worker.run(server, &subscription(config)).await;
        if let count @ 1.. = worker.runs.ended.len() {
            tracing::warn!("the server was not told how {count} jobs ended, so they may run again");
        }
        worker.fatal.map_or(Ok(()), Err)
    })
}

/// The SQL that subscribes a connection, with its pushes paused.
fn subscription(config: &Config) -> String {
    let named = config.queues.iter().map(|queue| format!("jobs:{queue}"));
    let channels = named.chain(config.queues.is_empty().then(|| "jobs".into()));
    let listens: String =
        channels.map(|channel| format!("LISTEN {};", escape_identifier(&channel))).collect();
    format!("SET jobwire.prefetch = 0; LISTEN revoked; LISTEN heartbeat; {listens}")
}

impl Worker {
    async fn run(&mut self, server: &Endpoint, subscription: &str) {
        let mut last_warning = String::new();
        loop {
            let served = match self.supervise_during(server.connect()).await {
                Some(Ok(connection)) => {
                    tracing::info!("connected to {}", server.name);
                    last_warning.clear();
                    self.serve(connection, subscription).await
                }
                Some(Err(error)) => Err(error),
                None => return,
            };
            let Err(error) = served else { return };
            self.runs.orphan();
            let warning = format!("{error:#}");
            if remote::is_permanent(&error) {
                if self.fatal.is_none() {
                    self.runs.drain();
                    self.fatal = Some(error);
                }
            } else if warning != last_warning {
                tracing::warn!("{warning}; trying again");
                last_warning = warning;
            }
            if self.runs.has_drained() {
                return;
            }
            self.supervise_during(sleep(Duration::from_millis(fastrand::u64(200..1000)))).await;
        }
    }

    /// Awaits `work`, and handles signals and exits meanwhile. `None` if there is no more to do or
    /// to report.
    async fn supervise_during<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        while !(self.runs.has_drained() && self.runs.ended.is_empty()) {
            tokio::select! {
                done = &mut work => return Some(done),
                () = self.supervise() => {}
            }
        }
        None
    }

    /// Handles the next signal, or the next process to exit. Safe to cancel.
    async fn supervise(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => self.runs.note_signal(),
            _ = terminate.recv() => self.runs.note_signal(),
            _ = hangup.recv() => self.runs.drain(),
            reaped = self.runs.reap() => self.fatal = self.fatal.take().or(reaped.err()),
        }
    }

    /// Runs jobs from one connection, until the worker has drained or the connection fails.
    async fn serve(&mut self, mut connection: Connection, subscription: &str) -> Result<()> {
        let client = &connection.client;
        execute(client, subscription).await?;
        let (mut is_paused, setup) = (true, self.runs.setup.clone());
        loop {
            // Pushes pause before the reports, so that a released job does not come straight back.
            // They resume after them, as a late ack counts only until the job is delivered again.
            if !self.runs.wants_jobs() && !std::mem::replace(&mut is_paused, true) {
                execute(client, "SET jobwire.prefetch = 0").await?;
            }
            self.report(client).await?;
            if self.runs.wants_jobs() && std::mem::take(&mut is_paused) {
                execute(client, &format!("SET jobwire.prefetch = {}", self.runs.concurrency()))
                    .await?;
            }
            if self.runs.has_drained() {
                return execute(client, "SELECT release_all()").await;
            }
            tokio::select! {
                received = timeout(SERVER_TIMEOUT, connection.notifications.recv()) => {
                    let received = received.context("the server has gone silent")?;
                    self.handle_notification(&received.context("the connection was lost")??)?;
                }
                () = setup.progress.changed.notified() => {}
                () = self.supervise() => {}
            }
        }
    }

    fn handle_notification(&mut self, notification: &Notification) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct Revoked {
            receipt: String,
        }
        let json = notification.payload();
        match notification.channel() {
            "heartbeat" => {}
            "revoked" => self.runs.revoke(&serde_json::from_str::<Revoked>(json)?.receipt),
            _ => self.runs.add(serde_json::from_str(json)?),
        }
        Ok(())
    }

    /// They are sent together, and so share a commit. Sending one twice does no harm.
    async fn report(&mut self, client: &Client) -> Result<()> {
        let progress = std::mem::take(&mut *self.runs.setup.progress.unsent.lock());
        let touches = progress.iter().map(async |(receipt, json)| {
            match call(client, "SELECT touch($1, $2::jsonb)", &[Some(receipt), Some(json)]).await {
                Err(error) if is_bad_value(&error) => {
                    tracing::warn!("a job's progress was refused")
                }
                sent => sent?,
            }
            Ok(())
        });
        let endings = self.runs.ended.iter().map(async |(receipt, ending)| {
            match settle(client, receipt, ending).await {
                Err(error) if is_bad_value(&error) => {
                    let cause = error.as_db_error().map_or("", |it| it.message());
                    settle(
                        client,
                        receipt,
                        &Ending::failure(format!("its result was refused: {cause}")),
                    )
                    .await
                }
                sent => sent,
            }
        });
        // A job's last progress goes before its end.
        let all = async { try_join_all(touches).await.and(try_join_all(endings).await) };
        timeout(SERVER_TIMEOUT, all).await.context("the server has gone silent")??;
        self.runs.ended.clear();
        Ok(())
    }
}

/// Whether the server has refused what a command reported, which must not stop the worker.
fn is_bad_value(error: &tokio_postgres::Error) -> bool {
    error.code().is_some_and(|code| ["22", "54"].contains(&&code.code()[..2]))
}

async fn settle(
    client: &Client,
    receipt: &String,
    ending: &Ending,
) -> Result<(), tokio_postgres::Error> {
    let receipt = Some(receipt);
    match ending {
        Ending::Succeeded { result } => {
            call(client, "SELECT ack($1, $2::jsonb)", &[receipt, result.as_ref()]).await
        }
        Ending::Stopped => call(client, "SELECT release($1)", &[receipt]).await,
        Ending::Failed { error, backtrace, is_for_good } => {
            let sql =
                if *is_for_good { "SELECT bury($1, $2, $3)" } else { "SELECT fail($1, $2, $3)" };
            call(client, sql, &[receipt, Some(error), backtrace.as_ref()]).await
        }
    }
}

async fn call(
    client: &Client,
    sql: &str,
    texts: &[Option<&String>],
) -> Result<(), tokio_postgres::Error> {
    let parameters: Vec<_> = texts.iter().map(|text| (text as _, Type::TEXT)).collect();
    client.query_typed(sql, &parameters).await.map(drop)
}

async fn execute(client: &Client, sql: &str) -> Result<()> {
    Ok(timeout(SERVER_TIMEOUT, client.batch_execute(sql))
        .await
        .context("the server has gone silent")??)
}
