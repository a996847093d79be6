//! Drives the engine, which has no clock, thread or disk of its own.
//!
//! One task owns the engine. All else reaches it through a [`Handle`], by putting a [`Request`] in
//! its *inbox*. A *turn* of that task gives the engine the time, and the requests that have arrived.
//!
//! A *round* is one group commit: the writes of one or more turns, as one batch, with the replies
//! and events that wait for it. One round commits while the next gathers, and no client hears of a
//! round before it is committed. `rounds` holds that rule, `driver` gives it a clock and a disk, and
//! `committer` chooses the thread that commits.
//!
//! A cluster's node has its own loop in place of `driver` and `rounds`, and shares the rest.

mod clock;
mod committer;
mod driver;
mod handle;
mod meters;
mod node_status;
mod patience;
mod read_only;
mod request;
mod rounds;
mod router;
#[cfg(test)]
pub mod simulation;
mod space;
#[cfg(test)]
mod tests;

pub use clock::{Clock, now};
pub use committer::Committer;
pub use handle::{Events, Handle, PendingReply, Sender};
pub use meters::{MAX_LABELS, Meters, Totals};
pub use node_status::NodeStatus;
pub use patience::Patience;
pub use read_only::start_read_only;
pub use request::{Request, Signal};
pub use router::{Answers, Router};
pub use space::{Admission, Demand, Space};

use crate::queue::engine::{Engine, Start};
use crate::queue::format::CLUSTER_VERSION;
use crate::queue::job::Epoch;
use crate::queue::policy::Policies;
use crate::queue::store::{Directory, Opened, Recovery, Result, Syncer};
use driver::Driver;
pub(super) use driver::{LAG_POLL_PERIOD, MAX_REQUESTS_PER_TURN};
use futures::TryFutureExt;
use rounds::Rounds;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot, watch};

/// How long a commit that nobody asked to sync may go without one. The promise is 100 ms.
const LAZY_SYNC_PERIOD: Duration = Duration::from_millis(50);

/// Starts a single server. The future runs the engine, until [`Handle::stop`] or a fault.
pub fn start(
    store: Opened,
    keep_completed: Duration,
    cache_bytes: usize,
) -> (Handle, impl Future<Output = Result<()>> + Send) {
    let (handle, Ends { requests, is_restored, users }) = open_inbox(&store, false);
    let Opened { writer, reader, recovery, directory, epoch, next_id, residents } = store;
    let clock = Clock::default();
    let now = clock.now();
    let seed = fastrand::u64(..);
    let start = Start { epoch, next_id, now, residents, seed, keep_completed, cache_bytes };
    let rounds = Rounds::new(now, Engine::new(reader.clone(), start), is_restored, users);
    let restorer = handle.inbox.clone();
    std::thread::spawn(move || restore(recovery, &restorer));
    let driver = Driver::new(clock, rounds, Committer::new(writer), reader, handle.space.clone());
    (handle, driver.run(requests).map_err(move |fault| directory.record_fault(fault)))
}

/// What the task that owns the engine keeps of a [`Handle`]'s channels.
pub struct Ends {
    pub requests: mpsc::UnboundedReceiver<Request>,
    pub is_restored: watch::Sender<bool>,
    pub users: watch::Sender<Policies>,
}

/// Makes the inbox, and starts the thread that syncs the store and reports its faults there.
pub fn open_inbox(store: &Opened, is_clustered: bool) -> (Handle, Ends) {
    let epoch = if is_clustered { Epoch::CLUSTER } else { store.epoch };
    let (handle, ends) = channels(&store.residents.default.policies, epoch, &store.directory);
    let syncer = Arc::downgrade(&store.writer.syncer);
    let faults = handle.inbox.clone();
    std::thread::spawn(move || {
        if let Err(fault) = sync_lazily(&syncer) {
            let _ = faults.send(Request::Fail(fault));
        }
    });
    (handle, ends)
}

fn channels(users: &Policies, epoch: Epoch, directory: &Arc<Directory>) -> (Handle, Ends) {
    let (users_sender, users) = watch::channel(users.clone());
    let (inbox, requests) = mpsc::unbounded_channel();
    let (restored_sender, is_restored) = watch::channel(false);
    let handle = Handle {
        inbox,
        is_restored,
        users,
        epoch,
        space: Arc::new(Space::new(directory.clone(), epoch == Epoch::CLUSTER)),
        nodes: Arc::default(),
        version: Arc::new(CLUSTER_VERSION.into()),
    };
    (handle, Ends { requests, is_restored: restored_sender, users: users_sender })
}

/// Runs for as long as the store has a writer.
fn sync_lazily(syncer: &Weak<Syncer>) -> Result<()> {
    loop {
        let started = Instant::now();
        // The syncer is let go before the sleep, or it would keep a closed store open.
        match syncer.upgrade() {
            Some(syncer) => syncer.catch_up()?,
            None => return Ok(()),
        }
        std::thread::sleep(LAZY_SYNC_PERIOD.saturating_sub(started.elapsed()));
    }
}

/// Feeds the unfinished jobs to the engine, reading one part while it indexes the last.
fn restore(mut recovery: Recovery, inbox: &mpsc::UnboundedSender<Request>) {
    let mut indexed: Option<oneshot::Receiver<()>> = None;
    let last = loop {
        match recovery.next_jobs() {
            Ok(Some((database, jobs))) => {
                let (done, next) = oneshot::channel();
                let _ = inbox.send(Request::Restore(database, jobs, done));
                if let Some(previous) = indexed.replace(next)
                    && previous.blocking_recv().is_err()
                {
                    // The engine has stopped.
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
