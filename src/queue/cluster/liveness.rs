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
}

impl Health {
    pub fn may_vote(&self) -> bool {
        self.rollback.is_none_or(|rollback| rollback.owed.is_none())
    }
}

pub struct Liveness {
    pub timeout: Duration,
    is_leading: AtomicBool,
    is_loading: AtomicBool,
    majority: Mutex<Instant>,
    /// When the replica last began a turn, or this node began to lead.
    turn: Mutex<Instant>,
    /// When the leadership began, and each node's last heartbeat.
    heartbeats: Mutex<(Instant, BTreeMap<NodeId, Instant>)>,
    pub healths: Mutex<BTreeMap<NodeId, Health>>,
}

impl Liveness {
    pub fn new(timeout: Duration) -> Self {
        let heartbeats = (Instant::now(), BTreeMap::new()).into();
        let [majority, turn] = [Instant::now(); 2].map(Mutex::new);
        Self {
            timeout,
            is_leading: false.into(),
            is_loading: false.into(),
            majority,
            turn,
            heartbeats,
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
        self.heartbeats.lock().1.insert(node, Instant::now());
    }

    pub fn reset_heartbeats(&self) {
        *self.heartbeats.lock() = (Instant::now(), BTreeMap::new());
    }

    /// It waits longer than the node does, so that its workers have been cut off by then.
    pub fn has_lost(&self, node: NodeId) -> bool {
        let (began, heartbeats) = &*self.heartbeats.lock();
        heartbeats.get(&node).unwrap_or(began).elapsed() > self.timeout + self.timeout / 4
    }
}
