//! Drives the engine: its inbox, the clock, and group commit.

mod clock;
mod committer;
mod drain;
mod driver;
mod handle;
mod rounds;
#[cfg(test)]
mod simulation;
mod space;

pub use clock::now;
pub use handle::{Client, Handle, Mailbox};

use crate::engine::{Engine, Start};
use crate::store::{Opened, Recovery, Result};
use committer::Committer;
use driver::Driver;
use futures::TryFutureExt;
use rounds::{Request, Rounds};
use space::Space;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};

/// The future runs the engine, until [`Handle::stop`] or a fault.
pub fn start(
    store: Opened,
    keep_completed: Duration,
    cache_bytes: usize,
    disk_reserve_bytes: Option<u64>,
) -> Result<(Handle, impl Future<Output = Result<()>> + Send)> {
    let Opened { writer, reader, recovery, directory, epoch, next_id, flow } = store;
    let (publisher, users) = watch::channel(flow.policies.clone());
    let (now, seed) = (now(), fastrand::u64(..));
    let start = Start { epoch, next_id, now, flow, seed, keep_completed, cache_bytes };
    let engine = Engine::new(reader.clone(), start);

    let (inbox, requests) = mpsc::unbounded_channel();
    let (restored, is_restored) = watch::channel(false);
    let restorer = inbox.clone();
    std::thread::spawn(move || restore(recovery, &restorer));

    let space = Arc::new(Space::new(&directory, disk_reserve_bytes)?);
    let (watched, alarm) =
        ((Arc::downgrade(&space), directory.clone(), reader.clone()), inbox.clone());
    std::thread::spawn(move || {
        space::watch(&watched.0, &watched.1, &watched.2)
            .map_err(|fault| alarm.send(Request::Fail(fault)).is_ok())
    });

    let driver =
        Driver::new(Rounds::new(engine, restored, publisher), Committer::new(writer), reader);
    let running = driver.run(requests).map_err(move |fault| directory.record_fault(fault));
    Ok((Handle { inbox, is_restored, users, epoch, space }, running))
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
