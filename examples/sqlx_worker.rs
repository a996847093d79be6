//! A streaming worker on sqlx, whose listener reconnects by itself. Ctrl-C stops it cleanly.

use anyhow::Context;
use serde::Deserialize;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPool};

#[derive(Deserialize)]
struct Job {
    receipt: String,
    payload: serde_json::Value,
}

fn send_email(job: &Job) -> anyhow::Result<()> {
    println!("sent to {}", job.payload["to"].as_str().context("the job has no address")?);
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("JOBWIRE_URL").unwrap_or("postgres://app@127.0.0.1:7432".into());
    // As a start-up option, the prefetch also holds after a reconnect.
    let options = url.parse::<PgConnectOptions>()?.options([("jobwire.prefetch", "10")]);
    let pool = PgPool::connect_with(options).await?;
    let mut listener = PgListener::connect_with(&pool).await?;
    listener.listen("jobs:emails").await?;

    let mut stop = std::pin::pin!(tokio::signal::ctrl_c());
    loop {
        let notification = tokio::select! {
            biased;
            _ = &mut stop => break,
            next = listener.recv() => next?,
        };
        let job: Job = serde_json::from_str(notification.payload())?;
        // Any connection may use a receipt.
        let settle = match send_email(&job) {
            Ok(()) => sqlx::query("SELECT ack($1)").bind(job.receipt),
            Err(error) => {
                sqlx::query("SELECT fail($1, $2)").bind(job.receipt).bind(error.to_string())
            }
        };
        settle.execute(&pool).await?;
    }
    // Hands back the jobs that were pushed and not started, so that they do not count as lost.
    listener.unlisten_all().await?;
    sqlx::query("SELECT release_all()").execute(&mut listener).await?;
    Ok(())
}
