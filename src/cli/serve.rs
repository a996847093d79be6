//! `jobwire serve`.

use super::duration;
use crate::server::{self, Config};
use clap::builder::BoolishValueParser;
use std::path::PathBuf;
use std::time::Duration;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub struct Options {
    /// Where the jobs are stored. It is created if it does not exist
    #[arg(long, env = "JOBWIRE_DATA_DIR", value_name = "DIR", default_value = "./jobwire-data")]
    data_dir: PathBuf,

    /// The address to accept connections on
    #[arg(
        long,
        env = "JOBWIRE_LISTEN",
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:7432"
    )]
    listen: String,

    /// Allow an address beyond loopback, although anyone who reaches it can do anything
    #[arg(long, env = "JOBWIRE_TRUST_NETWORK", value_parser = BoolishValueParser::new())]
    trust_network: bool,

    /// How long completed and cancelled jobs are kept. 0 deletes them at once
    #[arg(long, env = "JOBWIRE_KEEP_COMPLETED", value_name = "DURATION", default_value = "24h", value_parser = duration)]
    keep_completed: Duration,

    /// How long a client's host may be unreachable before its connection ends
    #[arg(long, env = "JOBWIRE_DEAD_PEER_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = peer_timeout)]
    dead_peer_timeout: Duration,

    /// The most clients that can be connected at once
    #[arg(long, env = "JOBWIRE_MAX_CONNECTIONS", value_name = "COUNT", default_value_t = 10_000)]
    max_connections: usize,

    /// The memory that all queries share for sorting, grouping and joining
    #[arg(long = "query-memory", env = "JOBWIRE_QUERY_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    query_memory_bytes: usize,
}

/// As in PostgreSQL, MB and GB count in 1,024s.
fn size(text: &str) -> Result<usize, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "mib" | "mb" => Some(20),
        "gib" | "gb" => Some(30),
        _ => None,
    };
    let bytes = number
        .parse::<usize>()
        .ok()
        .zip(shift)
        .and_then(|(count, shift)| count.checked_mul(1 << shift));
    bytes
        .filter(|&bytes| bytes >= 8 << 20)
        .ok_or_else(|| "give 8MiB or more, such as 512MiB or 2GiB".into())
}

/// The kernel's own settings count whole seconds, up to about nine hours.
fn peer_timeout(text: &str) -> Result<Duration, String> {
    let timeout = duration(text)?;
    (1..=8 * 3600)
        .contains(&timeout.as_secs())
        .then_some(timeout)
        .ok_or_else(|| "give from 1s to 8h".into())
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry()
        .with(log)
        .with(Targets::new().with_target("jobwire", Level::INFO))
        .init();
    let Options {
        data_dir,
        listen,
        trust_network,
        keep_completed,
        dead_peer_timeout,
        max_connections,
        query_memory_bytes,
    } = options;
    server::serve(&Config {
        data_dir,
        listen,
        trust_network,
        keep_completed,
        dead_peer_timeout,
        max_connections,
        query_memory_bytes,
    })
}
