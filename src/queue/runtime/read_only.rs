//! Runs the engine over a stopped server's data, for queries alone.
//!
//! There is no writer, so nothing can change. The engine runs as a follower that has no leader: jobs
//! fall due as time passes, but no cron ticks, no lease ends and no retention runs.

use super::driver::{MAX_REQUESTS_PER_TURN, MAX_SLEEP};
use super::{Ends, Handle, Request, Rounds, channels, now, restore};
use crate::queue::engine::{Engine, ReplicaRole, Start};
use crate::queue::job::{Epoch, JobId};
use crate::queue::store::{Fault, Inspection, Recovery, Residents, Result, Snapshot};
use std::time::Duration;
use tokio::sync::mpsc;

/// The future runs the engine, until [`Handle::stop`] or a fault.
pub fn start_read_only(
    inspection: Inspection,
    (residents, next_id, recovery): (Residents, JobId, Recovery),
    cache_bytes: usize,
) -> Result<(Handle, impl Future<Output = Result<()>> + Send)> {
    let (snapshot, now) = (inspection.snapshot()?, now());
    let epoch = Epoch::at(now).max(Epoch(snapshot.header()?.epoch.0 + 1));
    let (handle, Ends { requests, is_restored, users }) =
        channels(&residents.default.policies, epoch, &inspection.directory);
    let keep_completed = Duration::MAX;
    let start = Start { epoch, next_id, now, residents, seed: 0, keep_completed, cache_bytes };
    let engine = Engine::new(snapshot.clone(), start).with_role(ReplicaRole::Follower);
    let rounds = Rounds::new(now, engine, is_restored, users);
    let restorer = handle.inbox.clone();
    std::thread::spawn(move || restore(recovery, &restorer));
    Ok((handle, async move {
        // It has the files that the snapshot reads.
        let _inspection = inspection;
        run(rounds, snapshot, requests).await
    }))
}

async fn run(
    mut rounds: Rounds<Snapshot>,
    snapshot: Snapshot,
    mut inbox: mpsc::UnboundedReceiver<Request>,
) -> Result<()> {
    let mut requests = Vec::new();
    while !rounds.stopping {
        let until_tick = rounds.next_tick().map_or(MAX_SLEEP, |tick| tick.since(now()));
        let arrivals = inbox.recv_many(&mut requests, MAX_REQUESTS_PER_TURN);
        let _ = tokio::time::timeout(until_tick.min(MAX_SLEEP), arrivals).await;
        let now = now();
        rounds.turn(now, &mut requests)?;
        if rounds.seal(now).writes() > 0 {
            return Err(Fault::Store("a read-only server was about to write".into()));
        }
        rounds.release(now, || snapshot.clone());
    }
    Ok(())
}
