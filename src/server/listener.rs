//! Accepts connections, and has the kernel watch each for a peer that has vanished.

use super::Config;
use anyhow::{Context, Result};
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// Room for a fleet of workers that reconnect at once.
const BACKLOG: u32 = 4096;

pub struct Listener {
    socket: TcpListener,
    dead_peer_timeout: Duration,
}

impl Listener {
    pub async fn bind(config: &Config) -> Result<Self> {
        let failure = || format!("cannot listen on {}", config.listen);
        let addresses = tokio::net::lookup_host(&config.listen).await.with_context(failure)?;
        let address = addresses.min_by_key(SocketAddr::is_ipv6).with_context(failure)?;
        let open = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        Ok(Self {
            socket: open().with_context(failure)?,
            dead_peer_timeout: config.dead_peer_timeout,
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub async fn accept(&self) -> TcpStream {
        loop {
            match self.socket.accept().await.and_then(|(socket, _)| self.watch(socket)) {
                Ok(socket) => return socket,
                Err(cause) => {
                    // Most likely out of files, and trying again at once would only spin.
                    tracing::warn!("could not accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// With 30 s: probes after 10 s of silence, then every 5 s, and the fourth unanswered ends it.
    fn watch(&self, socket: TcpStream) -> io::Result<TcpStream> {
        let part = |divisor: u32| (self.dead_peer_timeout / divisor).max(Duration::from_secs(1));
        let options = SockRef::from(&socket);
        options.set_tcp_keepalive(
            &TcpKeepalive::new().with_time(part(3)).with_interval(part(6)).with_retries(4),
        )?;
        // Keepalive does not cover a peer that vanishes while data for it is unacknowledged.
        #[cfg(target_os = "linux")]
        options.set_tcp_user_timeout(Some(self.dead_peer_timeout))?;
        Ok(socket)
    }
}
