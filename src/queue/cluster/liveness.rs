//! Who has been heard from lately. The Raft threads keep it up, however busy the event loop is.

use super::rollback::Rollback;
use super::round::NodeId;
use crate::queue::store::Headroom;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::time::Instant;

/// The largest transaction takes several seconds.
const MAX_TURN: Duration = Duration::from_secs(30);
/// A node that has said nothing for this long is not waited for.
const FRESH: Duration = Duration::from_millis(500);

/// What a node tells the leader of itself.
#[derive(Clone, Copy)]
pub struct Health {
    /// The newest version of the formats that it can read.
    pub version: u32,
    pub headroom: Headroom,
    pub is_loading: bool,
    pub rollback: Option<Rollback>,
    /// Whether it had no room for the last entries, or the last copy, that it was sent.
    pub is_refusing: bool,
    /// See `pace`.
    pub is_behind: bool,
}

impl Health {
    pub fn may_vote(&self) -> bool {
        self.rollback.is_none_or(|rollback| rollback.owed.is_none())
    }
}

/// The flags and times by which a node judges itself and the others. Both of its halves share it.
pub struct Liveness {
    /// How long a node may be out of touch before it ends its clients.
    pub timeout: Duration,
    /// Whether Raft has this node as its leader, which comes before its leadership begins.
    is_leading: AtomicBool,
    is_loading: AtomicBool,
    /// When it last knew of a leader that a majority follows.
    majority: Mutex<Instant>,
    /// When the replica last began a turn, or this node began to lead.
    turn: Mutex<Instant>,
    heartbeats: Mutex<Heartbeats>,
    /// What each node said in its last heartbeat to this one.
    pub healths: Mutex<BTreeMap<NodeId, Health>>,
}

/// When a leader last heard from each node.
struct Heartbeats {
    /// When the leadership began, which counts for a node that has sent none since.
    began: Instant,
    last: BTreeMap<NodeId, Instant>,
}

impl Heartbeats {
    fn new() -> Self {
        Self { began: Instant::now(), last: BTreeMap::new() }
    }
}

impl Liveness {
    pub fn new(timeout: Duration) -> Self {
        let now = Instant::now();
        Self {
            timeout,
            is_leading: false.into(),
            is_loading: false.into(),
            majority: Mutex::new(now),
            turn: Mutex::new(now),
            heartbeats: Mutex::new(Heartbeats::new()),
            healths: Mutex::default(),
        }
    }

    pub fn is_leading(&self) -> bool {
        self.is_leading.load(Ordering::Relaxed)
    }

    pub fn set_leading(&self, is_leading: bool) {
        if self.is_leading.swap(is_leading, Ordering::Relaxed) != is_leading {
            self.note_turn();
            self.healths.lock().clear();
        }
    }

    pub fn note_turn(&self) {
        *self.turn.lock() = Instant::now();
    }

    /// Whether the replica is reading its jobs from disk again.
    pub fn is_loading(&self) -> bool {
        self.is_loading.load(Ordering::Relaxed)
    }

    pub fn set_loading(&self, is_loading: bool) {
        self.is_loading.store(is_loading, Ordering::Relaxed);
    }

    /// Whether the replica has gone too long without a turn, as it would on a hung disk.
    pub fn is_stuck(&self) -> bool {
        self.turn.lock().elapsed() > MAX_TURN
    }

    /// A leader that a majority follows has answered.
    pub fn note_majority(&self) {
        *self.majority.lock() = Instant::now();
    }

    pub fn has_majority(&self) -> bool {
        self.majority.lock().elapsed() < self.timeout
    }

    pub fn note_heartbeat(&self, node: NodeId) {
        self.heartbeats.lock().last.insert(node, Instant::now());
    }

    pub fn reset_heartbeats(&self) {
        *self.heartbeats.lock() = Heartbeats::new();
    }

    /// Whether the node has lately said that it is behind.
    pub fn is_behind(&self, node: NodeId) -> bool {
        let has_said = self.healths.lock().get(&node).is_some_and(|health| health.is_behind);
        has_said && self.heartbeats.lock().last.get(&node).is_some_and(|at| at.elapsed() < FRESH)
    }

    /// Whether the leader should end the node's session. It waits longer than the node does, so
    /// that the node's workers have been cut off by then.
    pub fn has_lost(&self, node: NodeId) -> bool {
        let Heartbeats { began, last } = &*self.heartbeats.lock();
        last.get(&node).unwrap_or(began).elapsed() > self.timeout + self.timeout / 4
    }
}
