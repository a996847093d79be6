//! Drives the engine: its inbox, the clock, and group commit.

mod clock;
mod committer;
mod driver;
mod handle;
mod meters;
mod node_status;
mod request;
mod rounds;
mod router;
#[cfg(test)]
pub mod simulation;
mod space;
#[cfg(test)]
mod tests;

pub use clock::now;
pub use committer::Committer;
pub use handle::{Events, Handle, PendingReply, Sender};
pub use meters::{MAX_NAMED_QUEUES, Meters};
pub use node_status::NodeStatus;
pub use request::{Request, Signal};
pub use router::{Outbox, Router};
pub use space::{Admission, Space};

use crate::queue::engine::{Engine, Start};
use crate::queue::format::CLUSTER_VERSION;
use crate::queue::job::Epoch;
use crate::queue::policy::Policies;
use crate::queue::store::{Opened, Recovery, Result, Syncer};
use driver::Driver;
use futures::TryFutureExt;
use rounds::Rounds;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot, watch};

/// How long a commit that nobody asked to sync may go without one. The promise is 100 ms.
const LAZY_SYNC_PERIOD: Duration = Duration::from_millis(50);

/// The future runs the engine, until [`Handle::stop`] or a fault.
pub fn start(
    store: Opened,
    keep_completed: Duration,
    cache_bytes: usize,
) -> (Handle, impl Future<Output = Result<()>> + Send) {
    let (handle, Ends { requests, is_restored, users }) = open_inbox(&store, false);
    let Opened { writer, reader, recovery, directory, epoch, next_id, flow } = store;
    let (now, seed) = (now(), fastrand::u64(..));
    let start = Start { epoch, next_id, now, flow, seed, keep_completed, cache_bytes };
    let rounds = Rounds::new(Engine::new(reader.clone(), start), is_restored, users);
    let restorer = handle.inbox.clone();
    std::thread::spawn(move || restore(recovery, &restorer));
    let driver = Driver::new(rounds, Committer::new(writer), reader, handle.space.clone());
    (handle, driver.run(requests).map_err(move |fault| directory.record_fault(fault)))
}

/// What the task that owns the engine keeps of a [`Handle`]'s channels.
pub struct Ends {
    pub requests: mpsc::UnboundedReceiver<Request>,
    pub is_restored: watch::Sender<bool>,
    pub users: watch::Sender<Policies>,
}

/// Also starts the thread that syncs the store, which reports the store's faults to the inbox.
pub fn open_inbox(store: &Opened, is_clustered: bool) -> (Handle, Ends) {
    let (publisher, users) = watch::channel(store.flow.policies.clone());
    let (inbox, requests) = mpsc::unbounded_channel();
    let (restored, is_restored) = watch::channel(false);

    let (syncer, alarm) = (Arc::downgrade(&store.writer.syncer), inbox.clone());
    std::thread::spawn(move || {
        sync_lazily(&syncer).map_err(|fault| alarm.send(Request::Fail(fault)).is_ok())
    });

    let epoch = if is_clustered { Epoch::CLUSTER } else { store.epoch };
    let ends = Ends { requests, is_restored: restored, users: publisher };
    let space = Arc::new(Space::new(store.directory.clone(), is_clustered));
    let (nodes, version) = (Arc::default(), Arc::new(CLUSTER_VERSION.into()));
    (Handle { inbox, is_restored, users, epoch, space, nodes, version }, ends)
}

/// Runs for as long as the store has a writer.
fn sync_lazily(syncer: &Weak<Syncer>) -> Result<()> {
    loop {
        let started = Instant::now();
        let Some(synced) = syncer.upgrade().map(|syncer| syncer.catch_up()) else { return Ok(()) };
        synced?;
        std::thread::sleep(LAZY_SYNC_PERIOD.saturating_sub(started.elapsed()));
    }
}

/// Feeds the unfinished jobs to the engine, reading one part while it indexes the last.
fn restore(mut recovery: Recovery, inbox: &mpsc::UnboundedSender<Request>) {
    let mut indexed: Option<oneshot::Receiver<()>> = None;
    let last = loop {
        match recovery.next_jobs() {
            Ok(Some(jobs)) => {
                let (done, next) = oneshot::channel();
                let _ = inbox.send(Request::Restore(jobs, done));
                if indexed.replace(next).is_some_and(|last| last.blocking_recv().is_err()) {
                    return;
                }
            }
            Ok(None) => break Request::Restored,
            Err(fault) => break Request::Fail(fault),
        }
    };
    drop(recovery);
    let _ = inbox.send(last);
}
