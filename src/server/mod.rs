//! Wires the listener, the queue, the front ends and the signals together.
//!
//! A start binds the ports and reads the keys with the rights that the process was given, and only
//! then acts as the data directory's owner. A clean stop closes the port, lets the engine finish,
//! and then gives clients a moment to read their last replies. After a fault they are told nothing.

mod beanstalkd;
mod monitor;

pub use crate::beanstalkd::MAX_JOB_BYTES as MAX_BEANSTALKD_JOB_BYTES;
pub use crate::net::TlsFiles;
pub use beanstalkd::Config as BeanstalkdConfig;

use crate::net::{self, Listener};
use crate::postgres::session::Services;
use crate::postgres::wire::{self, Shared, TLS_PROTOCOL, Tls};
use crate::queue::offline::AsOwner;
use crate::queue::policy::{Policies, Role};
use crate::queue::{self, Queue, Security};
use crate::sql::exec::Queries;
use anyhow::{Context, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

/// How long clients get to read their last replies.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

/// What the main thread has, so that a statement may nest as deeply on any.
const STACK_BYTES: usize = 8 << 20;

/// What `jobwire serve` was asked for.
pub struct Config {
    pub queue: queue::Config,
    pub listen: String,
    pub metrics_listen: Option<String>,
    pub trust_network: bool,
    pub dead_peer_timeout: Duration,
    pub max_connections: usize,
    /// With none, connections share the engine's thread.
    pub io_threads: usize,
    pub query_memory_bytes: usize,
    pub login_timeout: Duration,
    pub tls: Option<TlsFiles>,
    pub is_tls_required: bool,
    pub beanstalkd: Option<BeanstalkdConfig>,
}

/// Serves until SIGINT or SIGTERM, or until a fault.
pub fn serve(config: &Config) -> Result<()> {
    let event_loop = tokio::runtime::Builder::new_current_thread()
        .thread_name("blocking")
        .enable_all()
        .build()?;
    let handshakes =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("tls").build()?;
    let raft = if config.queue.cluster.is_some() { Some(threads("raft", 2)?) } else { None };
    let io = (config.io_threads > 0).then(|| threads("io", config.io_threads)).transpose()?;
    let io_handle = io.as_ref().unwrap_or(&event_loop).handle();
    let result = event_loop.block_on(run(config, io_handle, handshakes.handle(), raft.as_ref()));
    for runtime in [io, raft, Some(event_loop)].into_iter().flatten() {
        runtime.shutdown_background();
    }
    result
}

fn threads(name: &str, count: usize) -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(count)
        .thread_name(name)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
}

async fn run(
    config: &Config,
    io: &Handle,
    handshakes: &Handle,
    raft: Option<&Runtime>,
) -> Result<()> {
    let tls = config
        .tls
        .clone()
        .map(|files| Tls::new(files, TLS_PROTOCOL, handshakes.clone()))
        .transpose()?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = Listener::bind(
        &config.listen,
        config.max_connections,
        config.dead_peer_timeout,
        io.clone(),
    )
    .await?;
    let port = beanstalkd::Port::bind(config, &listener, handshakes).await?;
    let mut hangup = signal(SignalKind::hangup())?;
    let address = listener.address()?;
    let http = config.metrics_listen.as_deref().map(monitor::bind).transpose()?;
    // Its ports are bound, and its keys read, with its own rights.
    let _as_owner = AsOwner::of_existing(&config.queue.data_dir)?;
    let is_trusted = config.trust_network || address.ip().is_loopback();
    let exposed_at = if is_trusted { None } else { Some(address) };
    let raft = raft.map(|threads| threads.handle().clone());
    let (queue, mut engine) =
        Queue::start(&config.queue, listener.max_connections, exposed_at, raft).await?;
    let scratch = queue.is_read_only().then(tempfile::tempdir).transpose()?;
    let spill_dir = scratch.as_ref().map_or(&*config.queue.data_dir, |it| it.path()).join("spill");
    let queries = Queries::new(queue.clone(), config.query_memory_bytes, spill_dir)
        .context("cannot prepare for queries")?;
    let services = Arc::new(Services::new(queries, queue.clone()));
    let shared = Arc::new(Shared {
        services,
        tls,
        is_tls_required: config.is_tls_required,
        login_timeout: config.login_timeout,
    });

    tracing::info!(
        "jobwire {} is serving {} on {address}",
        env!("CARGO_PKG_VERSION"),
        config.queue.data_dir.display()
    );
    if queue.is_read_only() {
        tracing::info!("it is read-only: no job is delivered, and no cron or retention runs");
    }
    if let Some(http) = http {
        monitor::start(http, queue.clone())?;
    }
    let mut beanstalkd = port.map(|port| port.open(queue.clone())).transpose()?;
    tracing::info!("connect with: {}", psql_command(address, &queue.users()));
    tracing::info!("for the dashboard, run: jobwire web --url postgres://{}", reachable(address));

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (socket, peer) = listener.accept() => {
                connections.spawn_on(wire::serve(socket, peer, shared.clone()), io);
            }
            Some(connection) = async { Some(beanstalkd.as_mut()?.accept().await) } => {
                connections.spawn_on(connection, io);
            }
            Some(_) = connections.join_next() => {}
            // Clients are told nothing more, as the fate of their last writes is not known.
            stopped = &mut engine => return stopped.context("the engine failed")?,
            _ = hangup.recv() => {
                let peers = config.queue.cluster.as_ref().map(|it| it.security.clone());
                reload(shared.clone(), beanstalkd.as_ref().and_then(|it| it.tls()), peers);
            }
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
    }
    drop((listener, beanstalkd));
    queue.stop();
    engine.await.context("the engine failed")??;
    let all_closed = async { while connections.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, all_closed).await;
    tracing::info!("stopped");
    Ok(())
}

/// Where a client on this machine finds a server that listens at `address`.
fn reachable(address: SocketAddr) -> SocketAddr {
    let host = match address.ip() {
        IpAddr::V4(any) if any.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(any) if any.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        host => host,
    };
    SocketAddr::new(host, address.port())
}

/// A command to paste. It leaves out a user's name that a shell would need quoted.
fn psql_command(address: SocketAddr, users: &Policies) -> String {
    let host = reachable(address).ip();
    let is_bare = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let admin = users.users().find(|user| user.roles.is_granted(Role::Admin));
    let user =
        admin.map(|user| format!(" -U {}", if is_bare(&user.name) { &user.name } else { "USER" }));
    format!("psql -h {host}{} -p {}", user.unwrap_or_default(), address.port())
}

/// Reads the certificates again, away from the event loop.
fn reload(shared: Arc<Shared>, beanstalkd: Option<Arc<net::Tls<()>>>, peers: Option<Security>) {
    let report = |what, reloaded| match reloaded {
        Some(Ok(())) => tracing::info!("reloaded the {what} certificate"),
        Some(Err(cause)) => tracing::error!("kept the old {what} certificate: {cause:#}"),
        None => {}
    };
    tokio::task::spawn_blocking(move || {
        report("TLS", shared.tls.as_ref().map(Tls::reload));
        report("beanstalkd", beanstalkd.map(|tls| tls.reload()));
        report("peer", peers.and_then(|peers| peers.reload()));
    });
}
