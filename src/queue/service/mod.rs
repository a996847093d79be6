//! A running queue: what all its clients share, and what a monitor may ask of it.

mod start;
mod users;

pub use start::Config;
pub(super) use users::{save_user, user};

use super::client::{Budget, Buffers, EditLocks, Registry};
use super::engine::{Command, QueueCounts, Reply};
use super::job::{ClientId, Histogram};
use super::policy::Policies;
use super::runtime::{Handle, Meters, NodeStatus, Sender};
use super::store::{self, Directory, Reader};
use super::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// One server's queue, or one node's part in a cluster's. [`Queue::connect`] gives a client.
pub struct Queue {
    pub(super) engine: Handle,
    pub(super) clients: Arc<Registry>,
    pub(super) write_budget: Arc<Budget>,
    pub(super) buffers: Arc<Buffers>,
    pub(super) edit_locks: EditLocks,
    /// Whether everyone is let in while there are no users.
    pub(super) may_trust: bool,
    store: Reader,
    directory: Arc<Directory>,
}

/// The sizes and speed of this server's own storage.
pub struct Storage {
    pub store_bytes: u64,
    pub disk_bytes: u64,
    pub free_bytes: u64,
    pub commit_times: Histogram,
    pub sync_times: Histogram,
}

impl Queue {
    /// Commits what has been asked so far, and turns the rest away.
    pub fn stop(&self) {
        self.engine.stop();
    }

    /// As this server last heard of them. Only the users in it are up to date.
    pub fn users(&self) -> Policies {
        self.engine.users.borrow().clone()
    }

    /// For a login. In a cluster it waits until this node knows of every change to them.
    pub async fn latest_users(&self) -> Result<Policies> {
        self.engine.await_users().await?;
        Ok(self.users())
    }

    /// Cancels what a client is doing, on whichever node it is, if the secret is its own.
    pub fn cancel(&self, client_number: i32, secret: i32) {
        self.clients.cancel(client_number, secret, &self.engine);
    }

    /// Fails if this node is not serving.
    pub fn check_open(&self) -> Result<()> {
        self.engine.check_open()
    }

    /// Whether a starting server has read its jobs from disk. Until then it can only enqueue.
    pub fn is_restored(&self) -> bool {
        self.engine.is_restored()
    }

    /// Returns once a commit has finished.
    pub async fn ping(&self) -> Result<()> {
        self.engine.view().await.map(drop)
    }

    /// The counts of each queue that has jobs, and the policies as of the same commit.
    pub async fn backlog(&self) -> Result<(Vec<QueueCounts>, Policies)> {
        let sender = Sender { id: ClientId::SERVER, engine: self.engine.clone() };
        let (view, oldest) =
            tokio::try_join!(self.engine.view(), sender.ask(Command::OldestReady))?;
        let Reply::OldestReady(oldest) = oldest else { return Err(Error::UNEXPECTED_REPLY) };
        let mut queues: Vec<_> = view.counts(&None).into_values().collect();
        for counts in &mut queues {
            counts.oldest_ready_at = oldest.get(&counts.queue).copied();
        }
        Ok((queues, view.index_state.policies.clone()))
    }

    pub async fn meters(&self) -> Result<Meters> {
        self.engine.meters().await
    }

    pub fn storage(&self) -> store::Result<Storage> {
        let (commit_times, sync_times) = self.store.timings();
        Ok(Storage {
            store_bytes: self.directory.size_bytes(),
            disk_bytes: self.directory.disk.size_bytes,
            free_bytes: self.directory.disk.free_bytes()?,
            commit_times,
            sync_times,
        })
    }

    /// What is free on the disk beyond the store's reserve.
    pub fn spare_bytes(&self) -> u64 {
        self.engine.space.spare_bytes()
    }

    /// Counts a write to a temporary file on the store's disk. `false` if it would enter the reserve.
    pub fn admit_scratch(&self, bytes: u64) -> bool {
        self.directory.disk.admit_scratch(bytes)
    }

    pub fn client_count(&self) -> usize {
        self.clients.count()
    }

    pub fn max_clients(&self) -> usize {
        self.clients.limit
    }

    /// The nodes, and the active version of the formats. `None` for a single server.
    pub fn cluster(&self) -> Option<(Vec<NodeStatus>, u32)> {
        let Handle { nodes, version, .. } = &self.engine;
        self.engine.is_clustered().then(|| (nodes.lock().clone(), version.load(Ordering::Relaxed)))
    }
}
