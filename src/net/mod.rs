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
mod watch;

pub use listener::Listener;
pub use watch::PeerWatch;
