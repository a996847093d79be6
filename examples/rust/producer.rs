//! Enqueues emails with tokio-postgres: `cargo run --example producer [count]`.

use serde_json::json;
use tokio_postgres::NoTls;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("JOBWIRE_URL").unwrap_or("postgres://jobwire@127.0.0.1:7432".into());
    let count: u32 = std::env::args().nth(1).map_or(Ok(10), |count| count.parse())?;
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);

    // One statement is one commit, so all of them are saved or none is.
    let insert =
        "INSERT INTO jobs (queue, type, payload) SELECT 'emails', 'email', unnest($1::jsonb[])";
    let payloads: Vec<_> =
        (1..=count).map(|n| json!({"to": format!("user{n}@example.com")})).collect();
    println!("enqueued {} jobs", client.execute(insert, &[&payloads]).await?);
    Ok(())
}
