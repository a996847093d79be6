//! Ten workers run 100 instant jobs, and 100 that have to wait a minute for something else:
//! `cargo run --example yielding [seconds]`.
//!
//! Workers that slept through each wait would need ten minutes. These yield, and need one.

use anyhow::Result;
use std::time::Instant;
use tokio_postgres::{Client, NoTls};

const WORKERS: usize = 10;

async fn connect() -> Result<Client> {
    let url = std::env::var("JOBWIRE_URL").unwrap_or("postgres://jobwire@127.0.0.1:7432".into());
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn work(wait_seconds: f64) -> Result<()> {
    let client = connect().await?;
    let take =
        "SELECT receipt, type, stage FROM jobs WHERE queue = 'yielding' FOR TAKE WAIT '1 min' HOLD";
    loop {
        let Some(job) = client.query_opt(take, &[]).await? else { continue };
        let receipt: &str = job.get("receipt");
        match (job.get("type"), job.get("stage")) {
            ("slow", 0) => {
                let pause = r#"SELECT yield($1, '{"ordered": true}', make_interval(secs => $2))"#;
                client.execute(pause, &[&receipt, &wait_seconds]).await?
            }
            _ => client.execute("SELECT ack($1)", &[&receipt]).await?,
        };
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let wait_seconds = std::env::args().nth(1).map_or(Ok(60.0), |seconds| seconds.parse())?;
    let (client, started) = (connect().await?, Instant::now());
    let insert = "INSERT INTO jobs (queue, type)
        SELECT 'yielding', CASE WHEN n <= 100 THEN 'slow' ELSE 'instant' END
        FROM generate_series(1, 200) n RETURNING id";
    let jobs = client.query(insert, &[]).await?;
    let all_finish = async {
        for job in &jobs {
            let id: i64 = job.get("id");
            client
                .execute("SELECT id FROM jobs WHERE id = $1 FOR RESULT WAIT '1 h'", &[&id])
                .await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        finished = all_finish => finished?,
        failed = futures::future::try_join_all((0..WORKERS).map(|_| work(wait_seconds))) => drop(failed?),
    }
    println!("{} jobs took {:.2?}", jobs.len(), started.elapsed());
    Ok(())
}
