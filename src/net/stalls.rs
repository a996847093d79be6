//! Tells a worker that is too busy to read from one whose host has vanished.
//!
//! `TCP_USER_TIMEOUT` ends both. So it is lifted while a peer with a full buffer answers the
//! kernel's probes, and such a peer is ended here once it stops answering.

use super::watch::{Finding, Peers};
use itertools::Itertools;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

const TABLES: [&str; 2] = ["/proc/self/net/tcp", "/proc/self/net/tcp6"];
/// The kernel's number for the timer that probes a full window.
const PROBE_TIMER: &str = "04:";
/// One lost packet is not a lost host.
const MISSED_PROBES: u32 = 2;

/// For each peer of `port` whose window is full, how many probes in a row it has not answered.
fn stalled(table: &str, port: u16) -> impl Iterator<Item = (SocketAddr, u32)> {
    table.lines().filter(|line| line.contains(PROBE_TIMER)).filter_map(move |line| {
        let [_, local, peer, _, _, timer, _, _, unanswered] =
            line.split_whitespace().next_array()?;
        (timer.starts_with(PROBE_TIMER) && address(local)?.port() == port)
            .then_some((address(peer)?, unanswered.parse().ok()?))
    })
}

/// The kernel prints an address in words of 32 bits, each in the host's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let words = (0..host.len())
        .step_by(8)
        .map(|at| u32::from_str_radix(host.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes));
    let bytes = words.collect::<Option<Vec<_>>>()?.concat();
    let host = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some(SocketAddr::new(host.ok()?, u16::from_str_radix(port, 16).ok()?))
}

/// Without those tables, as on another system, the timeout simply stays in force.
pub async fn watch(peers: Arc<Peers>, port: u16, timeout: Duration) {
    // When each peer whose timeout is lifted was last known to be there.
    let mut answered_at = HashMap::<SocketAddr, Instant>::new();
    loop {
        tokio::time::sleep(timeout / 15).await;
        let read = move || -> HashMap<_, _> {
            let tables =
                TABLES.iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect_vec();
            tables.iter().flat_map(|table| stalled(table, port)).collect()
        };
        let stalled = tokio::task::spawn_blocking(read).await.unwrap_or_default();
        if stalled.is_empty() && answered_at.is_empty() {
            continue;
        }
        let before = std::mem::take(&mut answered_at);
        for (&peer, socket) in peers.0.lock().iter() {
            let finding = match (stalled.get(&peer), before.get(&peer)) {
                // Its window is full, but it answers.
                (Some(0), lifted_at) => {
                    answered_at.insert(peer, Instant::now());
                    if lifted_at.is_some() {
                        continue;
                    }
                    Finding::Timeout(None)
                }
                (Some(MISSED_PROBES..), Some(since)) if since.elapsed() >= timeout => {
                    Finding::Vanished
                }
                // It has missed a probe, but may yet answer.
                (Some(_), Some(&since)) => {
                    answered_at.insert(peer, since);
                    continue;
                }
                // It reads again, so the timeout is put back.
                (None, Some(_)) => Finding::Timeout(Some(timeout)),
                (_, None) => continue,
            };
            let _ = socket.unbounded_send(finding);
        }
    }
}
