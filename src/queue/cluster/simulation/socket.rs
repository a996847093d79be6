//! Sockets on the simulated network.

pub use turmoil::net::{TcpListener, TcpStream};

pub fn is_private(_: std::net::SocketAddr) -> bool {
    true
}
