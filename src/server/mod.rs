//! Wires the listener, the engine and the signals together.

mod listener;
mod monitor;
mod setup;
#[cfg(target_os = "linux")]
mod stalls;
mod users;

pub use crate::wire::TlsFiles;
pub use setup::{detach, reset_user};

use crate::cluster;
use crate::format::CLUSTER_VERSION;
use crate::policy::{Policies, Role};
use crate::query::Queries;
use crate::runtime;
use crate::session::{Budget, Registry, Services};
use crate::store::AsOwner;
use crate::wire::{self, Shared, Tls};
use anyhow::{Context, Result};
use futures::{FutureExt, TryFutureExt};
use listener::Listener;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

/// How long clients get to read their last replies.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Config {
    pub data_dir: PathBuf,
    pub listen: String,
    pub metrics_listen: Option<String>,
    pub cluster: Option<cluster::Config>,
    pub trust_network: bool,
    pub keep_completed: Duration,
    pub dead_peer_timeout: Duration,
    pub max_connections: usize,
    pub query_memory_bytes: usize,
    pub write_memory_bytes: usize,
    pub store_memory_bytes: usize,
    pub job_cache_bytes: usize,
    pub disk_reserve_bytes: Option<u64>,
    pub login_timeout: Duration,
    /// A name and a password, used only if there are no users.
    pub first_admin: Option<(String, String)>,
    pub tls: Option<TlsFiles>,
    pub is_tls_required: bool,
}

/// Serves until SIGINT or SIGTERM, or until a fault.
pub fn serve(config: &Config) -> Result<()> {
    // One thread carries the engine and the connections: a hand-off costs more than a small commit.
    let event_loop = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handshakes =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("tls").build()?;
    let tls = config
        .tls
        .clone()
        .map(|files| Tls::new(files, config.is_tls_required, handshakes.handle().clone()));
    let raft = config.cluster.as_ref().map(|_| {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("raft")
            .enable_all()
            .build()
    });
    let raft = raft.transpose()?;
    let result = event_loop.block_on(run(config, tls.transpose()?, raft.as_ref()));
    raft.into_iter().for_each(Runtime::shutdown_background);
    event_loop.shutdown_background();
    result
}

async fn run(config: &Config, tls: Option<Tls>, raft: Option<&Runtime>) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = Listener::bind(config).await?;
    let max_connections = listener.max_connections;
    let mut hangup = signal(SignalKind::hangup())?;
    let address = listener.address()?;
    let http = config.metrics_listen.as_deref().map(monitor::bind).transpose()?;
    // Its ports are bound, and its keys read, with its own rights.
    let _as_owner = AsOwner::of_existing(&config.data_dir)?;
    let (opened, first_admin) = setup::open(config, address)?;
    let (store, directory) = (opened.reader.clone(), opened.directory.clone());
    let Config { keep_completed, job_cache_bytes: cache_bytes, .. } = *config;
    let registry =
        Arc::new(Registry::new(max_connections, config.cluster.as_ref().map(|it| it.node)));
    let (engine, mut driver) = if let Some((node, raft)) = config.cluster.as_ref().zip(raft) {
        let (clock, sessions) = (Arc::new(runtime::now), registry.clone());
        let on_signal = Box::new(move |signal| sessions.obey(signal));
        let tuning = cluster::Tuning {
            clock,
            on_signal,
            keep_completed,
            cache_bytes,
            version: CLUSTER_VERSION,
            first_admin,
        };
        let (engine, driver) = cluster::start(node, opened, tuning, raft.handle().clone()).await?;
        (engine, tokio::spawn(driver))
    } else {
        let (engine, driver) = runtime::start(opened, keep_completed, cache_bytes);
        (engine, tokio::spawn(driver.err_into()))
    };
    tokio::spawn(users::end_demoted(engine.users.clone(), registry.clone()));
    #[cfg(target_os = "linux")]
    tokio::spawn(stalls::watch(registry.clone(), address.port(), config.dead_peer_timeout));
    let queries = Queries::new(config.query_memory_bytes, config.data_dir.join("spill"))
        .context("cannot prepare for queries")?;
    let psql = psql_command(address, &engine.users.borrow());
    let sources =
        monitor::Sources { engine: engine.clone(), sessions: registry.clone(), store, directory };
    let write_budget = Arc::new(Budget::new(config.write_memory_bytes));
    let (plans, turns) = Default::default();
    let services = Arc::new(Services { plans, turns, queries, engine, registry, write_budget });
    let may_trust = config.trust_network || address.ip().is_loopback();
    let shared = Arc::new(Shared { services, tls, may_trust, login_timeout: config.login_timeout });

    tracing::info!(
        "jobwire {} is serving {} on {address}",
        env!("CARGO_PKG_VERSION"),
        config.data_dir.display()
    );
    http.map(|listener| monitor::start(listener, sources)).transpose()?;
    tracing::info!("connect with: {psql}");

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (socket, permit) = listener.accept() => {
                drop(connections.spawn(wire::serve(socket, shared.clone()).map(|()| drop(permit))));
            }
            Some(_) = connections.join_next() => {}
            // Clients are told nothing more, as the fate of their last writes is not known.
            stopped = &mut driver => return stopped.context("the engine failed")?,
            _ = hangup.recv() => reload(shared.clone(), config.cluster.as_ref().map(|it| it.security.clone())),
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
    }
    drop(listener);
    shared.services.engine.stop();
    driver.await.context("the engine failed")??;
    let farewells = async { while connections.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(FAREWELL_TIMEOUT, farewells).await;
    tracing::info!("stopped");
    Ok(())
}

fn psql_command(address: SocketAddr, users: &Policies) -> String {
    let host = match address.ip() {
        IpAddr::V4(any) if any.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(any) if any.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        host => host,
    };
    let is_bare = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let admin = users.users().find(|user| user.roles.is_granted(Role::Admin));
    let user =
        admin.map(|user| format!(" -U {}", if is_bare(&user.name) { &user.name } else { "USER" }));
    format!("psql -h {host}{} -p {}", user.unwrap_or_default(), address.port())
}

fn reload(shared: Arc<Shared>, peers: Option<cluster::Security>) {
    let report = |what, reloaded| match reloaded {
        Some(Ok(())) => tracing::info!("reloaded the {what} certificate"),
        Some(Err(cause)) => tracing::error!("kept the old {what} certificate: {cause:#}"),
        None => {}
    };
    tokio::task::spawn_blocking(move || {
        report("TLS", shared.tls.as_ref().map(Tls::reload));
        report("peer", peers.and_then(|peers| peers.reload()));
    });
}
