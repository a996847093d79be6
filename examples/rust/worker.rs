//! A streaming worker on tokio-postgres: `cargo run --example worker`. SIGTERM or Ctrl-C stops it.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_postgres::{AsyncMessage, Client, NoTls, Notification};

const CONCURRENCY: usize = 8;
/// More than can run, so that no runner waits for a batch of acks to reach the disk.
const PREFETCH: usize = 4 * CONCURRENCY;
/// The server sends a heartbeat after 3 s without other traffic.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Job {
    receipt: String,
    payload: Value,
}

async fn send_email(payload: Value) -> Result<()> {
    let address = payload["to"].as_str().context("the job has no address")?;
    sleep(Duration::from_millis(5)).await;
    println!("sent to {address}");
    Ok(())
}

/// It outlives a connection, so a job that is running at a reconnect is acked on the next one.
struct Worker {
    running: JoinSet<(String, Result<()>)>,
    acks: Vec<String>,
    failures: Vec<(String, String)>,
    signals: [Signal; 2],
    is_stopping: bool,
}

impl Worker {
    async fn serve(&mut self, url: &str) -> Result<()> {
        // Dropping this ends the connection's task, which a dead server never would.
        let mut tasks = JoinSet::new();
        let (client, mut pushed) = timeout(SILENCE, listen(url, &mut tasks)).await??;
        let (mut waiting, mut deadline) = (VecDeque::<Job>::new(), Instant::now() + SILENCE);
        while !self.is_stopping || !self.running.is_empty() {
            let [interrupt, terminate] = &mut self.signals;
            tokio::select! {
                biased;
                _ = interrupt.recv() => self.is_stopping = true,
                _ = terminate.recv() => self.is_stopping = true,
                news = pushed.recv() => {
                    let news = news.context("the connection was lost")?;
                    deadline = Instant::now() + SILENCE;
                    if news.channel() != "heartbeat" {
                        waiting.push_back(serde_json::from_str(news.payload())?);
                    }
                }
                Some(finished) = self.running.join_next() => self.note(finished?),
                () = sleep_until(deadline) => anyhow::bail!("the heartbeats stopped"),
            }
            while let Some(finished) = self.running.try_join_next() {
                self.note(finished?);
            }
            while !self.is_stopping
                && self.running.len() < CONCURRENCY
                && let Some(job) = waiting.pop_front()
            {
                // In a task of its own, a panic is one job's failure.
                let run = tokio::spawn(send_email(job.payload));
                self.running.spawn(async {
                    (job.receipt, run.await.unwrap_or_else(|panic| Err(panic.into())))
                });
            }
            if !self.acks.is_empty() || !self.failures.is_empty() {
                timeout(SILENCE, self.settle(&client)).await??;
                deadline = Instant::now() + SILENCE;
            }
        }
        // Hands back the jobs that never started, so that they do not count as lost.
        timeout(SILENCE, client.batch_execute("UNLISTEN *")).await??;
        Ok(timeout(SILENCE, client.batch_execute("SELECT release_all()")).await??)
    }

    fn note(&mut self, (receipt, outcome): (String, Result<()>)) {
        match outcome {
            Ok(()) => self.acks.push(receipt),
            Err(error) => self.failures.push((receipt, format!("{error:#}"))),
        }
    }

    /// Reports all that finished since the last round trip.
    async fn settle(&mut self, client: &Client) -> Result<()> {
        client.execute("SELECT ack_all($1)", &[&self.acks]).await?;
        self.acks.clear();
        while let Some((receipt, error)) = self.failures.pop() {
            client.execute("SELECT fail($1, $2)", &[&receipt, &error]).await?;
        }
        Ok(())
    }
}

async fn listen(
    url: &str,
    tasks: &mut JoinSet<()>,
) -> Result<(Client, mpsc::UnboundedReceiver<Notification>)> {
    let (client, mut connection) = tokio_postgres::connect(url, NoTls).await?;
    // The usual `tokio::spawn(connection)` would throw the notifications away.
    // The server pushes no more than the prefetch, which bounds the channel.
    let (sender, pushed) = mpsc::unbounded_channel();
    tasks.spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(notification) = message {
                let _ = sender.send(notification);
            }
        }
    });
    let setup =
        format!("SET jobwire.prefetch = {PREFETCH}; LISTEN heartbeat; LISTEN \"jobs:emails\"");
    client.batch_execute(&setup).await?;
    Ok((client, pushed))
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("JOBWIRE_URL").unwrap_or("postgres://jobwire@127.0.0.1:7432".into());
    let mut worker = Worker {
        running: JoinSet::new(),
        acks: Vec::new(),
        failures: Vec::new(),
        signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
        is_stopping: false,
    };
    while let Err(error) = worker.serve(&url).await {
        eprintln!("reconnecting after: {error:#}");
        let [interrupt, terminate] = &mut worker.signals;
        tokio::select! {
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            () = sleep(Duration::from_millis(fastrand::u64(500..1500))) => {}
        }
    }
    Ok(())
}
