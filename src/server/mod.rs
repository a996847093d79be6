//! Wires the listener, the engine and the signals together.

mod listener;

use crate::query::Queries;
use crate::runtime;
use crate::session::Services;
use crate::wire::{self, Registry, Shared};
use anyhow::{Context, Result};
use listener::Listener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

/// How long clients get to read their last replies.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Config {
    pub data_dir: PathBuf,
    pub listen: String,
    pub trust_network: bool,
    pub keep_completed: Duration,
    pub dead_peer_timeout: Duration,
    pub max_connections: usize,
    pub query_memory_bytes: usize,
}

/// Serves until SIGINT or SIGTERM, or until a fault.
pub fn serve(config: &Config) -> Result<()> {
    if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("could not raise the limit on open files: {cause}");
    }
    // One thread carries the engine and the connections: a hand-off costs more than a small commit.
    let event_loop = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = event_loop.block_on(run(config));
    event_loop.shutdown_background();
    result
}

async fn run(config: &Config) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = Listener::bind(config).await?;
    let (engine, driver) = runtime::start(&config.data_dir, config.keep_completed)?;
    let mut driver = tokio::spawn(driver);
    let registry = Registry::new(config.max_connections);
    let queries = Queries::new(config.query_memory_bytes, config.data_dir.join("spill"))
        .context("cannot prepare for queries")?;
    let services = Arc::new(Services { plans: Default::default(), queries });
    let shared = Arc::new(Shared { engine, services, registry });

    let address = listener.address()?;
    tracing::info!(
        "jobwire {} is serving {} on {address}",
        env!("CARGO_PKG_VERSION"),
        config.data_dir.display()
    );
    tracing::info!("connect with: psql -h {} -p {}", address.ip(), address.port());

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            socket = listener.accept() => drop(connections.spawn(wire::serve(socket, shared.clone()))),
            Some(_) = connections.join_next() => {}
            // Clients are told nothing more, as the fate of their last writes is not known.
            stopped = &mut driver => return Ok(stopped.context("the engine failed")??),
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
    }
    drop(listener);
    shared.engine.stop();
    driver.await.context("the engine failed")??;
    let farewells = async { while connections.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(FAREWELL_TIMEOUT, farewells).await;
    tracing::info!("stopped");
    Ok(())
}
