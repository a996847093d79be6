//! A streaming worker on tokio-postgres. Ctrl-C stops it cleanly.

use anyhow::Context;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_postgres::{AsyncMessage, NoTls};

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
    let (client, mut connection) = tokio_postgres::connect(&url, NoTls).await?;

    // The usual `tokio::spawn(connection)` would throw the notifications away.
    // The channel never holds more than the prefetch.
    let (pushed, mut jobs) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(notification) = message {
                let _ = pushed.send(notification);
            }
        }
    });
    client.batch_execute("SET jobwire.prefetch = 10; LISTEN \"jobs:emails\"").await?;

    let mut stop = std::pin::pin!(tokio::signal::ctrl_c());
    loop {
        let notification = tokio::select! {
            biased;
            _ = &mut stop => break,
            next = jobs.recv() => next.context("the connection was lost")?,
        };
        let job: Job = serde_json::from_str(notification.payload())?;
        match send_email(&job) {
            Ok(()) => client.execute("SELECT ack($1)", &[&job.receipt]).await?,
            Err(error) => {
                client.execute("SELECT fail($1, $2)", &[&job.receipt, &error.to_string()]).await?
            }
        };
    }
    // Hands back the jobs that were pushed and not started, so that they do not count as lost.
    client.batch_execute("UNLISTEN *; SELECT release_all()").await?;
    Ok(())
}
