//! A client that notes its longest wait while something large happens.

use crate::support::Server;
use std::time::{Duration, Instant};

/// Enqueues, takes and acknowledges one job after another for as long as `event` lasts.
pub async fn report_wait(what: &str, server: &Server, event: impl Future<Output = ()>) {
    let (client, mut longest) = (server.connect().await, Duration::ZERO);
    let (started, is_over) = (Instant::now(), std::cell::Cell::new(false));
    let probe = async {
        let statements = [
            "INSERT INTO jobs (type) VALUES ('probe')",
            "SELECT ack(receipt) FROM jobs WHERE queue = 'default' FOR TAKE",
        ];
        for sql in statements.iter().cycle().take_while(|_| !is_over.get()) {
            let asked = Instant::now();
            client.run(sql).await;
            longest = longest.max(asked.elapsed());
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::join!(probe, async {
        event.await;
        is_over.set(true);
    });
    println!("longest wait while {what}: {longest:.0?} (watched for {:.1?})", started.elapsed());
}

/// Returns once this column of `queue_stats` has the count, for the queue `other`.
pub async fn until(server: &Server, column: &str, count: usize) {
    let sql = format!("SELECT coalesce(sum({column}), 0) FROM queue_stats WHERE queue = 'other'");
    let client = server.connect().await;
    while client.run(&sql).await != count.to_string() {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
