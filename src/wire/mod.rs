//! PostgreSQL connections: start-up, and the simple and extended query flows.
//!
//! pgwire encodes the rarer messages. Its own loop cannot push to an idle client or notice a
//! disconnect during a statement, and its SCRAM needs more of a password than a verifier.

mod backend;
mod connection;
mod copy;
mod extended;
pub mod frontend;
pub mod inbox;
mod link;
mod outbox;
pub mod parameters;
mod push;
pub mod scram;
mod simple;
mod startup;
mod tls;

pub use tls::{Tls, TlsFiles};

use crate::session::Services;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// What all connections share.
pub struct Shared {
    pub services: Arc<Services>,
    pub tls: Option<Tls>,
    /// Whether everyone is let in while there are no users.
    pub may_trust: bool,
    pub login_timeout: Duration,
}

/// Talks to one client until it leaves, or the engine stops.
pub async fn serve(socket: TcpStream, shared: Arc<Shared>) {
    // Boxed, so that a connection does not carry its start-up's state around for life.
    if let Some(connection) = Box::pin(startup::accept(socket, &shared)).await {
        connection.run().await;
    }
}
