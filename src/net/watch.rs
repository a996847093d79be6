//! Carries what is learnt of a peer to the task that owns its socket.

use futures::StreamExt;
use futures::channel::mpsc;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

/// What `stalls` has found.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has stalls watched"))]
pub(super) enum Finding {
    /// How long the peer may now accept no data. `None` is for as long as it likes.
    Timeout(Option<Duration>),
    Vanished,
}

/// The open sockets, by the address of their peer.
#[derive(Default)]
pub(super) struct Peers(pub Mutex<HashMap<SocketAddr, mpsc::UnboundedSender<Finding>>>);

/// Comes with each accepted socket, and is to be kept and polled for as long as it is open.
pub struct PeerWatch {
    pub address: SocketAddr,
    peers: Arc<Peers>,
    findings: mpsc::UnboundedReceiver<Finding>,
    /// Its place among the sockets that may be open.
    _permit: Option<OwnedSemaphorePermit>,
}

impl PeerWatch {
    pub(super) fn new(
        address: SocketAddr,
        peers: Arc<Peers>,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Self {
        let (sender, findings) = mpsc::unbounded();
        peers.0.lock().insert(key(address), sender);
        Self { address, peers, findings, _permit: permit }
    }

    /// Keeps the socket's timeout right. It is ready if the peer's host has vanished.
    pub fn poll_vanished(&mut self, cx: &mut Context<'_>, socket: &TcpStream) -> Poll<()> {
        while let Poll::Ready(Some(finding)) = self.findings.poll_next_unpin(cx) {
            match finding {
                Finding::Vanished => return Poll::Ready(()),
                // It fails only once the socket is dead anyway.
                Finding::Timeout(limit) => {
                    let _ = set_user_timeout(socket, limit);
                }
            }
        }
        Poll::Pending
    }
}

impl Drop for PeerWatch {
    fn drop(&mut self) {
        // A new connection from the same address may have taken the entry over.
        let mut peers = self.peers.0.lock();
        let key = key(self.address);
        if peers.get(&key).is_some_and(|sender| sender.is_connected_to(&self.findings)) {
            peers.remove(&key);
        }
    }
}

/// The kernel's tables have no IPv6 flow or scope.
fn key(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip(), address.port())
}

#[cfg(target_os = "linux")]
pub(super) fn set_user_timeout(socket: &TcpStream, limit: Option<Duration>) -> std::io::Result<()> {
    socket2::SockRef::from(socket).set_tcp_user_timeout(limit)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn set_user_timeout(_: &TcpStream, _: Option<Duration>) -> std::io::Result<()> {
    Ok(())
}
