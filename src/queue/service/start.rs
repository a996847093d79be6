//! Opens a data directory, and starts the engine on it.

use super::{Queue, save_user, user, users};
use crate::queue::client::{Budget, Buffers, EditLocks, Registry};
use crate::queue::format::CLUSTER_VERSION;
use crate::queue::policy::{Kind, Policies, Policy};
use crate::queue::runtime::Handle;
use crate::queue::store::{self, Directory, Opened, Options, Provenance, Reader, Residents};
use crate::queue::{cluster, runtime, upgrade};
use anyhow::{Context, Result, bail, ensure};
use futures::TryFutureExt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinHandle;

/// Where a queue is stored, and its limits.
pub struct Config {
    pub data_dir: PathBuf,
    pub cluster: Option<cluster::Config>,
    /// Whether to serve only queries, and change nothing. A node of a cluster cannot.
    pub is_read_only: bool,
    pub keep_completed: Duration,
    pub write_memory_bytes: usize,
    pub buffer_memory_bytes: usize,
    pub store_memory_bytes: usize,
    pub job_cache_bytes: usize,
    pub disk_reserve_bytes: Option<u64>,
    /// A name and a password, used only if there are no users.
    pub first_admin: Option<(String, String)>,
}

/// An engine that is running, and what it runs on.
struct Started {
    engine: Handle,
    task: JoinHandle<Result<()>>,
    store: Option<Reader>,
    directory: Arc<Directory>,
}

impl Queue {
    /// The task runs the engine on the caller's event loop, until [`Self::stop`] or a fault.
    ///
    /// `exposed_at` is where clients come from who must not be let in without a password. A node of
    /// a cluster needs `raft_threads`.
    pub async fn start(
        config: &Config,
        max_clients: usize,
        exposed_at: Option<SocketAddr>,
        raft_threads: Option<tokio::runtime::Handle>,
    ) -> Result<(Arc<Self>, JoinHandle<Result<()>>)> {
        let node = config.cluster.as_ref().map(|cluster| cluster.node);
        let clients = Arc::new(Registry::new(max_clients, node));
        let Started { engine, task, store, directory } = if config.is_read_only {
            start_read_only(config, exposed_at)?
        } else {
            start_writable(config, exposed_at, &clients, raft_threads).await?
        };
        tokio::spawn(users::follow_changes(engine.users.clone(), clients.clone()));
        let queue = Self {
            engine,
            clients,
            write_budget: Arc::new(Budget::new(config.write_memory_bytes)),
            buffers: Buffers::new(config.buffer_memory_bytes),
            edit_locks: EditLocks::default(),
            may_trust: exposed_at.is_none(),
            started_at: runtime::now(),
            store,
            directory,
        };
        Ok((Arc::new(queue), task))
    }
}

async fn start_writable(
    config: &Config,
    exposed_at: Option<SocketAddr>,
    clients: &Arc<Registry>,
    raft_threads: Option<tokio::runtime::Handle>,
) -> Result<Started> {
    let (opened, first_admin) = open(config, exposed_at)?;
    let (store, directory) = (Some(opened.reader.clone()), opened.directory.clone());
    let Config { keep_completed, job_cache_bytes: cache_bytes, .. } = *config;
    let (engine, task) = match &config.cluster {
        None => {
            let has_unapplied_commit = opened.residents.has_unapplied_commit();
            let (engine, driver) = runtime::start(opened, keep_completed, cache_bytes);
            let task = tokio::spawn(driver.err_into());
            if has_unapplied_commit {
                // An insert could take a unique key of it. The task reports any fault.
                tracing::info!("applying the rest of a large transaction");
                let _ = engine.restored().await;
            }
            (engine, task)
        }
        Some(cluster) => {
            let signalled = clients.clone();
            let replica = cluster::ReplicaConfig {
                clock: runtime::Clock::default(),
                on_signal: Box::new(move |signal| signalled.obey(signal)),
                keep_completed,
                cache_bytes,
                version: CLUSTER_VERSION,
                first_admin,
            };
            let threads = raft_threads.context("a node needs threads for Raft")?;
            let (engine, driver) = cluster::start(cluster, opened, replica, threads).await?;
            (engine, tokio::spawn(driver))
        }
    };
    Ok(Started { engine, task, store, directory })
}

