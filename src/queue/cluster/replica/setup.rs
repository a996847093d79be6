//! What a replica is given, and the messages that it trades with the Raft threads.

use crate::queue::cluster::liveness::Liveness;
use crate::queue::cluster::raft::{Applied, Entry};
use crate::queue::cluster::round::{NodeId, Proposal, RequestBatch, Round};
use crate::queue::engine::{Engine, ReplicaRole, Start};
use crate::queue::format::CLUSTER_VERSION;
use crate::queue::job::{Epoch, JobId, Timestamp};
use crate::queue::policy::{Policies, Policy};
use crate::queue::runtime::{Clock, Signal, Space};
use crate::queue::store::{self, Chunks, Directory, Fault, Reader, Residents, Result, Staged};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;

/// What the Raft threads ask of the replica.
pub enum Instruction {
    /// The next committed entry of the log.
    Apply(Entry, oneshot::Sender<()>),
    /// Another node's requests. The answer is false unless this node has their leadership.
    RequestBatch(RequestBatch, oneshot::Sender<bool>),
    /// Gives all that has been applied, once that is in the store.
    Capture(oneshot::Sender<(Applied, Chunks)>),
    /// Puts a copy of the leader's store in place of this node's.
    Install(Staged, oneshot::Sender<()>),
    /// Raft has refused what was proposed under this nonce.
    Refused(u64),
    /// The node has been removed, and will get no more of the log.
    Quit,
    /// Quits, and leaves the store as a single server's.
    Detach,
}

/// What the replica asks them to put in the log.
pub enum ToPropose {
    Claim(Proposal),
    Round(Round),
}

/// A batch on its way to a leader that is another node.
pub struct Outgoing {
    pub batch: RequestBatch,
    pub leader: NodeId,
    pub generation: Generation,
}

/// What a batch was made for. A batch of a later generation makes all earlier ones void.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Generation {
    pub leadership: u64,
    /// The forwarder's, which is new for each node session.
    pub nonce: u64,
}

/// What the owner of a node chooses for its replica.
pub struct ReplicaConfig {
    pub clock: Clock,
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
            clock: Clock::default(),
            on_signal: Box::new(drop),
            keep_completed: Duration::MAX,
            cache_bytes: 1 << 20,
            version: CLUSTER_VERSION,
            first_admin: None,
        }
    }
}

/// The parts of a replica that outlast a reload of its engine.
pub struct Setup {
    pub node: NodeId,
    pub config: ReplicaConfig,
    pub reader: Reader,
    /// Later than any that the store had as a single server.
    pub epoch: Epoch,
    pub directory: Arc<Directory>,
    pub space: Arc<Space>,
    /// Shows clients the active version.
    pub version: Arc<AtomicU32>,
    pub liveness: Arc<Liveness>,
    /// Each goes with the nonce of the claim that it is made under.
    pub proposals: mpsc::UnboundedSender<(u64, ToPropose)>,
    pub outgoing: mpsc::UnboundedSender<Outgoing>,
    pub users: watch::Sender<Policies>,
    /// As of the last entry that was not part of an unfinished round.
    pub applied: watch::Sender<Applied>,
}

impl Setup {
    pub(super) fn now(&self) -> Timestamp {
        self.config.clock.now()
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

    /// A follower's engine that has no jobs yet.
    pub(super) fn engine(&self, residents: Residents, next_id: JobId) -> Engine<Reader> {
        let ReplicaConfig { keep_completed, cache_bytes, .. } = self.config;
        let start = Start {
            epoch: Epoch::CLUSTER,
            next_id,
            now: self.now(),
            residents,
            seed: fastrand::u64(..),
            keep_completed,
            cache_bytes,
        };
        Engine::new(self.reader.clone(), start).with_role(ReplicaRole::Follower)
    }
}

/// An engine that holds what the store does, and nothing more.
pub async fn load(setup: &Setup) -> Result<Engine<Reader>> {
    let (residents, next_id, mut recovery) =
        store::contents(&setup.reader.snapshot(), &setup.directory)?;
    setup.users.send_replace(residents.default.policies.clone());
    let mut engine = setup.engine(residents, next_id);
    let clock = setup.config.clock.clone();
    let restore = move || -> Result<Engine<Reader>> {
        while let Some((database, jobs)) = recovery.next_jobs()? {
            engine.restore(clock.now(), database, jobs);
        }
        engine.finish_restoring(clock.now())?;
        Ok(engine)
    };
    spawn_blocking(restore).await.map_err(|cause| Fault::Store(cause.to_string()))?
}
