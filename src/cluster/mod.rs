//! Several nodes that look like one server. `docs/cluster.md` says how.

mod courier;
mod desk;
mod members;
mod node;
mod peers;
mod raft;
mod reign;
mod replica;
mod round;
#[cfg(test)]
mod simulation;
mod touch;
mod upkeep;

pub use members::{Amendment, Report};
pub use peers::{Call, Line, PeerFiles, Security};
pub use round::NodeId;

use crate::policy::Policy;
use crate::runtime::{self, Committer, Handle};
use crate::store::{self, Log, Opened};
use anyhow::{Context, Result, ensure};
use node::Node;
use raft::{Machine, Raft, RaftLog};
use replica::{Clock, Mail, Motion, Replica, Setup};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use touch::Touch;

pub struct Config {
    pub node: NodeId,
    pub listen: String,
    /// The founders. A node without them waits to be added.
    pub peers: BTreeMap<NodeId, String>,
    pub timeout: Duration,
    pub tls: Option<PeerFiles>,
}

pub struct Tuning {
    pub clock: Clock,
    pub keep_completed: Duration,
    pub cache_bytes: usize,
    pub disk_reserve_bytes: Option<u64>,
    pub first_admin: Option<Policy>,
}

/// The ends of a replica's channels.
struct Parts {
    handle: Handle,
    machine: Machine,
    touch: Arc<Touch>,
    motions: mpsc::UnboundedReceiver<(u64, Motion)>,
    mail: mpsc::UnboundedReceiver<Mail>,
}

impl Parts {
    fn new(
        node: NodeId,
        timeout: Duration,
        store: Opened,
        tuning: Tuning,
    ) -> store::Result<(Self, impl Future<Output = store::Result<()>> + Send)> {
        let Tuning { clock, keep_completed, cache_bytes, disk_reserve_bytes, first_admin } = tuning;
        let (handle, ends) = runtime::open_inbox(&store, true, disk_reserve_bytes)?;
        let Opened { writer, reader, directory, .. } = store;
        let (publisher, applied) = watch::channel(reader.snapshot().applied()?.unwrap_or_default());
        let ((orders, obeyed), (mover, motions), (poster, mail)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let touch = Arc::new(Touch::new(timeout));
        let setup = Setup {
            node,
            clock,
            reader,
            directory: directory.clone(),
            keep_completed,
            cache_bytes,
            first_admin,
            touch: touch.clone(),
            motions: mover,
            mail: poster,
            users: ends.users,
            applied: publisher,
        };
        let replica = async move {
            let replica = Replica::new(setup, Committer::new(writer), ends.is_restored).await?;
            replica.run(ends.requests, obeyed).await.map_err(|fault| directory.record_fault(fault))
        };
        Ok((Self { handle, machine: Machine { orders, applied }, touch, motions, mail }, replica))
    }
}

fn raft_config() -> Result<openraft::Config> {
    // A follower waits out the leader's lease, of the longest timeout, and then its own.
    let config = openraft::Config {
        heartbeat_interval: 150,
        election_timeout_min: 450,
        election_timeout_max: 900,
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(false),
        // `upkeep::purge` goes by bytes instead.
        snapshot_policy: openraft::SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        install_snapshot_timeout: 3_600_000,
        ..Default::default()
    };
    Ok(config.validate()?)
}

/// The future runs the node, until it is stopped or removed, or meets a fault. It belongs on the
/// event loop, and Raft runs on `threads`.
pub async fn start(
    config: &Config,
    store: Opened,
    tuning: Tuning,
    threads: &tokio::runtime::Handle,
) -> Result<(Handle, impl Future<Output = Result<()>> + Send + use<>)> {
    let (id, security) = (config.node, Security::new(config.tls.as_ref())?);
    ensure!(
        config.peers.is_empty() || config.peers.contains_key(&id),
        "--peers must list node {id} too"
    );
    let listener = threads.spawn(peers::TcpListener::bind(config.listen.clone())).await?;
    let listener =
        listener.with_context(|| format!("cannot listen for peers on {}", config.listen))?;
    security.check(listener.local_addr()?)?;
    let (directory, began_blank) = (store.directory.clone(), store.reader.snapshot().is_blank()?);
    let has_applied = store.reader.snapshot().applied::<raft::Applied>()?.is_some();
    let log = Log::open(&directory.log())?;
    let (owner, disk) = match log.note::<(NodeId, u64)>("NODE")? {
        Some(identity) => identity,
        None => {
            ensure!(
                !has_applied && log.span().is_none() && log.note::<raft::Vote>("VOTE")?.is_none(),
                "this node has lost its log; empty its directory, and add it under a new id"
            );
            let identity = (id, getrandom::u64().map_err(|cause| anyhow::anyhow!("{cause}"))?);
            log.set_note("NODE", &identity).map(|()| identity)?
        }
    };
    ensure!(owner == id, "the data directory belongs to node {owner}");
    let log = RaftLog::new(log)?;
    let (Parts { handle, machine, touch, motions, mail }, replica) =
        Parts::new(id, config.timeout, store, tuning)?;
    let mut replica = tokio::spawn(replica);
    let network = peers::Network::new(security);
    let raft = threads
        .spawn(Raft::new(id, raft_config()?.into(), network.clone(), log.clone(), machine.clone()))
        .await??;
    let (amending, proposing) = Default::default();
    let node = Arc::new(Node {
        id,
        disk,
        began_blank,
        raft,
        log,
        machine,
        touch,
        network,
        directory,
        amending,
        proposing,
    });
    tracing::info!("node {id} listens for peers on {}", listener.local_addr()?);
    threads.spawn(peers::serve(listener, node.clone()));
    threads.spawn(courier::propose(node.clone(), motions));
    threads.spawn(courier::deliver(node.clone(), mail));
    let (kept, peers, shown) = (node.clone(), config.peers.clone(), handle.nodes.clone());
    let upkeep = threads.spawn(async move {
        let member = async {
            kept.found(&peers).await?;
            upkeep::tidy(&kept).await
        };
        tokio::select! {
            failed = member => failed,
            failed = upkeep::watch_core(&kept) => failed,
            removed = upkeep::pulse(&kept, &shown) => removed,
        }
    });
    let stopper = handle.clone();
    let run = async move {
        tokio::select! {
            biased;
            stopped = &mut replica => stopped??,
            ended = upkeep => {
                ended??;
                tracing::info!("this node has been removed from its cluster");
                stopper.stop();
                return Ok(replica.await??);
            }
        }
        node.hand_over().await;
        Ok(())
    };
    Ok((handle, run))
}