/// A first admin lasts only as long as the process.
fn start_read_only(config: &Config, exposed_at: Option<SocketAddr>) -> Result<Started> {
    ensure!(config.cluster.is_none(), "a node of a cluster cannot be --read-only");
    let inspection = upgrade::inspect(&config.data_dir)?;
    let path = config.data_dir.display();
    match inspection.provenance {
        Provenance::SingleServer => {}
        Provenance::Node => bail!(
            "{path} belongs to a node of a cluster; restore a backup, or `jobwire cluster detach` a copy of it"
        ),
        Provenance::EarlierFormat => bail!(
            "{path} is of an earlier format; save it with `jobwire check --salvage FILE`, and restore that"
        ),
    }
    let directory = inspection.directory.clone();
    let mut contents = store::contents(&inspection.snapshot()?, &directory)?;
    ensure!(
        !contents.0.has_unapplied_commit(),
        "{path} was stopped while it applied a large transaction; serve it once without --read-only"
    );
    let users = &mut contents.0.default.policies;
    if let Some(admin) = first_admin(config, users)? {
        users.set(admin.key(), Some(admin));
    }
    require_users(users, exposed_at)?;
    let (engine, driver) = runtime::start_read_only(inspection, contents, config.job_cache_bytes)?;
    Ok(Started { engine, task: tokio::spawn(driver.err_into()), store: None, directory })
}

/// The one to create, if any.
fn first_admin(config: &Config, users: &Policies) -> Result<Option<Policy>> {
    let Some((name, password)) = &config.first_admin else { return Ok(None) };
    if users.has_users() {
        tracing::info!("there are users already, so the first admin's password is not used");
        return Ok(None);
    }
    user(users, name, password, true).map(Some)
}

fn require_users(users: &Policies, exposed_at: Option<SocketAddr>) -> Result<()> {
    match exposed_at {
        Some(address) if !users.has_users() => bail!(
            "there are no users, so anyone who can reach {address} could read and change every job; \
             set JOBWIRE_PASSWORD to create an admin, or pass --trust-network"
        ),
        _ => Ok(()),
    }
}

/// A node's first admin has to go through the cluster's log, so it is given back and not saved.
fn open(config: &Config, exposed_at: Option<SocketAddr>) -> Result<(Opened, Option<Policy>)> {
    let options = Options {
        memory_bytes: config.store_memory_bytes,
        reserve_bytes: config.disk_reserve_bytes,
    };
    upgrade::directory(&config.data_dir)?;
    let mut store = store::open(&config.data_dir, runtime::now(), options)?;
    match prepare(&mut store, config, exposed_at) {
        Ok(first_admin) => Ok((store, first_admin)),
        Err(cause) => store.writer.close().map_err(Into::into).and(Err(cause)),
    }
}

fn prepare(
    store: &mut Opened,
    config: &Config,
    exposed_at: Option<SocketAddr>,
) -> Result<Option<Policy>> {
    ensure!(
        config.cluster.is_some() || !store.writer.is_node(),
        "{} belongs to a node of a cluster; give its --node-id and --peer-listen, or see `jobwire cluster detach`",
        config.data_dir.display()
    );
    let mut first_admin = first_admin(config, &store.residents.default.policies)?;
    if let Some(admin) = first_admin.take_if(|_| config.cluster.is_none()) {
        let name = admin.key().name;
        save_user(store, admin, None)?;
        tracing::info!("created the admin {name:?}");
    }
    let Residents { default, others } = &store.residents;
    // A node may have its users only in its log so far. It trusts no client for want of them.
    if !store.writer.is_node() && first_admin.is_none() {
        require_users(&default.policies, exposed_at)?;
    }
    let residents = others.iter().map(|(_, resident)| resident).chain([default]);
    for policy in residents.flat_map(|resident| resident.policies.of_kind(Kind::Cron)) {
        let Policy::Cron(cron) = policy else { continue };
        if let Err(cause) = cron.schedule.next_after(runtime::now()) {
            tracing::error!("the cron {:?} will not run: {cause}", cron.name);
        }
    }
    Ok(first_admin)
}
