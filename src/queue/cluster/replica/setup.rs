//! What a replica is given, and the messages that it trades with the Raft threads.

use crate::queue::cluster::liveness::Liveness;
use crate::queue::cluster::raft::{Applied, Entry};
use crate::queue::cluster::round::{NodeId, Proposal, RequestBatch, Round};
use crate::queue::engine::{Engine, ReplicaRole, Start};
use crate::queue::format::CLUSTER_VERSION;
use crate::queue::job::{Epoch, JobId, Timestamp};
use crate::queue::policy::{Policies, Policy};
use crate::queue::runtime::{self, Signal, Space};
use crate::queue::store::{self, Chunks, Directory, Fault, Flow, Reader, Result, Staged};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;

/// What the Raft threads ask of it.
pub enum Instruction {
    Apply(Entry, oneshot::Sender<()>),
    RequestBatch(RequestBatch, oneshot::Sender<bool>),
    /// Gives all that has been applied, once that is in the store.
    Capture(oneshot::Sender<(Applied, Chunks)>),
    Install(Staged, oneshot::Sender<()>),
    /// Raft has refused what was proposed under this nonce.
    Refused(u64),
    /// The node has been removed, and will get no more of the log.
    Quit,
    /// Quits, and leaves the store as a single server's.
    Detach,
}

/// What it asks of them.
pub enum ToPropose {
    Claim(Proposal),
    Round(Round),
}

/// A batch, the node that it is for, and the leadership and nonce that it belongs to.
pub type Outgoing = (RequestBatch, NodeId, (u64, u64));

pub struct ReplicaConfig {
    pub clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// Is given every signal, whichever node it is for.
    pub on_signal: Box<dyn Fn(Signal) + Send + Sync>,
    pub keep_completed: Duration,
    pub cache_bytes: usize,
    /// The newest version of the formats that this node can read.
    pub version: u32,
    /// Is created by a leader that finds no users.
    pub first_admin: Option<Policy>,
}

impl ReplicaConfig {
    /// For a replica that only applies a log.
    pub(in crate::queue::cluster) fn idle() -> Self {
        Self {
            clock: Arc::new(runtime::now),
            on_signal: Box::new(drop),
            keep_completed: Duration::MAX,
            cache_bytes: 1 << 20,
            version: CLUSTER_VERSION,
            first_admin: None,
        }
    }
}

pub struct Setup {
    pub node: NodeId,
    pub config: ReplicaConfig,
    pub reader: Reader,
    /// Later than any that the store had as a single server.
    pub epoch: Epoch,
    pub directory: Arc<Directory>,
    pub space: Arc<Space>,
    /// Shows sessions the active version.
    pub version: Arc<AtomicU32>,
    pub liveness: Arc<Liveness>,
    pub proposals: mpsc::UnboundedSender<(u64, ToPropose)>,
    pub outgoing: mpsc::UnboundedSender<Outgoing>,
    pub users: watch::Sender<Policies>,
    /// As of the last entry that was not part of an unfinished round.
    pub applied: watch::Sender<Applied>,
}

impl Setup {
    pub(super) fn now(&self) -> Timestamp {
        (self.config.clock)()
    }

    /// Fails if this node cannot read what may be written from now on.
    pub(super) fn activate(&self, version: u32) -> Result<()> {
        if version > self.config.version {
            return Err(Fault::TooNew(format!(
                "this node's cluster has moved to version {version} of the formats, and this binary \
                 reads only up to version {}; upgrade it",
                self.config.version
            )));
        }
        self.version.store(version, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn engine(&self, flow: Flow, next_id: JobId) -> Engine<Reader> {
        let ReplicaConfig { keep_completed, cache_bytes, .. } = self.config;
        let (epoch, now, seed) = (Epoch::CLUSTER, self.now(), fastrand::u64(..));
        let start = Start { epoch, next_id, now, flow, seed, keep_completed, cache_bytes };
        Engine::new(self.reader.clone(), start).with_role(ReplicaRole::Follower)
    }
}

/// An engine that holds what the store does, and nothing more.
pub async fn load(setup: &Setup) -> Result<Engine<Reader>> {
    let (flow, next_id, mut recovery) = store::contents(&setup.reader, &setup.directory)?;
    setup.users.send_replace(flow.policies.clone());
    let (mut engine, clock) = (setup.engine(flow, next_id), setup.config.clock.clone());
    let restore = move || {
        while let Some(jobs) = recovery.next_jobs()? {
            engine.restore(clock(), jobs);
        }
        engine.finish_restoring(clock()).map(|()| engine)
    };
    spawn_blocking(restore).await.map_err(|cause| Fault::Store(cause.to_string()))?
}
