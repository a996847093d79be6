//! A real node, with its store and its log, on a host of the simulated network.

use super::{START, address};
use crate::queue::cluster::{self, Config, NodeId, ReplicaConfig, Security};
use crate::queue::format::CLUSTER_VERSION;
use crate::queue::job::{ClientId, Timestamp};
use crate::queue::runtime::simulation::client::Service;
use crate::queue::runtime::{Handle, Request};
use crate::queue::store::{self, Directory, Fault, Options};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tempfile::TempDir;
use turmoil::Sim;

/// A machine, whose disk and clock outlast the node's process.
pub struct Host {
    pub name: String,
    pub clock: Arc<AtomicI64>,
    process: Rc<RefCell<Process>>,
    disk: TempDir,
}

#[derive(Default)]
struct Process {
    handle: Option<Handle>,
    directory: Weak<Directory>,
    clients: u64,
    is_wiped: bool,
    /// How many versions its binary is ahead of this one.
    upgrades: u32,
    /// Why it last stopped, if that was for a version that it cannot read.
    refusal: Option<String>,
}

impl Host {
    pub fn new(sim: &mut Sim, node: NodeId, founders: &[NodeId]) -> Self {
        let (clock, process) = (Arc::new(AtomicI64::new(START.0)), Rc::default());
        let host =
            Self { name: format!("node{node}"), clock, process, disk: TempDir::new().unwrap() };
        let peers: BTreeMap<_, _> = founders.iter().map(|&id| (id, address(id))).collect();
        let (clock, process, path) =
            (host.clock.clone(), host.process.clone(), host.disk.path().join("data"));
        sim.host(&*host.name, move || {
            let (clock, process, path) = (clock.clone(), process.clone(), path.clone());
            // With its founders, an empty node would see that it is not wanted, and stop.
            let peers = if process.borrow().is_wiped { BTreeMap::new() } else { peers.clone() };
            let timeout = Duration::from_secs(3);
            let config = Config {
                node,
                listen: "0.0.0.0:7500".into(),
                peers,
                timeout,
                security: Security::new(None).unwrap(),
            };
            let replica = ReplicaConfig {
                on_signal: Box::new(drop),
                clock: crate::queue::runtime::Clock::new(move || {
                    Timestamp(clock.load(Ordering::Relaxed))
                }),
                keep_completed: Duration::MAX,
                cache_bytes: 4000,
                version: CLUSTER_VERSION + process.borrow().upgrades,
                first_admin: None,
            };
            async move {
                let serve = async {
                    let options = Options { memory_bytes: 256 << 10, reserve_bytes: Some(0) };
                    let store = store::open(&path, START, options)?;
                    process.borrow_mut().directory = Arc::downgrade(&store.directory);
                    let threads = tokio::runtime::Handle::current();
                    let (handle, run) = cluster::start(&config, store, replica, threads).await?;
                    process.borrow_mut().handle = Some(handle);
                    run.await
                };
                match serve.await {
                    Err(cause) if matches!(cause.downcast_ref(), Some(Fault::TooNew(_))) => {
                        process.borrow_mut().refusal = Some(cause.to_string());
                    }
                    served => served?,
                }
                process.borrow_mut().handle = None;
                // A host whose program has ended can no longer be crashed, which closes its sockets.
                std::future::pending().await
            }
        });
        host
    }

    pub fn is_running(&self) -> bool {
        self.process.borrow().handle.is_some()
    }

    pub fn kill(&mut self, sim: &mut Sim) {
        sim.crash(&*self.name);
        let mut process = self.process.borrow_mut();
        (process.handle, process.clients) = (None, 0);
    }

    pub fn restart(&mut self, sim: &mut Sim) {
        self.kill(sim);
        self.await_threads();
        sim.bounce(&*self.name);
    }

    /// It takes effect at the next start.
    pub fn install_binary(&mut self, upgrades: u32) {
        self.process.borrow_mut().upgrades = upgrades;
    }

    /// The cluster's active version, as its clients see it.
    pub fn version(&self) -> Option<u32> {
        self.process.borrow().handle.as_ref().map(|it| it.version.load(Ordering::Relaxed))
    }

    pub fn refusal(&self) -> Option<String> {
        self.process.borrow().refusal.clone()
    }

    /// It comes back under its old id, and must not be counted.
    pub fn wipe(&mut self, sim: &mut Sim) {
        self.kill(sim);
        self.await_threads();
        self.process.borrow_mut().is_wiped = true;
        std::fs::remove_dir_all(self.disk.path().join("data")).unwrap();
        self.restart(sim);
    }

    /// The store's own threads run in real time, and keep its lock until they notice.
    fn await_threads(&self) {
        while self.process.borrow().directory.strong_count() > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        let lock = std::fs::File::open(self.disk.path().join("data/LOCK"));
        lock.into_iter().for_each(|file| file.lock().unwrap());
    }

    pub fn leads(&self, node: NodeId) -> bool {
        let handle = &self.process.borrow().handle;
        handle
            .iter()
            .any(|it| it.nodes.lock().iter().any(|it| it.id == node && it.role == "leader"))
    }
}

impl Service for Host {
    const HAS_VIEWS: bool = true;

    fn now(&self) -> Timestamp {
        Timestamp(self.clock.load(Ordering::Relaxed))
    }

    fn is_restored(&self) -> bool {
        self.process.borrow().handle.as_ref().is_some_and(Handle::is_restored)
    }

    fn next_client(&mut self) -> ClientId {
        self.process.borrow_mut().clients += 1;
        ClientId(self.process.borrow().clients)
    }

    fn post(&mut self, request: Request) {
        if let Some(handle) = &self.process.borrow().handle {
            handle.post(request);
        }
    }
}
