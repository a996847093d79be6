//! Sockets and certificates, which are the same for any protocol.

mod listener;
pub mod pem;
#[cfg(target_os = "linux")]
mod stalls;
mod watch;

pub use listener::Listener;
pub use watch::PeerWatch;
