//! Enqueues jobs with sqlx: one through a pool, and several in one transaction.

use serde_json::json;
use sqlx::PgPool;

const INSERT: &str =
    "INSERT INTO jobs (queue, type, payload) VALUES ('emails', $1, $2) RETURNING id";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("JOBWIRE_URL").unwrap_or("postgres://app@127.0.0.1:7432".into());
    let pool = PgPool::connect(&url).await?;

    let first = sqlx::query_scalar(INSERT).bind("welcome").bind(json!({"to": "ada@example.com"}));
    let id: i64 = first.fetch_one(&pool).await?;
    println!("enqueued job {id}");

    // The second job has no address, so its worker will fail it.
    let mut transaction = pool.begin().await?;
    for payload in [json!({"to": "bo@example.com"}), json!({})] {
        sqlx::query(INSERT).bind("welcome").bind(payload).execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    Ok(())
}
