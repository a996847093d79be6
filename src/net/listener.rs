//! Accepts connections, and has the kernel watch each for a peer that has vanished.

use super::watch::{PeerWatch, Peers, set_user_timeout};
use anyhow::{Context, Result};
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// Room for a fleet of workers that reconnect at once.
const BACKLOG: u32 = 4096;

/// The store and queries need files of their own, or a flood of clients would stop the server.
const RESERVED_FILES: usize = 512;
/// Beyond the sessions, there is room for this many clients to log in, cancel or be refused.
const SPARE_SOCKETS: usize = 1000;

/// A port that clients connect to.
pub struct Listener {
    socket: TcpListener,
    /// What `--max-connections` comes to, within the limit on open files.
    pub max_connections: usize,
    sockets: Arc<Semaphore>,
    peers: Arc<Peers>,
    dead_peer_timeout: Duration,
    /// The threads that serve the sockets that it accepts.
    io: Handle,
}

impl Listener {
    pub async fn bind(
        listen: &str,
        wanted_connections: usize,
        dead_peer_timeout: Duration,
        io: Handle,
    ) -> Result<Self> {
        let files = rlimit::increase_nofile_limit(u32::MAX.into())
            .context("cannot raise the limit on open files")? as usize;
        // With 1,024 files: 512 are reserved, and of the 512 sockets 64 are spare, which leaves
        // 448.
        let sockets = (files - RESERVED_FILES.min(files / 2))
            .min(wanted_connections.saturating_add(SPARE_SOCKETS));
        let max_connections = wanted_connections.min(sockets - SPARE_SOCKETS.min(sockets / 8));
        if max_connections < wanted_connections {
            tracing::warn!(
                "the limit of {files} open files allows only {max_connections} connections; raise `ulimit -Hn`"
            );
        }
        let sockets = Arc::new(Semaphore::new(sockets));
        Self::open(listen, max_connections, sockets, dead_peer_timeout, io).await
    }

    /// Another port, whose sockets count against the same limit.
    pub async fn bind_another(&self, listen: &str) -> Result<Self> {
        let (sockets, io) = (self.sockets.clone(), self.io.clone());
        Self::open(listen, self.max_connections, sockets, self.dead_peer_timeout, io).await
    }

    async fn open(
        listen: &str,
        max_connections: usize,
        sockets: Arc<Semaphore>,
        dead_peer_timeout: Duration,
        io: Handle,
    ) -> Result<Self> {
        let failure = || format!("cannot listen on {listen}");
        let addresses = tokio::net::lookup_host(listen).await.with_context(failure)?;
        let address = addresses.min_by_key(SocketAddr::is_ipv6).with_context(failure)?;
        let open = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let socket = open().with_context(failure)?;
        let peers = Arc::<Peers>::default();
        #[cfg(target_os = "linux")]
        tokio::spawn(super::stalls::watch(
            peers.clone(),
            socket.local_addr()?.port(),
            dead_peer_timeout,
        ));
        Ok(Self { socket, max_connections, sockets, peers, dead_peer_timeout, io })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Waits while as many sockets are open as may be.
    pub async fn accept(&self) -> (TcpStream, PeerWatch) {
        let permit = self.sockets.clone().acquire_owned().await.ok();
        loop {
            let accepted = self.socket.accept().await;
            match accepted
                .and_then(|(socket, address)| Ok((self.hand_over(self.watch(socket)?)?, address)))
            {
                Ok((socket, address)) => {
                    return (socket, PeerWatch::new(address, self.peers.clone(), permit));
                }
                Err(cause) => {
                    // Most likely out of files, and trying again at once would only spin.
                    tracing::warn!("could not accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Makes the socket ready for the threads that serve it, which poll only their own.
    fn hand_over(&self, socket: TcpStream) -> io::Result<TcpStream> {
        // Otherwise a push waits up to 40 ms for the client's kernel to acknowledge the last reply.
        socket.set_nodelay(true)?;
        let _among_them = self.io.enter();
        TcpStream::from_std(socket.into_std()?)
    }

    /// With 30 s: probes after 10 s of silence, then every 5 s, and the fourth unanswered ends it.
    fn watch(&self, socket: TcpStream) -> io::Result<TcpStream> {
        let part = |divisor: u32| (self.dead_peer_timeout / divisor).max(Duration::from_secs(1));
        let options = SockRef::from(&socket);
        options.set_tcp_keepalive(
            &TcpKeepalive::new().with_time(part(3)).with_interval(part(6)).with_retries(4),
        )?;
        // Keepalive does not cover a peer that vanishes while data for it is unacknowledged.
        set_user_timeout(&socket, Some(self.dead_peer_timeout))?;
        Ok(socket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_accepted_socket_holds_no_small_write_back() {
        let timeout = Duration::from_secs(30);
        let listener = Listener::bind("127.0.0.1:0", 1, timeout, Handle::current()).await.unwrap();
        let _client = TcpStream::connect(listener.address().unwrap()).await.unwrap();
        assert!(listener.accept().await.0.nodelay().unwrap());
    }
}
