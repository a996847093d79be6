//! Drives the engine: its inbox, the clock, and group commit.

mod clock;
mod committer;
mod driver;
mod handle;

pub use clock::now;
pub use handle::{Client, Handle, Mailbox};

use crate::engine::{Engine, Start};
use crate::store::{Opened, Recovery, Result};
use committer::Committer;
use driver::{Driver, Request};

use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};

/// Holds a backlog of about 100,000 small jobs.
const CACHE_BYTES: usize = 64 << 20;

/// The future runs the engine, until [`Handle::stop`] or a fault.
pub fn start(
    store: Opened,
    keep_completed: Duration,
) -> (Handle, impl Future<Output = Result<()>> + Send) {
    let Opened { writer, reader, recovery, epoch, next_id, flow } = store;
    let (publisher, users) = watch::channel(flow.policies.clone());
    let (now, seed) = (now(), fastrand::u64(..));
    let start = Start { epoch, next_id, now, flow, seed, keep_completed, cache_bytes: CACHE_BYTES };
    let engine = Engine::new(reader.clone(), start);

    let (inbox, requests) = mpsc::unbounded_channel();
    let (restored, is_restored) = watch::channel(false);
    let restorer = inbox.clone();
    std::thread::spawn(move || restore(recovery, &restorer));

    let driver = Driver::new(engine, Committer::new(writer), reader, restored, publisher);
    (Handle { inbox, is_restored, users, epoch }, driver.run(requests))
}

/// Feeds the unfinished jobs to the engine, reading one lot while it indexes the last.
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
