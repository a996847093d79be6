//! Sockets and certificates, which are the same for any protocol.
//!
//! A worker whose host vanishes sends no FIN, and would hold its jobs for ever. So [`Listener`] has
//! the kernel time each socket out. That would also end a live worker that has stopped reading, so
//! on Linux `stalls` tells the two apart, and reports to the socket's task through its
//! [`PeerWatch`].

mod listener;
pub mod pem;
#[cfg(target_os = "linux")]
mod stalls;
mod tls;
mod watch;

pub use listener::Listener;
pub use tls::{Tls, TlsFiles, TlsProtocol};
pub use watch::PeerWatch;

use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

/// A client's connection, in the clear or through TLS.
pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The connection that is under any TLS.
pub fn tcp_of(socket: &Socket) -> &TcpStream {
    match socket {
        Socket::Left(plain) => plain,
        Socket::Right(encrypted) => encrypted.get_ref().0,
    }
}
