//! A running queue: what all its clients share, and what a monitor may ask of it.

mod start;
mod users;

pub use start::Config;
pub(super) use users::{save_user, user};

use super::client::{Budget, Buffers, EditLocks, Registry};
use super::engine::{Command, QueueCounts, Reply};
use super::job::{Histogram, Timestamp};
use super::policy::{Database, Policies};
use super::runtime::{Handle, Meters, NodeStatus, Sender, Signal};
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
    pub(super) started_at: Timestamp,
    /// A read-only server has none.
    store: Option<Reader>,
    directory: Arc<Directory>,
}

/// One database's counts for each queue that has jobs, and its policies as of the same commit.
pub struct Backlog {
    pub database: Arc<str>,
    pub queues: Vec<QueueCounts>,
    pub policies: Policies,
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

    /// As this server last heard of them. Only the users and the databases in it are up to date.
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
        let signal = Signal { client_number, secret: Some(secret), ends_it: false };
        self.clients.send(signal, &self.engine);
    }

    /// Whether it only serves queries, and changes nothing on disk.
    pub fn is_read_only(&self) -> bool {
        self.store.is_none()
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
        self.engine.await_commit().await
    }

    /// Leaves out a database that is dropped meanwhile, and all if the server stops.
    pub async fn backlogs(&self) -> Vec<Backlog> {
        let users = self.users();
        let backlogs = users.databases().map(|database| self.backlog(database));
        futures::future::join_all(backlogs).await.into_iter().flatten().collect()
    }

    async fn backlog(&self, Database { id, name }: Database) -> Result<Backlog> {
        let sender = Sender::of_server(&self.engine, id);
        let (view, oldest) =
            tokio::try_join!(self.engine.view(id), sender.ask_patiently(Command::OldestReady))?;
        let Reply::OldestReady(oldest) = oldest else { return Err(Error::UNEXPECTED_REPLY) };
        let mut queues: Vec<_> = view.counts(&None).into_values().collect();
        for counts in &mut queues {
            counts.oldest_ready_at = oldest.get(&counts.queue).copied();
        }
        Ok(Backlog { database: name, queues, policies: view.index_state.policies.clone() })
    }

    pub async fn meters(&self) -> Result<Meters> {
        self.engine.meters().await
    }

    pub fn storage(&self) -> store::Result<Storage> {
        let (commit_times, sync_times) =
            self.store.as_ref().map(Reader::timings).unwrap_or_default();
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
        // A read-only server keeps its temporary files elsewhere.
        self.is_read_only() || self.directory.disk.admit_scratch(bytes)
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
