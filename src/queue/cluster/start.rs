//! Puts a node together: its log, its replica, Raft, and the tasks that run beside them.

use super::detach::DETACHING;
use super::liveness::Liveness;
use super::peers::{self, Security, TcpListener};
use super::raft::{self, IDENTITY, Identity, Machine, Raft, RaftLog, VOTE};
use super::replica::{Instruction, Outgoing, Replica, ReplicaConfig, Setup, ToPropose};
use super::rollback::RollbackGuard;
use super::{Node, NodeId, maintenance, transport};
use crate::queue::runtime::{self, Committer, Handle};
use crate::queue::store::{self, Log, Opened};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

/// Which node this is, and how it meets the others.
pub struct Config {
    pub node: NodeId,
    /// The address at which other nodes call it.
    pub listen: String,
    /// The founders. A node without them waits to be added.
    pub peers: BTreeMap<NodeId, String>,
    /// How long it may be out of touch before its node session ends.
    pub timeout: Duration,
    pub security: Security,
}

/// The ends of a replica's channels.
pub struct Parts {
    handle: Handle,
    pub machine: Machine,
    liveness: Arc<Liveness>,
    proposals: mpsc::UnboundedReceiver<(u64, ToPropose)>,
    outgoing: mpsc::UnboundedReceiver<Outgoing>,
}

impl Parts {
    /// Also gives the future that runs the replica.
    pub fn new(
        node: NodeId,
        timeout: Duration,
        store: Opened,
        config: ReplicaConfig,
    ) -> store::Result<(Self, impl Future<Output = store::Result<impl Send>> + Send)> {
        let (handle, ends) = runtime::open_inbox(&store, true);
        let Opened { writer, reader, directory, epoch, .. } = store;
        let (publisher, applied) = watch::channel(reader.snapshot().applied()?.unwrap_or_default());
        let (instructions, received) = mpsc::unbounded_channel();
        let (proposer, proposals) = mpsc::unbounded_channel();
        let (sender, outgoing) = mpsc::unbounded_channel();
        let liveness = Arc::new(Liveness::new(timeout));
        let machine = Machine { instructions, applied, store: reader.clone() };
        let setup = Setup {
            node,
            config,
            reader,
            space: handle.space.clone(),
            version: handle.version.clone(),
            epoch,
            directory: directory.clone(),
            liveness: liveness.clone(),
            proposals: proposer,
            outgoing: sender,
            users: ends.users,
            applied: publisher,
        };
        let replica = async move {
            let replica = Replica::new(setup, Committer::new(writer), ends.is_restored).await?;
            replica
                .run(ends.requests, received)
                .await
                .map_err(|fault| directory.record_fault(fault))
        };
        Ok((Self { handle, machine, liveness, proposals, outgoing }, replica))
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
        // `maintenance` allows it, once the node has asked the others whether it has rolled back.
        enable_elect: false,
        // One that has is sent what it lacks again. `rollback` keeps it from voting meanwhile.
        allow_log_reversion: Some(true),
        // `retention` goes by bytes instead.
        snapshot_policy: openraft::SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        install_snapshot_timeout: 3_600_000,
        ..Default::default()
    };
    Ok(config.validate()?)
}

/// Gives the directory's number, which it draws the first time.
fn claim_disk(log: &Log, id: NodeId, store: &Opened) -> Result<u64> {
    ensure!(
        log.note::<Identity>(DETACHING)?.is_none(),
        "`jobwire cluster detach` was cut short here, so this can be no node; run it again"
    );
    if let Some(Identity { node, disk }) = log.note(IDENTITY)? {
        ensure!(node == id, "the data directory belongs to node {node}");
        return Ok(disk);
    }
    let has_applied = store.reader.snapshot().applied::<raft::Applied>()?.is_some();
    ensure!(
        !has_applied
            && log.span().is_none_or(|(first, next)| first == next)
            && log.note::<raft::Vote>(VOTE)?.is_none(),
        "this node has lost its log; empty its directory, and add it under a new id"
    );
    let disk = getrandom::u64().map_err(|cause| anyhow::anyhow!("{cause}"))?;
    log.set_note(IDENTITY, &Identity { node: id, disk })?;
    Ok(disk)
}

