//! Enqueues jobs with tokio-postgres: one alone, one for later, and several in one statement.

use serde_json::json;
use tokio_postgres::NoTls;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("JOBWIRE_URL").unwrap_or("postgres://app@127.0.0.1:7432".into());
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);

    let insert =
        "INSERT INTO jobs (queue, type, payload) VALUES ('emails', 'welcome', $1) RETURNING id";
    let id: i64 = client.query_one(insert, &[&json!({"to": "ada@example.com"})]).await?.get("id");
    println!("enqueued job {id}");

    let later = "INSERT INTO jobs (queue, type, payload, run_at) VALUES ('emails', 'reminder', $1, now() + interval '3 days')";
    client.execute(later, &[&json!({"to": "ada@example.com"})]).await?;

    // One statement is one commit. The second job has no address, so its worker will fail it.
    let both = "INSERT INTO jobs (queue, type, payload) VALUES ('emails', 'welcome', $1), ('emails', 'welcome', $2)";
    client.execute(both, &[&json!({"to": "bo@example.com"}), &json!({})]).await?;
    Ok(())
}
