//! Starts servers, and talks to them.

mod beanstalk;
mod client;
mod postgres;
mod raw;
mod server;

pub use beanstalk::Beanstalk;
pub use client::{Client, lines};
pub use postgres::Postgres;
pub use raw::Raw;
pub use server::{Server, jobwire, psql, signal};

use std::time::Duration;

/// How long a test waits for something that should happen at once. Only a failure waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it did not happen in time")
}