/// The listener belongs to `threads`, so that a busy event loop holds up no caller.
async fn listen(config: &Config, threads: &tokio::runtime::Handle) -> Result<TcpListener> {
    let listener = threads.spawn(TcpListener::bind(config.listen.clone())).await?;
    let listener =
        listener.with_context(|| format!("cannot listen for peers on {}", config.listen))?;
    config.security.check(listener.local_addr()?)?;
    tracing::info!("node {} listens for peers on {}", config.node, listener.local_addr()?);
    Ok(listener)
}

/// The future runs the node, until it is stopped or removed, or meets a fault. It belongs on the
/// event loop, and Raft runs on `threads`.
pub async fn start(
    config: &Config,
    mut store: Opened,
    replica_config: ReplicaConfig,
    threads: tokio::runtime::Handle,
) -> Result<(Handle, impl Future<Output = Result<()>> + Send + use<>)> {
    let id = config.node;
    let founders = config.peers.clone();
    ensure!(founders.is_empty() || founders.contains_key(&id), "--peers must list node {id} too");
    let security = config.security.clone();
    let listener = listen(config, &threads).await?;

    let directory = store.directory.clone();
    let began_blank = store.reader.snapshot().is_blank()?;
    let log = store.writer.become_node()?;
    let disk = claim_disk(&log, id, &store)?;
    let (rollback_guard, acknowledged) = RollbackGuard::load(&log)?;
    let log = RaftLog::new(log, store.reader.clone(), directory.clone())?;
    let version = replica_config.version;
    let (Parts { handle, machine, liveness, proposals, outgoing }, replica) =
        Parts::new(id, config.timeout, store, replica_config)?;
    let space = handle.space.clone();
    let shown = handle.nodes.clone();

    let run = async move {
        let mut replica = tokio::spawn(replica);
        let network = peers::Network::new(security, acknowledged);
        // It waits for the replica to read its jobs, while clients are told to try another node.
        let raft =
            Raft::new(id, raft_config()?.into(), network.clone(), log.clone(), machine.clone());
        let raft = tokio::select! {
            biased;
            stopped = &mut replica => return Ok(stopped?.map(drop)?),
            raft = threads.spawn(raft) => raft??,
        };
        let node = Arc::new(Node {
            id,
            disk,
            version,
            rollback_guard,
            began_blank,
            raft,
            log,
            machine,
            liveness,
            network,
            directory,
            space,
            changing_members: Default::default(),
            proposing: Default::default(),
            is_mistaken: Default::default(),
            is_refusing: Default::default(),
            pace: Default::default(),
            fell_behind: Default::default(),
            last_warning: Default::default(),
        });
        threads.spawn(peers::serve(listener, node.clone()));
        threads.spawn(transport::propose(node.clone(), proposals));
        threads.spawn(transport::deliver(node.clone(), outgoing));
        let kept = node.clone();
        let maintenance =
            threads.spawn(async move { maintenance::run(&kept, &founders, &shown).await });
        await_end(&node, replica, maintenance).await
    };
    Ok((handle, run))
}

/// Waits until the replica stops or the node is removed, and then winds up the other half.
async fn await_end<T>(
    node: &Node,
    mut replica: JoinHandle<store::Result<T>>,
    maintenance: JoinHandle<Result<()>>,
) -> Result<()> {
    tokio::select! {
        biased;
        stopped = &mut replica => {
            // It is kept until the hand-over is done. `Replica::run` says why.
            let _remains = stopped??;
            node.hand_over().await;
            node.save_acknowledgements(&mut Default::default())?;
        }
        ended = maintenance => {
            ended??;
            tracing::info!("this node has been removed from its cluster");
            let _ = node.machine.instructions.send(Instruction::Quit);
            replica.await??;
        }
    }
    Ok(())
}
