//! The sockets between nodes. The simulation puts its own in their place.

use std::net::SocketAddr;

pub use tokio::net::{TcpListener, TcpStream};

/// Whether no other host can listen in.
pub fn is_private(address: SocketAddr) -> bool {
    address.ip().is_loopback()
}
